"""A request's text, reduced at once to a bounded set of hashed words. No word itself is kept."""

import re
import string
import struct
from binascii import a2b_base64, b2a_base64
from itertools import filterfalse
from typing import Annotated, Any
from zlib import crc32

from .errors import InputError

# Many words share each bucket, so a bucket names none of them, and a topic's sums stay small.
BUCKETS = 2048
# Enough to tell a topic by. A longer text keeps its lowest hashes, which is a fair sample.
MOST_WORDS = 96
# So many characters are read from each end of a long text, where the request usually stands.
_READ_AT_EACH_END = 2_000

# A text is split as bytes, which is several times quicker. Each sign is a word, since signs tell
# code and sums from prose. Digits are left out: they are mostly ids.
_BETWEEN_WORDS = bytes(code for code in range(128) if not chr(code).isalpha())
_TO_SPACES = bytes.maketrans(_BETWEEN_WORDS, b" " * len(_BETWEEN_WORDS))
_SIGNS = [sign.encode() for sign in string.punctuation]
# Some scripts put no space between words. So a Chinese or Japanese character counts as a word, as
# do two letters of Thai, Lao, Burmese or Khmer, and each sign or emoji beyond ASCII.
_IDEOGRAPHS, _UNSPACED = "\u3040-\u30ff\u3400-\u9fff", "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_OTHER_SIGNS = "\x80-\xb4\xb6-\xbf\u2000-\u2bff\u3000-\u303f\uff00-\uff20\U0001f000-\U0001faff"
_SET_APART = re.compile(f"([{_IDEOGRAPHS}{_OTHER_SIGNS}]|[{_UNSPACED}]{{1,2}})")
# Three buckets of two bytes take eight characters, and one or two more take four or eight.
_STORED = re.compile(r"(?:[A-Za-z0-9+/]{8})*(?:[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{6}==)?")
_LONGEST_STORED = MOST_WORDS * 8 // 3


def hashed_words(text: str) -> str | None:
    """The stored form of a text's words, or None if it has none."""
    if len(text) > 2 * _READ_AT_EACH_END:
        text = f"{text[:_READ_AT_EACH_END]} {text[-_READ_AT_EACH_END:]}"
    hashes = sorted(map(crc32, _words_in(text)))
    buckets = sorted({each % BUCKETS for each in hashes[:MOST_WORDS]})
    return b2a_base64(struct.pack(f">{len(buckets)}H", *buckets), newline=False).decode() or None


def _words_in(text: str) -> set[bytes]:
    data = text.encode(errors="ignore")  # a lone surrogate is no word
    words = {*data.lower().translate(_TO_SPACES).split(), *filter(data.__contains__, _SIGNS)}
    if not text.isascii():
        others = {*filterfalse(bytes.isascii, words)}
        spaced = " ".join(_SET_APART.split(b" ".join(others).decode()))
        words -= others
        words.update(spaced.casefold().encode().split())
    return words


def buckets_of(words: str) -> tuple[int, ...]:
    packed = a2b_base64(words)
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


def words_of(text: object, owner: object) -> str | None:
    """The hashed words of a text that a caller gave to this value."""
    if not isinstance(text, str):
        got = type(text).__name__
        raise InputError(f"{type(owner).__name__}: text must be a string, got {got}")
    return hashed_words(text)
