"""Dependency order."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from .errors import InputError

# Enough of a cycle to find it, without printing a whole task.
_NAMES_SHOWN = 20
# A task's steps are sorted when it is checked, and again at each checkpoint.
_ORDERS_REMEMBERED = 16


def dependency_order(depends_on: Mapping[str, Collection[str]]) -> list[str]:
    """The steps, each after its dependencies, and those with none first, as they were listed."""
    if not any(depends_on.values()):
        return list(depends_on)
    return list(_sorted(tuple(depends_on), tuple(map(tuple, depends_on.values()))))


@lru_cache(maxsize=_ORDERS_REMEMBERED)
def _sorted(names: tuple[str, ...], needs_of: tuple[tuple[str, ...], ...]) -> list[str]:
    sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(names, ()))  # for the ties
    for name, needs in zip(names, needs_of):
        sorter.add(name, *needs)
    try:
        return list(sorter.static_order())
    except CycleError as error:
        cycle = [repr(name) for name in reversed(error.args[1])]
        if (more := len(cycle) - 1 - _NAMES_SHOWN) > 0:
            cycle[_NAMES_SHOWN:-1] = [f"({more:,} more)"]
        raise InputError(f"depends_on forms a cycle: {' -> '.join(cycle)}") from None
