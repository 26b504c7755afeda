import shutil

import numpy as np
import pytest
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from featureproof.orchestration.commands.leakage import write_leakage_demo
from featureproof.reporting.leakage_demo.page import SAMPLE_COUNT, SMOOTHINGS
from featureproof.reporting.leakage_demo.simulation import (
    average_results,
    evaluate_encoding,
    simulate_payments,
)
from featureproof.transforms.core.errors import FeatureproofError


def run_command(*arguments):
    app = typer.Typer()
    app.command()(write_leakage_demo)
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def test_naive_encoding_inflates_the_training_auc_and_out_of_fold_closes_the_gap():
    samples = [simulate_payments(seed) for seed in range(8)]
    naive = [evaluate_encoding(*sample, "naive", 0) for sample in samples]
    out_of_fold = [evaluate_encoding(*sample, "out_of_fold", 10) for sample in samples]
    assert all(training.rows.merchant.nunique() == 200 for training, _ in samples)
    assert min(result.training - result.validation for result in naive) > 0.1
    assert abs(np.mean([result.training - result.validation for result in out_of_fold])) < 0.025
    assert all(
        fold_result.validation > naive_result.validation
        for fold_result, naive_result in zip(out_of_fold, naive, strict=True)
    )


def test_the_naive_metrics_equal_a_group_mean_fed_to_scikit_learn():
    training, validation = simulate_payments()
    rates = training.rows.assign(label=training.label).groupby("merchant").label.mean()
    training_rows, validation_rows = (
        payments.rows.assign(merchant=payments.rows.merchant.map(rates))
        for payments in (training, validation)
    )
    model = LogisticRegression(alpha=0.01, tol=1e-8).fit(training_rows, training.label)
    result = evaluate_encoding(training, validation, "naive", 0)
    np.testing.assert_allclose(result.encoded, training_rows.merchant)
    assert result.validation == pytest.approx(
        roc_auc_score(validation.label, model.decision_function(validation_rows)), abs=1e-4
    )


def test_the_controls_show_the_encoders_numbers_without_a_network(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    path, requests, errors = tmp_path / "page.html", [], []
    assert run_command("--out", path, "--no-open").output == f"Wrote {path}\n"

    with playwright.sync_playwright() as driver, driver.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page(viewport={"width": 375, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(path.as_uri())
        for label, method, smoothing in [("Naive", "naive", 0), ("Out of fold", "out_of_fold", 20)]:
            page.get_by_label(label).check()
            page.get_by_role("slider").fill(str(SMOOTHINGS.index(smoothing)))
            expected = average_results(
                [simulate_payments(seed) for seed in range(SAMPLE_COUNT)], method, smoothing
            )
            displayed = [page.inner_text(f"#{name}") for name in ("weight", "training", "validation")]
            assert displayed == [str(smoothing), f"{expected.training:.3f}", f"{expected.validation:.3f}"]
            heights = page.eval_on_selector_all(
                ".payment", "dots => dots.map(dot => +dot.getAttribute('cy'))"
            )
            assert np.corrcoef(heights, expected.encoded)[0, 1] < -0.999
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert (requests, errors) == ([path.as_uri()], [])


@pytest.mark.parametrize(
    ("name", "message"), [("absent/page.html", "there is no directory"), ("data.csv", ".html")]
)
def test_an_invalid_output_path_is_rejected(tmp_path, name, message):
    with pytest.raises(FeatureproofError, match=message):
        run_command("--out", tmp_path / name, "--no-open")
    assert not list(tmp_path.iterdir())
