"""A request's text, reduced at once to a bounded set of hashed words. No word itself is kept."""

import re
import struct
from base64 import b64decode, b64encode
from typing import Annotated, Any
from zlib import crc32

from .errors import InputError

# Many words share each bucket, so a bucket names none of them, and a topic's sums stay small.
BUCKETS = 2048
# Enough to tell a topic by. A longer text keeps its lowest hashes, which is a fair sample.
MOST_WORDS = 96
# So many characters are read from each end of a long text, where the request usually stands.
# Together they hold about as many different words as are kept.
_READ_AT_EACH_END = 500

# Some scripts put no space between words. A Chinese or Japanese character counts as a word, and so
# do two letters of Thai, Lao, Burmese or Khmer. So does each sign, since signs tell code and
# sums from prose. Digits are left out: they are mostly ids.
_IDEOGRAPHS, _UNSPACED = "\u3040-\u30ff\u3400-\u9fff", "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_WORD = re.compile(rf"[^\W\d_{_IDEOGRAPHS}{_UNSPACED}]+|[{_UNSPACED}]{{1,2}}|[^\s\d\ud800-\udfff]")
# Three buckets of two bytes take eight characters, and one or two more take four or eight.
_STORED = re.compile(r"(?:[A-Za-z0-9+/]{8})*(?:[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{6}==)?")
_LONGEST_STORED = MOST_WORDS * 8 // 3


def hashed_words(text: str) -> str | None:
    """The stored form of a text's words, or None if it has none."""
    if len(text) > 2 * _READ_AT_EACH_END:
        text = f"{text[:_READ_AT_EACH_END]} {text[-_READ_AT_EACH_END:]}"
    hashes = sorted(map(crc32, map(str.encode, set(_WORD.findall(text.casefold())))))
    buckets = sorted({each % BUCKETS for each in hashes[:MOST_WORDS]})
    return b64encode(struct.pack(f">{len(buckets)}H", *buckets)).decode() or None


def buckets_of(words: str) -> tuple[int, ...]:
    packed = b64decode(words)
    return struct.unpack(f">{len(packed) // 2}H", packed)


def _check_words(words: Any, field: str) -> str:
    is_stored = isinstance(words, str) and 0 < len(words) <= _LONGEST_STORED
    if is_stored and _STORED.fullmatch(words) and max(buckets_of(words)) < BUCKETS:
        return str(words)
    # The value is not shown, since it may be a text that was given under the wrong name.
    raise InputError(
        f"{field} must be hashed words as the router stored them; pass a text as text="
    )


Words = Annotated[str, _check_words]


def take_text(value: object, text: object) -> None:
    """Set the `words` of a value that is being built with this `text`."""
    if not isinstance(text, str):
        owner = type(value).__name__
        raise InputError(f"{owner}: text must be a string, got {type(text).__name__}")
    object.__setattr__(value, "words", hashed_words(text))
