"""Deleting the Dagster runs whose asset previews or check samples show an erased entity."""

import ast
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress

import dagster as dg
import pandas as pd

from featureproof.ingestion.erasure_filter import RowFilter
from featureproof.orchestration.instance import open_instance
from featureproof.storage.state_directory import StateDirectory

PAGE_SIZE = 1_000


def delete_previewing_runs(state_directory: StateDirectory, row_filter: RowFilter) -> int:
    """Delete each run that displays a row that `row_filter` matches, and return the number of runs."""
    if not state_directory.dagster_directory.exists():
        return 0
    with open_instance(state_directory) as instance:
        run_ids, stale_assets = set(), []
        for asset_key in instance.get_asset_keys():
            for index, (run_id, preview) in enumerate(_iter_previews(instance, asset_key)):
                if row_filter.match_rows(preview).any():
                    run_ids.add(run_id)
                    stale_assets += [asset_key] if index == 0 else []
        for run_id, asset_key, samples in _iter_check_samples(instance):
            if row_filter.match_rows(samples).any():
                run_ids.add(run_id)
                stale_assets.append(asset_key)
        # Dagster keeps an asset's latest materialization and its check results after their run is deleted.
        instance.wipe_assets(stale_assets)
        for run_id in run_ids:
            instance.delete_run(run_id)
        for path in state_directory.dagster_directory.rglob("*.db"):
            with closing(sqlite3.connect(path, timeout=60)) as connection:
                if connection.execute("PRAGMA freelist_count").fetchone()[0] or path.stem == "index":
                    connection.execute("VACUUM")
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return len(run_ids)


def _iter_previews(
    instance: dg.DagsterInstance, asset_key: dg.AssetKey
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the run id and the preview of each materialization of `asset_key`, newest first."""
    cursor, has_more = None, True
    while has_more:
        records, cursor, has_more = instance.fetch_materializations(asset_key, PAGE_SIZE, cursor)
        for record in records:
            preview = record.asset_materialization and record.asset_materialization.metadata.get("preview")
            if isinstance(preview, dg.TableMetadataValue):
                yield record.run_id, _to_frame(preview)


def _iter_check_samples(instance: dg.DagsterInstance) -> Iterator[tuple[str, dg.AssetKey, pd.DataFrame]]:
    """Yield the run id, the asset and the sample rows of each failed asset check."""
    for run in instance.get_runs():
        for entry in instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION):
            evaluation = entry.dagster_event and entry.dagster_event.event_specific_data
            if isinstance(evaluation, dg.AssetCheckEvaluation):
                samples = evaluation.metadata.get("sample rows")
                if isinstance(samples, dg.TableMetadataValue):
                    yield run.run_id, evaluation.asset_key, _to_frame(samples).map(_unquote_text)


def _unquote_text(cell: object) -> object:
    """Return the text that `cell` shows as a string literal, or else `cell`."""
    with suppress(SyntaxError, ValueError):
        if isinstance(cell, str) and cell.startswith(("'", '"')):
            return str(ast.literal_eval(cell))
    return cell


def _to_frame(table: dg.TableMetadataValue) -> pd.DataFrame:
    return pd.DataFrame([dict(row.data) for row in table.records])
