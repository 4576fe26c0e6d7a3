"""What really happens when a plan is carried out, and what that is worth to the customer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from sprix_sage import ExecutionOutcome

from .jobs import Attempt, Job
from .plans import Plan, every_plan
from .workers import bounded

# The customer would give a fifth of a flawless result to save the whole budget, and half as
# much to save the whole deadline.
COST_PRICE = 0.2
TIME_PRICE = 0.1
# A result that is late, or over budget, is still of some use.
KEPT_PER_BROKEN_LIMIT = 0.7
# A step inherits this share of the flaws in its worst input.
CONTAGION = 0.2
# An agent that joins a task first reads in, for this share of its quote.
READING_IN = 0.06
# The share of quality that a new owner would lose if all the task's history were lost.
_AMNESIA = 0.2


@dataclass(frozen=True)
class Draft:
    """The step in flight."""

    step: str
    fraction: float
    portability: float  # how much of the draft another agent could really use
    declared_portability: float


@dataclass(frozen=True)
class Checkpoint:
    """The true state of a job. With only a job and an owner, nothing has begun."""

    job: Job
    owner: str | None
    held: Plan = field(default_factory=dict)  # finished steps too
    finished: Mapping[str, float] = field(default_factory=dict)  # each step's true quality
    draft: Draft | None = None
    spent: float = 0.0
    elapsed_ms: float = 0.0

    @cached_property
    def open_steps(self) -> list[str]:
        return [step for step in self.job.steps if step not in self.finished]


@dataclass(frozen=True)
class Work:
    """What a plan adds to a checkpoint."""

    qualities: Mapping[str, float]  # of every step finished so far
    cost: float
    latency_ms: float
    wasted: float  # the share of the task that was done and thrown away


@dataclass(frozen=True)
class Result:
    """A finished job, as its customer sees it."""

    work: Work
    quality: float
    utility: float
    switched: bool
    late: bool
    over_budget: bool


def carry_out(checkpoint: Checkpoint, plan: Plan) -> Result:
    """Finish the job by this plan. What was spent before counts only against the limits."""
    job, task = checkpoint.job, checkpoint.job.task
    work = perform(checkpoint, plan)
    # A geometric mean, since good steps do not make up for a ruined one.
    quality = math.prod(work.qualities[step] ** share for step, share in job.shares.items())
    switched = any(
        agent != checkpoint.held.get(step, checkpoint.owner) for step, agent in plan.items()
    )
    takers = set(plan.values())
    if switched and len(takers) == 1 and checkpoint.owner not in takers:
        history = sum(job.shares[step] for step in checkpoint.finished)
        quality *= 1.0 - _AMNESIA * history * (1.0 - task.context_transferability)
    late = checkpoint.elapsed_ms + work.latency_ms > task.deadline_ms
    over_budget = checkpoint.spent + work.cost > task.budget
    utility = (
        quality * KEPT_PER_BROKEN_LIMIT ** (late + over_budget)
        - COST_PRICE * work.cost / task.budget
        - TIME_PRICE * work.latency_ms / task.deadline_ms
    )
    return Result(work, quality, utility, switched, late, over_budget)


def perform(checkpoint: Checkpoint, plan: Plan) -> Work:
    """Do the plan's steps. Agents work side by side, each on one step at a time."""
    job = checkpoint.job
    authors = {**checkpoint.held, **plan}
    qualities = dict(checkpoint.finished)
    ends: dict[str, float] = {}
    free_at: dict[str, float] = {}
    cost = wasted = 0.0
    for agent_id in dict.fromkeys(plan.values()):
        worker = job.roster[agent_id]
        briefed = agent_id == checkpoint.owner or agent_id in checkpoint.held.values()
        reading = 0.0 if briefed else READING_IN
        cost += reading * worker.quoted_cost
        free_at[agent_id] = reading * worker.quoted_ms
    for name, step in job.steps.items():
        if name not in plan:
            continue
        agent_id = plan[name]
        attempt = job.attempts[name][agent_id]
        if checkpoint.draft and checkpoint.draft.step == name:
            attempt, wasted = _resume(checkpoint, checkpoint.draft, agent_id)
        start, worst_input, clarity = free_at[agent_id], 1.0, 1.0
        for need in step.depends_on:
            start = max(start, ends.get(need, 0.0))
            worst_input = min(worst_input, qualities[need])
            if authors[need] != agent_id:
                clarity *= 1.0 - job.roster[authors[need]].muddle
        qualities[name] = attempt.quality * clarity * (1.0 - CONTAGION * (1.0 - worst_input))
        ends[name] = free_at[agent_id] = start + attempt.latency_ms
        cost += attempt.cost
    return Work(qualities, cost, max(ends.values(), default=0.0), wasted)


def _resume(checkpoint: Checkpoint, draft: Draft, agent_id: str) -> tuple[Attempt, float]:
    """What is left of the step in flight for this agent, and the work that it throws away."""
    holder = checkpoint.held[draft.step]
    attempts = checkpoint.job.attempts[draft.step]
    begun, own = attempts[holder], attempts[agent_id]
    kept = draft.fraction * (1.0 if agent_id == holder else draft.portability)
    left = 1.0 - kept
    rest = Attempt(begun.quality**kept * own.quality**left, own.cost * left, own.latency_ms * left)
    return rest, (draft.fraction - kept) * checkpoint.job.shares[draft.step]


def feedback(job: Job, result: Result) -> ExecutionOutcome:
    """All that a policy may learn afterwards: the judge's scores, the bill and the time."""
    scores = {step: job.judge(step, quality) for step, quality in result.work.qualities.items()}
    return ExecutionOutcome(
        bounded(result.quality + job.verdict_error),
        requirement_scores=scores,
        actual_cost=result.work.cost,
        actual_latency_ms=result.work.latency_ms,
    )


def oracle(checkpoint: Checkpoint) -> Plan:
    """The best plan in hindsight. It knows even the luck, so it is a ceiling and not a rival."""
    assert checkpoint.owner is not None
    plans = every_plan(checkpoint.open_steps, checkpoint.owner, checkpoint.job.roster)
    return max(plans, key=lambda plan: carry_out(checkpoint, plan).utility)
