"""A time as an option gives it."""

import re
import time
from argparse import ArgumentTypeError
from contextlib import suppress
from datetime import datetime, timezone

_SECONDS = {"s": 1, "min": 60, "h": 3_600, "d": 86_400, "w": 7 * 86_400}


def past_time(text: str) -> float:
    """In epoch milliseconds. `m` is no unit, since it could be minutes or months."""
    if ago := re.fullmatch(rf"(\d+(?:\.\d+)?)({'|'.join(_SECONDS)})", text):
        return 1000 * max(time.time() - float(ago[1]) * _SECONDS[ago[2]], 0)
    with suppress(ValueError):
        then = datetime.fromisoformat(text.replace("Z", "+00:00"))
        return 1000 * max(then.replace(tzinfo=then.tzinfo or timezone.utc).timestamp(), 0)
    wanted = "a time ago, such as 30min, 12h, 7d or 2w, or a date such as 2026-05-01"
    raise ArgumentTypeError(f"must be {wanted}, not {text!r}")
