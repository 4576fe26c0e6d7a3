"""The name and version that head whatever a user may keep on disk, and the way up from old ones."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from . import checks
from .errors import InputError
from .value import V

Body = dict[str, Any]

# The fields that version 4 of the formats added to the router's own values, which runs, traces and
# exchanges all nest.
ADDED_TO_MODEL_IN_4: tuple[str, ...] = ("is_audit",)


class Upgrade(NamedTuple):
    """What one version changed. A new field with a default needs only its name in `added`."""

    added: Collection[str] = ()
    convert: Callable[[Body], Body] = dict  # it must leave the body that it is given unchanged


class Format(NamedTuple):
    name: str
    upgrades: Mapping[int, Upgrade] = {}  # by the version that each leads to, from 2

    @property
    def version(self) -> int:
        return max(self.upgrades, default=1)

    def stamp(self, body: Mapping[str, Any]) -> Body:
        return {"format": self.name, "schema_version": self.version, **body}

    def version_of(self, data: Any, field: str) -> int:
        """The version of stamped data, if this release can read it."""
        if not isinstance(data, Mapping):
            checks.refuse(field, "a mapping", data)
        if data.get("format") != self.name:
            checks.refuse(f"the format of the {field}", repr(self.name), data.get("format"))
        version = checks.integer(1)(data.get("schema_version"), "schema_version")
        if version > self.version:
            raise InputError(
                f"the {field} has schema_version {version}, newer than the "
                f"{self.version} that this release reads; upgrade sprix-sage-router"
            )
        return version

    def open(self, data: Any, field: str) -> Body:
        """The body of stamped data, brought up to the current version."""
        upgrades = self._upgrades_of(data, field)
        body = {name: item for name, item in data.items() if name not in self.stamp({})}
        for upgrade in upgrades:
            try:
                body = upgrade.convert(body)
            except KeyError as error:
                raise InputError(f"{field} lacks the field {error}") from None
            except (AttributeError, TypeError, ValueError) as error:
                raise InputError(f"{field} is damaged: {error}") from None
        return body

    def read(self, kind: type[V], data: Any, field: str) -> V:
        """The stored value. A field that its version wrote and that is missing means damage."""
        body = self.open(data, field)
        value = kind.from_dict(body)
        added = {name for upgrade in self._upgrades_of(data, field) for name in upgrade.added}
        _require_every_field(body, value.to_dict(), added, field)
        return value

    def _upgrades_of(self, data: Any, field: str) -> list[Upgrade]:
        return [self.upgrades[v + 1] for v in range(self.version_of(data, field), self.version)]


def _require_every_field(given: Any, expected: Any, added: Collection[str], field: str) -> None:
    if isinstance(expected, list) and isinstance(given, list):
        for index, (item, full) in enumerate(zip(given, expected)):
            _require_every_field(item, full, added, f"{field}[{index}]")
    elif isinstance(expected, dict) and isinstance(given, Mapping):
        for name, full in expected.items():
            if name in given:
                _require_every_field(given[name], full, added, f"{field}[{name!r}]")
            elif name not in added:
                raise InputError(f"{field} lacks the field {name!r}")
