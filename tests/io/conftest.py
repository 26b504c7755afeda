import pytest

from featureproof.config.source import SourceOptions
from featureproof.io.read import read_table
from featureproof.transforms.core.errors import FeatureproofError


@pytest.fixture
def read_source(tmp_path):
    """Read the table "t", after writing `content`, if any, to `path`. Other keywords are options."""

    def read_source(content=None, path="t.csv", **options):
        if content is not None:
            (tmp_path / path).write_bytes(content.encode() if isinstance(content, str) else content)
        source = {name: options.pop(name) for name in list(options) if name in SourceOptions.model_fields}
        path_option = {} if "sql" in source else {"path": path}
        return read_table(SourceOptions(**path_option, **source), tmp_path, table="t", **options)

    return read_source


@pytest.fixture
def get_read_error(read_source):
    """Call `read_source`, expecting an error, and return its message."""

    def get_read_error(*arguments, **options):
        with pytest.raises(FeatureproofError) as error_info:
            read_source(*arguments, **options)
        return str(error_info.value)

    return get_read_error


@pytest.fixture
def to_lists():
    """Convert a frame to lists of Python values by column, with None for every kind of null."""
    return lambda frame: frame.astype(object).where(frame.notna(), None).to_dict("list")
