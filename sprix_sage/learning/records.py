"""What is kept about one agent, and how a bad record fades while the agent is idle."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ..model.fields import Count, Fraction
from ..model.value import Value
from .beliefs import NO_FIDELITY, NO_RESULTS, Fidelity, Results, Tally
from .quotes import NO_BILLS, Bills

# Results on a skill that an idle agent sits out before its bad record first fades.
_PATIENCE = 60
# In a large fleet, wait this many results for each agent tried, to bound the cost of retrials.
_PATIENCE_PER_AGENT = 10
# Each relapse doubles the wait, up to about a thousandfold, so nobody is barred for good.
_MOST_RELAPSES = 10
# What a fade leaves. One bad result is gone after two fades, and a hundred after five.
_FADE, _FORGOTTEN = 0.25, 0.2
# Scoring this far below expectation, or billing this many times the quote, is a bad record.
_BAD_SHORTFALL, _BAD_RATIO = 0.1, 1.25


def is_poor(score: float | None, expected: float) -> bool:
    return score is not None and score < expected - _BAD_SHORTFALL


def is_dear(ratio: float | None) -> bool:
    return ratio is not None and ratio > _BAD_RATIO


@dataclass(frozen=True, slots=True)
class SkillRecord(Value):
    """One agent's evidence on one skill. `fades_at` is a reading of that skill's clock."""

    claim: Fraction  # when it last did such work
    results: Results = NO_RESULTS
    cost: Bills = NO_BILLS
    latency: Bills = NO_BILLS
    fades_at: Count | None = None
    on_probation: bool = False  # it has faded since the agent's last result
    relapses: Count = 0

    def is_bad(self, expected: float) -> bool:
        return (
            self._scores_poorly(expected) or is_dear(self.cost.mean) or is_dear(self.latency.mean)
        )

    def patience(self, agents_tried: int) -> int:
        wait = max(_PATIENCE, _PATIENCE_PER_AGENT * agents_tried)
        return wait << min(self.relapses, _MOST_RELAPSES)

    def faded(self, expected: float) -> "SkillRecord":
        """This record with less weight on whatever in it is bad."""
        results = self.results
        if self._scores_poorly(expected):
            tally = results.tally.scaled(_FADE)
            kept = tally.weight >= _FORGOTTEN
            results = Results(tally, changed=results.changed) if kept else NO_RESULTS
        cost, latency = _faded(self.cost), _faded(self.latency)
        return replace(self, results=results, cost=cost, latency=latency, on_probation=True)

    def _scores_poorly(self, expected: float) -> bool:
        return self.results.tally.weight > 0.0 and is_poor(self.results.mean, expected)


def _faded(bills: Bills) -> Bills:
    if not is_dear(bills.mean):
        return bills
    weight = bills.weight * _FADE
    return replace(bills, weight=weight) if weight >= _FORGOTTEN else NO_BILLS


@dataclass(frozen=True, slots=True)
class AgentRecord(Value):
    """One agent's evidence: by skill, about its confidence, and by partner."""

    skills: Mapping[str, SkillRecord] = field(default_factory=dict)
    fidelity: Fidelity = NO_FIDELITY
    partners: Mapping[str, Tally] = field(default_factory=dict)
