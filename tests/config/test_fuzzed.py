"""Any project file either loads or raises `FeatureproofError`."""

import json
from contextlib import suppress
from pathlib import Path
from random import Random

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import featureproof
from featureproof.config.definition import ModelDefinition
from featureproof.config.document import read_document
from featureproof.config.project_file import read_project_file
from featureproof.transforms.core.durations import MAX_DURATION, Duration

EVERY_BLOCK = Path(__file__).with_name("every_block.yaml")
GRAPH = ModelDefinition.from_config(read_project_file(EVERY_BLOCK).config).graph
EDGE_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    1e308,
    10**30,
    "",
    " ",
    ".",
    "a.b.c",
    "row.",
    ":",
    "\0",
    "0s",
    "36500d",
    [],
    {},
    [[]],
]
EDGE_VALUES += [
    [None],
    {"": ""},
    {"kind": []},
    {"group": 1},
    "as_of",
    "label",
    "0001-01-01",
    "9999-12-31",
    "2025-W02",
]
SYMBOLS = [
    *"{}[]:,-&*!|>'\"%@`#?\t\n\\ ",
    "<<: ",
    "!!int ",
    "!!float ",
    "\\U",
    "0x",
    "\ufeff",
    "%YAML 1.",
    "---\n",
]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=300)


@seeded
@given(st.text() | st.from_regex(r"[-+ ]?\d{0,14}\.?[smhdwyD]?\n?", fullmatch=True))
def test_any_text_is_a_duration_or_rejected(text):
    with suppress(ValueError):
        assert 0 <= Duration(text).microseconds <= MAX_DURATION


@seeded
@given(
    st.lists(st.sampled_from(["row", ".", "orders", "as_of", "spend", "_"]) | st.text(max_size=3)).map(
        "".join
    )
)
def test_any_text_is_a_reference_or_rejected(text):
    with suppress(featureproof.FeatureproofError):
        assert GRAPH.get_reference_edges(text)


def iter_entries(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from iter_entries(data[key])


def mutate_config(random, text):
    """Return the JSON `text` with a few values deleted, set to edge values or copied from other keys."""
    data = json.loads(text)
    for _ in range(random.choice([1, 1, 2, 4])):
        (block, key), (other, name) = random.choices(list(iter_entries(data)), k=2)
        value = json.loads(json.dumps(random.choice([random.choice(EDGE_VALUES), other[name]])))
        if random.random() < 0.2:
            del block[key]
        else:
            block[str(name) if isinstance(block, dict) and random.random() < 0.3 else key] = value
    return json.dumps(data)


ROUNDS = [1, pytest.param(30, marks=pytest.mark.slow)]


@pytest.mark.parametrize("rounds", ROUNDS)
def test_corrupted_yaml_loads_or_raises_a_user_error(write_config, rounds):
    random, text = Random(rounds), EVERY_BLOCK.read_text()
    for _ in range(100 * rounds):
        index = random.randrange(len(text))
        corrupted = (
            text[:index] + "".join(random.choices(SYMBOLS, k=2)) + text[index + random.choice([0, 1, 9]) :]
        )
        with suppress(featureproof.FeatureproofError):
            featureproof.load(write_config(corrupted, head=""))


@pytest.mark.parametrize("rounds", ROUNDS)
def test_mutated_options_compute_or_raise_a_user_error(write_config, rounds):
    times = pd.date_range("2025-01-01", periods=40, freq="3D")
    columns = dict.fromkeys(["ordered_at", "loaded_at", "opened_at", "updated_at", "signed_up_at"], times)
    columns |= dict.fromkeys(["order_id", "plan_id", "amount", "discount", "price", "income"], range(40))
    columns |= dict.fromkeys(["channel", "status", "city", "town", "owner"], "x")
    frame = pd.DataFrame(columns | {"customer_id": range(40), "is_void": False})
    data = read_document(EVERY_BLOCK).data
    tables, text, random = dict.fromkeys(data["tables"], frame), json.dumps(data), Random(rounds)
    assert len(featureproof.load(EVERY_BLOCK).features(tables=tables))
    for _ in range(200 * rounds):
        with suppress(featureproof.FeatureproofError):
            featureproof.load(write_config(mutate_config(random, text), head="")).features(tables=tables)
