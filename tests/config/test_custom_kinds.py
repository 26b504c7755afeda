import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import featureproof
from featureproof.config.definition import ModelDefinition
from featureproof.config.project_file import read_project_file

GUIDE = (Path(__file__).parents[2] / "docs/own-kinds.md").read_text("utf-8")
MODULE, TEST = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
(ENTRY,) = re.findall(r"```yaml\n(.*?)```", GUIDE, re.DOTALL)
HEAD = """\
version: 1
name: shop
tables:
  customers: {path: customers.csv, key: who, static: true}
question: {entity: who, rows: {table: customers, as_of: joined}, label: {column: left, delay: 1d}}
"""


@pytest.fixture(autouse=True)
def write_module_and_data(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "my_kinds.py").write_text(MODULE)
    customers = pd.DataFrame({"who": range(101), "income": range(101), "joined": "2023-01-05", "left": 0})
    customers.to_csv(tmp_path / "customers.csv", index=False)


def test_documented_kind_is_fitted_and_served(write_config):
    project = featureproof.load(write_config(ENTRY, HEAD))
    assert project.features()["income_capped"].max() == 95
    served = project.features(pd.DataFrame({"who": [100, 3], "as_of": "2024-01-01"}))
    assert served["income_capped"].tolist() == [95, 3]


def test_documented_contract_test_passes(tmp_path):
    code = f"{TEST}\ntest_cap_keeps_the_contract()"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_stored_definition_keeps_the_code_that_it_was_built_on(write_config, tmp_path):
    path = write_config(ENTRY, HEAD)
    first = ModelDefinition.from_config(read_project_file(path).config)
    (tmp_path / "my_kinds.py").write_text(MODULE.replace('None, state["cap"]', 'state["cap"], None'))
    assert ModelDefinition.from_config(read_project_file(path).config).fingerprint != first.fingerprint
    assert (
        ModelDefinition.from_dict(json.loads(json.dumps(first.to_dict())), tmp_path).fingerprint
        == first.fingerprint
    )


@pytest.mark.parametrize(
    ("entry", "module", "message"),
    [
        (
            ENTRY.replace("0.95", "7"),
            MODULE,
            ':7 features.income_capped.quantile: is "7", and should be less',
        ),
        (ENTRY.replace("quantile", "quantil"), MODULE, 'unknown key. Did you mean "quantile"?'),
        (ENTRY.replace("Cap", "Cup"), MODULE, 'no subclass of featureproof.Kind called "Cup"'),
        (ENTRY.replace("my_kinds", "our_kinds"), MODULE, "Put a working our_kinds.py beside this file"),
        (ENTRY, "def broken(:", "cannot load my_kinds: SyntaxError"),
        (ENTRY, "raise SystemExit(3)", "cannot load my_kinds: SystemExit"),
        (ENTRY, MODULE.replace("def compute", "def transform"), "Cap has no `compute"),
    ],
)
def test_custom_kind_error_has_its_config_path(collect_errors, tmp_path, entry, module, message):
    (tmp_path / "my_kinds.py").write_text(module)
    (error,) = collect_errors(entry, head=HEAD)
    assert message in error
