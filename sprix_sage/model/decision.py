"""What the router answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from . import checks
from .errors import InputError
from .state import Mode
from .value import Value, nested


@dataclass(frozen=True, slots=True)
class StepEstimate(Value):
    """What the router expects of one agent on one step. Costs and times are for what remains."""

    agent_id: str | None  # None for a completed step whose producer the state does not name
    skill: str
    share: float  # of the whole task, by weight
    completed: bool
    retry: bool
    score: float | None  # as judged, for a completed step
    claim: float  # as the agent declared it
    trust: float  # in the agent for this skill, before anything seen on this task
    confidence: float | None  # from the agent's bid
    quality: float  # expected of the finished step
    quoted_cost: float  # with its part of the agent's activation fee
    cost: float
    quoted_latency_ms: float  # stretched by the agent's load and availability
    latency_ms: float

    _checks: ClassVar = {
        "agent_id": checks.optional(checks.identifier),
        "skill": checks.identifier,
        "share": checks.fraction,
        "completed": checks.flag,
        "retry": checks.flag,
        "score": checks.optional(checks.fraction),
        "claim": checks.fraction,
        "trust": checks.fraction,
        "confidence": checks.optional(checks.fraction),
        "quality": checks.fraction,
        "quoted_cost": checks.non_negative,
        "cost": checks.non_negative,
        "quoted_latency_ms": checks.non_negative,
        "latency_ms": checks.non_negative,
    }


@dataclass(frozen=True, slots=True)
class RouteDecision(Value):
    """A plan for a task's open steps, with its forecast and its reasons.

    `agents[0]` owns the task afterwards. `cost` and `latency_ms` are for the remaining work.
    `terms` sum to `utility`. `propensity` is the chance that the router had of making this choice.
    """

    mode: Mode
    agents: tuple[str, ...]
    assignments: Mapping[str, str]
    topology: tuple[tuple[str, str], ...]
    utility: float
    success_probability: float
    coverage: float
    cost: float
    latency_ms: float
    risk: float
    explanation: str
    switch_recommended: bool
    feasible: bool
    constraint_violations: tuple[str, ...]
    diagnostics: Mapping[str, float]
    task_id: str
    terms: Mapping[str, float]
    propensity: float
    steps: Mapping[str, StepEstimate]

    _named_by = "task_id"
    _checks: ClassVar = {
        "mode": checks.one_of(Mode),
        "agents": checks.distinct,
        "assignments": checks.mapping(checks.identifier),
        "topology": checks.each(checks.pair),
        "utility": checks.finite,
        "success_probability": checks.fraction,
        "coverage": checks.fraction,
        "cost": checks.non_negative,
        "latency_ms": checks.non_negative,
        "risk": checks.fraction,
        "explanation": checks.text,
        "switch_recommended": checks.flag,
        "feasible": checks.flag,
        "constraint_violations": checks.identifiers,
        "diagnostics": checks.mapping(checks.finite),
        "task_id": checks.identifier,
        "terms": checks.mapping(checks.finite),
        "propensity": checks.fraction,
        "steps": checks.mapping(nested(StepEstimate)),
    }

    def _reconcile(self) -> None:
        # Learning credits whoever `steps` names, so a plan edited by hand would misplace credit.
        planned = {name: step.agent_id for name, step in self.steps.items() if not step.completed}
        if not planned or planned != self.assignments:
            raise InputError(
                "assignments must match the open steps in steps; "
                "use SAGERouter.evaluate to get the decision for another plan"
            )
        checks.known(self.assignments.values(), dict.fromkeys(self.agents), "assignments", "agent")
