"""The name and version that head whatever a user may keep on disk."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from . import checks
from .errors import InputError
from .value import V


class Format(NamedTuple):
    name: str
    schema_version: int

    def stamp(self, body: Mapping[str, Any]) -> dict[str, Any]:
        return {"format": self.name, "schema_version": self.schema_version, **body}

    def open(self, data: Any, field: str) -> dict[str, Any]:
        """The body of stamped data, if this release can read it."""
        if not isinstance(data, Mapping):
            checks.refuse(field, "a mapping", data)
        body = dict(data)
        if body.pop("format", None) != self.name:
            checks.refuse(f"the format of the {field}", repr(self.name), data.get("format"))
        version = checks.integer(1)(body.pop("schema_version", None), "schema_version")
        if version > self.schema_version:
            raise InputError(
                f"the {field} has schema_version {version}, newer than the "
                f"{self.schema_version} that this release reads; upgrade sprix-sage-router"
            )
        return body


def whole(kind: type[V], body: Mapping[str, Any], field: str) -> V:
    """Read stored data, in which a field that fell back to its default would mean corruption."""
    value = kind.from_dict(body)
    _require_every_field(body, value.to_dict(), field)
    return value


def _require_every_field(given: Any, expected: Any, field: str) -> None:
    if isinstance(expected, list) and isinstance(given, list):
        for index, (item, full) in enumerate(zip(given, expected)):
            _require_every_field(item, full, f"{field}[{index}]")
    elif isinstance(expected, dict) and isinstance(given, Mapping):
        for name, full in expected.items():
            if name not in given:
                raise InputError(f"{field} lacks the field {name!r}")
            _require_every_field(given[name], full, f"{field}[{name!r}]")
