"""What one save of a run changed in the last, as JSON, so that a save writes no more than that."""

from collections.abc import Iterator, Sequence
from itertools import compress, count
from operator import is_not
from typing import Any

from .rows import dump

Path = list[str | int]
Edit = list[Any]  # [path, value] sets or appends an item, and [path] deletes one


def changes(old: Any, new: Any, path: Path) -> Iterator[Edit]:
    """Parts that the two share as objects are passed over without being read."""
    if isinstance(old, dict) and isinstance(new, dict):
        gone = old.keys() - new.keys()
        kept = dict(old) if gone else old
        for name in gone:
            del kept[name]
        names = list(new)
        if names[: len(kept)] == list(kept):  # or the order would be lost
            yield from ([[*path, name]] for name in sorted(gone))
            yield from _in_items(list(kept.values()), list(new.values()), names, path)
            return
    elif isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        yield from _in_items(old, new, range(len(new)), path)
        return
    if not _is_same(old, new):
        yield [path, new]


def _in_items(
    old: list[Any], new: list[Any], names: Sequence[str | int], path: Path
) -> Iterator[Edit]:
    for at in compress(count(), map(is_not, old, new)):
        if not _is_same(old[at], new[at]):
            yield from changes(old[at], new[at], [*path, names[at]])
    for at in range(len(old), len(new)):
        yield [[*path, names[at]], new[at]]


def _is_same(old: Any, new: Any) -> bool:
    """To Python, 1, 1.0 and True are equal."""
    return bool(old == new) and dump(old) == dump(new)


def changed(whole: Any, each: Sequence[Edit]) -> Any:
    """It changes `whole` in place. What does not fit raises whatever a wrong index would."""
    for path, *value in each:
        if not path:
            (whole,) = value
            continue
        parent = whole
        for name in path[:-1]:
            parent = parent[name]
        if not value:
            del parent[path[-1]]
        elif isinstance(parent, list) and path[-1] == len(parent):
            parent.append(value[0])
        else:
            parent[path[-1]] = value[0]
    return whole
