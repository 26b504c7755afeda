"""Charts of candidates' gains. Each function takes JSON data from the ledger, and returns an SVG."""

import math
from collections.abc import Mapping, Sequence

from featureproof.reporting.svg import (
    AMBER,
    BLUE,
    DEFAULT_WIDTH,
    GREEN,
    GREY,
    INK,
    JsonData,
    LinearScale,
    SvgCanvas,
    estimate_label_width,
    has_finite_values,
)
from featureproof.stats.effect import (
    Effect,
    format_effect,
    format_gain,
    format_interval,
    format_relative_gain,
)


def render_forest_plot(
    effects: Mapping[str, Effect], loss_name: str = "loss", width: int = DEFAULT_WIDTH
) -> str:
    """Plot each candidate's offline gain and interval. A compact chart has the text above each interval."""
    rows = sorted(
        (row for row in effects.items() if has_finite_values(vars(row[1]), "gain", "gain_low", "gain_high")),
        key=lambda row: -row[1].gain,
    )
    canvas = SvgCanvas(width, "Each candidate's offline gain, with its interval")
    if canvas.is_compact:
        left, right, row_height = 16, width - 16, 58
    else:
        left, right, row_height = estimate_label_width(name for name, _ in rows), width - 320, 34
    bottom = 8 + row_height * len(rows)
    intervals = [(effect.gain_low or 0.0, effect.gain_high or 0.0) for _, effect in rows]
    x = LinearScale.from_values([0, *(bound for interval in intervals for bound in interval)], left, right)
    canvas.draw_x_axis(x, 4, bottom, f"Gain in held-out {loss_name} (right is better)")
    canvas.draw_line([(x(0), 4), (x(0), bottom)], INK)
    for index, ((name, effect), (low, high)) in enumerate(zip(rows, intervals, strict=True)):
        y, percentage = row_height * (index + 1) - 9, format_relative_gain(effect.relative_gain)
        text = f"{format_gain(effect.gain)} ({format_interval(effect)})"
        if canvas.is_compact:
            canvas.add_element("rect", x=0, y=y - 46, width=width, height=37, fill="#fff")
            canvas.draw_label(0, y - 33, name, "start")
            canvas.draw_text(width, y - 33, percentage, "end", INK)
            canvas.draw_text(0, y - 18, text)
        else:
            canvas.draw_label(left - 12, y, name)
            canvas.draw_text(right + 66, y, percentage, "end", INK)
            canvas.draw_text(right + 80, y, text)
        color = GREEN if low > 0 else AMBER if high < 0 else GREY
        canvas.draw_line([(x(low), y), (x(high), y)], color, 2.5)
        canvas.draw_dot((x(effect.gain), y), color, f"{name}: {format_effect(effect)}", 5)
    return canvas.to_svg()


def render_live_test_chart(
    analyses: Sequence[JsonData], metric_name: str = "the metric", width: int = DEFAULT_WIDTH
) -> str:
    """Plot a test's gain, interval and decision boundary at each of `list_interim_gains(result)`."""
    analyses = [
        analysis
        for analysis in analyses
        if has_finite_values(analysis, "gain", "gain_low", "gain_high", "gain_boundary")
    ]
    canvas = SvgCanvas(width, "The live test's gain and boundary")
    left, top = 56, 34
    right, bottom = (width - 8, 210) if canvas.is_compact else (width - 140, 250)
    x = LinearScale(0.5, max((analysis["day"] for analysis in analyses), default=1) + 0.5, left, right)
    y = LinearScale.from_values(_list_visible_gains(analyses), bottom, top)
    days = [tick for tick in x.compute_ticks(50) if tick == int(tick)]
    canvas.draw_x_axis(x, bottom, bottom, "Days enrolled and settled", days)
    canvas.draw_y_axis(y, left, right, f"Gain in {metric_name} (up is better)")
    canvas.draw_line([(left, y(0)), (right, y(0))], INK)
    if not analyses:
        return canvas.to_svg()
    gains, lows, highs, boundaries = (
        [(x(analysis["day"]), y(analysis[key])) for analysis in analyses]
        for key in ("gain", "gain_low", "gain_high", "gain_boundary")
    )
    gain_label = f"gain {format_gain(analyses[-1]['gain'])}"
    boundary_label = f"wins above {format_gain(analyses[-1]['gain_boundary'])}"
    canvas.draw_area(lows + highs[::-1], BLUE)
    canvas.draw_line([lows[-1], highs[-1]], BLUE)
    canvas.draw_line([point for point in boundaries if top < point[1] < bottom], GREEN, 2, dashed=True)
    canvas.draw_dot(boundaries[-1], GREEN, boundary_label, 3)
    canvas.draw_line(gains, BLUE, 2)
    for analysis, point in zip(analyses, gains, strict=True):
        canvas.draw_dot(point, BLUE, f"Day {analysis['day']}: {format_effect(Effect.from_dict(analysis))}", 3)
    if canvas.is_compact:
        canvas.draw_text(left, bottom + 54, gain_label, fill=BLUE)
        canvas.draw_text(right, bottom + 54, boundary_label, "end", GREEN)
    else:
        distance = gains[-1][1] - boundaries[-1][1]
        offset = math.copysign(max(0, 8 - abs(distance) / 2), distance)
        canvas.draw_text(right + 6, gains[-1][1] + offset, gain_label, fill=BLUE)
        canvas.draw_text(right + 6, boundaries[-1][1] - offset, boundary_label, fill=GREEN)
    return canvas.to_svg()


def _list_visible_gains(analyses: Sequence[JsonData]) -> list[float]:
    """Return the values that the axis must span. It clips early intervals that would flatten the others."""
    widths = [analysis["gain_high"] - analysis["gain_low"] for analysis in analyses]
    bounds = [
        analysis[key]
        for analysis, width in zip(analyses, widths, strict=True)
        if width <= 3 * widths[-1]
        for key in ("gain_low", "gain_high", "gain_boundary")
    ]
    return [0, *bounds, *(analysis["gain"] for analysis in analyses)]
