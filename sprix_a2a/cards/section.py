"""Forgiving access to a card's JSON. A stranger wrote it, so an oddity is a warning."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sprix_sage import InputError
from sprix_sage.model import checks
from sprix_sage.model.checks import Check, T

from .shapes import is_list, json_object, spellings


@dataclass(frozen=True, slots=True)
class CardSection:
    """One JSON object of a card, with its path from the top and the whole card's warnings."""

    fields: Mapping[str, Any]
    path: str
    warnings: list[str]

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    def attempt(self, check: Check[T], value: object, path: str) -> T | None:
        """The checked value, or None, with what would have been the error as a warning."""
        try:
            return check(value, path)
        except InputError as error:
            self.warn(str(error))
            return None

    def read(self, check: Check[T], *keys: str) -> T | None:
        """The first value under any of these keys that passes the check."""
        for value, path in self._lookup(*keys):
            # Protobuf writes a string that is not set as "".
            if value != "" and (checked := self.attempt(check, value, path)) is not None:
                return checked
        return None

    def text(self, *keys: str) -> str | None:
        return self.read(checks.identifier, *keys)

    def lists(self, *keys: str) -> Iterator[list[tuple[Any, str]]]:
        """Each list under these keys that is not empty, as its entries and their paths."""
        for value, path in self._lookup(*keys):
            if not is_list(value):
                self.warn(f"{path} is not a list, and is read as a list of one")
                yield [(value, path)]
            elif value:
                yield [(entry, f"{path}[{index}]") for index, entry in enumerate(value)]

    def entries(self, key: str) -> list[tuple[Any, str]]:
        return [entry for entries in self.lists(key) for entry in entries]

    def child(self, value: object, path: str) -> "CardSection":
        """The object at this path. Anything else is read as an empty one."""
        return CardSection(self.attempt(json_object, value, path) or {}, path, self.warnings)

    def _lookup(self, *keys: str) -> Iterator[tuple[Any, str]]:
        for key in keys:
            for spelling in spellings(key):
                if (value := self.fields.get(spelling)) is not None:
                    yield value, f"{self.path}.{spelling}" if self.path else spelling
