"""SVG primitives. Importing Matplotlib would take longer than writing the whole report."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

INK, MUTED, GRID = "#1c2433", "#667085", "#e7eaf0"
BLUE, GREEN, AMBER, GREY = "#2f5fd0", "#12805c", "#b76a00", "#98a2b3"
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Helvetica Neue', Arial, sans-serif"
MAX_LABEL_LENGTH = 34
CHARACTER_WIDTH = 7
DEFAULT_WIDTH = 880

_INVALID_XML_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")

Point = tuple[float, float]
JsonData = Mapping[str, Any]


@dataclass(frozen=True)
class LinearScale:
    """Maps values in `[low, high]` to pixels from `start` to `end`, and clips other values."""

    low: float
    high: float
    start: float
    end: float

    @classmethod
    def from_values(cls, values: Iterable[float], start: float, end: float) -> LinearScale:
        """Return a scale over the range of `values`, with padding on both sides."""
        ordered = sorted(values) or [0.0]
        padding = 0.06 * ((ordered[-1] - ordered[0]) or abs(ordered[0]) or 1)
        return cls(ordered[0] - padding, ordered[-1] + padding, start, end)

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return self.start + min(max(share, 0), 1) * (self.end - self.start)

    def compute_ticks(self, spacing: float) -> list[float]:
        """Return ticks about `spacing` pixels apart, with a step of 1, 2 or 5 times a power of ten."""
        approximate_step = (self.high - self.low) * spacing / abs(self.end - self.start)
        power = 10 ** math.floor(math.log10(approximate_step))
        step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= approximate_step * 0.8)
        return [step * n for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


@dataclass
class SvgCanvas:
    """A drawing `width` pixels wide. Its height extends to the lowest text."""

    width: int
    title: str
    _elements: list[str] = field(default_factory=list)
    _height: int = 0

    @property
    def is_compact(self) -> bool:
        """Whether there is no room for a column of labels beside the plot."""
        return self.width < DEFAULT_WIDTH

    def add_element(self, tag: str, text: str = "", tooltip: str = "", **attributes: object) -> None:
        """Append an element. `text` and `tooltip` are escaped; `attributes` are not."""
        attribute_text = "".join(
            f' {name.replace("_", "-")}="{round(value, 1) if isinstance(value, float) else value}"'
            for name, value in attributes.items()
        )
        content = _escape_text(text) + (f"<title>{_escape_text(tooltip)}</title>" if tooltip else "")
        self._elements.append(f"<{tag}{attribute_text}>{content}</{tag}>")

    def draw_text(
        self, x: float, y: float, text: str, anchor: str = "start", fill: str = MUTED, tooltip: str = ""
    ) -> None:
        """Draw `text`, vertically centered at `y`."""
        self.add_element("text", text, tooltip, x=x, y=y + 4, text_anchor=anchor, fill=fill)
        self._height = max(self._height, math.ceil(y) + 14)

    def draw_label(self, x: float, y: float, name: str, anchor: str = "end") -> None:
        """Draw `name` at `x`. A long name is shortened, and shown in full in a tooltip."""
        half = MAX_LABEL_LENGTH // 2
        label = name if len(name) <= MAX_LABEL_LENGTH else f"{name[: half - 1]}…{name[-half:]}"
        self.draw_text(x, y, label, anchor, INK, "" if label == name else name)

    def draw_line(self, points: Sequence[Point], color: str, width: float = 1, dashed: bool = False) -> None:
        dashes = "5 4" if dashed else "none"
        style = {"stroke_width": str(width), "stroke_dasharray": dashes, "stroke_linejoin": "round"}
        self.add_element("polyline", points=_format_points(points), fill="none", stroke=color, **style)

    def draw_area(self, points: Sequence[Point], color: str) -> None:
        self.add_element("polygon", points=_format_points(points), fill=color, fill_opacity="0.1")

    def draw_dot(self, point: Point, color: str, tooltip: str, radius: float = 4) -> None:
        self.add_element("circle", tooltip=tooltip, cx=point[0], cy=point[1], r=radius, fill=color)

    def draw_x_axis(
        self, x: LinearScale, top: float, bottom: float, name: str, ticks: Sequence[float] | None = None
    ) -> None:
        """Draw the horizontal axis and its grid lines."""
        for tick in x.compute_ticks(64) if ticks is None else ticks:
            self.draw_line([(x(tick), top), (x(tick), bottom)], GRID)
            self.draw_text(x(tick), bottom + 12, format_number(tick, 5), "middle")
        center = self.width / 2 if self.is_compact else (x.start + x.end) / 2
        self.draw_text(center, bottom + 32, name, "middle")

    def draw_y_axis(self, y: LinearScale, left: float, right: float, name: str) -> None:
        """Draw the vertical axis and its grid lines, with `name` above it."""
        for tick in y.compute_ticks(48):
            self.draw_line([(left, y(tick)), (right, y(tick))], GRID)
            self.draw_text(left - 8, y(tick), format_number(tick, 5), "end")
        self.draw_text(0 if self.is_compact else left, y.end - 20, name)

    def to_svg(self) -> str:
        size = f'width="{self.width}" height="{self._height}" viewBox="0 0 {self.width} {self._height}"'
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" '
            f'aria-label="{_escape_text(self.title)}" '
            f'font-family="{FONT}" font-size="12"><rect width="100%" height="100%" fill="#fff"/>'
            f"{''.join(self._elements)}</svg>"
        )


def estimate_label_width(names: Iterable[str]) -> int:
    return 20 + CHARACTER_WIDTH * min(max(map(len, names), default=0), MAX_LABEL_LENGTH)


def has_finite_values(data: JsonData, *names: str) -> bool:
    return all(data.get(name) is not None and math.isfinite(data[name]) for name in names)


def format_number(value: float, digits: int = 3) -> str:
    """Return `value` with `digits` significant digits or, if it is large, as an integer."""
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value + 0.0:,.{digits}g}"


def _format_points(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _escape_text(text: str) -> str:
    return escape(_INVALID_XML_CHARACTERS.sub("\ufffd", text))
