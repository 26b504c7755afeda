import shutil
from copy import copy, deepcopy

import pytest

from tests.shop import Shop
from tests.tracking.mlflow_queries import publish_shop


@pytest.fixture(scope="package")
def _original_shop(tmp_path_factory):
    """A shop with live runs up to a promotion, none of them published to MLflow."""
    shop = Shop(tmp_path_factory.mktemp("original") / "shop")
    shop.config["features"]["today"] = {"kind": "date_parts", "of": "as_of", "parts": ["weekday", "year"]}
    shop.config["selection"] = [{"kind": "constant"}]
    for day in (60, 61, 63, 65, 67, 69, 72):
        shop.run_night(day)
    assert shop.get_states()["habit"] == "promoted"
    return shop


@pytest.fixture(autouse=True)
def isolate_cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def _copy_shop(shop, directory):
    shutil.copytree(shop.directory, directory)
    shop_copy = copy(shop)
    shop_copy.directory, shop_copy.path, shop_copy.config = (
        directory,
        directory / shop.path.name,
        deepcopy(shop.config),
    )
    return shop_copy


@pytest.fixture(scope="package")
def published_shop(_original_shop, tmp_path_factory):
    """The same shop after publication. Tests must not modify it."""
    shop = _copy_shop(_original_shop, tmp_path_factory.mktemp("published") / "shop")
    publish_shop(shop)
    return shop


@pytest.fixture
def copied_shop(published_shop, tmp_path):
    return _copy_shop(published_shop, tmp_path / "a café's copy, 100%")


@pytest.fixture
def unpublished_shop(_original_shop, tmp_path):
    return _copy_shop(_original_shop, tmp_path / "shop")
