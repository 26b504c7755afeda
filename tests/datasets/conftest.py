import json
from textwrap import dedent

import pandas as pd
import pytest

import featureproof


@pytest.fixture
def project(tmp_path):
    """Loads a project from its blocks and its tables' CSV text. A table's path is `NAME.csv`."""

    def load_project(tables, question, features=None, files=None, now=None, **blocks):
        for name, text in (files or {}).items():
            (tmp_path / f"{name}.csv").write_bytes(dedent(text).lstrip("\n").encode())
        located = {name: {"path": f"{name}.csv"} | table for name, table in tables.items()}
        config = {"version": 1, "name": "test", "tables": located, "question": question, "features": features}
        path = tmp_path / "featureproof.yaml"
        path.write_text(json.dumps(config | blocks, ensure_ascii=False), "utf-8")
        if now is None:
            return featureproof.load(path)
        return featureproof.Project(path, clock=lambda: pd.Timestamp(now).value // 1000)

    return load_project


@pytest.fixture
def values():
    """A column as a list, with `None` for null."""
    return lambda column: [None if pd.isna(value) else value for value in column]
