"""Dependency order."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from .errors import InputError

# Enough of a cycle to find it, without printing a whole task.
_NAMES_SHOWN = 20


def dependency_order(depends_on: Mapping[str, Collection[str]]) -> list[str]:
    """The steps, each after its dependencies, and those with none first, as they were listed."""
    if not any(depends_on.values()):
        return list(depends_on)
    sorter = TopologicalSorter[str](dict.fromkeys(depends_on, ()))  # ties go by first mention
    for name, needs in depends_on.items():
        sorter.add(name, *needs)
    try:
        return list(sorter.static_order())
    except CycleError as error:
        cycle = [repr(name) for name in reversed(error.args[1])]
        if (more := len(cycle) - 1 - _NAMES_SHOWN) > 0:
            cycle[_NAMES_SHOWN:-1] = [f"({more:,} more)"]
        raise InputError(f"depends_on forms a cycle: {' -> '.join(cycle)}") from None
