"""Cached feature values are not reused across a change in the code or reference data behind them."""

import zoneinfo
from importlib.metadata import version

import pytest

from featureproof.datasets import feature_fingerprints
from featureproof.pipeline.run import open_run, run_steps
from tests.execution.warehouse import FEATURES


def is_cache_reused(warehouse):
    feature_fingerprints.fingerprint_environment.cache_clear()
    with open_run(warehouse.path, clock=warehouse.create_clock(40)) as session:
        computed_row_count = run_steps(session.context, "features")["features/spend"].computed_row_count
    feature_fingerprints.fingerprint_environment.cache_clear()
    return computed_row_count == 0


@pytest.mark.parametrize("change", ["revision", "holidays", "tzdata", "system database"])
def test_upgrade_invalidates_cached_values(warehouse, tmp_path, monkeypatch, change):
    warehouse.config["features"] = {"spend": FEATURES["spend"]}
    warehouse.write_files(40)
    assert not is_cache_reused(warehouse) and is_cache_reused(warehouse)
    if change == "revision":
        monkeypatch.setattr(feature_fingerprints, "VALUE_REVISION", feature_fingerprints.VALUE_REVISION + 1)
    elif change == "system database":
        (tmp_path / "UTC").touch()
        (tmp_path / "tzdata.zi").write_text("# version 2099a\n")
        monkeypatch.setattr(zoneinfo, "TZPATH", (str(tmp_path),), raising=False)
    else:
        monkeypatch.setattr(
            feature_fingerprints, "version", lambda package: "99" if package == change else version(package)
        )
    assert not is_cache_reused(warehouse)
