"""Which steps are ready, and which few of a long task's are worth planning now."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Collection, Iterable
from heapq import nsmallest
from itertools import chain, islice, zip_longest

from ..model.task import Requirement, skill_of


class Frontier:
    def __init__(self, steps: Collection[Requirement]) -> None:
        self._places: dict[str, tuple[int, str]] = {}  # each step's position as listed, and skill
        self._dependents: dict[str, list[str]] = {}
        self._missing: dict[str, int] = {}  # by open step, its dependencies that are open too
        self._ready: dict[str, list[tuple[int, str]]] = {}  # by skill, in the order listed
        self.add(steps)

    def add(self, steps: Collection[Requirement]) -> None:
        for step in steps:
            self._places[step.name] = len(self._places), skill_of(step)
            self._missing[step.name] = 0
        for step in steps:
            for need in step.depends_on:
                self._dependents.setdefault(need, []).append(step.name)
                self._missing[step.name] += need in self._missing
            self._note_if_ready(step.name)

    def complete(self, name: str) -> None:
        position, skill = self._places[name]
        del self._missing[name], self._ready[skill][bisect_left(self._ready[skill], (position,))]
        if not self._ready[skill]:
            del self._ready[skill]
        for dependent in self._dependents.get(name, ()):
            self._missing[dependent] -= 1
            self._note_if_ready(dependent)

    def _note_if_ready(self, name: str) -> None:
        if not self._missing[name]:
            position, skill = self._places[name]
            insort(self._ready.setdefault(skill, []), (position, name))

    def is_ready(self, name: str) -> bool:
        """Whether the step is open, and all that it depends on is done. It may be under way."""
        return self._missing.get(name) == 0

    def in_order(self, names: Iterable[str]) -> list[str]:
        return sorted(names, key=self._places.__getitem__)

    def next_up(self, live: Collection[str], count: int) -> list[str]:
        """The live steps and `count` more: ready ones of each skill in turn, then what follows."""
        queues = nsmallest(count + len(live), self._ready.values())
        ready = (place[-1] for place in chain.from_iterable(zip_longest(*queues)) if place)
        chosen = [*self.in_order(live), *islice((n for n in ready if n not in live), count)]
        most, met = len(live) + count, Counter[str]()
        for name in chosen:  # which grows
            for dependent in islice(self._dependents.get(name, ()), most - len(chosen)):
                met[dependent] += 1
                if met[dependent] == self._missing[dependent]:
                    chosen.append(dependent)
        return self.in_order(chosen)
