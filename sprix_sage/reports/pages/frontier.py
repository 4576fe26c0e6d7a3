"""The chart of solved against spend: agents and rules as points, and the router as a curve."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from string import ascii_uppercase

from . import svg
from .svg import COLOURS, GREY, HEADER_HEIGHT, WIDTH, Axis

Point = tuple[float, float]  # the share solved, and the spend a task
_Box = tuple[float, float, float, float]  # left, top, right and bottom, in pixels

# The plot, with room for tick labels beside it and for a legend above it.
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, WIDTH - 30, HEADER_HEIGHT + 30, 440
_KEY_TOP = _BOTTOM + 62
_RADIUS, _RIM = 4, 2
# Between a label and the thing that it names.
_GAP = 8
# A generous letter of a label, since the reader's font is unknown.
_LETTER_WIDTH, _LETTER_HEIGHT = 6.2, 12
# A longer name would cover its neighbours. Each point's tooltip has all of it.
_LONGEST_LABEL = 28
_LEGEND_WIDTH = 215  # of one entry
_KEY_COLUMNS, _LONGEST_KEY = 2, 44


@dataclass(frozen=True)
class FrontierChart:
    title: str
    subtitle: str
    curve: Mapping[str, Point]  # the router's, by the value of a task
    rules: Mapping[str, Point]
    agents: Mapping[str, Point]

    def draw(self) -> str:
        kinds = {
            "Router, by a task's value V": (self.curve, COLOURS[0]),
            "A fixed list, as many tries": (self.rules, COLOURS[1]),
            "One agent, one try": (self.agents, GREY),
        }
        solved, spends = zip(*(point for points, _ in kinds.values() for point in points.values()))
        across = svg.linear_axis(spends, _LEFT, _RIGHT)
        up = _share_axis(min(solved), max(solved))

        def place(point: Point) -> tuple[float, float]:
            return across.place(point[1]), up.place(point[0])

        corners = [place(point) for point in self.curve.values()]
        marks = [*_grid(across, up), _curve(corners)]
        dots = [  # the most successful of each kind get the first pick of places for a label
            (name, point, colour)
            for points, colour in kinds.values()
            for name, point in sorted(points.items(), key=lambda item: -item[1][0])
        ]
        taken = [_around(*place(point), _RADIUS, _RADIUS) for _, point, _ in dots]
        taken += _boxes_along(corners)
        # Rules lie close together and have long names, so they go by letters.
        letters = dict(zip(self.rules, ascii_uppercase))
        for name, point, colour in dots:
            tip = svg.title(f"{name}: {point[0]:.1%} for {point[1]:.3g}")
            # A rule often ties with the router, whose point must still show beneath it.
            marks.append(_dot(*place(point), colour, tip, _RADIUS + _RIM * (colour == COLOURS[0])))
            marks += _label(letters.get(name, name), *place(point), taken)
        for number, (name, (_, colour)) in enumerate(kinds.items()):
            x, y = _LEFT + number * _LEGEND_WIDTH, HEADER_HEIGHT + _GAP
            marks += [_dot(x, y, colour), svg.text(name, x + _GAP, y)]
        for number, (name, letter) in enumerate(letters.items()):
            row, column = divmod(number, _KEY_COLUMNS)
            x, y = _LEFT + column * (_RIGHT - _LEFT) // _KEY_COLUMNS, _KEY_TOP + row * 2 * _GAP
            marks.append(
                svg.text(f"{letter}: {_shortened(name, _LONGEST_KEY)}", x, y, kind="small")
            )
        height = _KEY_TOP + math.ceil(len(letters) / _KEY_COLUMNS) * 2 * _GAP + _RADIUS
        return svg.document(self.title, self.subtitle, height, marks)


def _curve(corners: Sequence[tuple[float, float]]) -> str:
    path = svg.points(corners)
    return svg.element("polyline", points=path, fill="none", stroke=COLOURS[0], stroke_width=2)


def _boxes_along(corners: Sequence[tuple[float, float]]) -> Iterator[_Box]:
    for (x, y), (next_x, next_y) in pairwise(corners):
        steps = math.ceil(math.hypot(next_x - x, next_y - y) / _RADIUS)
        for step in range(steps):
            yield _around(x + (next_x - x) * step / steps, y + (next_y - y) * step / steps, 1, 1)


def _share_axis(low: float, high: float) -> Axis:
    """Whole tenths around the points. It need not start at zero, since no bar rises from it."""
    first = min(math.floor(10 * low), 9)
    last = max(math.ceil(10 * high), first + 1)
    return Axis([tenth / 10 for tenth in range(first, last + 1)], _BOTTOM, _TOP)


def _grid(across: Axis, up: Axis) -> Iterator[str]:
    for tick in across.ticks:
        x = across.place(tick)
        yield svg.line(x, _TOP, x, _BOTTOM, "grid")
        yield svg.text(f"{tick:,g}", x, _BOTTOM + 2 * _GAP, "middle", "quiet")
    for tick in up.ticks:
        y = up.place(tick)
        yield svg.line(_LEFT, y, _RIGHT, y, "grid")
        yield svg.text(f"{tick:.0%}", _LEFT - _GAP, y, "end", "quiet")
    yield svg.text("Spend a task", (_LEFT + _RIGHT) / 2, _BOTTOM + 4.5 * _GAP, "middle")


def _dot(x: float, y: float, colour: str, tip: str = "", radius: int = _RADIUS) -> str:
    return svg.element("circle", tip, cx=x, cy=y, r=radius, fill=colour)


def _label(name: str, x: float, y: float, taken: list[_Box]) -> Iterator[str]:
    """The name, at the first free place around its point. In a crowd there may be none."""
    name = _shortened(name, _LONGEST_LABEL)
    wide, high = len(name) * _LETTER_WIDTH / 2, _LETTER_HEIGHT / 2
    aside, above = wide + _GAP, high + _GAP
    places = [(0, -1), (1, 0), (-1, 0), (0, 1), (1, 0.6), (1, -0.6), (-1, -0.6), (-1, 0.6)]
    for right, down in (*places, (0, -2), (0, 2)):
        middle = x + right * aside, y + down * above
        box = _around(*middle, wide, high)
        if box[0] >= _LEFT and box[2] <= WIDTH and not any(_overlap(box, b) for b in taken):
            taken.append(box)
            anchor = ("end", "middle", "start")[int(right) + 1]
            yield svg.text(name, x + right * _GAP, middle[1], anchor, "small")
            return


def _shortened(name: str, longest: int) -> str:
    """Mostly its end, since ids that are URLs or paths begin alike."""
    start = longest // 4
    return name if len(name) <= longest else f"{name[:start]}\u2026{name[start + 1 - longest :]}"


def _around(x: float, y: float, wide: float, high: float) -> _Box:
    return x - wide, y - high, x + wide, y + high


def _overlap(one: _Box, other: _Box) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
