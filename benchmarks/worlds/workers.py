"""Agents as they really are, behind what they claim."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random
from statistics import fmean

from sprix_sage import Agent

# Enough skills that nobody is good at all of them, and few enough to learn in 500 tasks.
SKILLS = ("plan", "research", "code", "sql", "test", "write")
# Small enough for an oracle to try every plan.
ROSTER_SIZE = 5
# The going rate for a whole task. Quotes and limits are drawn around it.
GOING_COST = 0.10
GOING_LATENCY_MS = 2_000.0

# Half of a roster is good at one or two skills and poor at the rest.
_SPECIALIST_CHANCE = 0.5
_SPECIALITY = (0.78, 0.95)
_SIDELINE = (0.30, 0.65)
# A generalist has one level, and strays a little from it on each skill.
_GENERAL_LEVEL = (0.52, 0.82)
_GENERAL_SPREAD = 0.06
# Most agents flatter themselves and a few are modest: the mean and spread of that habit.
_BOAST = (0.06, 0.08)
# No agent knows itself well, so each claim is also off by itself.
_CLAIM_SPREAD = 0.07
# Agents that claim more charge more: the going rate buys this claim, give or take a third.
_GOING_CLAIM = 0.7
_QUOTE_SPREAD = 0.3
# Bills and delays run a little over the quote: the mean and spread of the ratio's logarithm.
_MARKUP = (0.03, 0.12)
_PACE = (0.05, 0.15)
# Everyone has some other work.
_LOAD = (0.0, 0.3)
# Some agents leave clear notes for the next one, and some do not.
_MUDDLE = (0.0, 0.08)
# No work is worthless or flawless, which also keeps a geometric mean above zero.
_WORST, _BEST = 0.02, 0.99


@dataclass(frozen=True)
class Worker:
    """An agent's claims, and the truth that no policy but the oracle sees."""

    agent: Agent
    ability: Mapping[str, float]
    markup: float = 1.0  # its bills over its quotes
    pace: float = 1.0  # its times over its quotes, when it has no other work
    muddle: float = 0.0  # the share of quality lost when another agent builds on its work

    # Every simulated agent quotes for a whole task, though the library does not require it.
    @property
    def quoted_cost(self) -> float:
        assert self.agent.cost is not None
        return self.agent.cost

    @property
    def quoted_ms(self) -> float:
        assert self.agent.latency_ms is not None
        return self.agent.latency_ms


Roster = Mapping[str, Worker]


def as_roster(*workers: Worker) -> dict[str, Worker]:
    return {worker.agent.agent_id: worker for worker in workers}


def declared(roster: Roster) -> list[Agent]:
    """All that a router may be told about a roster."""
    return [worker.agent for worker in roster.values()]


def bounded(quality: float) -> float:
    return min(_BEST, max(_WORST, quality))


def draw_roster(rng: Random, size: int = ROSTER_SIZE, skills: Sequence[str] = SKILLS) -> Roster:
    return as_roster(*(draw_worker(rng, f"agent-{number}", skills) for number in range(size)))


def draw_worker(rng: Random, agent_id: str, skills: Sequence[str]) -> Worker:
    ability = _draw_ability(rng, skills)
    boast = rng.gauss(*_BOAST)
    claims = {skill: bounded(rng.gauss(ability[skill] + boast, _CLAIM_SPREAD)) for skill in skills}
    return Worker(
        draw_agent(rng, agent_id, claims),
        ability,
        markup=rng.lognormvariate(*_MARKUP),
        pace=rng.lognormvariate(*_PACE),
        muddle=rng.uniform(*_MUDDLE),
    )


def draw_agent(rng: Random, agent_id: str, claims: Mapping[str, float]) -> Agent:
    """An agent that makes these claims, with quotes to match."""
    premium = fmean((max(claims.values()), fmean(claims.values()))) / _GOING_CLAIM
    return Agent(
        agent_id,
        claims,
        cost=GOING_COST * premium * rng.lognormvariate(0.0, _QUOTE_SPREAD),
        latency_ms=GOING_LATENCY_MS * rng.lognormvariate(0.0, _QUOTE_SPREAD),
        load=rng.uniform(*_LOAD),
    )


def _draw_ability(rng: Random, skills: Sequence[str]) -> dict[str, float]:
    if rng.random() < _SPECIALIST_CHANCE:
        strong = rng.sample(skills, rng.randint(1, 2))
        return {
            skill: rng.uniform(*(_SPECIALITY if skill in strong else _SIDELINE)) for skill in skills
        }
    level = rng.uniform(*_GENERAL_LEVEL)
    return {skill: bounded(rng.gauss(level, _GENERAL_SPREAD)) for skill in skills}
