"""Where a task stands at a checkpoint."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum
from typing import Annotated

from . import checks
from .errors import InputError
from .fields import Amount, Count, Fraction, Id, Limit, Names, OrderedNames, Score
from .value import Value


class Mode(str, Enum):
    """The three routes."""

    SELF = "self"  # the owner does every open step
    COLLABORATE = "collaborate"  # the owner keeps the task, and peers take steps
    HANDOFF = "handoff"  # a peer takes the task

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True, slots=True)
class StepProgress(Value):
    """How much of a step is done, and how good the caller's judge finds that part.

    `spent` and `elapsed_ms` are those of this attempt alone. What is None is not known.
    """

    fraction: Fraction | None
    quality: Score | None = None
    _: KW_ONLY
    spent: Amount | None = None
    elapsed_ms: Amount | None = None


@dataclass(frozen=True, slots=True)
class Draft(Value):
    """The part of a step that an attempt left behind when it was broken off."""

    agent_id: Id
    fraction: Fraction
    quality: Score | None = None


@dataclass(frozen=True, slots=True)
class Condition(Value):
    """How an agent stands just now, apart from its skill."""

    health: Fraction = 1.0  # the chance that it delivers anything
    wait_ms: Amount = 0.0  # until it could start
    load: Count = 0  # attempts that it has for other tasks
    _: KW_ONLY
    occupancy: Fraction = 0.0  # the share of its slots that those take
    slowness: Amount = 1.0  # its time just now, as a multiple of its usual time


AT_REST = Condition()


@dataclass(frozen=True, slots=True)
class Omitted(Value):
    """Steps of a long task that were left out of this decision, and what they still need."""

    share: Annotated[float, checks.number(0.0, 1.0 - 1e-12, "a number from 0 to below 1")] = 0.0
    cost: Amount = 0.0
    latency_ms: Amount = 0.0


@dataclass(frozen=True, slots=True)
class ExecutionState(Value):
    """What has happened to a task so far. It may name agents that have left the roster.

    `active_assignments` says who holds each open step and who produced each completed one.
    The three `inflight_*` fields are shorthand for one entry of `inflight`. `failed_agents` are
    kept from the whole task, and `barred_agents` from the step that they are listed under.
    """

    active_agents: OrderedNames = ()
    active_mode: Mode = Mode.SELF
    completed_requirements: Names = ()
    progress: Fraction | None = None
    transferable_context: Fraction | None = None
    active_assignments: Mapping[str, Id] = field(default_factory=dict)
    inflight_requirement: Id | None = None
    inflight_progress: Fraction = 0.0
    inflight_quality: Score | None = None
    artifact_transferability: Mapping[str, Fraction] = field(default_factory=dict)
    failed_agents: Names = ()
    failure_count: Count = 0
    _: KW_ONLY
    owner_id: Id | None = None
    inflight: Mapping[str, StepProgress] = field(default_factory=dict)
    scores: Mapping[str, Score] = field(default_factory=dict)
    past_attempts: Mapping[str, Mapping[str, Score | None]] = field(default_factory=dict)
    barred_agents: Mapping[str, Names] = field(default_factory=dict)
    spent: Amount = 0.0
    elapsed_ms: Amount = 0.0
    retries_left: Count = 0  # further tries that a step gets if it is judged a failure
    retries_by_step: Mapping[str, Count] = field(default_factory=dict)  # in place of that
    past_bills: Mapping[str, Mapping[str, Amount]] = field(default_factory=dict)
    conditions: Mapping[str, Condition] = field(default_factory=dict)  # by agent
    omitted: Omitted = Omitted()
    drafts: Mapping[str, Draft] = field(default_factory=dict)  # by step
    accept_score: Fraction | None = None  # a result under this is judged a failure, as 0 always is
    # What a run knows besides. Each is a reason not to break off work, or not to start it.
    is_committed: bool = False  # the assignments are a plan in force
    pinned: Names = ()  # steps that have been moved too often to leave their holder again
    funds: Limit = math.inf  # the most that a new try can be paid
    # A run watches its attempts, and retries those that are lost. It may pay for so many at each
    # step, of which those that have ended are in `attempts_used`.
    max_attempts: Count | None = None
    attempts_used: Mapping[str, Count] = field(default_factory=dict)

    _optional = "max_attempts", "attempts_used"

    def _reconcile(self) -> None:
        shorthand = self.inflight_requirement
        if shorthand is None and self.inflight_progress:
            raise InputError(
                f"inflight_progress is {self.inflight_progress}, but inflight_requirement is None"
            )
        if shorthand in self.inflight:
            raise InputError(f"inflight and inflight_requirement both describe {shorthand!r}")
        for name in steps_in_flight(self):
            if name in self.completed_requirements:
                raise InputError(f"{name!r} is both in flight and in completed_requirements")
            if name in self.drafts:
                raise InputError(f"{name!r} is both in flight and in drafts")
        for name in self.scores:
            if name not in self.completed_requirements:
                raise InputError(f"scores names {name!r}, which is not in completed_requirements")


def steps_in_flight(state: ExecutionState) -> Mapping[str, StepProgress]:
    """`inflight`, with the shorthand folded in."""
    if state.inflight_requirement is None:
        return state.inflight
    progress = StepProgress(state.inflight_progress, state.inflight_quality)
    return {state.inflight_requirement: progress, **state.inflight}
