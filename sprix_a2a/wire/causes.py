"""What each way in which a call can go wrong says of the agent, as `Failed` names causes."""

import re
import time
from calendar import timegm
from email.utils import parsedate_tz

# HTTP statuses and JSON-RPC codes share one table, as some gateways put the one in the other.
_CODES = {
    # It will not take this request: so too any other 4xx. Invalid params, media type.
    "refused": (-32602, -32005),
    # It is not where its card says, or does not speak what its card says: so too any 3xx.
    # Parse, request, method, operation, extension, version.
    # A 402 is here too: no request will do until the account is paid, so the agent cools down.
    "unreachable": (402, 404, 405, 410, 501, 505, -32700, -32600, -32601, -32004, -32008, -32009),
    # The work may have begun: so too any other 5xx. Internal error, invalid response.
    "lost": (408, -32603, -32006),
    "busy": (429, 503),
}
_CAUSES = {code: cause for cause, codes in _CODES.items() for code in codes}
_CAUSES_BY_HUNDRED = {3: "unreachable", 4: "refused", 5: "lost"}

# A key or credit that has run out, or a rate limit. Each bars our calls while a task goes on.
SHUT_OUT = (401, 402, 403, 429, 503)
# No such method, and an unsupported operation: how a server says that it does not stream after all.
NO_STREAMING = (-32601, -32004)


def cause_of(code: int, otherwise: str) -> str:
    return _CAUSES.get(code) or _CAUSES_BY_HUNDRED.get(code // 100, otherwise)


def retry_after_ms(header: str, date: str) -> float | None:
    """A `Retry-After` in seconds or as a date, which counts from the reply's own `Date`."""
    if re.fullmatch("[0-9]{1,9}", header.strip()):
        return int(header) * 1000.0
    if (until_s := _epoch_s(header)) is None:
        return None
    return max(until_s - (_epoch_s(date) or time.time()), 0.0) * 1000.0


def _epoch_s(date: str) -> float | None:
    try:
        parsed = parsedate_tz(date)
        return float(timegm(parsed[:6]) - (parsed[9] or 0)) if parsed else None
    except (ValueError, OverflowError, IndexError):
        return None
