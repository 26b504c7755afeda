from textwrap import dedent

import pytest

from featureproof.config.project_file import parse_project_file

HEAD = """\
version: 1
name: shop
tables:
  orders: {path: orders.csv, happened_at: placed, delay: 1h}
question: {entity: who}
"""


@pytest.fixture
def write_config(tmp_path):
    """Writes a project file: five lines that declare `orders` and the entity, then the text."""

    def write_project_file(text, head=HEAD):
        path = tmp_path / "shop.yaml"
        path.write_text(head + dedent(text).lstrip("\n"), "utf-8")
        return path

    return write_project_file


@pytest.fixture
def collect_errors(write_config):
    return lambda *text, **head: parse_project_file(write_config(*text, **head))[1]
