"""The policy: what the router values, and how hard it looks."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from . import checks
from .fields import Amount, AtLeastOne, Count, Fraction
from .value import Value


@dataclass(frozen=True, slots=True)
class RouterWeights(Value):
    """The price of each term of the utility, against a success that is worth the task's value."""

    cost: Amount = 0.18  # for spending the whole budget
    latency: Amount = 0.2  # for using the whole deadline
    risk: Amount = 0.05  # small, since the chance of success already counts it
    handoff: Amount = 0.5  # for throwing the whole task's work away
    coordination: Amount = 0.08  # for each unit of coordination overhead
    uncertainty: Amount = 0.05  # for each unit of doubt about the chosen agents
    exploration: Amount = 0.3  # the reward for that same doubt, when exploring
    _: KW_ONLY
    monetary: bool = False  # set by `in_money`

    @classmethod
    def in_money(cls, per_hour: float = 0.0) -> "RouterWeights":
        """Weights for tasks whose `value` is in the currency of cost, with a price on time."""
        per_hour = checks.amount(per_hour, "per_hour")
        return cls(cost=1.0, latency=per_hour, risk=0.0, uncertainty=0.0, monetary=True)


@dataclass(frozen=True, slots=True)
class Settings(Value):
    """The options of a `SAGERouter` that shape its decisions."""

    weights: RouterWeights
    max_collaborators: Count
    beam_width: AtLeastOne
    assignment_beam_width: AtLeastOne
    candidate_limit: AtLeastOne | None
    cost_activation_fraction: Fraction
    allow_degraded: bool
    exploration: bool
    seed: Annotated[int, checks.integer()]
