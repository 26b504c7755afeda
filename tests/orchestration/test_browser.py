"""Dagster's pages in Chromium, during and after real runs."""

import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.orchestration.dagster_api import (
    launch_run,
    list_asset_names,
    list_dagster_runs,
    start_ui,
    wait_for_run,
)
from tests.orchestration.waiting import wait_until
from tests.shop import HABIT

pytestmark = pytest.mark.slow

TIMEOUT_MILLISECONDS = 120_000
_BLOCKING_KIND = '''
import time
from pathlib import Path

import pandas as pd

from featureproof import Kind


class Blocking(Kind):
    """Copies a number, once the file `release_path` exists."""

    of: str
    release_path: str

    def compute(self, name, scope, state):
        deadline = time.monotonic() + 300
        while not Path(self.release_path).exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        return pd.DataFrame({name: scope.numbers(self.of)})
'''


@pytest.fixture
def page():
    with (
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        page = browser.new_page(viewport={"width": 1600, "height": 1200})
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        yield page


def expect_visible(locator):
    expect(locator.first).to_be_visible(timeout=TIMEOUT_MILLISECONDS)


def add_blocking_features(shop, port, first, second):
    """Make the candidates two features that block in turn, until `shop.directory / name` exists."""
    shop.config["candidates"] = {
        name: {"kind": "blocking:Blocking", "of": source, "release_path": str(shop.directory / name)}
        for name, source in ((first, "customers.lucky_number"), (second, first))
    }
    shop.write_config()
    wait_until(lambda: f"features/{second}" in list_asset_names(port))


def watch_run(shop, page, url, names):
    """Assert that the page at `url`, which is never reloaded, shows each of `names` as it executes."""
    page.goto(url)
    try:
        for name in names:
            executing = page.get_by_text("Executing (1)").locator("xpath=../following-sibling::*[1]")
            expect(executing).to_contain_text(f"features__{name}", timeout=TIMEOUT_MILLISECONDS)
            (shop.directory / name).touch()
        expect_visible(page.get_by_text("Success", exact=True))
    finally:
        for name in names:
            (shop.directory / name).touch()


def test_the_pages_show_the_executing_step_the_source_columns_and_a_failed_check(shop, page):
    (shop.directory / "blocking.py").write_text(_BLOCKING_KIND)
    shop.config["question"]["rows"]["active_within"] = "14d"
    shop.config["features"]["注文数"] = HABIT
    shop.config["tables"]["orders"]["checks"] = {"amount": {"min": 0}}
    shop.write_config()

    with start_ui(shop) as port:
        origin = f"http://127.0.0.1:{port}"
        add_blocking_features(shop, port, "first", "second")
        with subprocess.Popen(shop.build_command("run"), cwd=shop.directory) as process:
            (run,) = wait_until(lambda: list_dagster_runs(port))
            watch_run(shop, page, f"{origin}/runs/{run['id']}", ["first", "second"])
        assert process.returncode == 0

        add_blocking_features(shop, port, "third", "fourth")
        watch_run(shop, page, f"{origin}/runs/{launch_run(port, jobName='nightly')}", ["third", "fourth"])

        page.goto(f"{origin}/assets/features/注文数")
        for text in ("注文数", "ordered_at", "event time", "prediction time"):
            expect_visible(page.get_by_text(text, exact=True))

        shop.orders.loc[3, "amount"] = -5.25
        shop.write_files()
        run_id = launch_run(port, jobName="nightly")
        assert wait_for_run(port, run_id) == "FAILURE"
        page.goto(f"{origin}/assets/tables/orders?view=checks&checkDetail=expectations")
        expect_visible(page.get_by_role("cell", name="-5.25", exact=True))
        page.goto(f"{origin}/runs/{run_id}")
        expect_visible(page.get_by_text('The check "expectations" failed.'))
        expect(page.get_by_text('.py", line')).to_have_count(0)
