"""Checks that each field of a CSV row stands under its own heading."""

import re

from ..model.errors import InputError
from .header import Header
from .numbers import CURRENCY, number

NUMBERS = ("score", "cost", "latency_ms", "latency_s", "size")
# A row may leave these out at its end.
_OPTIONAL = ("latency_ms", "latency_s", "size", "tags", "timestamp", "text")
# No number of its own begins with a needless zero, and cents seldom follow whole dollars.
_ZERO_FIRST, _THOUSANDS = re.compile(r"0\d"), re.compile(r"\d{3}\.\d\d")


class Shape:
    """An unquoted `0,25` is two fields, and an empty or omitted last cell can hide the extra one.

    So a row is in doubt if it is longer than another, and two of its fields could be one number.
    """

    def __init__(self, header: Header) -> None:
        places = {column: place for column, (place,) in header.places.items()}
        self._delimiter, self._width = header.delimiter, len(header.headings)
        self._named = max(place for place, name in enumerate(header.headings, 1) if name)
        self._least = 1 + max(place for name, place in places.items() if name not in _OPTIONAL)
        is_at_risk = header.delimiter == ","
        self._numbers = {places[name]: name for name in NUMBERS if name in places and is_at_risk}
        self._followed = [place for place in self._numbers if place + 1 < self._width]
        self._shortest, self._first_width = self._width, 0
        self._doubt: tuple[int, int, str] | None = None  # the longest such row: its width and line
        self._overlong: tuple[int, int] | None = None

    def check(self, line: int, fields: list[str]) -> None:
        """It also fills a short row up with empty fields."""
        width = len(fields)
        self._first_width = self._first_width or width
        if width < self._least or any(map(str.strip, fields[self._named :])):
            raise self._refusal(line, width)
        if width > self._width:
            self._overlong = self._overlong or (line, width)
        self._shortest = min(self._shortest, width)
        if self._doubt is None or width > self._doubt[0]:
            for place, column in reversed(self._numbers.items()):  # amounts before the score
                if place + 1 < width and _could_be_one(column, *fields[place : place + 2]):
                    self._doubt = width, line, self._parted(place, fields)
                    break
        if self._doubt and self._doubt[0] > self._shortest:
            raise InputError(f"line {self._doubt[1]}: {self._doubt[2]}")
        # One more delimiter at the end of every row is a habit. On some rows, it shifts them.
        if self._overlong and width != self._first_width:
            raise self._refusal(*self._overlong)
        fields += [""] * (self._width - width)
        for place in self._followed:
            left, right = fields[place], fields[place + 1]
            is_odd = (_THOUSANDS.match(right) and CURRENCY.match(left)) or (
                place + 1 in self._numbers and _ZERO_FIRST.match(right)
            )
            if is_odd and _could_be_one(self._numbers[place], left, right):
                raise InputError(f"line {line}: {self._parted(place, fields)}")

    def _parted(self, place: int, fields: list[str]) -> str:
        joined = ",".join(fields[place : place + 2])
        return (
            f"{self._numbers[place]} may be {joined!r}, which its comma has split; "
            f"quote any value that holds ',', and give every row {self._width} fields"
        )

    def _refusal(self, line: int, width: int) -> InputError:
        return InputError(
            f"line {line}: expected {self._named} fields, not {width}; "
            f"remove the line if it is a note, or quote any value that holds {self._delimiter!r}"
        )


def _could_be_one(column: str, left: str, right: str) -> bool:
    if not (left[-1:].isdigit() and right[:1].isdigit()):
        return False
    joined = [number(f"{left},{right}", mark) for mark in ".,"]
    is_bounded = column == "score" and not right.endswith("%")
    return any(each is not None and not (is_bounded and each > 1) for each in joined)
