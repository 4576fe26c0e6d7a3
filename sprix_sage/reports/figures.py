"""Figures and tables as a report shows them. The currency is the user's, so none is named."""

import math
import time
from collections.abc import Iterator, Sequence

from ..model.text import columns

# A forecast or a cost is seldom known more exactly.
_DIGITS = 3
# Each unit in milliseconds, longest first. It is used once there are two of it.
_UNITS = {"days": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1_000}
UNKNOWN = "-"


def amount(value: float | None) -> str:
    """Three digits or the whole part, and never an exponent."""
    if not value:
        return UNKNOWN if value is None else "0"
    return f"{value:,.{max(_DIGITS - 1 - math.floor(math.log10(abs(value))), 0)}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def share(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.1%}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    unit = next((unit for unit, length in _UNITS.items() if ms >= 2 * length), None)
    return f"{ms / _UNITS[unit]:,.1f} {unit}" if unit else f"{ms:,.0f} ms"


def moment(epoch_ms: float, seconds: bool = False) -> str:
    """In UTC."""
    return time.strftime("%Y-%m-%d %H:%M" + ":%S" * seconds, time.gmtime(epoch_ms / 1000))


def table(header: Sequence[str], rows: Sequence[Sequence[str]], names: int = 1) -> Iterator[str]:
    """Indented lines. The first `names` columns are text, and the rest are figures."""
    lines = columns([header, *rows], right=range(names, len(header))) if rows else ["none recorded"]
    return (f"  {line}" for line in lines)
