import shutil

import pytest

from tests.shop import Shop


@pytest.fixture(scope="session")
def _before_promotion(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("before_promotion") / "shop")
    shop.config["model"]["refit_every"] = "7d"
    shop.write_config()
    shop.replay_nights(60, 64, step_days=4)
    assert shop.get_states()["habit"] == "testing"
    return shop


@pytest.fixture
def replayed_shop(_before_promotion, shop):
    """A copy of a replayed shop whose next run, on day 68, scores, promotes a feature and refits."""
    shutil.copytree(_before_promotion.directory, shop.directory, dirs_exist_ok=True)
    shop.config = _before_promotion.config
    return shop
