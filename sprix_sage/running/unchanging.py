"""A run's saves as JSON that shares with the last save all that has not changed.

So a save costs what changed, however long the run. Values are immutable, which is why the same
object can be trusted to have the same JSON.
"""

from itertools import compress, count
from operator import is_not
from typing import Any

from ..model.value import to_json
from .plan import SavedPlan
from .saved import FORMAT, SavedRun


class Unchanging(dict[str, Any]):
    """JSON data in which nobody may change anything, however deep."""


class Saves:
    def __init__(self) -> None:
        self._saved: SavedRun | None = None
        self._json: Any = None

    def json_of(self, saved: SavedRun) -> Unchanging:
        self._saved, self._json = saved, _refreshed(self._saved, self._json, saved)
        return Unchanging(FORMAT.stamp(self._json))


def _refreshed(old: Any, json: Any, new: Any) -> Any:
    """The JSON of `new`, given that of `old`."""
    if new is old:
        return json
    if isinstance(new, (SavedRun, SavedPlan)) and old is not None:
        return {n: _refreshed(getattr(old, n), item, getattr(new, n)) for n, item in json.items()}
    if type(new) is tuple and type(old) is tuple and len(old) <= len(new):
        json = json + to_json(new[len(old) :])
        for at in compress(count(), map(is_not, old, new)):
            json[at] = to_json(new[at])
        return json
    if isinstance(new, dict) and isinstance(old, dict):
        old, json = dict(old), dict(json)
        for name in old.keys() - new.keys():
            del old[name], json[name]
        if list(old) == list(new):
            for name in compress(new, map(is_not, old.values(), new.values())):
                json[name] = to_json(new[name])
            return json
    return to_json(new)
