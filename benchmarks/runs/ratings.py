"""What a hand-written scheduler believes of its agents: their claims, and plain running means."""

import math
from collections import defaultdict
from dataclasses import dataclass

from sprix_sage import Agent

from .rules import Rules

# A quote counts for this many bills, and an agent's honesty for this many scores. Three did worse.
_PRIOR_WEIGHT = 10.0


@dataclass
class _Mean:
    total: float = 0.0
    count: int = 0

    def add(self, value: float) -> None:
        self.total += value
        self.count += 1

    def given(self, prior: float, weight: float = _PRIOR_WEIGHT) -> float:
        return (prior * weight + self.total) / (weight + self.count)


class Ratings:
    """With nothing learned, these are the claims and the quotes."""

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._scores: defaultdict[tuple[str, str], _Mean] = defaultdict(_Mean)
        self._fleet_surprise = _Mean()  # scores less claims
        self._surprise: defaultdict[str, _Mean] = defaultdict(_Mean)
        self._log_markup: defaultdict[str, _Mean] = defaultdict(_Mean)
        self._log_pace: defaultdict[str, _Mean] = defaultdict(_Mean)

    def quality(self, agent: Agent, skill: str) -> float:
        surprise = self._surprise[agent.agent_id].given(self._fleet_surprise.given(0.0))
        scores = self._scores[agent.agent_id, skill]
        mean = scores.given(agent.skills[skill] + surprise, self._rules.claim_weight)
        return mean + self._rules.optimism / math.sqrt(1 + scores.count)

    def cost(self, agent: Agent) -> float:
        """For a whole task, as is `time_ms`."""
        assert agent.cost is not None
        return agent.cost * math.exp(self._log_markup[agent.agent_id].given(0.0))

    def time_ms(self, agent: Agent) -> float:
        return _loaded_ms(agent) * math.exp(self._log_pace[agent.agent_id].given(0.0))

    def learn_score(self, agent: Agent, skill: str, score: float) -> None:
        self._scores[agent.agent_id, skill].add(score)
        self._surprise[agent.agent_id].add(score - agent.skills[skill])
        self._fleet_surprise.add(score - agent.skills[skill])

    def learn_bill(self, agent: Agent, share: float, cost: float, took_ms: float) -> None:
        assert agent.cost is not None
        self._log_markup[agent.agent_id].add(math.log(cost / (share * agent.cost)))
        self._log_pace[agent.agent_id].add(math.log(took_ms / (share * _loaded_ms(agent))))


def _loaded_ms(agent: Agent) -> float:
    assert agent.latency_ms is not None
    return agent.latency_ms / (1.0 - agent.load)
