"""Who can do the work, and at what price."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

from . import checks
from .fields import Amount, Fraction, Id, MediaTypes, Names
from .value import Value

# Being this rarely free is as slow as matters, and keeps durations finite.
_LEAST_AVAILABILITY = 0.001


@dataclass(frozen=True, slots=True)
class Agent(Value):
    """An agent's claims: a score from 0 to 1 for each skill, and its quote for a whole task.

    An `availability` of 0 bars it. The modes are media types by skill; none listed means any.
    """

    agent_id: Id
    skills: Mapping[str, Fraction]
    cost: Amount
    latency_ms: Amount
    permissions: Names = ()
    availability: Fraction = 1.0
    load: Fraction = 0.0
    _: KW_ONLY
    input_modes: Mapping[str, MediaTypes] = field(default_factory=dict)
    output_modes: Mapping[str, MediaTypes] = field(default_factory=dict)

    _named_by = "agent_id"

    def _reconcile(self) -> None:
        checks.known(self.input_modes, self.skills, "input_modes", "skill")
        checks.known(self.output_modes, self.skills, "output_modes", "skill")


def slowdown(agent: Agent) -> float:
    """How far load and low availability stretch the agent's quoted time."""
    return (1.0 + agent.load) / max(agent.availability, _LEAST_AVAILABILITY)


@dataclass(frozen=True, slots=True)
class Bid(Value):
    """A quote that replaces an agent's usual one, for a whole task or for one `requirement`."""

    agent_id: Id
    task_id: Id
    quoted_cost: Amount
    promised_latency_ms: Amount
    confidence: Fraction = 0.7
    _: KW_ONLY
    requirement: Id | None = None

    _named_by = "agent_id"
