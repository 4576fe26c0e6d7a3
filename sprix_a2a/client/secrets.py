"""Keeps the headers that an agent was sent out of its replies, which are stored and passed on."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ..wire.responses import is_completed

# A shorter word of a header, such as "Bearer", is no secret.
_SHORTEST_SECRET = 8
_CREDENTIAL = re.compile("auth|cookie|key|token|secret|passw", re.IGNORECASE)
# A word, less any `name=` and quotation marks. Base64 has its equals signs only at the end.
_PART = re.compile(r'(?:[^\s;,"=]+=(?=[^\s;,=]))?"?([^\s;,"]+)')
# A made-up key has a digit in it, or is longer than a word of any text.
_KEY_LIKE = re.compile(r"\d|.{20}")


def blanking(headers: Mapping[str, str]) -> Callable[[Any], Any]:
    """What takes these headers out of each response to a call."""
    keys = _long([key for header in headers.items() for key in _keys_in(*header)])
    others = _long([word for value in headers.values() for word in value.split()])
    return partial(_without, keys, others)


def _without(keys: Sequence[str], others: Sequence[str], response: Any) -> Any:
    """A credential is blanked everywhere. Any other word of a header may be a name that the work
    needs, so it is blanked only where the agent says why it fails or waits."""
    if keys:
        response = _blanked(response, keys)
    if not (others and isinstance(response, dict)):
        return response
    if isinstance(error := response.get("error"), dict):
        return {"error": _blanked(error, others)}
    result = response.get("result", response)
    for body in (result, *result.values()) if isinstance(result, dict) else ():  # 1.0 wraps it
        status = body.get("status") if isinstance(body, dict) else None
        if isinstance(status, dict) and not is_completed(status.get("state")):
            status["message"] = _blanked(status.get("message"), others)
            if "history" in body:
                body["history"] = _blanked(body["history"], others)
    return response


def _keys_in(name: str, value: str) -> list[str]:
    words = value.split() if _CREDENTIAL.search(name) else []
    keys = [word for word in words + _PART.findall(" ".join(words)) if _KEY_LIKE.search(word)]
    is_one_token = name.lower().endswith("authorization") and len(words) <= 2  # with its scheme
    return keys + words[-1:] * is_one_token


def _long(words: Sequence[str]) -> list[str]:
    """The longest first, since one may be a part of another."""
    return sorted((word for word in words if len(word) >= _SHORTEST_SECRET), key=len, reverse=True)


def _blanked(data: Any, words: Sequence[str]) -> Any:
    if isinstance(data, dict):
        return {_blanked(key, words): _blanked(item, words) for key, item in data.items()}
    if isinstance(data, list):
        return [_blanked(item, words) for item in data]
    for word in words if isinstance(data, str) else ():
        data = data.replace(word, "[withheld]")
    return data
