"""One attempt as a report counts it: from its row, or from an outcome that no run recorded."""

from dataclasses import dataclass

from ...journal.logged import UNKNOWN, AttemptRow
from ...learning.update import StoredObservation
from .steps import spent_on


@dataclass(slots=True)
class RecordedAttempt:
    step: object
    agent_id: str
    is_of_run: bool = True  # or else it is part of an outcome, which no judge scored
    spent: float | None = None  # None if it has no price at all
    estimated: float = 0.0  # the part of that for which no actual cost was reported
    resends: int = 0
    repeated: float = 0.0  # the part of that estimate which is for its earlier sends
    ending: str | None = None  # None while it is open, or if no record says
    took_ms: float | None = None
    weight: float | None = None  # of its step
    first_score: float | None = None
    later_score: float | None = None  # a verdict in place of the judge's
    is_audit: bool = False  # whether that verdict's step was drawn at random

    @classmethod
    def of_row(cls, row: AttemptRow, agent_id: str) -> "RecordedAttempt":
        return cls(
            row.step,
            agent_id,
            spent=row.spent if row.is_priced else None,
            estimated=row.estimated,
            resends=row.resends,
            repeated=row.repeated,
            ending=None if row.ending == UNKNOWN else row.ending,
            took_ms=row.took_ms,
            weight=row.weight,
            first_score=row.score,
            later_score=row.verdict,
            is_audit=row.is_audit,
        )

    @classmethod
    def of_outcome(cls, seen: StoredObservation, step: object) -> "RecordedAttempt":
        return cls(step, seen.agent_id, False, spent_on(seen), first_score=seen.score)

    @property
    def score(self) -> float | None:
        return self.first_score if self.later_score is None else self.later_score

    @property
    def is_kept(self) -> bool:
        """Whether it completed its step, if no other attempt follows it."""
        return self.ending in ("completed", None)

    @property
    def result(self) -> float | None:
        """Its score as its agent's work. One that was refused, or ended by its run, has none."""
        if self.ending in ("work", "lost"):
            return self.score or 0.0
        return self.score if self.is_kept else None

    def waste(self, is_last: bool) -> float:
        """With no ending, an attempt is known to be wasted only by another that follows it."""
        is_wasted = self.ending != "completed" if self.ending else not is_last
        return self.spent or 0.0 if is_wasted else self.repeated
