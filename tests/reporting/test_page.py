import shutil

import pytest
from typer.testing import CliRunner

from featureproof.orchestration.cli import app
from featureproof.pipeline.run import open_run, run_steps
from featureproof.reporting.page import write_report
from featureproof.transforms.core.errors import RunFailedError
from tests.shop import HABIT, NOISE, get_date, get_timestamp

MARKUP = "<script>document.title=1</script><img src=x>"

_LIST_UNREADABLE_CHART_TEXTS = """
[...document.querySelectorAll("figure text")].filter(text => {
  const box = text.getBoundingClientRect(), figure = text.closest("figure").getBoundingClientRect();
  const isClipped = box.left < figure.left - 1 || box.right > figure.right + 1;
  return box.width && (isClipped || 12 * text.getScreenCTM().a < 11);
}).map(text => text.textContent)
"""


@pytest.fixture
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        yield browser


def open_page(browser, path):
    """Open `path` at phone width, and assert that it makes no other request and logs no error."""
    page, requests, console_messages = browser.new_page(viewport={"width": 390, "height": 800}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page.goto(path.as_uri())
    assert (requests, console_messages) == ([path.as_uri()], [])
    assert page.locator("script, img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate(_LIST_UNREADABLE_CHART_TEXTS) == []
    return page


def list_section_ids(page):
    return page.eval_on_selector_all("section", "nodes => nodes.map(node => node.id)")


def test_the_page_shows_every_section_and_escapes_user_text(shop, browser):
    shop.config["name"] = MARKUP
    shop.config["candidates"] = {"habit": HABIT, MARKUP: NOISE}
    shop.config["tables"]["orders"]["checks"] = {"amount": {"max": 100, "warn": True}}
    shop.config["features"]["spend"] = {
        "kind": "window",
        "of": "orders.amount",
        "stats": "mean",
        "over": "1d",
    }
    shop.config["model"]["refit_every"] = "28d"
    for day in range(60, 72):
        shop.run_night(day)
        if shop.get_states()["habit"] != "testing":
            break
    assert shop.get_states() == {"habit": "promoted", MARKUP: "rejected_offline"}

    page = open_page(browser, write_report(shop.path))

    order = "tonight decide gate ablations tests importance gaps calibration drift skew expectations"
    assert list_section_ids(page) == order.split()
    assert page.title() == f"{MARKUP}: {get_date(day)}"
    assert MARKUP in page.inner_text("#gate") and "<script>" in page.text_content("#ablations svg")
    stage_states = page.eval_on_selector_all(".stages li", "nodes => nodes.map(node => node.className)")
    assert stage_states == ["passed"] * 5 + ["stopped", "ahead", "ahead"]
    assert "Gain in log loss (up is better)" in page.text_content("#tests svg")
    habit = page.inner_text("#importance tbody tr")
    assert habit.startswith("habit") and "orders: at ordered_at" in habit and " ms for " in habit
    assert "spend_mean_1d" in page.inner_text("#gaps") and "orders.amount" in page.inner_text("#expectations")


def test_a_failed_run_rewrites_the_page_with_the_failure_first(shop, browser):
    shop.config["candidates"] = {}
    state_directory = shop.run_night(40).state.home
    shop.config["tables"]["customers"]["checks"] = {"region": {"one_of": ["north", "south", "west"]}}
    shop.customers.loc[0, "region"] = MARKUP
    shop.write_files(41)
    with (
        open_run(shop.path, clock=lambda: get_timestamp(41)) as run,
        pytest.raises(RunFailedError),
        run.track_step("all"),
    ):
        run_steps(run.context)

    page = open_page(browser, state_directory.report_path)

    assert list_section_ids(page)[:2] == ["failure", "tonight"]
    failure = page.inner_text("#failure")
    assert all(
        item in failure for item in (str(get_date(41)), "region", "<script>", "Version 1 keeps serving")
    )


def test_the_nightly_job_writes_the_report_and_the_command_needs_no_table_or_model(shop, tmp_path):
    def run_report(*arguments):
        return CliRunner().invoke(app, ["report", str(shop.directory), *map(str, arguments)])

    output_path = tmp_path / "page.html"
    assert (
        run_report("--out", output_path).exit_code == 0
        and "No night has finished yet" in output_path.read_text()
    )
    assert "ends in .html" in str(run_report("--out", shop.path).exception)
    shop.config["candidates"] = {}
    shop.write_config()

    (result,) = shop.replay_nights(40, 40)

    state_directory = result.state.home
    assert [item.read_text() for item in state_directory.mlflow_directory.rglob("report.html")] == [
        state_directory.report_path.read_text()
    ]
    for table in shop.directory.glob("*.parquet"):
        table.unlink()
    run_report("--out", output_path)
    assert (
        f"The night of {get_date(40)}" in output_path.read_text() == state_directory.report_path.read_text()
    )
    shutil.rmtree(state_directory.models_directory)
    assert (
        run_report().output == f"Wrote {state_directory.report_path}\n"
        and "cannot be read" in state_directory.report_path.read_text()
    )
