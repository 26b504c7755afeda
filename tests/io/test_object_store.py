import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from moto.server import ThreadedMotoServer
from pyarrow import fs

from featureproof.config.source import SourceOptions
from featureproof.io.read import fingerprint_source


@pytest.fixture(scope="module")
def store():
    """A bucket on an S3 server on loopback, and the query string that leads to it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        # Without these, the AWS SDK asks the machine's metadata service for a region and credentials.
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("no_proxy", "127.0.0.1")
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        try:
            query = (
                f"?endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}&scheme=http&region=us-east-1"
            )
            filesystem, _ = fs.FileSystem.from_uri(f"s3://shop{query}&allow_bucket_creation=true")
            filesystem.create_dir("shop")
            for index in (1, 2):
                pq.write_table(
                    pa.table({"v": [index]}), f"shop/sales/till={index}/0.parquet", filesystem=filesystem
                )
            with filesystem.open_output_stream("shop/sales.csv.gz") as file:
                file.write(b"v;till\n1;1\n2;2\n")
            yield filesystem, query
        finally:
            server.stop()


@pytest.mark.parametrize("path", ["sales", "sales/", "sales/*/*.parquet", "sales.csv.gz", "*.gz"])
def test_files_directories_and_globs_are_read_from_a_bucket(store, read_source, path):
    assert read_source(path=f"s3://shop/{path}{store[1]}").to_dict("list") == {"v": [1, 2], "till": [1, 2]}


@pytest.mark.parametrize("path", ["s3://shop/absent", "s3://absent/sales"])
def test_missing_path_is_reported_without_its_query_string(store, get_read_error, path):
    assert get_read_error(path=path + store[1]) == f't: there is no file "{path}". Check the path.'


def test_new_object_changes_the_fingerprint(store, tmp_path):
    filesystem, query = store
    source = SourceOptions(path=f"s3://shop/returns{query}")
    before = fingerprint_source(source, tmp_path)
    pq.write_table(pa.table({"v": [1]}), "shop/returns/0.parquet", filesystem=filesystem)
    assert fingerprint_source(source, tmp_path) != before


def test_delta_table_is_read_from_a_bucket(store, read_source, get_read_error, tmp_path):
    filesystem, query = store
    for values in ([1, 2], [3]):
        write_deltalake(tmp_path / "lake", pa.table({"v": values}), mode="overwrite")
    for file in (tmp_path / "lake").rglob("*.*"):
        with filesystem.open_output_stream(f"shop/{file.relative_to(tmp_path)}") as stream:
            stream.write(file.read_bytes())
    assert read_source(path=f"s3://shop/lake{query}").to_dict("list") == {"v": [3]}
    assert "Delta table (shop/lake)" in get_read_error(path=f"s3://shop/lake/*.parquet{query}")
