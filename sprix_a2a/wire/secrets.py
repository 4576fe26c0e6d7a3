"""Keeps the headers that an agent was sent out of its replies, which are stored and passed on."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sprix_sage.model.value import Json

from .parts import plain_text

WITHHELD = "[withheld]"

# A shorter word of a header, such as "Bearer", is no secret. Nor is a shorter start of a key.
_SHORTEST_SECRET = 8
_CREDENTIAL = re.compile("auth|cookie|key|token|secret|passw", re.IGNORECASE)
# A word, less any `name=` and quotation marks. Base64 has its equals signs only at the end.
_PART = re.compile(r'(?:[^\s;,"=]+=(?=[^\s;,=]))?"?([^\s;,"]+)')
# A made-up key has a digit in it, or is longer than a word of any text.
_KEY_LIKE = re.compile(r"\d|.{20}")
# An attempt of days may renew its token many times. The first ones went with the message, so they
# stay, as do the latest. This is room for all the keys of a few requests at each end.
_MOST_KEYS = 64


class Secrets:
    """What one attempt must withhold.

    A *key* is a credential, and is withheld everywhere. Any other word of a header may be a name
    that the work needs, so it is withheld only where the agent says why it fails or waits.
    """

    def __init__(self) -> None:
        self._keys: list[str] = []
        self._words: list[str] = []
        self._allowed = ""
        self._earlier = ""  # the end of the text that `response` has been given

    def __bool__(self) -> bool:
        return bool(self._keys or self._words)

    def add(self, headers: Mapping[str, str]) -> None:
        keys = [key for header in headers.items() for key in _keys_in(*header)]
        words = [word for value in headers.values() for word in value.split()]
        self._keys = self._secret([*self._keys, *keys])
        self._words = self._secret([*self._words, *words])

    def allow(self, text: str) -> None:
        """What the user's own message says is no secret."""
        self._allowed += "\n" + text
        self.add({})

    @property
    def allows_any(self) -> bool:
        return bool(self._allowed)

    def _secret(self, words: Iterable[str]) -> list[str]:
        long = (word for word in dict.fromkeys(words) if len(word) >= _SHORTEST_SECRET)
        kept = [word for word in long if word not in self._allowed]
        del kept[_MOST_KEYS // 2 : -_MOST_KEYS // 2]
        return kept

    # Whole values

    def reason(self, text: str) -> str:
        return _replaced(text, self._keys + self._words)

    def data(self, data: Any, *, is_reason: bool = False) -> Any:
        """JSON data, with no key in any one string."""
        words = self._keys + self._words if is_reason else self._keys
        return _blanked(data, words) if words else data

    def parts(self, parts: Sequence[Json], before: str = "") -> list[Json]:
        """The parts with no key in their text, however it is cut between them.

        `before` is the text that came just earlier, in which a key may have begun.
        """
        if not self._keys:
            return list(parts)
        text = before + plain_text(parts)
        spans, end = self._spans(text, self._begun_at(text, is_final=True))
        spans += [(end, len(text))] * (end < len(text))
        pending = [(max(a, len(before)), b) for a, b in reversed(spans) if b > len(before)]
        kept, at = [], len(before)
        for part in parts:
            clean = self.data({name: held for name, held in part.items() if name != "text"})
            if "text" in part:
                start, at = at, at + len(part["text"])
                clean = {"text": _slice_without(text, start, at, pending)} | clean
            kept.append(clean)
        return kept

    def artifacts(self, artifacts: Sequence[Json]) -> list[Json]:
        """Their text is read as one, since some agents make an artifact of each chunk."""
        if not self._keys:
            return list(artifacts)
        parts = iter(self.parts([part for each in artifacts for part in each["parts"]]))
        return [
            self.data(each | {"parts": []}) | {"parts": [next(parts) for _ in each["parts"]]}
            for each in artifacts
        ]

    # Text that is still arriving

    def split(self, text: str) -> tuple[str, str]:
        """What may be shown now, and the end that must wait, since it may be the start of a key."""
        if not self._keys:
            return text, ""
        spans, end = self._spans(text, self._begun_at(text, is_final=False))
        return _slice_without(text, 0, end, spans[::-1]), text[end:]

    def response(self, data: Any) -> Any:
        """One response of a series, for a meter. A key may have begun in the text of the last."""
        if not self._keys or not isinstance(data, (dict, list)):
            return self.data(data)
        if isinstance(data, list):
            return [self.response(item) for item in data]
        if not isinstance(data.get("text"), str):
            return {self.data(name): self.response(item) for name, item in data.items()}
        (part,) = self.parts([data], self._earlier)
        self._earlier = self.tail(self._earlier + data["text"])
        return part

    def _begun_at(self, text: str, *, is_final: bool) -> int:
        """Where the text's end matches the start of a key. If it does not, the text's length."""
        earliest = len(text)
        for key in self._keys:
            least = key[: _SHORTEST_SECRET if is_final else 1]
            at = text.find(least, max(len(text) - len(key) + 1, 0))
            while 0 <= at < earliest:
                if key.startswith(text[at:]) and not (is_final and text[at:] in self._allowed):
                    earliest = at
                at = text.find(least, at + 1)
        return earliest

    def _spans(self, text: str, limit: int) -> tuple[list[tuple[int, int]], int]:
        """The keys that begin before `limit`, and the limit moved past the last of them."""
        spans = [m.span() for m in _any_of(self._keys).finditer(text) if m.start() < limit]
        return spans, max(limit, spans[-1][1]) if spans else limit

    def tail(self, text: str) -> str:
        """As much of the text's end as a key could span."""
        return text[-max(map(len, self._keys)) :] if self._keys else ""


def _keys_in(name: str, value: str) -> list[str]:
    words = value.split() if _CREDENTIAL.search(name) else []
    keys = [word for word in words + _PART.findall(" ".join(words)) if _KEY_LIKE.search(word)]
    is_one_token = name.lower().endswith("authorization") and len(words) <= 2  # with its scheme
    return keys + words[-1:] * is_one_token


def _slice_without(text: str, start: int, end: int, pending: list[tuple[int, int]]) -> str:
    """`text[start:end]` less the spans, last first in `pending`. It pops those that it passes."""
    pieces: list[str] = []
    at = start
    while pending and pending[-1][0] < end:
        first, last = pending[-1]
        if first >= start:  # else an earlier part has the mark
            pieces += text[at:first], WITHHELD
        at = last
        if last > end:
            break
        pending.pop()
    return "".join(pieces) + text[at:end]


def _any_of(words: Sequence[str]) -> re.Pattern[str]:
    """The longest first, since one may be the start of another."""
    return re.compile("|".join(map(re.escape, sorted(words, key=len, reverse=True))))


def _replaced(text: str, words: Sequence[str]) -> str:
    return _any_of(words).sub(WITHHELD, text) if any(word in text for word in words) else text


def _blanked(data: Any, words: Sequence[str]) -> Any:
    if isinstance(data, dict):
        return {_blanked(key, words): _blanked(item, words) for key, item in data.items()}
    if isinstance(data, list):
        return [_blanked(item, words) for item in data]
    return _replaced(data, words) if isinstance(data, str) else data
