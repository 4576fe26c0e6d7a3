"""All that a run remembers, which is also its saved form, and what follows from it."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

from ..learning.update import Update
from ..model import checks
from ..model.agent import Bid
from ..model.decision import RouteDecision
from ..model.errors import InputError
from ..model.fields import AtLeastOne, Fraction, Id, JsonData, Positive, Signed, Total
from ..model.state import ExecutionState, Mode, StepProgress
from ..model.task import Task
from ..model.value import Value, nested
from .actions import Action, Cancel, Start
from .attempt import Attempt, Phase

_maybe_decision = checks.optional(nested(RouteDecision))
_check_start, _check_cancel = nested(Start), nested(Cancel)


def _check_action(value: Any, field: str) -> Action:
    cancels = isinstance(value, Cancel) or (isinstance(value, Mapping) and "reason" in value)
    return _check_cancel(value, field) if cancels else _check_start(value, field)


@dataclass(slots=True)
class Ledger(Value):
    """Unlike other values it changes, but only its own run ever holds it."""

    task: Task
    owner_id: Id | None
    stall_after_ms: Positive | None
    accept_score: Fraction
    max_attempts: AtLeastOne
    retry_in_place: bool

    began_ms: Signed | None = None
    now_ms: Signed | None = None
    attempts: tuple[Attempt, ...] = ()
    bids: tuple[Bid, ...] = ()
    roster_digest: str = ""  # as it was at the last decision
    has_news: bool = True  # since the last decision

    plan: RouteDecision | None = None  # the decision that last changed who does what
    held: RouteDecision | None = None
    held_total: Total = 0.0  # what the whole task was to cost under it
    approved: bool | None = None  # the answer to `held`, until the run has acted on it
    rejected: Mapping[str, Annotated[frozenset[str], checks.name_set]] = field(
        default_factory=dict
    )  # agents, by step
    obstacle: str | None = None

    # What has been decided but not yet handed over, so that an error on the way loses nothing.
    actions: tuple[Annotated[Action, _check_action], ...] = ()
    updates: Mapping[str, Update] = field(default_factory=dict)  # by key
    records: tuple[JsonData, ...] = ()

    def _reconcile(self) -> None:
        steps = {step.name: step for step in self.task.requirements}
        checks.known([a.requirement for a in self.attempts], steps, "attempts", "step")
        standing = (Phase.LIVE, Phase.COMPLETED)
        checks.distinct([a.requirement for a in self.attempts if a.phase in standing], "attempts")
        completed = self.by_step(Phase.COMPLETED).keys()
        for number, attempt in enumerate(self.attempts):
            if missing := set(steps[attempt.requirement].depends_on) - completed:
                raise InputError(f"{attempt.attempt_id!r} began before {min(missing)!r} was done")
            if attempt.attempt_id != self.attempt_id(number):
                checks.refuse("attempt_id", repr(self.attempt_id(number)), attempt.attempt_id)
            if self.now_ms is None or not attempt.started_ms <= attempt.heard_ms <= self.now_ms:
                raise InputError(f"the times of {attempt.attempt_id!r} are out of order")
        for decision in filter(None, (self.plan, self.held)):
            if not steps.keys() == decision.steps.keys() == completed | decision.assignments.keys():
                raise InputError(f"a decision is not for the open steps of {self.task.task_id!r}")

    def attempt_id(self, position: int) -> str:
        return f"{self.task.task_id}#{position + 1}"

    def no_earlier(self, now_ms: float) -> float:
        """The clock never goes back, though reports may arrive out of order."""
        return now_ms if self.now_ms is None else max(now_ms, self.now_ms)

    def tick(self, now_ms: float) -> float:
        self.now_ms = self.no_earlier(now_ms)
        self.began_ms = self.now_ms if self.began_ms is None else self.began_ms
        return self.now_ms

    def find(self, attempt_id: str) -> Attempt:
        for attempt in reversed(self.attempts):
            if attempt.attempt_id == attempt_id:
                return attempt
        raise InputError(f"attempt_id {attempt_id!r} is no attempt of task {self.task.task_id!r}")

    def begin(self, name: str, decision: RouteDecision) -> Attempt:
        attempt_id, now_ms = self.attempt_id(len(self.attempts)), self.now_ms or 0.0
        agent_id, estimate = decision.assignments[name], decision.steps[name]
        self.attempts += (Attempt(attempt_id, name, agent_id, estimate, now_ms, now_ms),)
        return self.attempts[-1]

    def store(self, attempt: Attempt) -> None:
        others = (attempt if a.attempt_id == attempt.attempt_id else a for a in self.attempts)
        self.attempts = tuple(others)

    def by_step(self, phase: Phase) -> dict[str, Attempt]:
        """Each step's latest attempt in this phase."""
        return {a.requirement: a for a in self.attempts if a.phase is phase}

    def count(self, phase: Phase) -> Counter[str]:
        return Counter(a.requirement for a in self.attempts if a.phase is phase)

    def stall_times(self) -> dict[str, float]:
        """When each attempt that is at work will have been silent for too long."""
        patience = self.stall_after_ms
        return {
            a.attempt_id: a.heard_ms + patience for a in self.attempts if patience and a.is_working
        }

    def score(self) -> float | None:
        """The weighted mean of the steps' scores, if every one has a score."""
        scores = self.state().scores
        steps = self.task.requirements
        if len(scores) < len(steps):
            return None
        return sum(s.weight * scores[s.name] for s in steps) / sum(s.weight for s in steps)

    @property
    def live(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.is_live]

    @property
    def is_done(self) -> bool:
        return len(self.by_step(Phase.COMPLETED)) == len(self.task.requirements)

    @property
    def spent(self) -> float:
        spent = sum(attempt.spent_by(self.now_ms or 0.0) for attempt in self.attempts)
        return min(spent, checks.MAX_AMOUNT)

    @property
    def elapsed_ms(self) -> float:
        return min((self.now_ms or 0.0) - (self.began_ms or 0.0), checks.MAX_AMOUNT)

    def state(self) -> ExecutionState:
        completed, now_ms = self.by_step(Phase.COMPLETED), self.now_ms or 0.0
        past: dict[str, dict[str, float | None]] = {}
        for attempt in self.attempts:
            if attempt.phase is Phase.FAILED:
                past.setdefault(attempt.requirement, {})[attempt.agent_id] = attempt.quality
        producers = {name: attempt.agent_id for name, attempt in completed.items()}
        return ExecutionState(
            active_agents=tuple(dict.fromkeys(attempt.agent_id for attempt in self.attempts)),
            active_mode=self.plan.mode if self.plan else Mode.SELF,
            completed_requirements=completed.keys(),
            active_assignments={**(self.plan.assignments if self.plan else {}), **producers},
            failure_count=self.count(Phase.FAILED).total(),
            owner_id=self.owner_id,
            inflight={
                name: StepProgress(attempt.done_by(now_ms), attempt.quality)
                for name, attempt in self.by_step(Phase.LIVE).items()
            },
            scores={name: a.quality for name, a in completed.items() if a.quality is not None},
            past_attempts=past,
            spent=self.spent,
            elapsed_ms=self.elapsed_ms,
        )

    def changed_by(self, decision: RouteDecision) -> bool:
        return self.plan is None or decision.switch_recommended

    def displaced_by(self, decision: RouteDecision) -> list[Attempt]:
        live = self.by_step(Phase.LIVE)
        return [a for name, a in live.items() if decision.assignments[name] != a.agent_id]

    def ready_under(self, decision: RouteDecision) -> list[str]:
        """The steps that this decision would start now: one for each agent that is free."""
        displaced = self.displaced_by(decision)
        staying = [a for a in self.by_step(Phase.LIVE).values() if a not in displaced]
        busy = {attempt.agent_id for attempt in staying if attempt.is_working}
        completed = self.by_step(Phase.COMPLETED).keys()
        begun = completed | {attempt.requirement for attempt in staying}
        ready = []
        for step in self.task.requirements:
            if step.name not in begun and all(need in completed for need in step.depends_on):
                agent_id = decision.assignments[step.name]
                if agent_id not in busy:
                    busy.add(agent_id)
                    ready.append(step.name)
        return ready

    def starts_of(self, attempts: Iterable[Attempt]) -> list[Start]:
        """The action behind each of these live attempts."""
        steps = {step.name: step for step in self.task.requirements}
        ended = (a for a in self.attempts if not a.is_live and a.output is not None)
        left = {attempt.requirement: attempt.output for attempt in ended}
        completed = self.by_step(Phase.COMPLETED)
        return [
            Start(
                attempt.attempt_id,
                self.task.task_id,
                attempt.requirement,
                attempt.estimate.skill,
                attempt.agent_id,
                {need: completed[need].output for need in steps[attempt.requirement].depends_on},
                left.get(attempt.requirement),
            )
            for attempt in attempts
        ]
