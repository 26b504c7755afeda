"""Deleting an entity's rows from every file of the state directory.

The tombstone is written first and each file is replaced atomically, so a killed run is completed by
repeating it.
"""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from featureproof.datasets.request_rows import get_row_key
from featureproof.ingestion.erasure_columns import find_identifier_columns
from featureproof.ingestion.erasure_filter import RowFilter
from featureproof.registry.project_state import ProjectState
from featureproof.storage.parquet import (
    read_batches,
    read_metadata,
    read_parquet,
    write_batches,
    write_parquet,
)
from featureproof.storage.prediction_log import PredictionLog
from featureproof.storage.tombstones import Tombstone, Tombstones, hash_ids
from featureproof.transforms.core.errors import FeatureproofError, RunFailedError, suggest_correction
from featureproof.transforms.core.keys import to_key_text

BATCH_BYTES = 256_000_000


@dataclass(frozen=True)
class Erasure:
    row_counts: dict[str, int]
    """The number of deleted rows, by path within the state directory."""
    row_filter: RowFilter
    """Recognises the erased rows under any of their column names."""


def erase_entity(state: ProjectState, entity: Mapping[str, str]) -> Erasure:
    """Delete the rows in which each column of `entity` has its value. The caller holds the state lock."""
    state_directory = state.home
    tombstones = _add_tombstone(state, entity)
    prediction_filter = RowFilter.for_predictions(tombstones)
    targets = list(prediction_filter.targets)
    row_counts = {}
    _delete_temporary_files(state)
    for path, table in _iter_histories(state):
        row_filter = _get_table_filter(state, tombstones, table) if table else prediction_filter
        row_counts[f"history/{path.name}"] = _filter_file(path, row_filter)
        targets += [target for target in row_filter.targets if target not in targets]
    scores = sorted((state_directory.path / "scores").glob("*.parquet"))
    row_counts["scores/"] = sum(_filter_file(path, prediction_filter) for path in scores)
    baselines = sorted((state_directory.path / "baselines").glob("*.parquet"))
    row_counts["baselines/"] = sum(_filter_baseline(path, entity) for path in baselines)
    row_counts[state_directory.prediction_log_path.name] = PredictionLog(
        state_directory.prediction_log_path
    ).delete_rows(prediction_filter.match_rows)
    return Erasure(row_counts, replace(prediction_filter, targets=targets))


def remove_tombstone(state: ProjectState, entity: Mapping[str, str]) -> None:
    """Let later runs read the rows of an erased `entity` again. The caller holds the state lock."""
    directory = state.home.path / "history"
    tombstones = Tombstones.read(directory)
    tombstone = _build_tombstone(entity, tombstones.salt)
    if not tombstones.find_entry(tombstone):
        raise FeatureproofError(f"--readmit: this entity has not been erased from {state.home.path}.")
    tombstones.remove_entry(tombstone).write(directory)


def _build_tombstone(entity: Mapping[str, str], salt: str) -> Tombstone:
    columns = sorted(entity)
    return Tombstone(columns, int(hash_ids(pd.DataFrame([dict(entity)]), columns, salt)[0]))


def _add_tombstone(state: ProjectState, entity: Mapping[str, str]) -> Tombstones:
    """Store the tombstone of `entity`, with the keys of its prediction rows, and return all tombstones."""
    definition, directory = state.plan.merged_definition, state.home.path / "history"
    identifiers = find_identifier_columns(definition, state.plan.unit)
    for name in entity:
        if name not in identifiers:
            raise FeatureproofError(
                f'--entity: "{name}" is not an entity, key or join column. '
                f"{suggest_correction(name, identifiers)}"
            )
    tombstones = Tombstones.read(directory)
    tombstone = _build_tombstone(entity, tombstones.salt)
    tombstone = tombstones.find_entry(tombstone) or tombstone
    if key := get_row_key(definition):
        rows_table, hashes = definition.question.required_rows.table, set(tombstone.row_hashes)
        row_filter = _get_table_filter(state, replace(tombstones, entries=[tombstone]), rows_table)
        paths = [path for path, table in _iter_histories(state) if table == rows_table]
        for batch in (batch for path in paths for batch in read_batches(path, BATCH_BYTES)):
            if (ids := row_filter.read_ids(batch.filter(row_filter.match_rows(batch)), key)) is not None:
                hashes.update(hash_ids(ids.dropna(), key, tombstones.salt).tolist())
        tombstone = replace(tombstone, row_key=key, row_hashes=sorted(hashes))
    tombstones = replace(tombstones, entries=[*tombstones.remove_entry(tombstone).entries, tombstone])
    tombstones.write(directory)
    return tombstones


def _get_table_filter(state: ProjectState, tombstones: Tombstones, table: str) -> RowFilter:
    return RowFilter.for_table(tombstones, state.plan.merged_definition, state.file.config.experiment, table)


def _iter_histories(state: ProjectState) -> Iterator[tuple[Path, str | None]]:
    """Yield each current or archived history file, and its table: None if the project no longer has it."""
    state_directory = state.home
    tables = {
        state_directory.get_history_path(name).stem: name for name in state.plan.merged_definition.tables
    }
    for path in sorted((state_directory.path / "history").rglob("*.parquet")):
        yield path, tables.get(path.name.partition(".")[0])


def _delete_temporary_files(state: ProjectState) -> None:
    """Delete the artifacts, which the next run rebuilds, and the partial files of killed runs."""
    state_directory = state.home
    try:
        if state_directory.artifacts_directory.exists():
            shutil.rmtree(state_directory.artifacts_directory)
        for temporary_file in state_directory.path.rglob(".*.draft"):
            temporary_file.unlink()
    except OSError as error:
        raise RunFailedError(
            f"{error.filename} cannot be deleted ({error.strerror}). Check its permissions, and run the same "
            "command again."
        ) from None


def _filter_file(path: Path, row_filter: RowFilter) -> int:
    """Rewrite the Parquet file `path` without its erased rows, and return their number."""
    metadata, masks, has_dictionary = read_metadata(path), [], False
    for batch in read_batches(path, BATCH_BYTES):
        masks.append(row_filter.match_rows(batch))
        has_dictionary |= any(map(pa.types.is_dictionary, batch.schema.types))
    row_count = sum(map(np.count_nonzero, masks))
    if row_count or has_dictionary:  # a dictionary can contain an id that no row has
        batches = zip(read_batches(path, BATCH_BYTES), masks, strict=True)
        write_batches(
            path, (_remove_unused_categories(batch.filter(~mask)) for batch, mask in batches), metadata
        )
    return int(row_count)


def _remove_unused_categories(table: pa.Table) -> pa.Table:
    for index, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            column = table[index].combine_chunks()
            used = pc.unique(column.indices).drop_null().sort()
            indices = pc.index_in(column.indices, used).cast(field.type.index_type)
            column = pa.DictionaryArray.from_arrays(
                indices, column.dictionary.take(used), ordered=field.type.ordered
            )
            table = table.set_column(index, field, column)
    return table


def _filter_baseline(path: Path, entity: Mapping[str, str]) -> int:
    """Delete the units whose name contains every value of `entity`, and return their number.

    A baseline does not record its unit's columns. A unit without a baseline only loses variance reduction.
    """
    baseline = read_parquet(path)
    names = "\x1f" + baseline["unit"] + "\x1f"
    values = to_key_text(pd.Series(list(entity.values())))
    erased = np.all([names.str.contains(f"\x1f{value}\x1f", regex=False) for value in values], axis=0)
    if erased.any():
        write_parquet(path, baseline[~erased], read_metadata(path))
    return int(erased.sum())
