from xml.etree import ElementTree

import pytest

from featureproof.reporting.gain_charts import render_forest_plot, render_live_test_chart
from featureproof.reporting.model_charts import render_calibration_plot, render_importance_chart
from featureproof.stats.effect import Effect

MARKUP_NAME = '<script>"a" & b\x00</script>'


def find_elements(svg, tag):
    return ElementTree.fromstring(svg).findall(f"{{http://www.w3.org/2000/svg}}{tag}")


@pytest.mark.parametrize("width", [320, 880])
def test_a_forest_plot_places_gains_in_proportion_and_keeps_names_as_text(width):
    effects = {"a": Effect(0, -1, 1), MARKUP_NAME: Effect(3, 2, 4), "c": Effect(1, 0.5, 2)}
    svg = render_forest_plot(effects, width=width)
    three, one, zero = (float(dot.get("cx")) for dot in find_elements(svg, "circle"))
    assert three - zero == pytest.approx(3 * (one - zero), abs=0.5)
    assert MARKUP_NAME.replace("\x00", "\ufffd") in [text.text for text in find_elements(svg, "text")]


def test_correlated_columns_share_a_bar_only_where_they_were_measured_together():
    rows = [
        {"column": name, "group": group, "gain": 0.3, "permutation_mean": rise, "shap_mean": 0.1}
        for name, group, rise in [("a", "a", 0.2), ("b", "b", 0.1), ("c", "a", 0.2)]
    ]
    _, first, second = find_elements(render_importance_chart(rows), "rect")
    assert float(first.get("width")) == pytest.approx(2 * float(second.get("width")), abs=0.2)
    by_shap = [{name: value for name, value in row.items() if name != "permutation_mean"} for row in rows]
    assert len(find_elements(render_importance_chart(by_shap), "rect")) == 4


@pytest.mark.parametrize("value", [0.0, 1e-300, -5e12, None, float("nan"), float("inf")])
def test_charts_accept_empty_single_point_and_non_finite_data(value):
    point = dict.fromkeys(["gain_low", "gain_high", "gain_boundary", "score", "label", "gain"], value)
    point |= {"day": 1, "rows": 1, "column": "a", "group": "a"}
    svgs = [render_forest_plot({}), render_forest_plot({"a": Effect.from_dict(point)})]
    for chart in (render_live_test_chart, render_importance_chart, render_calibration_plot):
        svgs += [chart([]), chart([point]), chart([point], width=320)]
    for svg in svgs:
        assert find_elements(svg, "text") and "nan" not in svg
