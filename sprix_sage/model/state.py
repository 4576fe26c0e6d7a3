"""Where a task stands at a checkpoint."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum
from typing import ClassVar

from . import checks
from .errors import InputError
from .value import Value, nested


class Mode(str, Enum):
    """The three routes."""

    SELF = "self"  # the owner does every open step
    COLLABORATE = "collaborate"  # the owner keeps the task, and peers take steps
    HANDOFF = "handoff"  # a peer takes the task

    def __str__(self) -> str:
        return self.value


@dataclass(frozen=True, slots=True)
class StepProgress(Value):
    """How much of a step is done, and how good the caller's judge finds that part."""

    fraction: float
    quality: float | None = None

    _checks: ClassVar = {"fraction": checks.fraction, "quality": checks.optional(checks.score)}


@dataclass(frozen=True, slots=True)
class ExecutionState(Value):
    """What has happened to a task so far. It may name agents that have left the roster.

    `active_assignments` says who holds each open step and who produced each completed one.
    The three `inflight_*` fields are shorthand for one entry of `inflight`. `failed_agents` are
    kept from the whole task, and `barred_agents` from the step that they are listed under.
    """

    active_agents: Collection[str] = ()
    active_mode: Mode = Mode.SELF
    completed_requirements: Collection[str] = ()
    progress: float | None = None
    transferable_context: float | None = None
    active_assignments: Mapping[str, str] = field(default_factory=dict)
    inflight_requirement: str | None = None
    inflight_progress: float = 0.0
    inflight_quality: float | None = None
    artifact_transferability: Mapping[str, float] = field(default_factory=dict)
    failed_agents: Collection[str] = ()
    failure_count: int = 0
    _: KW_ONLY
    owner_id: str | None = None
    inflight: Mapping[str, StepProgress] = field(default_factory=dict)
    scores: Mapping[str, float] = field(default_factory=dict)
    past_attempts: Mapping[str, Mapping[str, float | None]] = field(default_factory=dict)
    barred_agents: Mapping[str, Collection[str]] = field(default_factory=dict)
    spent: float = 0.0
    elapsed_ms: float = 0.0

    _checks: ClassVar = {
        "active_agents": checks.distinct,
        "active_mode": checks.one_of(Mode),
        "completed_requirements": checks.name_set,
        "progress": checks.optional(checks.fraction),
        "transferable_context": checks.optional(checks.fraction),
        "active_assignments": checks.mapping(checks.identifier),
        "inflight_requirement": checks.optional(checks.identifier),
        "inflight_progress": checks.fraction,
        "inflight_quality": checks.optional(checks.score),
        "artifact_transferability": checks.mapping(checks.fraction),
        "failed_agents": checks.name_set,
        "failure_count": checks.count,
        "owner_id": checks.optional(checks.identifier),
        "inflight": checks.mapping(nested(StepProgress)),
        "scores": checks.mapping(checks.score),
        "past_attempts": checks.mapping(checks.mapping(checks.optional(checks.score))),
        "barred_agents": checks.mapping(checks.name_set),
        "spent": checks.amount,
        "elapsed_ms": checks.amount,
    }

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
        for name in self.scores:
            if name not in self.completed_requirements:
                raise InputError(f"scores names {name!r}, which is not in completed_requirements")


def steps_in_flight(state: ExecutionState) -> Mapping[str, StepProgress]:
    """`inflight`, with the shorthand folded in."""
    if state.inflight_requirement is None:
        return state.inflight
    progress = StepProgress(state.inflight_progress, state.inflight_quality)
    return {state.inflight_requirement: progress, **state.inflight}
