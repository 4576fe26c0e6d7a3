"""Bar and line charts of estimates, with their intervals."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from sprix_sage.reports.pages import svg
from sprix_sage.reports.pages.frontier import FrontierChart
from sprix_sage.reports.pages.svg import COLOURS, GREY, HEADER_HEIGHT, PADDING, WIDTH, Axis

from .estimates import Estimate

# One line of text, with air around it.
_ROW = 28
_BAR_THICKNESS = 16
# Room for the longest policy name on the left, and for a figure on the right.
_BARS_LEFT, _BARS_RIGHT = 290, WIDTH - 85
# Room for tick labels beside the plot, and for a legend above it.
_LINES_LEFT, _LINES_RIGHT = 70, WIDTH - 45
_LINES_TOP, _LINES_BOTTOM = HEADER_HEIGHT + 36, 320
_LEGEND_ENTRY_WIDTH = 210
# Between a label and the thing that it names.
_GAP = 10


@dataclass(frozen=True)
class Bars:
    """One bar from zero for each row. The router's own rows are in colour."""

    title: str
    subtitle: str
    rows: Mapping[str, Estimate]
    coloured: Collection[str]

    def draw(self) -> str:
        ends = [end for cell in self.rows.values() for end in _interval(cell)]
        axis = svg.linear_axis(ends, _BARS_LEFT, _BARS_RIGHT)
        bottom = HEADER_HEIGHT + _ROW * len(self.rows)
        marks = list(_vertical_grid(axis, HEADER_HEIGHT, bottom))
        for number, label in enumerate(self.rows):
            marks += self._bar(label, axis, HEADER_HEIGHT + _ROW * (number + 0.5))
        return svg.document(self.title, self.subtitle, bottom + _ROW + _GAP, marks)

    def _bar(self, label: str, axis: Axis, y: float) -> Iterator[str]:
        cell = self.rows[label]
        left, right = sorted((axis.place(0.0), axis.place(cell.mean)))
        low, high = map(axis.place, _interval(cell))
        yield svg.text(label, _BARS_LEFT - _GAP, y, "end")
        yield svg.element(
            "rect",
            x=left,
            y=y - _BAR_THICKNESS / 2,
            width=right - left,
            height=_BAR_THICKNESS,
            fill=COLOURS[0] if label in self.coloured else GREY,
        )
        yield svg.line(low, y, high, y, "rule")
        yield svg.text(f"{cell.mean:+.3f}", WIDTH - PADDING, y, "end")


@dataclass(frozen=True)
class Lines:
    """Up to three curves. Intervals are shaded, unless the axes are logarithmic."""

    title: str
    subtitle: str
    x_label: str
    curves: Mapping[str, Mapping[float, Estimate]]
    logarithmic: bool = False

    def draw(self) -> str:
        xs = [x for curve in self.curves.values() for x in curve]
        ys = [y for curve in self.curves.values() for c in curve.values() for y in self._band(c)]
        fit = svg.log_axis if self.logarithmic else svg.linear_axis
        across, up = fit(xs, _LINES_LEFT, _LINES_RIGHT), fit(ys, _LINES_BOTTOM, _LINES_TOP)
        marks = [*_vertical_grid(across, _LINES_TOP, _LINES_BOTTOM), *_horizontal_grid(up)]
        for number, (label, curve) in enumerate(self.curves.items()):
            marks += self._curve(curve, across, up, COLOURS[number])
            marks += _legend_entry(label, number)
        marks.append(svg.text(self.x_label, WIDTH / 2, _LINES_BOTTOM + 1.5 * _ROW, "middle"))
        return svg.document(self.title, self.subtitle, _LINES_BOTTOM + 2 * _ROW + _GAP, marks)

    def _band(self, cell: Estimate) -> tuple[float, float]:
        # An interval can reach below zero, where a logarithmic axis has no place for it.
        return (cell.mean, cell.mean) if self.logarithmic else _interval(cell)

    def _curve(
        self, curve: Mapping[float, Estimate], across: Axis, up: Axis, colour: str
    ) -> Iterator[str]:
        xs = [across.place(x) for x in curve]
        means = [up.place(cell.mean) for cell in curve.values()]
        lows, highs = zip(*(map(up.place, self._band(cell)) for cell in curve.values()))
        outline = [*zip(xs, lows), *zip(reversed(xs), reversed(highs))]
        yield svg.element("polygon", points=svg.points(outline), fill=colour, opacity=0.2)
        path = svg.points(zip(xs, means))
        yield svg.element("polyline", points=path, fill="none", stroke=colour, stroke_width=2)
        for x, y in zip(xs, means):
            yield svg.element("circle", cx=x, cy=y, r=3, fill=colour)


Chart = Bars | Lines | FrontierChart


def _interval(cell: Estimate) -> tuple[float, float]:
    margin = cell.margin or 0.0
    return cell.mean - margin, cell.mean + margin


def _vertical_grid(axis: Axis, top: float, bottom: float) -> Iterator[str]:
    for tick in axis.ticks:
        x = axis.place(tick)
        yield svg.line(x, top, x, bottom, "grid" if tick else "rule")
        yield svg.text(f"{tick:,g}", x, bottom + _ROW / 2, "middle", "quiet")


def _horizontal_grid(axis: Axis) -> Iterator[str]:
    for tick in axis.ticks:
        y = axis.place(tick)
        yield svg.line(_LINES_LEFT, y, _LINES_RIGHT, y, "grid" if tick else "rule")
        yield svg.text(f"{tick:,g}", _LINES_LEFT - _GAP, y, "end", "quiet")


def _legend_entry(label: str, number: int) -> Iterator[str]:
    x, y = _LINES_LEFT + number * _LEGEND_ENTRY_WIDTH, HEADER_HEIGHT + _GAP
    yield svg.element("circle", cx=x, cy=y, r=5, fill=COLOURS[number])
    yield svg.text(label, x + _GAP, y)
