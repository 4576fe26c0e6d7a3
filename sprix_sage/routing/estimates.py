"""What each shortlisted agent would make of each open step. The search reads nothing else."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple

from ..learning.hardness import CORRELATIONS, Correlations
from ..learning.success import OnlineSuccessModel
from ..model import checks
from ..model.decision import StepEstimate
from ..model.fields import AtLeastOne, Count, Fraction, Id, Total
from ..model.value import Value
from ..model.work import Rate, Tries


class Offer(NamedTuple):
    """One agent on one step, for the work that it would have left. The fee is apart."""

    claim: Fraction
    trust: Fraction
    uncertainty: Fraction
    confidence: Fraction | None
    quality: Fraction  # counting a result that is lost, or that fails the pass mark, as 0
    quoted_cost: Total
    cost: Total
    quoted_latency_ms: Total
    latency_ms: Total
    optimism: Fraction = 0.0  # how much better than `quality` the agent may well be
    failure: Fraction = 0.0  # the chance that its result is judged a failure
    cost_spread: Total = 0.0  # the standard deviation of its log costs
    latency_spread: Total = 0.0
    cost_rate: Rate | None = None
    latency_rate: Rate | None = None
    remaining: Fraction = 1.0
    wait_ms: Total = 0.0  # before it could start
    kind: str | None = None  # the tag, size or topic that moved its chance much, in words
    kind_trust: Fraction = 0.0  # what `trust` is on such steps
    cutoff_ms: Total | None = None  # when a run would leave it, which the figures above allow for
    # The money and time to expect for trying again if it is lost. `quality` counts that try too.
    retry_cost: Total = 0.0
    retry_ms: Total = 0.0


class Lateness(NamedTuple):
    """What its agent's life table says of an attempt in flight."""

    used: Total
    in_time: bool  # or else `used` is money
    passed: Total  # of the judged attempts that got further
    judged: Total
    is_overdue: bool = False  # leaving it pays
    runs_on: bool = False  # it is left to finish all the same, to test the cut-off


@dataclass(frozen=True, slots=True)
class Candidate(Value):
    """An agent's offers by step, its fee for joining the team, and its synergy with others."""

    offers: Mapping[str, Offer]
    quoted_fee: Total
    fee: Total
    synergy: Mapping[str, Annotated[float, checks.number(-1.0, 1.0, "a number from -1 to 1")]]
    version: Id | None = None
    seats: AtLeastOne = 1  # its slots: the steps of this task that it can work on at once


@dataclass(frozen=True, slots=True)
class Estimates(Value):
    """All that a decision takes from the roster, the bids and what has been learned.

    The owner is among the `candidates` if it may keep the task, even with no step to offer.
    """

    owner_id: Id | None
    candidates: Mapping[str, Candidate]
    completed: Mapping[str, StepEstimate]
    cost_scale: Annotated[float, checks.divisor]
    latency_scale: Annotated[float, checks.divisor]
    success_model: OnlineSuccessModel
    results_seen: Count  # on the open skills; it varies the draw when a task is routed again
    correlations: Correlations = CORRELATIONS
    tries: Mapping[str, Tries] = field(default_factory=dict)  # by step
    topics: Mapping[str, Count] = field(default_factory=dict)  # by step, of those with a text
    lateness: Mapping[str, Lateness] = field(default_factory=dict)  # by step
    # Set in a trace of version 1 or 2, so that it replays as it was decided: with one fallback at
    # most, whatever its price, and with no quality read beyond 2% or 98%.
    is_before_chains: bool = False

    _optional = "topics", "lateness"

    def offers_by_step(self, names: Iterable[str]) -> dict[str, list[tuple[str, Offer]]]:
        by_step: dict[str, list[tuple[str, Offer]]] = {name: [] for name in names}
        for agent, candidate in self.candidates.items():
            for name, offer in candidate.offers.items():
                by_step[name].append((agent, offer))
        return by_step
