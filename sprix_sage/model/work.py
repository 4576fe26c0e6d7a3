"""What a forecast was made for, which is also what its result must be learned under."""

from operator import add
from typing import NamedTuple

from .agent import Agent
from .fields import Amount, Count, Finite, Total


class Rate(NamedTuple):
    """An agent's standing quote, in money or in time."""

    fixed: Amount
    per_unit: Amount = 0.0

    def at(self, size: float | None) -> float:
        return self.fixed + self.per_unit * (size or 0.0)


def rates_of(agent: Agent, skill: str | None) -> tuple[Rate | None, Rate | None]:
    """The agent's quote for a step of this skill, or else for a whole task: cost, then time."""
    if quote := agent.quotes.get(skill or ""):
        return Rate(quote.cost, quote.cost_per_unit), Rate(quote.latency_ms, quote.ms_per_unit)
    cost, latency = agent.cost, agent.latency_ms
    return None if cost is None else Rate(cost), None if latency is None else Rate(latency)


class Tries(NamedTuple):
    """How earlier tries at a step went, against what was expected of their agents."""

    scores: Count = 0
    surprise: Finite = 0.0  # summed over those scores, in standard deviations of ease
    information: Total = 0.0  # how much they could tell, each at most 2 / pi
    bills: Count = 0
    excess: Finite = 0.0  # summed over those costs, in standard deviations of log cost

    def plus(self, other: "Tries") -> "Tries":
        return Tries(*map(add, self, other))


NO_TRIES = Tries()
