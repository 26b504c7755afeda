"""Dagster metadata for frames. Values are table cells, so users' text is never rendered as markup."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import dagster as dg
import pandas as pd

from featureproof.assets.keys import get_asset_key
from featureproof.storage.artifacts import Artifact
from featureproof.transforms.core.columns import is_internal

PREVIEW_ROW_COUNT = 5
MAX_PREVIEW_COLUMNS = 30
MAX_SCHEMA_COLUMNS = 500
LINEAGE_LABEL = "dagster/column_lineage"

Lineage = Mapping[str, Iterable[tuple[str, str]]]
"""For each column, the step name and column of each of its sources."""


def describe_artifact(artifact: Artifact, lineage: Lineage | None = None) -> dict[str, Any]:
    """Return the row count, schema, path, last rows and column lineage of `artifact`."""
    frame = artifact.tail
    types = {name: str(dtype) for name, dtype in frame.dtypes.items() if not is_internal(name)}
    columns = list(types)[:MAX_SCHEMA_COLUMNS]
    if not columns:
        return {"dagster/row_count": artifact.row_count}
    metadata = {
        "dagster/row_count": artifact.row_count,
        "dagster/column_schema": dg.TableSchema([dg.TableColumn(name, types[name]) for name in columns]),
        "path": dg.MetadataValue.path(artifact.path),
        "preview": to_table_metadata(
            frame.tail(PREVIEW_ROW_COUNT)[columns[:MAX_PREVIEW_COLUMNS]].to_dict("records")
        ),
    }
    if lineage:
        deps = {
            name: [
                dg.TableColumnDep(get_asset_key(step), column)
                for step, column in dict.fromkeys(lineage[name])
            ]
            for name in columns
            if name in lineage
        }
        metadata[LINEAGE_LABEL] = dg.TableColumnLineage(deps)
    return metadata


def map_lineage_keys(
    metadata: Mapping[str, Any], map_key: Callable[[dg.AssetKey], dg.AssetKey]
) -> dict[str, Any]:
    """Return `metadata` with `map_key` applied to each asset key in its column lineage."""
    if not (lineage := metadata.get(LINEAGE_LABEL)):
        return dict(metadata)
    deps = {
        column: [dg.TableColumnDep(map_key(source.asset_key), source.column_name) for source in sources]
        for column, sources in lineage.deps_by_column.items()
    }
    return {**metadata, LINEAGE_LABEL: dg.TableColumnLineage(deps)}


def to_table_metadata(records: Sequence[Mapping[Any, Any]]) -> dg.MetadataValue:
    if not records:
        return dg.MetadataValue.text("none")
    columns = list(dict.fromkeys(name for record in records for name in record))
    return dg.MetadataValue.table(
        [dg.TableRecord({name: _format_cell(record.get(name)) for name in columns}) for record in records],
        dg.TableSchema([dg.TableColumn(name) for name in columns]),
    )


def _format_cell(value: Any) -> str:
    if value is None or value is pd.NA or value is pd.NaT or (isinstance(value, float) and math.isnan(value)):
        return ""
    return f"{value:.6g}" if isinstance(value, float) else str(value)[:500]
