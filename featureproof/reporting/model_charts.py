"""Charts of a model. Each function takes JSON data from the model's metadata, and returns an SVG."""

from collections.abc import Sequence

from featureproof.reporting.svg import (
    BLUE,
    DEFAULT_WIDTH,
    GREY,
    JsonData,
    LinearScale,
    SvgCanvas,
    estimate_label_width,
    format_number,
    has_finite_values,
)

MAX_BAR_COUNT = 30
IMPORTANCE_TITLES = {
    "permutation": "Rise in held-out loss when shuffled",
    "drop_column": "Rise in held-out loss when dropped and refitted",
    "shap": "Mean absolute SHAP value",
    "gain": "Share of the training gain",
}


def render_importance_chart(importance: Sequence[JsonData], width: int = DEFAULT_WIDTH) -> str:
    """Plot the most important columns, by the first measure of `IMPORTANCE_TITLES` that is present.

    Columns that were measured together share one bar. A compact chart has their names above it.
    """
    measure = next(
        (name for name in IMPORTANCE_TITLES if importance and f"{name}_mean" in importance[0]), "gain"
    )
    grouped_by = "group" if measure in ("permutation", "drop_column") else "column"
    key = "gain" if measure == "gain" else f"{measure}_mean"
    groups: dict[str, list[JsonData]] = {}
    for row in sorted((row for row in importance if has_finite_values(row, key)), key=lambda row: -row[key]):
        groups.setdefault(row[grouped_by], []).append(row)
    top_groups = list(groups.values())[:MAX_BAR_COUNT]
    names = [_truncate_names([row["column"] for row in group]) for group in top_groups]
    canvas = SvgCanvas(width, IMPORTANCE_TITLES[measure])
    if canvas.is_compact:
        left, right, spacing = 14, width - 64, 23
    else:
        left, right = estimate_label_width(name for group in names for name in group) + 10, width - 190
        spacing = 7
    bottom = 8 + sum(17 * len(group) + spacing for group in names)
    values = [group[0][key] for group in top_groups]
    x = LinearScale(min([0, *values]), max([0, *values]) or 1, left, right)
    canvas.draw_x_axis(x, bottom if canvas.is_compact else 4, bottom, IMPORTANCE_TITLES[measure])
    if len(groups) > MAX_BAR_COUNT:
        canvas.draw_text(
            (left + right) / 2, bottom + 48, f"The top {MAX_BAR_COUNT} of {len(groups):,}", "middle"
        )
    label_x, anchor = (left, "start") if canvas.is_compact else (left - 16, "end")
    top = 8
    for group, labels, value in zip(top_groups, names, values, strict=True):
        labels_bottom, is_group = top + 17 * len(labels), len(group) > 1
        middle = labels_bottom + 8 if canvas.is_compact else (top + labels_bottom) / 2
        for index, name in enumerate(labels):
            canvas.draw_label(label_x, top + 8.5 + 17 * index, name, anchor)
        if is_group:
            upper, lower = top + 2, labels_bottom - 2
            tips, spine = (left - 5, left - 10) if canvas.is_compact else (left - 12, left - 7)
            canvas.draw_line([(tips, upper), (spine, upper), (spine, lower), (tips, lower)], GREY)
        start, end = sorted([x(0), x(value)])
        canvas.add_element(
            "rect", x=start, y=middle - 7, width=max(end - start, 1.0), height=14, rx=2, fill=BLUE
        )
        suffix = f" for {len(group):,} together" if is_group and not canvas.is_compact else ""
        canvas.draw_text(end + 6, middle, format_number(value) + suffix)
        top = labels_bottom + spacing
    return canvas.to_svg()


def render_selection_chart(column_count: int, dropped: Sequence[tuple[str, int]]) -> str:
    """Plot the columns left after each selection step. `dropped` has each step's kind and drop count."""
    steps = [("all columns", 0), *((f"after {kind}", count) for kind, count in dropped)]
    width, left = 640, estimate_label_width(name for name, _ in steps)
    canvas = SvgCanvas(width, "Columns left after each selection step")
    x = LinearScale(0, column_count or 1, left, width - 180)
    for index, (name, count) in enumerate(steps):
        y, column_count = 22 + 28 * index, column_count - count
        canvas.draw_label(left - 12, y, name)
        canvas.add_element(
            "rect", x=left, y=y - 8, width=x(column_count + count) - left, height=16, fill=GREY
        )
        canvas.add_element("rect", x=left, y=y - 8, width=x(column_count) - left, height=16, fill=BLUE)
        canvas.draw_text(
            x(column_count + count) + 8, y, f"{column_count:,}" + (f" ({count:,} dropped)" if count else "")
        )
    return canvas.to_svg()


def render_calibration_plot(bins: Sequence[JsonData], width: int = 420) -> str:
    """Plot the mean label against the mean score in each of a model's calibration `bins`."""
    bins = [row for row in bins if has_finite_values(row, "score", "label")]
    canvas, left, top, bottom = SvgCanvas(width, "Calibration on held-out rows"), 56, 34, width - 80
    values = [row[name] for row in bins for name in ("score", "label")]
    x, y = LinearScale.from_values(values, left, width - 16), LinearScale.from_values(values, bottom, top)
    canvas.draw_x_axis(x, top, bottom, "Mean score")
    canvas.draw_y_axis(y, left, x.end, "Mean label")
    canvas.draw_line([(x.start, y.start), (x.end, y.end)], GREY, dashed=True)
    points = [(x(row["score"]), y(row["label"])) for row in bins]
    canvas.draw_line(points, BLUE, 2)
    for row, point in zip(bins, points, strict=True):
        score, label = format_number(row["score"]), format_number(row["label"])
        tooltip = f"{row['rows']:,} rows: score {score}, label {label}"
        canvas.draw_dot(point, BLUE, tooltip)
    return canvas.to_svg()


def _truncate_names(names: list[str], max_count: int = 5) -> list[str]:
    return (
        names
        if len(names) <= max_count
        else [*names[: max_count - 1], f"and {len(names) - max_count + 1:,} more"]
    )
