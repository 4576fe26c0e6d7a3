"""The days and months, in UTC, over which a pool's limit holds."""

from calendar import monthrange
from datetime import date
from typing import Any, Literal, NamedTuple

from ..model import checks

Period = Literal["day", "month"] | None

_DAY_MS = 86_400_000
_EPOCH = date(1970, 1, 1).toordinal()


class Span(NamedTuple):
    """One period, as its first and last days since the epoch."""

    first: int
    last: int

    @property
    def ends_ms(self) -> float:
        return float((self.last + 1) * _DAY_MS)


# A clock that is outside the calendar counts as being on its first or its last day.
ALWAYS = Span(date.min.toordinal() - _EPOCH, date.max.toordinal() - _EPOCH)


def check_period(value: Any, field: str) -> Period:
    if not (value is None or (isinstance(value, str) and value in ("day", "month"))):
        checks.refuse(field, "'day', 'month', or None for a limit that never resets", value)
    return None if value is None else "day" if value == "day" else "month"


def day_of(at_ms: float) -> int:
    return min(max(int(at_ms // _DAY_MS), ALWAYS.first), ALWAYS.last)


def span_of(day: int, period: Period) -> Span:
    if period != "month":
        return Span(day, day) if period else ALWAYS
    when = date.fromordinal(day + _EPOCH)
    return Span(day - when.day + 1, day - when.day + monthrange(when.year, when.month)[1])
