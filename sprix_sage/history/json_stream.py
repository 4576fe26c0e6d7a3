"""The objects of a JSON array or of JSON Lines, one in memory at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

from ..model.errors import InputError
from ..model.value import Json
from . import sizes

FORMS = "the file must be an array of objects, or have one object on each line"
# Stands for the value of a key that one object gives twice, with different values.
REPEATED = object()

# Characters read at once: many records of the usual size.
_CHUNK = 2**16
# A parser that fails this near the end of its text may have met half of a word or an escape.
_LONGEST_TOKEN = len(r"\ud83d\ude00")
# Files that were joined end to end have a byte-order mark at each joint.
_SPACE = re.compile(r"[ \t\n\r\ufeff]*")
_STRINGS = json.JSONDecoder(strict=False)


def _object(pairs: list[tuple[str, Any]]) -> Json:
    found = dict(pairs)
    if len(found) < len(pairs):
        found.update({key: REPEATED for key, value in pairs if value != found[key]})
    return found


# Numbers stay as they were written, like the cells of a CSV file.
_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_object
)


def _separators_in(text: str) -> int:
    return sum(map(text.count, ",[{"))


class JsonStream:
    """It also reads indented objects that follow one another, and arrays that were joined."""

    def __init__(self, file: TextIO) -> None:
        file.seek(0)
        self._file, self._text, self._at = file, "", 0
        self._lines_dropped = 0

    def __iter__(self) -> Iterator[Json]:
        while self._peek():
            if not self._takes("["):
                yield self._record()
            elif not self._takes("]"):
                yield self._record()
                while self._takes(","):
                    yield self._record()
                if not self._takes("]"):
                    raise self._refusal(
                        "expected ',' or ']' after a record; is the file cut short?"
                    )

    def _peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self._at = space.end()
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _takes(self, character: str) -> bool:
        is_next = self._peek() == character
        self._at += is_next
        return is_next

    def _record(self) -> Json:
        if (first := self._peek()) != "{":
            found = repr(first) if first else "the end of the file"
            raise self._refusal(f"expected a record, not {found}; {FORMS}")
        while True:
            try:
                decoded: tuple[Json, int] = _DECODER.raw_decode(self._text, self._at)
            except RecursionError:
                raise self._refusal("this record is nested too deeply") from None
            except json.JSONDecodeError as error:
                offset = error.pos - self._at
                if not (self._may_be_cut_at(error.pos) and self._read_more()):
                    self._at, cause = self._at + offset, error.msg.removesuffix(" at")
                    raise self._refusal(f"it is not valid JSON ({cause})") from None
            else:
                record, self._at = decoded
                return record

    def _may_be_cut_at(self, place: int) -> bool:
        """Whether more text could mend an error. That of an unclosed string is at its start."""
        if self._text.startswith('"', place):
            try:
                _STRINGS.raw_decode(self._text, place)
            except json.JSONDecodeError:
                return True
        return place + _LONGEST_TOKEN >= len(self._text)

    def _read_more(self) -> bool:
        """Drop what has been parsed, and double the rest. False at the file's end."""
        parts = [begun := self._text[self._at :]]
        characters, separators = len(begun), _separators_in(begun)
        if excess := sizes.excess(characters, separators):
            raise self._refusal(f"this record has {excess}; {FORMS}")
        while more := self._file.read(_CHUNK):
            parts.append(more)
            characters, separators = characters + len(more), separators + _separators_in(more)
            if characters >= 2 * len(begun) or sizes.excess(characters, separators):
                break
        self._lines_dropped += self._text.count("\n", 0, self._at)
        self._text, self._at = "".join(parts), 0
        return len(parts) > 1

    def _refusal(self, cause: str) -> InputError:
        line = 1 + self._lines_dropped + self._text.count("\n", 0, self._at)
        return InputError(f"line {line}: {cause}")
