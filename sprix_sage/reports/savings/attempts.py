"""One attempt as a journal tells of it, in its run's log, in the evidence, or in both."""

from dataclasses import dataclass

from ...journal.records import Record
from ...learning.update import StoredObservation
from ..log import ENDINGS, ending_of, is_whole_entry, number_in


@dataclass(slots=True)
class RecordedAttempt:
    """Each record replaces the figures before it, so a repeated one changes nothing."""

    step: object
    agent_id: str
    is_of_run: bool = True  # or else it may be part of an outcome, which no judge scored
    spent: float | None = None  # None if it has no price at all
    estimated: float = 0.0  # the part of that for which no actual cost was reported
    resends: int = 0
    repeated: float = 0.0  # the part of that estimate which is for its earlier sends
    ending: str | None = None  # None until the log tells how it ended
    took_ms: float | None = None
    is_lost: bool = False
    is_cut_short: bool = False
    weight: float = 1.0  # of its step
    first_score: float | None = None
    later_score: float | None = None  # a verdict in place of the judge's
    is_audit: bool = False  # whether that verdict's step was drawn at random
    turn: int | None = None  # its place among the step's tries, once it has evidence

    @property
    def score(self) -> float | None:
        return self.first_score if self.later_score is None else self.later_score

    @property
    def is_kept(self) -> bool:
        """Whether it completed its step, if no other attempt follows it."""
        return self.ending == "completed" or not (self.ending or self.is_lost or self.is_cut_short)

    @property
    def result(self) -> float | None:
        """Its score as its agent's work. One that was refused, or ended by its run, has none."""
        if self.is_lost or self.ending in ("work", "lost"):
            return self.score if self.ending == "work" and self.score else 0.0
        return self.score if self.is_kept else None

    def waste(self, is_last: bool) -> float:
        """With no log, an attempt is known to be wasted only by another that follows it."""
        is_wasted = self.ending != "completed" if self.ending else not is_last
        return self.spent or 0.0 if is_wasted else self.repeated

    def add_log(self, record: Record) -> None:
        self.took_ms = number_in(record, "took_ms", self.took_ms)
        if record["kind"] == "completed" and not record.get("late"):
            self.first_score = number_in(record, "score")
        if not is_whole_entry(record):
            self.spent = number_in(record, "spent") or number_in(record, "cost", self.spent)
            self.estimated = (self.spent or 0.0) * (record.get("billed") is False)
            if record["kind"] in ENDINGS and not record.get("late"):
                self.ending = ending_of(record)
            return
        self.resends = int(number_in(record, "resends") or 0)
        self.repeated = number_in(record, "repeated") or 0.0
        # Its agent may be at work, so an open attempt is charged what it has reserved.
        reserved = (number_in(record, "reserved") or 0.0) + self.repeated * ("ending" not in record)
        spent = (number_in(record, "spent") or 0.0) + reserved
        if spent or self.spent is not None or record.get("cost") is not None:
            self.spent = spent
        self.estimated = reserved + (number_in(record, "estimated") or 0.0)
        self.ending = ending_of(record) if "ending" in record else None
        self.weight = number_in(record, "weight") or self.weight
        score = number_in(record, "step_score")
        if record["kind"] == "verdict":
            self.later_score, self.is_audit = score, record.get("audit") is True
        elif self.first_score is None and self.later_score is None:
            self.first_score = score

    def add_observation(self, observation: StoredObservation) -> None:
        if not observation.is_revision:
            self.first_score = observation.score if self.first_score is None else self.first_score
            self.is_lost = observation.delivered is False
            self.is_cut_short = self.is_of_run and observation.weight < 1
            if self.ending is None:  # or else the log has said as much, and more
                self.spent, self.estimated = spent_on(observation), self.repeated
        elif observation.score is None:
            if observation.spent != self.spent:
                self.spent, self.estimated = observation.spent, self.repeated
        else:
            self.first_score, self.later_score = observation.former_score, observation.score
            self.is_audit = bool(observation.is_audit)
            if observation.spent and observation.spent > (self.spent or 0.0) and not self.estimated:
                self.spent = observation.spent  # by the judge's fee


def spent_on(observation: StoredObservation) -> float | None:
    """The actual cost, or else the run's estimate. An estimate of 0 means that it is unpriced."""
    return observation.spent if observation.cost else observation.spent or None
