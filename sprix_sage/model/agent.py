"""Who can do the work, and at what price."""

from collections.abc import Collection, Mapping, Set
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from . import checks
from .fields import Amount, Count, Fraction, Id, MediaTypes, Names
from .value import Value

# Being this rarely free is as slow as matters, and keeps durations finite.
_LEAST_AVAILABILITY = 0.001


# What a bare skill name claims: ordinary, acceptable work.
ORDINARY_CLAIM = 0.7

_check_claims = checks.mapping(checks.fraction)


def _check_skills(skills: Any, field: str) -> Mapping[str, float]:
    if isinstance(skills, (list, tuple, Set)):
        skills = dict.fromkeys(checks.distinct(skills, field), ORDINARY_CLAIM)
    elif not isinstance(skills, Mapping):
        checks.refuse(field, "a mapping of skills to scores, or a list of skills", skills)
    return _check_claims(skills, field)


@dataclass(frozen=True, slots=True)
class Quote(Value):
    """The price and time of one step: a fixed part, and a part for each unit of the step's size."""

    cost: Amount
    latency_ms: Amount
    _: KW_ONLY
    cost_per_unit: Amount = 0.0
    ms_per_unit: Amount = 0.0


@dataclass(frozen=True, slots=True)
class Agent(Value):
    """An agent's claims: a score from 0 to 1 for each skill, or just the skills' names.

    `cost` and `latency_ms` quote a whole task, `quotes` one step of a skill, and all may be left
    out. With an `availability` of 0 it gets no work, and with a `max_concurrent` of 0 it keeps only
    what it has in flight. The modes are media types by skill; none listed means any. `specialties`
    are claims by tag, which stand in for the skill's claim on steps with that tag.
    """

    agent_id: Id
    skills: Annotated[Mapping[str, float], _check_skills]
    cost: Amount | None = None
    latency_ms: Amount | None = None
    permissions: Names = ()
    availability: Fraction = 1.0
    load: Fraction = 0.0
    _: KW_ONLY
    input_modes: Mapping[str, MediaTypes] = field(default_factory=dict)
    output_modes: Mapping[str, MediaTypes] = field(default_factory=dict)
    quotes: Mapping[str, Quote] = field(default_factory=dict)
    version: Id | None = None
    max_concurrent: Count | None = None
    specialties: Mapping[str, Fraction] = field(default_factory=dict)

    _named_by = "agent_id"
    _optional = ("specialties",)

    if TYPE_CHECKING:  # `skills` is read as a mapping, though a list may be given

        def __init__(
            self,
            agent_id: str,
            skills: Mapping[str, float] | Collection[str],
            cost: float | None = None,
            latency_ms: float | None = None,
            permissions: Collection[str] = (),
            availability: float = 1.0,
            load: float = 0.0,
            *,
            input_modes: Mapping[str, Collection[str]] = ...,
            output_modes: Mapping[str, Collection[str]] = ...,
            quotes: Mapping[str, Quote] = ...,
            version: str | None = None,
            max_concurrent: int | None = None,
            specialties: Mapping[str, float] = ...,
        ) -> None: ...

    def _reconcile(self) -> None:
        checks.known(self.input_modes, self.skills, "input_modes", "skill")
        checks.known(self.output_modes, self.skills, "output_modes", "skill")
        checks.known(self.quotes, self.skills, "quotes", "skill")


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
