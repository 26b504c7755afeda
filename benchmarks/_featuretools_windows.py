"""Windows in Featuretools. `benchmarks.windows` runs it in Featuretools' own environment.

python _featuretools_windows.py DIRECTORY STATS DAYS
"""

import sys
import time
import warnings
from pathlib import Path

import featuretools as ft
import pandas as pd


def main(directory: Path, stats: list[str], days: list[str]) -> None:
    """Write the outputs by statistic and then by span, and print the seconds. Loading is not timed."""
    warnings.simplefilter("ignore")
    events, rows = (pd.read_parquet(directory / f"{name}.parquet") for name in ("events", "rows"))
    events["at"] = events["at"].dt.tz_convert(None).astype("datetime64[ns]")
    cutoff_times = rows["as_of"].dt.tz_convert(None).astype("datetime64[ns]")
    cutoffs = pd.DataFrame({"id": rows["id"], "time": cutoff_times})
    tables = ft.EntitySet()
    tables.add_dataframe(events, "events", "event", make_index=True, time_index="at")
    tables.normalize_dataframe("events", "entities", "id", make_time_index=False)
    columns = {stat: tables["events"].ww["event" if stat == "count" else "amount"] for stat in stats}
    features = [
        ft.Feature(column, parent_dataframe_name="entities", primitive=getattr(ft.primitives, stat.title()))
        for stat, column in columns.items()
    ]
    start = time.perf_counter()
    matrices = {
        span: ft.calculate_feature_matrix(
            features, tables, cutoffs, training_window=f"{span} days", include_cutoff_time=False
        ).astype("float64")
        for span in days
    }
    print(time.perf_counter() - start)
    wide = {
        f"{stat}{span}": matrices[span].iloc[:, index].values
        for index, stat in enumerate(stats)
        for span in days
    }
    pd.DataFrame(wide).to_parquet(directory / "features.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2].split(","), sys.argv[3].split(","))
