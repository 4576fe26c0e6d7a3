"""The policy: what the router values, and how hard it looks."""

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from . import checks
from .value import Value, nested


@dataclass(frozen=True, slots=True)
class RouterWeights(Value):
    """The price of each term of the utility, against a success that is worth the task's value."""

    cost: float = 0.18  # for spending the whole budget
    latency: float = 0.2  # for using the whole deadline
    risk: float = 0.05  # small, since the chance of success already counts it
    handoff: float = 0.5  # for throwing the whole task's work away
    coordination: float = 0.08  # for each unit of coordination overhead
    uncertainty: float = 0.05  # for each unit of doubt about the chosen agents
    exploration: float = 0.3  # the reward for that same doubt, when exploring
    _: KW_ONLY
    monetary: bool = False  # set by `in_money`

    _checks: ClassVar = {
        **dict.fromkeys(
            ("cost", "latency", "risk", "handoff", "coordination", "uncertainty", "exploration"),
            checks.amount,
        ),
        "monetary": checks.flag,
    }

    @classmethod
    def in_money(cls, per_hour: float = 0.0) -> "RouterWeights":
        """Weights for tasks whose `value` is in the currency of cost, with a price on time."""
        per_hour = checks.amount(per_hour, "per_hour")
        return cls(cost=1.0, latency=per_hour, risk=0.0, uncertainty=0.0, monetary=True)


@dataclass(frozen=True, slots=True)
class Settings(Value):
    """The options of a `SAGERouter` that shape its decisions."""

    weights: RouterWeights
    max_collaborators: int
    beam_width: int
    assignment_beam_width: int
    candidate_limit: int | None
    cost_activation_fraction: float
    allow_degraded: bool
    exploration: bool
    seed: int

    _checks: ClassVar = {
        "weights": nested(RouterWeights),
        "max_collaborators": checks.count,
        "beam_width": checks.integer(1),
        "assignment_beam_width": checks.integer(1),
        "candidate_limit": checks.optional(checks.integer(1)),
        "cost_activation_fraction": checks.fraction,
        "allow_degraded": checks.flag,
        "exploration": checks.flag,
        "seed": checks.integer(),
    }
