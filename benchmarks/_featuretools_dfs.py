"""Deep feature synthesis on the retail tables. `benchmarks.suggest` runs it in Featuretools' own environment.

python _featuretools_dfs.py DATA ROWS OUT
"""

import json
import sys
import time
import warnings
from pathlib import Path

import featuretools as ft
import pandas as pd

PAIR = ["household_id", "product_id"]


def build_entity_set(data: Path) -> tuple[ft.EntitySet, pd.DataFrame]:
    """Return the entity set and the pairs. Lines belong to pairs, and pairs to a household and a product."""
    lines, products, households = (
        pd.read_parquet(data / f"{name}.parquet") for name in ("lines", "products", "households")
    )
    lines["bought_at"] = lines["bought_at"].astype("datetime64[ns]")
    pairs = lines.groupby(PAIR, as_index=False).agg(first_at=("bought_at", "min")).reset_index(names="pair")
    lines = lines.merge(pairs[[*PAIR, "pair"]]).drop(columns=PAIR)
    tables = ft.EntitySet("retail")
    tables.add_dataframe(pairs.copy(), "pairs", "pair", time_index="first_at")
    basket = {"basket_id": "Categorical"}
    tables.add_dataframe(
        lines, "lines", "line", logical_types=basket, make_index=True, time_index="bought_at"
    )
    tables.add_relationship("pairs", "pair", "lines", "pair")
    for name, key, frame in (("households", PAIR[0], households), ("products", PAIR[1], products)):
        complete = pairs[[key]].drop_duplicates().merge(frame, how="left")
        categories = dict.fromkeys(complete.columns.drop(key), "Categorical")
        tables.add_dataframe(complete, name, key, logical_types=categories)
        tables.add_relationship(name, key, "pairs", key)
    return tables, pairs


def main(data: str, rows: str, output_path: str) -> None:
    warnings.simplefilter("ignore")
    wall, cpu = time.perf_counter(), time.process_time()
    tables, pairs = build_entity_set(Path(data))
    request_rows = pd.read_parquet(rows).merge(pairs, how="left")
    cutoff_times = request_rows["as_of"].dt.tz_convert(None).astype("datetime64[ns]")
    cutoffs = pd.DataFrame(
        {"pair": request_rows["pair"], "time": cutoff_times, "position": request_rows.index}
    )
    matrix, _ = ft.dfs(
        entityset=tables, target_dataframe_name="pairs", cutoff_time=cutoffs, include_cutoff_time=False
    )
    seconds = [time.perf_counter() - wall, time.process_time() - cpu]
    matrix = matrix.sort_values("position").drop(columns="position").reset_index(drop=True)
    columns = {
        name: values.astype("float64" if pd.api.types.is_numeric_dtype(values) else "string")
        for name, values in matrix.items()
    }
    pd.DataFrame(columns).to_parquet(output_path)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
