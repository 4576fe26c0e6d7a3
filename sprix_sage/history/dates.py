"""Times as exports write them. They only put rows in order, so one with no zone is taken as UTC."""

import re
from datetime import datetime, timezone

from .numbers import MISSING, CellError, number

DAY_FIRST, MONTH_FIRST = ORDERS = ("day", "month")

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATES = (
    r"(?P<year>\d{4})[-/.]?(?P<month>\d\d)[-/.]?(?P<day>\d\d)",
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
    r"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/](?P<year>\d{4})",
    r"(?P<first>0?\d|1[012])/(?P<second>\d\d?)/(?P<short_year>\d\d)",  # as Excel does in the US
    r"(?P<day>\d\d?)[- ](?P<name>[a-z]{3,9})\.?[- ](?P<year>\d{4})",
    r"(?P<name>[a-z]{3,9})\.? (?P<day>\d\d?),? (?P<year>\d{4})",
)
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = (
    r"(?:(?:t|,? | @ )(?P<hour>\d\d|\d(?=:)):?(?P<minute>\d\d)(?::?(?P<seconds>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?"
    r"(?:(?P<sign>[+-])(?P<zone_hours>\d\d?):?(?P<zone_minutes>\d\d)?(?: utc)?)?)?"
)
_FORMS = [re.compile(_WEEKDAY + date + _CLOCK) for date in _DATES]
# As seconds this is the year 5138, so a larger count is of milliseconds or a finer unit.
_MOST_SECONDS = 1e11
# Nanoseconds, the finest unit in use, stay under this.
_LARGEST_COUNT = 1e20
ADVICE = "write it as 2026-05-01T09:30:00Z, or keep the file's order with --column timestamp="


def read_time(text: str, mark: str, order: str | None) -> float | None:
    """In epoch seconds. `order` says which comes first in a date such as 01/02/2026."""
    if text.casefold() in MISSING:
        return None
    if (count := number(text, mark)) is not None and count < _LARGEST_COUNT:
        while count > _MOST_SECONDS:
            count /= 1_000
        return count
    try:
        return _seconds(_parts(text), order)
    except (KeyError, ValueError):
        raise CellError(f"which is no date or epoch time; {ADVICE}") from None


def orders_for(text: str) -> tuple[str, ...]:
    """The order that this date shows, or both if it hangs on which, or else neither."""
    parts = {} if text[:4].isdigit() else _parts(text)  # most begin with the year
    first, second = int(parts.get("first", 0)), int(parts.get("second", 0))
    if first == second:
        return ()
    return (DAY_FIRST,) if first > 12 else (MONTH_FIRST,) if second > 12 else ORDERS


def _parts(text: str) -> dict[str, str]:
    match = next(filter(None, (form.fullmatch(text.lower()) for form in _FORMS)), None)
    return {name: part for name, part in match.groupdict().items() if part} if match else {}


def _seconds(parts: dict[str, str], order: str | None) -> float:
    if "first" in parts:
        names = ("day", "month") if order == DAY_FIRST else ("month", "day")
        parts.update(zip(names, (parts["first"], parts["second"])))
    if "short_year" in parts:
        parts["year"] = f"20{parts['short_year']}"
    month = _MONTHS.index(parts["name"][:3]) + 1 if "name" in parts else int(parts["month"])
    hour, minute = int(parts.get("hour", 0)), int(parts.get("minute", 0))
    if "half" in parts:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    then = datetime(int(parts["year"]), month, int(parts["day"]), hour, minute, tzinfo=timezone.utc)
    ahead = 3_600 * int(parts.get("zone_hours", 0)) + 60 * int(parts.get("zone_minutes", 0))
    seconds = float(parts.get("seconds", "0").replace(",", "."))
    return then.timestamp() + seconds + (ahead if parts.get("sign") == "-" else -ahead)
