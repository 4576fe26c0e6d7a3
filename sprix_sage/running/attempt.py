"""One agent's try at one step: what is known of it, and what it teaches."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from ..learning.credit import bill, lesson_of
from ..learning.update import Lesson
from ..model import checks
from ..model.decision import StepEstimate
from ..model.fields import Amount, Fraction, Id, JsonData, Signed
from ..model.value import Value
from .events import Completed, Event, Progress, Waiting

# With no word of progress, time is the best guide, but it never says that the work is finished.
_MOST_PRESUMED = 0.9
# A reason is an agent's text. This keeps a sentence or two of it, never a document.
LONGEST_REASON = 500


class Phase(str, Enum):
    LIVE = "live"
    COMPLETED = "completed"
    FAILED = "failed"  # it said so, stalled, or scored too low
    MOVED = "moved"  # the run preferred another agent
    DROPPED = "dropped"  # ended through nobody's choice or fault


@dataclass(frozen=True, slots=True)
class Attempt(Value):
    attempt_id: Id
    requirement: Id
    agent_id: Id
    estimate: StepEstimate
    started_ms: Signed
    heard_ms: Signed
    phase: Phase = Phase.LIVE
    waiting_for: str | None = None
    is_timed: bool = True  # false after a wait for a person, or a time when nobody was listening
    fraction: Fraction | None = None
    quality: Fraction | None = None  # as last judged
    cost: Amount | None = None
    output: JsonData = None
    failure: str | None = None  # why it failed

    _named_by = "attempt_id"

    @property
    def is_live(self) -> bool:
        return self.phase is Phase.LIVE

    @property
    def is_working(self) -> bool:
        return self.is_live and self.waiting_for is None

    def done_by(self, now_ms: float) -> float:
        """The fraction done: as reported, or else by the time that has passed."""
        if self.fraction is not None:
            return self.fraction
        worked = (now_ms if self.is_working else self.heard_ms) - self.started_ms
        return min(worked / max(self.estimate.latency_ms, checks.MIN_AMOUNT), _MOST_PRESUMED)

    def spent_by(self, now_ms: float) -> float:
        """The cost as reported, or else as estimated."""
        if self.cost is not None:
            return self.cost
        in_part = self.is_live or (self.phase is not Phase.COMPLETED and self.fraction is not None)
        return self.estimate.cost * (self.done_by(now_ms) if in_part else 1.0)

    def after(self, event: Event, now_ms: float, accept_score: float) -> "Attempt":
        """This attempt once the event is counted. It is the same object if there was no news."""
        if isinstance(event, Waiting):
            if not self.is_live or event.reason == self.waiting_for:
                return self
            return replace(self, waiting_for=event.reason, is_timed=False, heard_ms=now_ms)

        news: dict[str, Any] = {}
        if event.cost is not None and (self.cost is None or event.cost > self.cost):
            news["cost"] = event.cost
        if self._is_past(event):
            return replace(self, **news) if news else self
        is_last = not isinstance(event, Progress)
        if event.output is not None and (is_last or event.output != self.output):
            news["output"] = event.output
        if isinstance(event, Progress):
            for name in ("fraction", "quality"):
                if getattr(event, name) not in (None, getattr(self, name)):
                    news[name] = getattr(event, name)
            if not news and event != Progress(self.attempt_id):
                return self
        elif isinstance(event, Completed):
            news |= {"phase": Phase.COMPLETED, "quality": event.score}
            if event.score is not None and event.score < accept_score:
                news |= {"phase": Phase.FAILED, "failure": f"scored {event.score:g}"}
            if event.cost is None and self.cost is not None and self.fraction is not None:
                rest = (1.0 - self.fraction) * self.estimate.cost  # done since the last report
                news["cost"] = min(self.cost + rest, checks.MAX_AMOUNT)
        else:
            news |= {"phase": Phase.FAILED, "failure": event.reason[:LONGEST_REASON]}
        return replace(self, **news, waiting_for=None, heard_ms=now_ms)

    def _is_past(self, event: Event) -> bool:
        """Whether the event was overtaken: by the attempt's end, or by later progress."""
        if isinstance(event, Progress) and event.fraction is not None and self.fraction is not None:
            return event.fraction < self.fraction or not self.is_live
        return not self.is_live

    def lesson(self, delivery: Completed | None) -> Lesson | None:
        """What this ended attempt says about its agent, if anything."""
        step = self.estimate
        if delivery:
            took = self.heard_ms - self.started_ms if self.is_timed else None
            cost = bill(None if delivery.cost is None else self.cost, step.quoted_cost)
            return lesson_of(
                self.agent_id, step, self.quality, 1.0, cost, bill(took, step.quoted_latency_ms)
            )

        # Part of the work costing less than the whole quote says nothing, but more does.
        overran = self.cost is not None and self.cost > step.cost
        cost = bill(self.cost, step.quoted_cost) if overran else None
        if self.phase is Phase.FAILED:
            return lesson_of(self.agent_id, step, 0.0, 1.0, cost, None)
        if self.quality is None and cost is None:
            return None
        return lesson_of(self.agent_id, step, self.quality, self.done_by(self.heard_ms), cost, None)
