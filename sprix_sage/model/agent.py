"""Who can do the work, and at what price."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

from . import checks
from .media import media_types
from .value import Value

# Being this rarely free is as slow as matters, and keeps durations finite.
_LEAST_AVAILABILITY = 0.001


@dataclass(frozen=True, slots=True)
class Agent(Value):
    """An agent's claims: a score from 0 to 1 for each skill, and its quote for a whole task.

    An `availability` of 0 bars it. The modes are media types by skill; none listed means any.
    """

    agent_id: str
    skills: Mapping[str, float]
    cost: float
    latency_ms: float
    permissions: Collection[str] = ()
    availability: float = 1.0
    load: float = 0.0
    _: KW_ONLY
    input_modes: Mapping[str, Collection[str]] = field(default_factory=dict)
    output_modes: Mapping[str, Collection[str]] = field(default_factory=dict)

    _named_by = "agent_id"
    _checks: ClassVar = {
        "agent_id": checks.identifier,
        "skills": checks.mapping(checks.fraction),
        "cost": checks.amount,
        "latency_ms": checks.amount,
        "permissions": checks.name_set,
        "availability": checks.fraction,
        "load": checks.fraction,
        "input_modes": checks.mapping(media_types),
        "output_modes": checks.mapping(media_types),
    }

    def _reconcile(self) -> None:
        checks.known(self.input_modes, self.skills, "input_modes", "skill")
        checks.known(self.output_modes, self.skills, "output_modes", "skill")


def slowdown(agent: Agent) -> float:
    """How far load and low availability stretch the agent's quoted time."""
    return (1.0 + agent.load) / max(agent.availability, _LEAST_AVAILABILITY)


@dataclass(frozen=True, slots=True)
class Bid(Value):
    """A quote that replaces an agent's usual one, for a whole task or for one `requirement`."""

    agent_id: str
    task_id: str
    quoted_cost: float
    promised_latency_ms: float
    confidence: float = 0.7
    _: KW_ONLY
    requirement: str | None = None

    _named_by = "agent_id"
    _checks: ClassVar = {
        "agent_id": checks.identifier,
        "task_id": checks.identifier,
        "quoted_cost": checks.amount,
        "promised_latency_ms": checks.amount,
        "confidence": checks.fraction,
        "requirement": checks.optional(checks.identifier),
    }
