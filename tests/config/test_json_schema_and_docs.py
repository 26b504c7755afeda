import json
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest
from jsonschema import Draft202012Validator

from featureproof.config.document import read_document
from featureproof.config.reference_docs import PROJECT_PAGE, SCHEMA, update_option_tables
from featureproof.orchestration.commands.schema import print_schema
from featureproof.transforms.core.durations import DAY, MAX_DURATION
from featureproof.transforms.kinds.registry import load_all_kinds
from featureproof.transforms.selection import STEPS

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / PROJECT_PAGE).read_text("utf-8")
VALIDATOR = Draft202012Validator(json.loads((ROOT / SCHEMA).read_text("utf-8")))
EVERY_BLOCK = Path(__file__).with_name("every_block.yaml")
STALE = "Run: python -m featureproof.config.reference_docs"
LIMITS = {
    "featureproof.config.document": [
        "MAX_BYTES",
        "MAX_DEPTH",
        "MAX_VALUES",
        "MAX_CHARACTERS",
        "MAX_ISSUES",
    ],
    "featureproof.config.parsing": ["MAX_TABLES"],
    "featureproof.config.validation": ["MAX_FEATURES", "MAX_COLUMNS"],
    "featureproof.datasets.grid": ["MAX_STEPS", "MAX_ROWS"],
    "featureproof.stats.observations": ["MAX_DAYS"],
    "featureproof.transforms.kinds.window": ["MAX_COLUMNS"],
    "featureproof.transforms.kinds.hash": ["MAX_COLUMNS"],
    "featureproof.transforms.core.sql_parser": ["MAX_EXPRESSION_LENGTH", "MAX_EXPRESSION_DEPTH"],
}


def test_the_command_prints_the_committed_schema(capsys):
    print_schema()
    is_current = json.loads(capsys.readouterr().out) == VALIDATOR.schema
    assert is_current, STALE
    VALIDATOR.check_schema(VALIDATOR.schema)


@pytest.mark.parametrize(
    "path", [EVERY_BLOCK, *sorted(ROOT.glob("featureproof/examples/*/featureproof.yaml"))]
)
def test_the_schema_accepts_whole_projects(path):
    VALIDATOR.validate(read_document(path).data)


def test_the_schema_accepts_every_kind_and_step_and_empty_blocks():
    features = {name: {"kind": name} | kind.example for name, kind in load_all_kinds().items()}
    features["own"] = {"kind": "my_kinds:Cap", "of": "row.price", "quantile": 0.9}
    blocks = {"features": features, "selection": [{"kind": name} for name in STEPS], "candidates": None}
    VALIDATOR.validate(read_document(EVERY_BLOCK).data | blocks | {"model": {"kind": "linear"}})


@pytest.mark.parametrize(
    ("valid", "invalid"),
    [
        ("version: 1", "version: 2"),
        ("inputs:", "input:"),
        ("delay: 12h", "delay: soon"),
        ("kind: elapsed", "kind: elapse"),
        ("max_age: 365d", "oldest: 365d"),
        ("stats: [sum, mean], ", ""),
        ("parts: [weekday,", "parts: [weekdays,"),
        ("kind: expression,", "kind: expression, stats: sum,"),
        ("{drop: today}", "{drop: today, of: x}"),
        ("above: 0.98", "above: high"),
        ("model: {}", "model: {penalty: l1}"),
        ("design: split", "design: both"),
    ],
)
def test_schema_and_parser_both_reject_invalid_structure(write_config, collect_errors, valid, invalid):
    text = EVERY_BLOCK.read_text().replace(valid, invalid)
    assert not VALIDATOR.is_valid(read_document(write_config(text, head="")).data)
    assert collect_errors(text, head="")


def test_documented_options_are_current_and_described():
    assert update_option_tables(PAGE) == PAGE, STALE
    assert not re.findall(r"^\| `\w+` .*\|  \|$", PAGE, re.MULTILINE)


def test_documented_limits_match_the_constants():
    documented_limits = [
        int(number.replace(",", "")) for number in re.findall(r"\| ([\d,]+) \|$", PAGE, re.MULTILINE)
    ]
    limits = [resolve_name(f"{module}:{name}") for module, names in LIMITS.items() for name in names]
    assert sorted(documented_limits) == sorted([*limits, MAX_DURATION // DAY])


def test_documented_example_loads_and_its_errors_match(collect_errors):
    example, documented_errors = re.findall(r"```(?:yaml|text)\n(.*?)```", PAGE, re.DOTALL)
    assert collect_errors(example, head="") == []
    invalid = example.replace("30d]", "30 days]").replace("customers.city", "customer.city")
    assert (
        collect_errors(invalid, head="")
        == documented_errors.replace("featureproof.yaml", "shop.yaml").splitlines()
    )
