"""The JSON of a value's next state, sharing with that of its last all that has not changed.

So saving a run costs what changed, however long it is. Values are immutable, which is why the same
object can be trusted to have the same JSON.
"""

from collections.abc import Collection
from itertools import compress, count
from operator import is_, is_not
from typing import Any

from .value import Value, to_json


class Unchanging(dict[str, Any]):
    """JSON data in which nobody may change anything, however deep."""


class Saves:
    """Of one value, or of one mapping whose items are immutable.

    It looks inside values of these `kinds`, which must write every field as it is.
    """

    def __init__(self, *kinds: type[Value]) -> None:
        self._kinds = kinds
        self._last: Value | dict[str, Any] | None = None
        self._json = Unchanging()

    def json_of(self, given: Value | dict[str, Any]) -> Unchanging:
        given = dict(given) if isinstance(given, dict) else given
        json = _refreshed(self._last, self._json, given, self._kinds)
        self._last, self._json = given, json if json is self._json else Unchanging(json)
        return self._json


def _refreshed(old: Any, json: Any, new: Any, kinds: Collection[type]) -> Any:
    """The JSON of `new`, given that of `old`. If nothing has changed, it is the same object."""
    kind = type(new)
    if new is old:
        return json
    if type(old) is not kind:
        return to_json(new)
    if kind in kinds:
        fields = {
            n: _refreshed(getattr(old, n), item, getattr(new, n), kinds) for n, item in json.items()
        }
        return json if all(map(is_, fields.values(), json.values())) else fields
    if kind is tuple and len(old) <= len(new):
        changed = list(compress(count(), map(is_not, old, new)))
        if changed or len(old) < len(new):
            json = json + to_json(new[len(old) :])
            for at in changed:
                json[at] = to_json(new[at])
        return json
    if kind is dict:
        kept, names, gone = dict(old), list(new), old.keys() - new.keys()
        for name in gone:
            del kept[name]
        if names[: len(kept)] == list(kept):  # or the order would be lost
            differing = compress(names, map(is_not, kept.values(), new.values()))
            news = {name: to_json(new[name]) for name in (*differing, *names[len(kept) :])}
            json = json | news if news or gone else json
            for name in gone:
                del json[name]
            return json
    return to_json(new)
