"""Evidence regrouped as steps, each with the tries that agents made at it."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from ...learning.update import Lesson, Update
from .attempts import spent_on


class Try(NamedTuple):
    """The score and the cost are None unless they are known for the whole step."""

    agent_id: str
    score: float | None
    cost: float | None
    propensity: float | None = None


@dataclass(slots=True)
class Step:
    skill: str
    size: float | None = None
    tags: frozenset[str] = frozenset()
    tries: list[Try] = field(default_factory=list)

    @classmethod
    def of(cls, lesson: Lesson) -> "Step":
        return cls(lesson.skill, lesson.size, frozenset(lesson.tags))

    def add(self, lesson: Lesson, update: Update, turn: int | None = None) -> int:
        """Count a try, or revise the one at `turn`. Returns its turn."""
        # An attempt that was cut short has less than full weight, and so has a share of an outcome.
        score = lesson.score if lesson.weight == 1 or update.example else None
        if turn is None:
            turn = len(self.tries)
            self.tries.append(Try(lesson.agent_id, None, None, update.propensity))
        was = self.tries[turn]
        score = was.score if score is None else score
        cost = None if score is None else spent_on(lesson)
        if lesson.cost and lesson.cost.amount is not None:
            cost = lesson.cost.amount
        elif lesson.score is not None and was.cost is not None:
            cost = was.cost
        self.tries[turn] = was._replace(score=score, cost=cost)
        return turn


class StepSample:
    """A fair sample of a history's steps, each with all its tries, in bounded memory."""

    def __init__(self, most: int) -> None:
        self._most, self._below = most, 2**32
        self._steps: dict[str, Step] = {}
        self._unnamed = count()

    def add(self, lesson: Lesson, update: Update) -> None:
        name = repr((lesson.task_id or next(self._unnamed), lesson.step, lesson.skill))
        if _lot(name) < self._below:
            self._steps.setdefault(name, Step.of(lesson)).add(lesson, update)
        if len(self._steps) > 2 * self._most:
            self._below //= 2
            self._steps = {n: step for n, step in self._steps.items() if _lot(n) < self._below}

    def __iter__(self) -> Iterator[Step]:
        return iter(self._steps.values())


def _lot(name: str) -> int:
    return zlib.crc32(name.encode())
