"""The user's own headers for one agent. No error from here shows a header's value."""

import re
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from sprix_sage import InputError
from sprix_sage.model.secrets import withheld

from .calls import Fault, called

# RFC 9110, sections 5.1 and 5.5.
_NAME, _VALUE = re.compile(r"[-!#$%&'*+.^_`|~0-9A-Za-z]+"), re.compile(r"[\t -~]*")
# An agent may quote a token from an earlier attempt. One that is this many renewals old has lapsed.
_RENEWALS_REMEMBERED = 4


class HeaderSource:
    """A mapping, or a function that is called for each request. `field` names it in errors."""

    def __init__(self, given: Any, field: str, of_proxy: Mapping[str, str] | None = None) -> None:
        self._given, self._field = given if callable(given) else _checked(given, field), field
        self._of_proxy = dict(of_proxy or {})
        self._recent: deque[dict[str, str]] = deque(maxlen=_RENEWALS_REMEMBERED)

    async def get(self) -> dict[str, str]:
        headers = await self._ask(self._given) if callable(self._given) else self._given
        if headers not in self._recent:
            self._recent.append(headers)
        return dict(headers)

    @property
    def recent(self) -> list[dict[str, str]]:
        """All that the agent may have seen lately."""
        return [self._of_proxy, *self._recent]

    async def _ask(self, function: Callable[[], Any]) -> dict[str, str]:
        try:
            given = await called(function)
        except Exception as error:
            raise Fault(f"{self._field} raised {withheld(error, self._field)}", "caller") from None
        try:
            return _checked(given, self._field)
        except InputError as error:
            raise Fault(str(error), "caller") from None


def _checked(given: Any, field: str) -> dict[str, str]:
    if not isinstance(given, Mapping):
        raise InputError(f"{field} must map names to values")
    for name, value in given.items():
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise InputError(f"{field} has a name that HTTP does not allow")
        if not (isinstance(value, str) and _VALUE.fullmatch(value)):
            raise InputError(f"{name!r} in {field} must be a string of ASCII, with no line break")
    return dict(given)
