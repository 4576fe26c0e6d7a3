"""A run's ledger: one entry for each attempt, which later events revise.

Spend, reservations, slots, evidence and records all follow from these entries. They are indexed, so
that no question about them reads them all.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import MISSING, fields, replace

from ..limits.budget import ROUNDING, Spend
from ..model import checks
from ..model.decision import RouteDecision
from ..model.errors import InputError
from ..model.task import Requirement, Task
from ..model.value import amended, builder, quickly
from .actions import Previous, Start
from .attempt import Attempt
from .end_reasons import EndReason
from .exact import exact, nearest_float
from .frontier import Frontier

# An entry that has had no event yet.
_UNTOLD = {
    field.name: field.default
    for field in fields(Attempt)
    if field.default is not MISSING and field.name not in ("decision_id", "propensity", "is_trial")
}


class Ledger:
    def __init__(
        self,
        run_id: str,
        task: Task,
        judge_cost: float,
        attempts: Iterable[Attempt] = (),
        began_ms: float | None = None,
        now_ms: float | None = None,
        retried_at: int = 0,
    ) -> None:
        self.run_id, self.task, self._judge_cost = run_id, task, judge_cost
        self.began_ms, self.clock_ms = began_ms, now_ms
        self.retried_at = retried_at  # attempts before this position no longer count as used
        self.steps = {step.name: step for step in task.requirements}
        self.total_weight = math.fsum(step.weight for step in task.requirements)
        self.frontier = Frontier(task.requirements)
        self.attempts: dict[str, Attempt] = {}
        self.live: dict[str, Attempt] = {}  # by step, those that await the judge included
        self.completed: dict[str, Attempt] = {}
        self.workers: dict[str, None] = {}
        self.not_before_ms: dict[str, float] = {}  # by agent
        self.failure_count = 0
        self.used: dict[str, int] = defaultdict(int)  # attempts since `retry`, by open step
        self.unaccepted: set[str] = set()  # steps whose last attempt was turned away
        self._unscored = set(self.steps)
        self._at_step: dict[str, list[str]] = {}
        # Exact sums over the ended attempts, which are the same in whatever order they ended.
        self._billed = self._estimated = self._weighted_scores = 0
        for attempt in attempts:
            self._check(attempt)
            self.store(attempt)

    def _check(self, attempt: Attempt) -> None:
        checks.known([attempt.requirement], self.steps, "attempts", "step")
        if attempt.attempt_id != self.next_id:
            checks.refuse("attempt_id", repr(self.next_id), attempt.attempt_id)
        if missing := set(self.steps[attempt.requirement].depends_on) - self.completed.keys():
            raise InputError(f"{attempt.attempt_id!r} began before {min(missing)!r} was done")
        if attempt.requirement in self.live or attempt.requirement in self.completed:
            raise InputError(f"attempts holds two at once for the step {attempt.requirement!r}")
        if self.clock_ms is None or not attempt.started_ms <= attempt.heard_ms <= self.clock_ms:
            raise InputError(f"the times of {attempt.attempt_id!r} are out of order")

    # Changing it

    def tick(self, now_ms: float) -> None:
        self.clock_ms = self.no_earlier(now_ms)
        self.began_ms = self.clock_ms if self.began_ms is None else self.began_ms

    def begin(self, name: str, decision: RouteDecision, is_trial: bool) -> Attempt:
        attempt = builder(Attempt)(
            **_UNTOLD,
            attempt_id=self.next_id,
            requirement=name,
            agent_id=decision.assignments[name],
            estimate=decision.steps[name],
            started_ms=self.now_ms,
            heard_ms=self.now_ms,
            decision_id=decision.decision_id,
            propensity=decision.propensity,
            is_trial=is_trial,
        )
        self.store(attempt)
        return attempt

    def undo_begin(self, attempt: Attempt) -> None:
        """Remove the newest entry, which is live, and whose `Start` was never given out."""
        del self.attempts[attempt.attempt_id], self.live[attempt.requirement]
        self._at_step[attempt.requirement].pop()

    def store(self, attempt: Attempt) -> None:
        name, before = attempt.requirement, self.attempts.get(attempt.attempt_id)
        self.attempts[attempt.attempt_id] = attempt
        if before is None:
            self._at_step.setdefault(name, []).append(attempt.attempt_id)
        elif before.ending:
            self._count(before, -1)
        if attempt.ending is None:
            self.live[name] = attempt
            return
        self._count(attempt, +1)
        if attempt.ending is EndReason.COMPLETED:
            self.completed[name] = attempt
            if attempt.score is not None:
                self._unscored.discard(name)
        if not (before and before.ending):
            self._note_end(attempt)

    def _note_end(self, attempt: Attempt) -> None:
        name, agent_id = attempt.requirement, attempt.agent_id
        self.live.pop(name, None)
        if attempt.was_accepted:
            self.unaccepted.discard(name)
            self.workers[agent_id] = None
        else:
            self.unaccepted.add(name)
        if attempt.not_before_ms is not None:
            earlier = self.not_before_ms.get(agent_id, attempt.not_before_ms)
            self.not_before_ms[agent_id] = max(earlier, attempt.not_before_ms)
        if attempt.ending is EndReason.COMPLETED:
            self.frontier.complete(name)
            self.used.pop(name, None)

    def _count(self, attempt: Attempt, sign: int) -> None:
        billed, estimated = self.spend_of(attempt)
        if attempt.uses_attempt:
            self.failure_count += sign * (not attempt.rule.is_cut_short)
            if attempt.requirement not in self.completed:
                self.used[attempt.requirement] += sign * self.is_since_retry(attempt)
        if billed:
            self._billed += exact(sign * billed)
        if estimated:
            self._estimated += exact(sign * estimated)
        if attempt.ending is EndReason.COMPLETED and attempt.score:
            weight = self.steps[attempt.requirement].weight
            self._weighted_scores += exact(sign * weight * attempt.score)

    def add_steps(self, steps: Sequence[Requirement]) -> None:
        self.task = replace(self.task, requirements=(*self.task.requirements, *steps))
        self.steps.update((step.name, step) for step in steps)
        self.total_weight = math.fsum(step.weight for step in self.task.requirements)
        self._unscored.update(step.name for step in steps)
        self.frontier.add(steps)

    def retry(self) -> None:
        self.retried_at = len(self.attempts)
        self.used.clear()

    def restart_clock(self, attempt: Attempt, delay_ms: float | None) -> None:
        """Count its silence from now, and leave out `delay_ms` of its time or, if None, all."""
        started_ms = min(attempt.started_ms + (delay_ms or 0.0), self.now_ms)
        is_timed = attempt.is_timed and delay_ms is not None
        self.store(amended(attempt, started_ms=started_ms, heard_ms=self.now_ms, is_timed=is_timed))

    # Reading it

    @property
    def now_ms(self) -> float:
        return self.clock_ms or 0.0

    def no_earlier(self, now_ms: float) -> float:
        """The clock never goes back, though reports may arrive out of order."""
        return now_ms if self.clock_ms is None else max(now_ms, self.clock_ms)

    @property
    def elapsed_ms(self) -> float:
        return min(self.now_ms - (self.began_ms or 0.0), checks.MAX_AMOUNT)

    @property
    def deadline_at_ms(self) -> float:
        return (self.began_ms or 0.0) + self.task.deadline_ms

    @property
    def is_done(self) -> bool:
        return len(self.completed) == len(self.steps)

    @property
    def spend(self) -> Spend:
        billed, estimated = nearest_float(self._billed), nearest_float(self._estimated)
        if live := [*map(self.spend_of, self.live.values())]:
            billed += sum([spend.billed for spend in live])
            estimated += sum([spend.estimated for spend in live])
        return quickly(Spend, (billed, estimated))

    @property
    def is_budget_spent(self) -> bool:
        return self.task.budget < math.inf and self.spend.total * ROUNDING >= self.task.budget

    @property
    def is_overdrawn(self) -> bool:
        """Whether the budget could not honour the reservation of every live attempt."""
        live = (
            self.spend_of(a).billed + a.repeated + self.reserved_for(a) for a in self.live.values()
        )
        ended = nearest_float(self._billed + self._estimated)
        return ended + sum(live) > self.task.budget * ROUNDING

    def reserved_for(self, attempt: Attempt) -> float:
        """What it has yet to report of its forecast."""
        is_billed = attempt.ending or attempt.cost_fraction == 1.0
        return 0.0 if is_billed else max(attempt.estimate.cost - (attempt.cost or 0.0), 0.0)

    def spend_of(self, attempt: Attempt) -> Spend:
        billed, estimated = attempt.spend(self.now_ms, self._judge_cost)
        return quickly(Spend, (billed, estimated + attempt.repeated))

    def find(self, attempt_id: str) -> Attempt:
        if checks.identifier(attempt_id, "attempt_id") not in self.attempts:
            raise InputError(
                f"attempt_id {attempt_id!r} is no attempt of task {self.task.task_id!r}"
            )
        return self.attempts[attempt_id]

    def ended_at(self, name: str) -> list[Attempt]:
        attempts = map(self.attempts.__getitem__, self._at_step.get(name, ()))
        return [attempt for attempt in attempts if attempt.ending]

    def refusals_at(self, name: str) -> list[Attempt]:
        """The step's latest attempts, as far back as all were turned away, the last first."""
        refusals = []
        for attempt_id in reversed(self._at_step.get(name, ())):
            attempt = self.attempts[attempt_id]
            if attempt.ending:
                if attempt.was_accepted or not self.is_since_retry(attempt):
                    break
                refusals.append(attempt)
        return refusals

    def score(self) -> float | None:
        """The weighted mean of the steps' scores, if every one has a score."""
        if self._unscored:
            return None
        return min(nearest_float(self._weighted_scores) / self.total_weight, 1.0)

    def start_of(self, attempt: Attempt) -> Start:
        """The action behind an attempt that has not ended."""
        step, earlier = self.steps[attempt.requirement], self.ended_at(attempt.requirement)
        begun = [a for a in earlier if a.was_accepted]
        return Start(
            attempt.attempt_id,
            self.task.task_id,
            step.name,
            attempt.estimate.skill,
            attempt.agent_id,
            {need: self.completed[need].output for need in step.depends_on},
            next((a.output for a in reversed(earlier) if a.output is not None), None),
            output_modes=step.output_modes,
            previous=_previous(begun[-1]) if begun else None,
            run_id=self.run_id,
        )

    @property
    def next_id(self) -> str:
        return f"{self.task.task_id}#{len(self.attempts) + 1}"

    def key_of(self, attempt_id: str) -> str:
        """What names the attempt among those of all runs."""
        return self.run_id + attempt_id

    def is_since_retry(self, attempt: Attempt) -> bool:
        return int(attempt.attempt_id.rpartition("#")[-1]) > self.retried_at


def _previous(attempt: Attempt) -> Previous:
    cause = attempt.ending or EndReason.DROPPED
    return Previous(cause.value, attempt.reason or "", attempt.fraction)
