"""Write a live home with a running test. Run `python -m tests.stored_homes.make` once per format."""

import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd

from featureproof.promotion.manual_actions import retry_candidate
from featureproof.storage.files import FORMAT_VERSION
from tests.shop import Shop, get_date

ROWS = pd.DataFrame({"customer_id": range(0, 420, 10), "as_of": str(get_date(33))})


def main():
    archive = Path(__file__).with_name(f"format_{FORMAT_VERSION}.tar.xz")
    if archive.exists():
        raise SystemExit(f"{archive.name} represents what users have stored, and must not change.")
    with tempfile.TemporaryDirectory() as directory:
        shop = Shop(Path(directory, "shop"))
        shop.config["tables"]["crm"] = {
            "path": "customers.parquet",
            "key": "customer_id",
            "overwritten": True,
        }
        shop.config["inputs"] = {
            "spend": {"kind": "window", "of": "orders.amount", "stats": "mean", "over": "1d"}
        }
        shop.config["features"] |= {
            "filled": {"kind": "impute", "of": "spend_mean_1d"},
            "regions": {"kind": "one_hot", "of": "customers.region"},
            "rate": {"kind": "target_encode", "of": "customers.region", "method": "out_of_fold"},
        }
        shop.config["model"]["refit_every"] = "28d"
        shop.config["experiment"] = {"design": "split", "min_duration": "4d", "max_duration": "14d"}
        for day in range(30, 34):
            shop.customers.loc[day, "lucky_number"] += 1
            shop.run_night(day)
        project = shop.load_project(33)
        retry_candidate(project.home, "noise", "once more")
        project.score(ROWS).to_parquet(shop.directory / "scores.parquet")
        (shop.directory / "states.json").write_text(json.dumps(shop.get_states()))
        shutil.rmtree(project.home.artifacts_directory)
        shutil.make_archive(str(archive).removesuffix(".tar.xz"), "xztar", shop.directory)


if __name__ == "__main__":
    main()
