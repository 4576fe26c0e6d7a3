"""What the router answers."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import NamedTuple

from . import checks
from .errors import InputError
from .fields import Amount, Count, Finite, Fraction, Id, Ids, Pair, Tags, Total
from .state import Mode
from .value import Value
from .words import Words
from .work import NO_TRIES, Rate, Tries


@dataclass(frozen=True, slots=True)
class StepEstimate(Value):
    """What the router expects of one agent on one step. Costs and times are for what remains."""

    agent_id: Id | None  # None for a completed step whose producer the state does not name
    skill: Id
    share: Fraction  # of the whole task, by weight
    completed: bool
    retry: bool
    score: Fraction | None  # as judged, for a completed step
    claim: Fraction  # as the agent declared it
    trust: Fraction  # in the agent for this skill, before anything seen on this task
    confidence: Fraction | None  # from the agent's bid
    quality: Fraction  # expected of the finished step
    quoted_cost: Total  # with its part of the agent's activation fee
    cost: Total
    quoted_latency_ms: Total  # stretched by the agent's load and availability
    latency_ms: Total
    _: KW_ONLY
    rescue: Fraction = 0.0  # the quality that its fallback is expected to add
    # What the estimate was made for, so that its result is learned under the same.
    remaining: Fraction = 1.0  # of a whole step
    size: Amount | None = None
    tags: Tags = ()
    version: Id | None = None
    cost_rate: Rate | None = None
    latency_rate: Rate | None = None
    tries: Tries = NO_TRIES
    words: Words | None = None
    topic: Count | None = None  # that the router found in those words
    cutoff_ms: Total | None = None  # how long a run would wait for it, if leaving then pays

    _optional = "words", "topic", "cutoff_ms"


class Violation(NamedTuple):
    """A limit that a plan breaks: "budget", "deadline_ms", "team_size" or a step's "minimum"."""

    limit: Id
    figure: Finite
    bound: Finite
    step: Id | None = None

    def __str__(self) -> str:
        figure, bound = f"{self.figure:g}", f"{self.bound:g}"
        if figure == bound:
            figure, bound = repr(self.figure), repr(self.bound)
        subject = self.limit if self.step is None else f"{self.limit}:{self.step}"
        return f"{subject}:{figure}{'<' if self.figure < self.bound else '>'}{bound}"


@dataclass(frozen=True, slots=True)
class RouteDecision(Value):
    """A plan for a task's open steps, with its forecast and its reasons.

    `agents[0]` owns the task afterwards. `cost` and `latency_ms` are for the remaining work.
    `terms` sum to `utility`. `propensity` is the chance that the router had of making this choice.
    """

    mode: Mode
    agents: Ids
    assignments: Mapping[str, Id]
    topology: tuple[Pair, ...]
    utility: Finite
    success_probability: Fraction
    coverage: Fraction
    cost: Total
    latency_ms: Total
    risk: Fraction
    explanation: str
    switch_recommended: bool
    feasible: bool
    constraint_violations: tuple[Id, ...]
    diagnostics: Mapping[str, Finite]
    task_id: Id
    terms: Mapping[str, Finite]
    propensity: Fraction
    steps: Mapping[str, StepEstimate]
    _: KW_ONLY
    decision_id: Id | None = None  # None only in a decision stored by the first release
    violations: tuple[Violation, ...] = ()  # `constraint_violations`, as data
    fallbacks: Mapping[str, Id] = field(default_factory=dict)  # who would be next, by step
    labels: Mapping[str, str] = field(default_factory=dict)  # the task's

    _named_by = "task_id"

    @property
    def stop_recommended(self) -> bool:
        """After a failure, even this plan is expected to lose money."""
        return "stop" in self.diagnostics

    def _reconcile(self) -> None:
        # Learning credits whoever `steps` names, so a plan edited by hand would misplace credit.
        planned = {name: step.agent_id for name, step in self.steps.items() if not step.completed}
        if not planned or planned != self.assignments:
            raise InputError(
                "assignments must match the open steps in steps; "
                "use SAGERouter.evaluate to get the decision for another plan"
            )
        checks.known(self.assignments.values(), dict.fromkeys(self.agents), "assignments", "agent")
