"""One attempt as a journal tells of it, in its run's log, in the evidence, or in both."""

from dataclasses import dataclass

from ...learning.update import Lesson
from ..log import ENDINGS, ending_of, is_whole_entry, number_in
from ..records import Record


@dataclass(slots=True)
class Attempt:
    """Each piece of news replaces what was known, so one that comes twice changes nothing."""

    step: object
    agent_id: str
    spent: float | None = None  # None if it has no price at all
    estimated: float = 0.0  # the part of that for which no bill has come
    resends: int = 0
    repeated: float = 0.0  # the part of that estimate which is for its earlier sends
    is_wasted: bool | None = None  # None until the log tells how it ended
    weight: float = 1.0  # of its step
    first_score: float | None = None
    later_score: float | None = None  # a verdict in place of the judge's
    turn: int | None = None  # its place among the step's tries, once it has taught

    @property
    def score(self) -> float | None:
        return self.first_score if self.later_score is None else self.later_score

    def add_log(self, record: Record) -> None:
        if not is_whole_entry(record):
            self.spent = number_in(record, "spent") or number_in(record, "cost", self.spent)
            self.estimated = (self.spent or 0.0) * (record.get("billed") is False)
            if record["kind"] in ENDINGS and not record.get("late"):
                self.is_wasted = ending_of(record) != "completed"
            return
        # Its agent may be at work, so an open attempt is charged what it has reserved.
        self.resends = int(number_in(record, "resends") or 0)
        self.repeated = number_in(record, "repeated") or 0.0
        reserved = (number_in(record, "reserved") or 0.0) + self.repeated * ("ending" not in record)
        spent = (number_in(record, "spent") or 0.0) + reserved
        if spent or self.spent is not None or record.get("cost") is not None:
            self.spent = spent
        self.estimated = reserved + (number_in(record, "estimated") or 0.0)
        self.is_wasted = record["ending"] != "completed" if "ending" in record else None
        self.weight = number_in(record, "weight") or self.weight
        score = number_in(record, "step_score")
        if record["kind"] == "verdict":
            self.later_score = score
        elif self.first_score is None and self.later_score is None:
            self.first_score = score

    def add_lesson(self, lesson: Lesson) -> None:
        if not lesson.is_revision:
            self.first_score = lesson.score if self.first_score is None else self.first_score
            if self.is_wasted is None:  # or else the log has said as much, and more
                self.spent, self.estimated = spent_on(lesson), self.repeated
        elif lesson.score is None:
            if lesson.spent != self.spent:
                self.spent, self.estimated = lesson.spent, self.repeated
        else:
            if lesson.former_score is not None:
                self.first_score, self.later_score = lesson.former_score, lesson.score
            elif self.later_score is None:
                self.first_score = lesson.score
            if lesson.spent and lesson.spent > (self.spent or 0.0) and not self.estimated:
                self.spent = lesson.spent  # by the judge's fee


def spent_on(lesson: Lesson) -> float | None:
    """With no bill it is the run's estimate, and an estimate of nothing means no price at all."""
    return lesson.spent if lesson.cost else lesson.spent or None
