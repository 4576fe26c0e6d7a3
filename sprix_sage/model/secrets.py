"""Reading a user's exception. It may hold a key, so its text goes to their logging alone."""

import logging

from .text import printable

_LOGGER = logging.getLogger("sprix_sage")
_LOGGER.addHandler(logging.NullHandler())  # or Python would print it, unasked


def withheld(error: BaseException, attempt_id: str) -> str:
    """All that may be stored, shown or sent of this error."""
    kind = type(error).__name__
    _LOGGER.warning(
        "attempt %r met %s: %s", attempt_id, kind, printable(str(error)), exc_info=error
    )
    return kind


def has_not_connected(error: BaseException) -> bool:
    """A connection that was made and then broke may have carried the request."""
    broken = ConnectionResetError, ConnectionAbortedError, BrokenPipeError
    return isinstance(error, ConnectionError) and not isinstance(error, broken)
