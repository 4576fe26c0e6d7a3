"""Evidence regrouped as steps, each with the tries that agents made at it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ...learning.update import StoredObservation, Update
from .attempts import spent_on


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
