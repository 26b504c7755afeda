"""Write a live home with a promotion, a running split test, a custom kind and a registered model.

Run `python -m tests.stored_homes.make_promoted` at the commit of a release, once per format.
"""

import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd

from featureproof.config.document import read_document
from featureproof.storage.files import FORMAT_VERSION
from featureproof.tracking.publish import publish_ledger
from featureproof.tracking.target import TrackingTarget
from tests.shop import HABIT, Shop, get_date

CUSTOM_KIND = '''\
import numpy as np
import pandas as pd

from featureproof import Kind


class Cap(Kind):
    """A number, clipped at a quantile of the training rows."""

    learns = True

    of: str
    quantile: float = 0.9

    def fit(self, scope, label):
        return {"cap": float(np.nanquantile(scope.numbers(self.of), self.quantile))}

    def compute(self, name, scope, state):
        return pd.DataFrame({name: np.clip(scope.numbers(self.of), None, state["cap"])})
'''


def main():
    archive = Path(__file__).with_name(f"format_{FORMAT_VERSION}_promoted.tar.xz")
    if archive.exists():
        raise SystemExit(f"{archive.name} represents what users have stored, and must not change.")
    with tempfile.TemporaryDirectory() as directory:
        shop = Shop(Path(directory, "shop"))
        (shop.directory / "my_kinds.py").write_text(CUSTOM_KIND)
        shop.config["features"]["capped"] = {"kind": "my_kinds:Cap", "of": "customers.lucky_number"}
        shop.config["candidates"] = {"recent": HABIT | {"over": ["1d"]}}
        shop.config["model"]["refit_every"] = "28d"
        day = 30
        shop.run_night(day)
        while shop.get_states()["recent"] == "testing":
            shop.run_night(day := day + 1)

        shop.config["candidates"]["habit"] = HABIT
        shop.config["experiment"] = {"design": "split", "min_duration": "4d", "max_duration": "21d"}
        for _ in range(4):
            shop.run_night(day := day + 1)
        assert shop.get_states() == {"recent": "promoted", "habit": "testing"}, shop.get_states()

        project = shop.load_project(day)
        rows = pd.DataFrame({"customer_id": range(0, 420, 10), "as_of": str(get_date(day))})
        project.score(rows).to_parquet(shop.directory / "scores.parquet")
        project.features(rows).to_parquet(shop.directory / "features.parquet")
        publish_ledger(TrackingTarget(read_document(shop.path), project.home))
        (shop.directory / "expected.json").write_text(json.dumps({"night": day, "states": shop.get_states()}))
        shutil.make_archive(str(archive).removesuffix(".tar.xz"), "xztar", shop.directory)


if __name__ == "__main__":
    main()
