import re
from pathlib import Path
from typing import Literal

import pytest
from pydantic import Field
from ruamel.yaml import YAML

from featureproof.config.reference_docs import PAGE, render_kinds_page, render_options_table
from featureproof.transforms.core.durations import Duration
from featureproof.transforms.core.options import OneOrMore, Options
from featureproof.transforms.kinds.registry import load_all_kinds
from featureproof.transforms.selection import STEPS

CLASSES = load_all_kinds() | STEPS


def test_the_page_is_current():
    committed_page = (Path(__file__).parents[2] / PAGE).read_text(encoding="utf-8")
    assert committed_page == render_kinds_page(), "Run: python -m featureproof.config.reference_docs"


@pytest.mark.parametrize("name", CLASSES)
def test_every_class_and_option_is_described(name):
    assert CLASSES[name].__doc__
    assert [key for key, field in CLASSES[name].model_fields.items() if not field.description] == ["kind"]


def test_every_example_on_the_page_reads_back_as_its_class():
    documented_kinds = set()
    for text in re.findall(r"```yaml\n(.*?)```", render_kinds_page(), re.DOTALL):
        block = YAML(typ="safe").load(text)
        (entry,) = block.get("selection") or block["features"].values()
        options = CLASSES[entry["kind"]]
        assert options(**entry) == options(**getattr(options, "example", {}))
        documented_kinds.add(entry["kind"])
    assert documented_kinds == set(CLASSES)


class Inner(Options):
    depth: int = 1


class Block(Options):
    columns: OneOrMore[str]
    """Joined as `a | b`,
    in order."""
    share: float = Field(default=0.5, gt=0, le=1)
    mode: Literal["fast", "exact"] | None = None
    wait: Duration = Duration("2d")
    source: str = Field(default="0 2 * * *", alias="from")
    inner: Inner = Inner()
    hidden: bool = False


def test_the_table_of_any_block_gives_values_defaults_and_meanings():
    assert render_options_table(Block, without=["hidden"]).splitlines()[2:] == [
        r"| `columns` | list of text | required | Joined as `a \| b`, in order. |",
        "| `share` | number > 0 and ≤ 1 | `0.5` |  |",
        "| `mode` | `fast`, `exact` |  |  |",
        "| `wait` | span | `2d` |  |",
        '| `from` | text | `"0 2 * * *"` |  |',
        "| `inner` | mapping |  |  |",
    ]
