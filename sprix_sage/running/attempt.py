"""One entry of the ledger: an agent's try at a step, its life as a table, and what it has cost."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from ..limits.budget import Spend
from ..model import checks
from ..model.decision import StepEstimate
from ..model.fields import Amount, Count, Fraction, Id, JsonData, Signed, Total
from ..model.value import Value, amended, quickly
from .end_reasons import RULES, EndReason, EndRule, Worked
from .events import Completed, Event, Failed, Progress, Waiting

# A reason is an agent's text. This keeps a sentence or two of it, never a document.
LONGEST_REASON = 500
# Starting up shows as no progress, so nothing is extrapolated from less of a step than this.
LEAST_DONE = 0.05


class Phase(str, Enum):
    WORKING = "working"
    WAITING = "waiting"  # for a person
    DELIVERED = "delivered"  # and not yet judged
    ENDED = "ended"


# Where each event leads. Any other is late, and can only revise the cost or bring a first verdict.
_NEXT: dict[tuple[Phase, type[Event]], Phase] = {
    (Phase.WORKING, Progress): Phase.WORKING,
    (Phase.WORKING, Waiting): Phase.WAITING,
    (Phase.WORKING, Completed): Phase.ENDED,
    (Phase.WORKING, Failed): Phase.ENDED,
    (Phase.WAITING, Progress): Phase.WORKING,
    (Phase.WAITING, Waiting): Phase.WAITING,
    (Phase.WAITING, Completed): Phase.ENDED,
    (Phase.WAITING, Failed): Phase.ENDED,
    (Phase.DELIVERED, Completed): Phase.ENDED,
    (Phase.DELIVERED, Failed): Phase.ENDED,
}


@dataclass(frozen=True, slots=True)
class Attempt(Value):
    attempt_id: Id
    requirement: Id
    agent_id: Id
    estimate: StepEstimate
    started_ms: Signed
    heard_ms: Signed  # its last event, or its end
    decision_id: Id | None = None
    propensity: Fraction = 1.0
    phase: Phase = Phase.WORKING
    ending: EndReason | None = None
    reason: str | None = None  # why it waits, or why it ended
    not_before_ms: Signed | None = None  # after a refusal, when its agent may be asked again
    unchanged_ms: Total = 0.0  # for how long, by `heard_ms`, it had given only signs of life
    has_stalled: bool = False
    has_result: bool = False  # whatever the judge made of it
    is_timed: bool = True  # false after a wait for a person, or a time when nobody was listening
    output: JsonData = None
    quality: Fraction | None = None  # as last judged
    is_judged: bool = False  # whether that verdict was on this very output
    verdicts: Count = 0  # each of which cost the judge's fee
    late_verdict: Fraction | None = None
    is_audit: bool = False  # whether that verdict's step was drawn at random
    resends: Count = 0  # after a kill, when its agent may already have had the request
    # The last reports. Times count from its start.
    fraction: Fraction | None = None
    fraction_ms: Total = 0.0
    cost: Amount | None = None
    cost_fraction: Fraction | None = None  # how much was done by then; 1 for a final cost
    cost_ms: Total = 0.0
    # How far past its forecast the plan in force knows it to be.
    reviewed_ms: Total = 0.0
    reviewed_pace: Total = 1.0
    is_trial: bool = False  # the one attempt that a limit allows an agent with no known cost
    checkpoint: JsonData = None  # what its driver needs to follow it after a restart
    answer: JsonData = None  # to its question, until its driver has taken that
    is_answered: bool = False  # until its agent goes on, or asks again

    _named_by = "attempt_id"

    def _reconcile(self) -> None:
        if (self.phase is Phase.ENDED) != (self.ending is not None):
            checks.refuse("ending", f"in keeping with the phase {self.phase.value!r}", self.ending)

    @property
    def rule(self) -> EndRule:
        """Until it ends, it counts as if it were dropped now."""
        return RULES[self.ending or EndReason.DROPPED]

    @property
    def uses_attempt(self) -> bool:
        """An agent that turns work away is asked again and again only while that is free."""
        return self.rule.uses_attempt or bool(self.rule.backs_off and self.cost)

    @property
    def was_accepted(self) -> bool:
        """Whether its agent took the work on."""
        return self.rule.worked is not Worked.NONE

    @property
    def is_open(self) -> bool:
        """Whether its agent still has it."""
        return self.phase is Phase.WORKING or self.phase is Phase.WAITING

    @property
    def is_sending_answer(self) -> bool:
        return self.phase is Phase.WAITING and self.is_answered and self.answer is None

    @property
    def is_resumed(self) -> bool:
        """Whether its forecast rests on a guess at how much of a draft it can use."""
        return self.estimate.remaining < 1.0

    @property
    def score(self) -> float | None:
        return self.quality if self.late_verdict is None else self.late_verdict

    def worked_ms(self, now_ms: float) -> float:
        return (now_ms if self.phase is Phase.WORKING else self.heard_ms) - self.started_ms

    def done_by(self, now_ms: float) -> float:
        """The fraction done: as reported, or else by the time that has passed."""
        if self.fraction is not None:
            return self.fraction
        return min(self.worked_ms(now_ms) / max(self.estimate.latency_ms, checks.MIN_AMOUNT), 1.0)

    def spend(self, now_ms: float, judge_cost: float = 0.0) -> Spend:
        billed = (self.cost or 0.0) + self.verdicts * judge_cost
        return quickly(Spend, (billed, self._unreported(now_ms)))

    @property
    def repeated(self) -> float:
        """What its earlier sends may have cost. Each is taken to have been billed like the last."""
        is_billed = self.cost and self.cost_fraction == 1.0
        return self.resends * max(self.cost or 0.0, 0.0 if is_billed else self.estimate.cost)

    def _unreported(self, now_ms: float) -> float:
        """A cost on the way is a floor. The work since that report is charged at the forecast."""
        worked, worked_ms = self.rule.worked, self.worked_ms(now_ms)
        if worked is Worked.NONE or self.cost_fraction == 1.0:
            return 0.0
        done = 1.0 if worked is Worked.ALL and self.fraction is None else self.done_by(now_ms)
        if self.cost is None:
            then = 0.0
        elif self.cost_fraction is not None:
            then = self.cost_fraction
        else:
            then = done * self.cost_ms / worked_ms if worked_ms > self.cost_ms else done
        return self.estimate.cost * max(done - then, 0.0)

    def after(self, event: Event, now_ms: float, pass_mark: float) -> "Attempt":
        """This attempt once the event is counted. It is the same object if nothing is new."""
        phase = _NEXT.get((self.phase, next(kind for _, kind in _NEXT if isinstance(event, kind))))
        if isinstance(event, Waiting):
            is_repeat = phase is self.phase and event.reason == self.reason
            if phase is None or (is_repeat and not self.is_sending_answer):
                return self
            asking = {"reason": event.reason, "is_answered": self.answer is not None}
            return amended(self, **asking, phase=phase, is_timed=False, heard_ms=now_ms)
        changes = self._reported_cost(event, now_ms)
        if phase is None or self._is_stale(event):
            if isinstance(event, Completed) and self.ending is EndReason.COMPLETED:
                changes |= self._verdict(event.score, None) if self.quality is None else {}
            return amended(self, **changes) if changes else self

        if isinstance(event, Progress):
            changes |= self._progress(event, now_ms)
            if not changes and (event.cost or event != Progress(self.attempt_id, cost=event.cost)):
                return self
            is_unchanged = not changes and self.phase is Phase.WORKING
            changes["unchanged_ms"] = is_unchanged * (self.unchanged_ms + now_ms - self.heard_ms)
        else:
            changes |= self._result(event, pass_mark)
        heard_ms = self.heard_ms if self.phase is Phase.DELIVERED else now_ms
        return amended(self, **{"reason": None, **changes}, phase=phase, heard_ms=heard_ms)

    def delivered(self, event: Completed, now_ms: float) -> "Attempt":
        """This attempt with its work in hand, and its clock stopped, until the judge is done."""
        changes = self._reported_cost(event, now_ms) | self._output(event.output)
        changes |= {"fraction": 1.0, "has_result": True, "reason": None}
        return amended(self, **changes, phase=Phase.DELIVERED, heard_ms=now_ms)

    def billed(self, event: Completed, now_ms: float) -> "Attempt":
        """This attempt with the cost of a result that came again, or too late."""
        changes = self._reported_cost(event, now_ms)
        return amended(self, **changes) if changes else self

    def ended(self, ending: EndReason, reason: str, now_ms: float) -> "Attempt":
        """This attempt as the run itself ends it."""
        heard_ms = now_ms if self.phase is Phase.WORKING else self.heard_ms
        return amended(self, phase=Phase.ENDED, ending=ending, reason=reason, heard_ms=heard_ms)

    def _reported_cost(self, event: Progress | Completed | Failed, now_ms: float) -> dict[str, Any]:
        if event.cost is None or (isinstance(event, Progress) and not event.cost):
            return {}  # a zero on the way is a meter that has yet to run
        if self.cost is not None and event.cost <= self.cost:
            confirms = not isinstance(event, Progress) and self.cost_fraction != 1.0
            return {"cost_fraction": 1.0} if confirms else {}
        done: float | None = 1.0  # a cost that comes with the end, or after it, is for all the work
        if isinstance(event, Progress) and self.is_open:
            done = self.fraction if event.fraction is None else event.fraction
        elif isinstance(event, Progress) and event.fraction is not None:  # it was overtaken
            done = 1.0 if self.cost_fraction == 1.0 else event.fraction
        return {"cost": event.cost, "cost_fraction": done, "cost_ms": now_ms - self.started_ms}

    def _is_stale(self, event: Event) -> bool:
        """A lower fraction may be an agent's second thought, unless its cost shows it to be old."""
        if not isinstance(event, Progress) or event.cost is None or self.cost is None:
            return False
        is_behind = event.fraction is not None and event.fraction < (self.fraction or 0.0)
        is_older = event.cost < self.cost or (event.cost == self.cost and event.output is None)
        return is_behind and is_older

    def _output(self, output: Any) -> dict[str, Any]:
        is_new = output is not None and output != self.output
        return {"output": output, "is_judged": False} if is_new else {}

    def _verdict(self, score: float | None, output: Any, is_new: bool = True) -> dict[str, Any]:
        if score is None:
            return {}
        is_judged = output is not None or self.output is not None
        return {"quality": score, "is_judged": is_judged, "verdicts": self.verdicts + is_new}

    def _progress(self, event: Progress, now_ms: float) -> dict[str, Any]:
        changes = self._output(event.output)
        if event.fraction not in (None, self.fraction):
            changes |= {"fraction": event.fraction, "fraction_ms": now_ms - self.started_ms}
        if changes or event.quality != self.quality:
            changes |= self._verdict(event.quality, event.output)
        return changes

    def _result(self, event: Completed | Failed, pass_mark: float) -> dict[str, Any]:
        changes = self._output(event.output)
        if isinstance(event, Failed):
            reason = event.reason[:LONGEST_REASON]
            return changes | {
                "ending": EndReason(event.cause),
                "reason": reason,
                "has_result": False,
            }
        # A result that is its last draft, with that draft's score, costs no second fee.
        is_new = bool(changes) or not self.is_judged or event.score != self.quality
        changes |= {
            "ending": EndReason.COMPLETED,
            "fraction": 1.0,
            "has_result": True,
            "quality": None,
        }
        changes |= self._verdict(event.score, event.output, is_new)
        if event.score is not None and event.score < pass_mark:
            changes |= {"ending": EndReason.WORK, "reason": f"scored {event.score:g}"}
        return changes
