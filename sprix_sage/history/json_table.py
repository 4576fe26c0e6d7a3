"""A JSON file as a header and rows of text. A nested key's heading is its path: `scores.match`."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TextIO

from ..model.errors import InputError
from ..model.value import Json
from .header import Header, choose_header, places_of
from .json_stream import FORMS, REPEATED, JsonStream
from .numbers import tidy

_SUFFIXES = (".json", ".jsonl", ".ndjson")
# How JSON begins, whatever the file is called, and enough characters to see it past any indent.
_OPENING, _OPENING_LENGTH = re.compile(r'[\s\ufeff]*(\[\s*)?\{\s*"'), 1_000
# More headings, and longer ones, than an export has. Objects whose keys are data can have any
# number, so past this many only those that name a column are kept.
_MOST_HEADINGS, _LONGEST_PATH = 1_000, 200


def is_json(path: Path, file: TextIO) -> bool:
    opening = file.read(_OPENING_LENGTH)
    file.seek(0)
    is_named_so = path.name.lower().removesuffix(".gz").endswith(_SUFFIXES)
    return (is_named_so and "\0" not in opening) or bool(_OPENING.match(opening))


class JsonTable:
    unit = "record"  # what a row's number counts

    def __init__(self, file: TextIO, chosen: Mapping[str, str], needs_skill: bool) -> None:
        """Reads the whole file, since a key may first appear in its last record."""
        self._file, self._named = file, list(chosen.values())
        paths: dict[str, None] = {}
        wanted_past_the_limit = records = 0
        for record in JsonStream(file):
            records += 1
            for path, value in self._flattened(record).items():
                if path in paths or isinstance(value, dict):
                    continue
                if len(paths) < _MOST_HEADINGS:
                    paths[path] = None
                elif wanted_past_the_limit < _MOST_HEADINGS and places_of([tidy(path)], chosen):
                    paths[path], wanted_past_the_limit = None, wanted_past_the_limit + 1
        self._paths, headings = list(paths), list(map(tidy, paths))
        found = [Header(headings, places_of(headings, chosen))] if records else []
        try:
            self.header = choose_header(found, chosen, needs_skill)
        except InputError as error:
            if records != 1:
                raise
            raise InputError(f"{error}. It holds only one record: {FORMS}") from None

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each record, with its number. A key that it lacks is an empty cell."""
        places, width = self.header.places, len(self._paths)
        used = [place for (place,) in places.values()]
        # Only a row with no task id needs its other cells, since it is known by them.
        wanted = used if "task_id" in places else range(width)
        for number, record in enumerate(JsonStream(self._file), 1):
            values, fields = self._flattened(record), [""] * width
            for place in wanted:
                value = values.get(self._paths[place])
                if value is REPEATED and place in used:
                    raise InputError(f"record {number}: it gives {self._paths[place]!r} twice")
                fields[place] = _cell(value)
            if record:
                yield number, fields

    def _flattened(self, record: Json) -> Json:
        """Every value by its path. A list is entered only where `--column` names a place in it."""
        values: Json = {}
        pending: list[tuple[str, Any]] = [("", record.items())]
        for prefix, items in pending:
            for key, value in items:
                if len(path := f"{prefix}{key}") > _LONGEST_PATH:
                    continue
                values[path] = value if values.get(path, value) == value else REPEATED
                if isinstance(value, dict):
                    pending.append((f"{path}.", value.items()))
                elif isinstance(value, list):
                    pending.append((f"{path}.", self._named_items(f"{path}.", value)))
        return values

    def _named_items(self, prefix: str, items: list[Any]) -> list[tuple[int, Any]]:
        rests = (name.removeprefix(prefix) for name in self._named if name.startswith(prefix))
        indexes = {int(first) for rest in rests if (first := rest.partition(".")[0]).isdecimal()}
        return [(index, items[index]) for index in indexes if index < len(items)]


def _cell(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=lambda repeated: None)
