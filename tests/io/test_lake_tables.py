"""Delta and Iceberg tables, as `deltalake` and `pyiceberg` write them."""

import base64
import json
import pickle
import shutil
import struct
import sys
import time
from datetime import UTC, date, datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, WriterProperties, write_deltalake
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyroaring import BitMap64

import featureproof
from featureproof.config.source import SourceOptions
from featureproof.io.files import find_commits, find_files
from featureproof.io.read import fingerprint_source


class DeltaWriter:
    def __init__(self, root):
        self.root = root

    def write_rows(self, rows, mode, partition_by=None):
        write_deltalake(self.root, rows, mode=mode, partition_by=partition_by, schema_mode="merge")

    def delete_rows(self, predicate):
        DeltaTable(self.root).delete(predicate)


class IcebergWriter:
    def __init__(self, root):
        self.root, self.table = root, None
        self.catalog = SqlCatalog("test", uri=f"sqlite:///{root}.db", warehouse=root.parent.as_uri())
        self.catalog.create_namespace("shop")

    def write_rows(self, rows, mode, partition_by=None):
        if self.table is None:
            self.table = self.catalog.create_table("shop.t", rows.schema, location=self.root.as_uri())
            if partition_by:
                self.table.update_spec().add_identity(partition_by).commit()
            mode = "append"
        self.table.update_schema().union_by_name(rows.schema).commit()
        getattr(self.table, mode)(rows)

    def delete_rows(self, predicate):
        self.table.delete(predicate)


@pytest.fixture(params=[DeltaWriter, IcebergWriter], ids=["Delta", "Iceberg"])
def lake(request, tmp_path):
    return request.param(tmp_path / "lake")


def make_plans(plans):
    return pa.table({"id": list(plans), "plan": pa.array(plans.values(), pa.string())})


def get_current_time():
    """A time strictly between the previous commit and the next, whose timestamps are in milliseconds."""
    time.sleep(0.003)
    now = pd.Timestamp.now("UTC")
    time.sleep(0.003)
    return now


def load_project(directory, memory):
    (directory / "featureproof.yaml").write_text(
        f"version: 1\nname: plans\ncompute: {{memory: {memory}}}\n"
        "tables:\n  accounts: {path: lake, key: id, overwritten: true}\n"
        "question: {entity: id}\nfeatures:\n  plan: {kind: lookup, of: accounts.plan}\n"
    )
    return featureproof.load(directory / "featureproof.yaml")


def test_only_live_rows_are_read(lake, read_source, to_lists):
    lake.write_rows(make_plans({1: "old", 2: "old"}), "append", partition_by="plan")
    lake.write_rows(make_plans({1: "a/b %c", 2: None, 3: "free"}), "overwrite")
    lake.delete_rows("id = 3")
    noon = datetime(2025, 3, 1, 12, tzinfo=UTC)
    added = {"seen_at": [noon], "born": [date(1990, 1, 2)]}
    lake.write_rows(pa.table({"id": [2**53 + 1], "plan": ["pro"]} | added), "append")
    assert to_lists(read_source(path="lake").sort_values("id")) == {
        "id": [1, 2, 2**53 + 1],
        "plan": ["a/b %c", None, "pro"],
        **{name: [None, None, *values] for name, values in added.items()},
    }
    assert sorted(read_source(path="lake/", names=["ID"], only_named=True)["ID"]) == [1, 2, 2**53 + 1]


def test_table_without_rows_keeps_its_columns(lake, read_source):
    lake.write_rows(make_plans({1: "free"}), "append")
    lake.delete_rows("id = 1")
    assert read_source(path="lake").to_dict("list") == {"id": [], "plan": []}


def test_moved_table_is_read_from_its_new_location_by_any_process(lake, tmp_path):
    lake.write_rows(make_plans({1: "free"}), "append", partition_by="plan")
    shutil.move(lake.root, tmp_path / "new name")
    (file,) = pickle.loads(pickle.dumps(find_files("new name", tmp_path)))
    assert file.data_file.read_columns(["plan", "id"], None).to_pydict() == {"plan": ["free"], "id": [1]}


def test_fingerprint_changes_with_each_commit(lake, tmp_path):
    lake.write_rows(make_plans({1: "free", 2: "pro"}), "append")
    before = fingerprint_source(SourceOptions(path="lake"), tmp_path)
    (lake.root / "uncommitted.parquet").touch()
    assert fingerprint_source(SourceOptions(path="lake"), tmp_path) == before
    lake.delete_rows("id = 1")
    assert fingerprint_source(SourceOptions(path="lake"), tmp_path) != before


def test_path_inside_or_above_a_table_is_rejected(lake, get_read_error, tmp_path):
    lake.write_rows(make_plans({1: "free"}), "append", partition_by="plan")
    file = next(lake.root.rglob("part*.parquet" if isinstance(lake, DeltaWriter) else "*.parquet"))
    (tmp_path / "link").symlink_to(file.parent)
    expected = "Delta table" if isinstance(lake, DeltaWriter) else "Iceberg table"
    for path in [str(file), str(file.parent), "link", "lake/**/*.parquet", "lake/*", "la*", "."]:
        assert f"{expected} ({lake.root})" in get_read_error(path=path)


def test_glob_that_matches_no_file_of_a_nested_table_is_accepted(lake, read_source, tmp_path):
    lake.write_rows(make_plans({1: "free"}), "append")
    (tmp_path / "other.csv").write_text("v\n1\n")
    assert read_source(path="**/*.csv")["v"].tolist() == [1]


@pytest.mark.parametrize("path", ["lake", "lake/day=1", "lake/*/*.csv", "lake/day=1/a.csv"])
def test_hudi_table_is_rejected(get_read_error, tmp_path, path):
    (tmp_path / "lake/.hoodie").mkdir(parents=True)
    (tmp_path / "lake/day=1").mkdir()
    (tmp_path / "lake/day=1/a.csv").write_text("v\n1\n")
    assert "Hudi is not supported" in get_read_error(path=path)


def test_missing_library_names_the_extra(get_read_error, tmp_path, monkeypatch):
    write_deltalake(tmp_path / "lake", make_plans({1: "free"}))
    monkeypatch.delitem(sys.modules, "featureproof.io.lake.delta", raising=False)
    monkeypatch.setitem(sys.modules, "deltalake", None)
    assert "pip install 'featureproof[delta]'" in get_read_error(path="lake")


def test_corrupt_metadata_is_reported(lake, get_read_error):
    lake.write_rows(make_plans({1: "free"}), "append")
    max(lake.root.rglob("*.json")).write_text('{"cut')
    assert "table that cannot be read" in get_read_error(path="lake")


def test_delta_column_mapping_gives_logical_names(read_source, to_lists, tmp_path):
    rows = {"id": [1], "plan": ["free"], "address": [{"city": "Oslo"}]}
    mapping = {"delta.columnMapping.mode": "name"}
    write_deltalake(tmp_path / "lake", pa.table(rows), partition_by="plan", configuration=mapping)
    assert to_lists(read_source(path="lake")) == rows


def test_delta_deletion_vector_applies_to_each_row_group(read_source, tmp_path):
    root = tmp_path / "my lake"
    write_deltalake(
        root,
        make_plans(dict.fromkeys(range(6), "a b")),
        partition_by="plan",
        configuration={"delta.enableDeletionVectors": "true"},
        writer_properties=WriterProperties(max_row_group_size=2),
    )
    # `deltalake` reads deletion vectors but does not write them, so this commit follows the Delta protocol.
    actions = map(json.loads, (root / f"_delta_log/{0:020}.json").read_text().splitlines())
    add = next(action["add"] for action in actions if "add" in action)
    bitmap = struct.pack("<I", 1681511377) + BitMap64([0, 3]).serialize()
    encoded = base64.z85encode(bitmap + bytes(-len(bitmap) % 4)).decode()
    vector = {"storageType": "i", "pathOrInlineDv": encoded, "sizeInBytes": len(bitmap), "cardinality": 2}
    commit = [
        {"remove": {"path": add["path"], "dataChange": True}},
        {"add": add | {"deletionVector": vector}},
    ]
    (root / f"_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, commit)))

    assert read_source(path="my lake")["id"].tolist() == [1, 2, 4, 5]
    (file,) = find_files("my lake", tmp_path)
    assert file.data_file.read_columns(["id"], range(1, 3))["id"].to_pylist() == [2, 4, 5]
    assert len(find_commits("my lake", tmp_path, None)) == 2


def test_iceberg_renamed_column_keeps_its_values(read_source, tmp_path):
    lake = IcebergWriter(tmp_path / "lake")
    lake.write_rows(make_plans({1: "free"}), "append")
    lake.table.update_schema().rename_column("plan", "tier").commit()
    assert read_source(path="lake").to_dict("list") == {"id": [1], "tier": ["free"]}


def test_ambiguous_iceberg_metadata_requires_the_file(read_source, get_read_error, tmp_path):
    lake = IcebergWriter(tmp_path / "lake")
    lake.write_rows(make_plans({1: "free"}), "append")
    current = max(lake.root.glob("metadata/*.metadata.json"))
    shutil.copy(current, current.with_name(f"{current.name[:6]}{'0' * 8}-failed.metadata.json"))
    assert "*.metadata.json file that its catalog names" in get_read_error(path="lake")
    assert read_source(path=str(current))["id"].tolist() == [1]


def test_each_transaction_is_one_commit(lake, tmp_path):
    lake.write_rows(make_plans({1: "free"}), "append")
    between = get_current_time()
    lake.write_rows(make_plans({1: "pro"}), "overwrite")
    assert len(find_commits("lake", tmp_path, None)) == 2
    assert len(find_commits("lake", tmp_path, between.value // 1000)) == 1


def test_vacuumed_commits_are_omitted(tmp_path):
    lake = DeltaWriter(tmp_path / "lake")
    for plan in ("free", "pro"):
        lake.write_rows(make_plans({1: plan}), "overwrite")
    DeltaTable(lake.root).vacuum(0, dry_run=False, enforce_retention_duration=False)
    ((_, (file,)),) = find_commits("lake", tmp_path, None)
    assert file.data_file.read_columns(["plan"], None)["plan"].to_pylist() == ["pro"]


@pytest.mark.parametrize("memory", ["1GB", "1MB"])
def test_commits_give_point_in_time_values_before_the_first_run(lake, tmp_path, memory):
    unchanged = dict.fromkeys(range(10, 12_000), "free")
    times = [get_current_time()]
    for plans in ({1: "free", 2: "free"}, {1: "pro"}, {1: "team", 2: "pro"}):
        lake.write_rows(make_plans(plans | unchanged), "overwrite")
        times.append(get_current_time())
    rows = pd.DataFrame({"id": [1] * 4 + [2] * 4, "as_of": times * 2})
    actual = load_project(tmp_path, memory).features(rows)["plan"].fillna("null").tolist()
    assert actual == ["null", "free", "pro", "team", "null", "free", "null", "pro"]


def test_conflicting_key_in_a_past_commit_is_null_until_corrected(tmp_path):
    lake = DeltaWriter(tmp_path / "lake")
    lake.write_rows(pa.table({"id": [1, 1, 2], "plan": ["free", "pro", "free"]}), "append")
    before = get_current_time()
    lake.write_rows(make_plans({1: "pro", 2: "free"}), "overwrite")
    rows = pd.DataFrame({"id": [1, 2, 1], "as_of": [before, before, get_current_time()]})
    actual = load_project(tmp_path, "1GB").features(rows)["plan"].fillna("null").tolist()
    assert actual == ["null", "free", "pro"]


def commit_delete_file(lake, content, rows, **fields):
    """Add a merge-on-read delete file, as Spark and Flink do. `pyiceberg` itself only rewrites data files."""
    path = lake.root / "data" / "deletes.parquet"
    pq.write_table(rows, path)
    file = DataFile.from_args(
        content=content,
        file_path=path.as_uri(),
        file_format=FileFormat.PARQUET,
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=path.stat().st_size,
        **fields,
    )
    with lake.table.transaction() as transaction, transaction.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(file)


def test_iceberg_position_deletes_apply_to_a_moved_table(read_source, tmp_path):
    lake = IcebergWriter(tmp_path / "lake")
    lake.write_rows(make_plans({1: "free", 2: "pro", 3: "team"}), "append")
    (task,) = lake.table.scan().plan_files()
    deletes = pa.table({"file_path": [task.file.file_path], "pos": [1]})
    commit_delete_file(lake, DataFileContent.POSITION_DELETES, deletes)
    lake.root.rename(tmp_path / "moved")

    assert read_source(path="moved")["id"].tolist() == [1, 3]


def test_iceberg_equality_deletes_are_refused(get_read_error, tmp_path):
    lake = IcebergWriter(tmp_path / "lake")
    lake.write_rows(make_plans({1: "free", 2: "pro"}), "append")
    commit_delete_file(lake, DataFileContent.EQUALITY_DELETES, pa.table({"id": [2]}), equality_ids=[1])

    assert "equality deletes" in get_read_error(path="lake")
