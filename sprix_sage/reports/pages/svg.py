"""The frame, marks and axes that charts are drawn with."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from .markup import Markup, lines
from .markup import element as element

# Fits the text column of a README without shrinking.
WIDTH = 720
# Space between the frame and anything in it.
PADDING = 20
# The title and the subtitle sit above this line.
HEADER_HEIGHT = 68
# Blue, orange and green: told apart by most colour-blind readers, and clear on both backgrounds.
COLOURS = ("#2f81f7", "#d9730d", "#1a9e77")
GREY = "#8c959f"

# The chart brings its own background, so it can be read even where the page's theme is not the
# one that the browser reports.
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 16px; font-weight: 600 }
.small { font-size: 11px }
.quiet { fill: #59636e }
.frame { fill: #ffffff; stroke: #d1d9e0 }
.grid { stroke: #e4e8ec }
.rule { stroke: #1f2328 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc }
  .quiet { fill: #9198a1 }
  .frame { fill: #0d1117; stroke: #3d444d }
  .grid { stroke: #262c36 }
  .rule { stroke: #f0f6fc }
}
"""
# More ticks than this crowd their labels.
_MOST_INTERVALS = 7


@dataclass(frozen=True)
class Axis:
    """Maps values to pixels, from the first tick at `start` to the last at `end`."""

    ticks: list[float]
    start: float
    end: float
    logarithmic: bool = False

    def place(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        if self.logarithmic:
            low, high, value = math.log(low), math.log(high), math.log(value)
        return self.start + (self.end - self.start) * (value - low) / (high - low)


def linear_axis(values: Collection[float], start: float, end: float) -> Axis:
    """An axis with round ticks that covers the values, and zero."""
    low, high = min(0.0, *values), max(0.0, *values)
    least_step = (high - low or 1.0) / _MOST_INTERVALS
    power = 10.0 ** math.floor(math.log10(least_step))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit >= least_step)
    first = math.floor(low / step)
    last = max(first + 1, math.ceil(high / step))
    return Axis([number * step for number in range(first, last + 1)], start, end)


def log_axis(values: Collection[float], start: float, end: float) -> Axis:
    first = math.floor(math.log10(min(values)))
    last = max(first + 1, math.ceil(math.log10(max(values))))
    return Axis([10.0**power for power in range(first, last + 1)], start, end, logarithmic=True)


def text(words: str, x: float, y: float, anchor: str = "start", kind: str = "") -> str:
    """Text whose middle, top to bottom, is at `y`."""
    return element("text", words, x=x, y=y, dy="0.35em", text_anchor=anchor, class_=kind)


def title(words: str) -> str:
    """What a browser shows on pointing at the element that holds this."""
    return element("title", words)


def line(x1: float, y1: float, x2: float, y2: float, kind: str) -> str:
    return element("line", x1=x1, y1=y1, x2=x2, y2=y2, class_=kind)


def points(corners: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in corners)


def document(heading: str, subtitle: str, height: int, marks: Iterable[str]) -> str:
    parts = [
        title(f"{heading}. {subtitle}"),
        element("style", Markup(_STYLE)),
        element("rect", x=0.5, y=0.5, width=WIDTH - 1, height=height - 1, rx=6, class_="frame"),
        text(heading, PADDING, 26, kind="title"),
        text(subtitle, PADDING, 48, kind="quiet"),
        *marks,
    ]
    image = element(
        "svg",
        lines(parts),
        xmlns="http://www.w3.org/2000/svg",
        width=WIDTH,
        height=height,
        viewBox=f"0 0 {WIDTH} {height}",
        role="img",
    )
    return image + "\n"
