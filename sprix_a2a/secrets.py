"""Keeps the headers that an agent was sent out of its replies, which are stored and passed on."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .wire.responses import is_completed

# A shorter word of a header, such as "Bearer", is no secret.
_SHORTEST_SECRET = 8
_CREDENTIAL = re.compile("auth|cookie|key|token|secret|passw", re.IGNORECASE)
# A word, less any `name=` and quotation marks. Base64 has its equals signs only at the end.
_WORD = re.compile(r'(?:[^\s;,"=]+=(?=[^\s;,=]))?"?([^\s;,"]+)')


def without_secrets(response: Any, headers: Mapping[str, str]) -> Any:
    """A credential is blanked everywhere. Any other header may hold a name that the work needs,
    so it is blanked only where the agent says why it fails or waits."""
    words = {name: _words_of(name, value) for name, value in headers.items()}
    if keys := [word for name in words if _CREDENTIAL.search(name) for word in words[name]]:
        response = _blanked(response, keys)
    others = [word for each in words.values() for word in each if word not in keys]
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


def _words_of(name: str, value: str) -> list[str]:
    if name.lower().endswith("authorization"):
        value = value.strip().split(" ", 1)[-1]  # less its scheme
    return [word for word in _WORD.findall(value) if len(word) >= _SHORTEST_SECRET]


def _blanked(data: Any, words: Sequence[str]) -> Any:
    if isinstance(data, dict):
        return {_blanked(key, words): _blanked(item, words) for key, item in data.items()}
    if isinstance(data, list):
        return [_blanked(item, words) for item in data]
    for word in words if isinstance(data, str) else ():
        data = data.replace(word, "[withheld]")
    return data
