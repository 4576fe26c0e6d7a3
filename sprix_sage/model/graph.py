"""Dependency order, in time linear in the graph and without recursion."""

from collections.abc import Collection, Mapping

from .errors import InputError

# Enough of a cycle to find it, without printing a whole task.
_NAMES_SHOWN = 20


def dependency_order(depends_on: Mapping[str, Collection[str]]) -> list[str]:
    """The steps, each after its dependencies, and those with none first, as they were listed."""
    waiting = {name: len(needs) for name, needs in depends_on.items() if needs}
    order = [name for name in depends_on if name not in waiting]
    dependents: dict[str, list[str]] = {}
    for name in waiting:
        for need in depends_on[name]:
            dependents.setdefault(need, []).append(name)
    for name in order:  # grows as steps become ready
        for dependent in dependents.get(name, ()):
            waiting[dependent] -= 1
            if not waiting[dependent]:
                order.append(dependent)
    if len(order) < len(depends_on):
        stuck = {name for name, count in waiting.items() if count}
        raise InputError(f"depends_on forms a cycle: {_name_a_cycle(depends_on, stuck)}")
    return order


def _name_a_cycle(depends_on: Mapping[str, Collection[str]], stuck: set[str]) -> str:
    visited: dict[str, int] = {}
    name = min(stuck)
    while name not in visited:
        visited[name] = len(visited)
        name = min(stuck.intersection(depends_on[name]))
    cycle = [repr(step) for step in visited][visited[name] :]
    if len(cycle) > _NAMES_SHOWN:
        cycle[_NAMES_SHOWN:] = [f"({len(cycle) - _NAMES_SHOWN:,} more)"]
    return " -> ".join([*cycle, repr(name)])
