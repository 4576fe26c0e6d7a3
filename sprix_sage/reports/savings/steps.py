"""Evidence regrouped as steps, each with the tries that agents made at it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ...learning.update import StoredObservation, Update


class RecordedTry(NamedTuple):
    """The score and the cost are None unless they are known for the whole step."""

    agent_id: str
    score: float | None
    cost: float | None


@dataclass(slots=True)
class RecordedStep:
    skill: str
    size: float | None = None
    tags: frozenset[str] = frozenset()
    tries: list[RecordedTry] = field(default_factory=list)

    @classmethod
    def of(cls, observation: StoredObservation) -> "RecordedStep":
        return cls(observation.skill, observation.size, frozenset(observation.tags))

    def add(self, observation: StoredObservation, update: Update, turn: int | None = None) -> int:
        """Count a try, or revise the one at `turn`. Returns its turn."""
        # An attempt that was cut short has less than full weight, and so has a share of an outcome.
        score = observation.score if observation.weight == 1 or update.example else None
        if turn is None:
            turn = len(self.tries)
            self.tries.append(RecordedTry(observation.agent_id, None, None))
        was = self.tries[turn]
        score = was.score if score is None else score
        cost = None if score is None else spent_on(observation)
        if observation.cost and observation.cost.amount is not None:
            cost = observation.cost.amount
        elif observation.score is not None and was.cost is not None:
            cost = was.cost
        self.tries[turn] = was._replace(score=score, cost=cost)
        return turn


def spent_on(observation: StoredObservation) -> float | None:
    """The actual cost, or else the run's estimate. An estimate of 0 means that it is unpriced."""
    return observation.spent if observation.cost else observation.spent or None


class RecordedSteps(dict[object, RecordedStep]):
    """A run's steps, by name."""

    def __init__(self) -> None:
        self._turns: dict[str, int] = {}  # by attempt id: its place among its step's tries

    def add(self, observation: StoredObservation, update: Update) -> object:
        """Returns the step's name."""
        name = observation.step or self._name_for(observation)
        step = self.get(name) or self.setdefault(name, RecordedStep.of(observation))
        if update.attempt_id is not None:
            turn = self._turns.get(update.attempt_id)
            if turn is None and observation.is_revision:
                # The run may have begun under a release whose evidence named no attempt.
                own = (n for n, t in enumerate(step.tries) if t.agent_id == observation.agent_id)
                turn = max(own, default=None)
            self._turns[update.attempt_id] = step.add(observation, update, turn)
        elif observation.step and step.tries and observation.spent is None and not update.example:
            # A verdict on a try that no attempt id names.
            step.tries[-1] = step.tries[-1]._replace(score=observation.score)
        else:
            step.add(observation, update)
        return name

    def _name_for(self, observation: StoredObservation) -> object:
        """The first release named no steps, but it marked retries."""
        alike = (name for name, step in self.items() if step.skill == observation.skill)
        return next(alike, len(self)) if observation.retry else len(self)
