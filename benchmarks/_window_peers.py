"""Window features in Polars and DuckDB, in the fastest formulations that we know of.

Each returns a function that gives the outputs in the rows' order, by statistic and then by span.
Converting the frames is not part of it.
"""

from collections.abc import Callable, Sequence

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa

Peer = Callable[[], pl.DataFrame | pa.Table]


def prepare_polars(
    events: pd.DataFrame, rows: pd.DataFrame, stats: Sequence[str], days: Sequence[int]
) -> Peer:
    """Rows and events in one frame, sorted, under `rolling`; text keys are numbered first."""
    event_frame, row_frame = pl.from_pandas(events), pl.from_pandas(rows).rename({"as_of": "at"})

    def compute_windows() -> pl.DataFrame:
        combined = pl.concat([event_frame, row_frame.with_row_index("row")], how="diagonal")
        if combined["id"].dtype == pl.String:
            names = combined["id"].cast(pl.Categorical)
            combined = combined.with_columns(names.to_physical())
        combined = combined.sort("at").sort("id", maintain_order=True)
        is_request = combined["row"].is_not_null()
        aggregates = [
            combined.rolling("at", period=f"{span}d", group_by="id", closed="left")
            .agg(getattr(pl.col("amount"), stat)().alias(f"{stat}{span}") for stat in stats)
            .drop("id", "at")
            .filter(is_request)
            for span in days
        ]
        wide = pl.concat([combined.select("row").filter(is_request), *aggregates], how="horizontal").sort(
            "row"
        )
        return wide.select(f"{stat}{span}" for stat in stats for span in days)

    return compute_windows


def prepare_duckdb(
    events: pd.DataFrame, rows: pd.DataFrame, stats: Sequence[str], days: Sequence[int]
) -> Peer:
    """Rows and events in one table, under range frames."""
    outputs = [_fill_empty_sum(stat, f"{stat}(amount) OVER w{span}") for stat in stats for span in days]
    frames = [
        f'w{span} AS (PARTITION BY id ORDER BY "at" '
        f"RANGE BETWEEN INTERVAL {span} DAYS PRECEDING AND INTERVAL 1 MICROSECOND PRECEDING)"
        for span in days
    ]
    return _prepare_query(
        f"""SELECT {", ".join(outputs)}
        FROM (FROM events UNION ALL BY NAME SELECT id, as_of AS "at", row_index FROM requests)
        WINDOW {", ".join(frames)} QUALIFY row_index IS NOT NULL ORDER BY row_index""",
        events,
        rows,
    )


def prepare_duckdb_join(
    events: pd.DataFrame, rows: pd.DataFrame, stats: Sequence[str], days: Sequence[int]
) -> Peer:
    """Each row joined to the versions that were in force, since no window frame can follow corrections."""
    outputs = [
        _fill_empty_sum(stat, f'{stat}(amount) FILTER ("at" >= as_of - INTERVAL {span} DAYS)')
        for stat in stats
        for span in days
    ]
    return _prepare_query(
        f"""WITH versions AS (
            SELECT *, lead(known, 1, 'infinity') OVER (PARTITION BY event ORDER BY known) AS until FROM events
        )
        SELECT {", ".join(outputs)}
        FROM (SELECT *, as_of - INTERVAL {max(days)} DAYS AS since FROM requests) requests LEFT JOIN versions
        ON requests.id = versions.id AND "at" >= since AND "at" < as_of AND known < as_of AND as_of <= until
        GROUP BY row_index ORDER BY row_index""",
        events,
        rows,
    )


def _fill_empty_sum(stat: str, aggregate: str) -> str:
    return f"coalesce({aggregate}, 0)" if stat == "sum" else aggregate


def _prepare_query(sql: str, events: pd.DataFrame, rows: pd.DataFrame) -> Peer:
    database, timezone = duckdb.connect(), str(rows["as_of"].dt.tz)
    database.execute("SET enable_progress_bar = false; SET TimeZone = ?", [timezone])
    for name, frame in {"events": events, "requests": rows.assign(row_index=range(len(rows)))}.items():
        if timezone == "UTC":  # arithmetic on plain timestamps is much faster
            frame = frame.assign(
                **{c: frame[c].dt.tz_localize(None) for c in frame.select_dtypes("datetimetz")}
            )
        database.from_arrow(pa.Table.from_pandas(frame)).create(name)
    return lambda: database.sql(sql).to_arrow_table()
