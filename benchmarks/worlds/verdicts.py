"""Streams of pass-or-fail verdicts on agents whose true pass rates are known."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from random import Random

from .workers import ROSTER_SIZE, SKILLS

# A specialist usually passes on two skills, and fails about half the time on the rest.
_SPECIALITIES = 2
_SPECIALITY_RATE = (0.75, 0.95)
_SIDELINE_RATE = (0.25, 0.65)
# Identical agents share one rate, somewhere in the ordinary range.
_COMMON_RATE = (0.45, 0.85)
# The judge gets one verdict in twenty wrong.
_MISJUDGED = 0.05
# Some skills are asked for far more than others: the demand for each falls with its rank.
_DEMAND = [1 / rank for rank in range(1, len(SKILLS) + 1)]

_AGENTS = [f"agent-{number}" for number in range(ROSTER_SIZE)]

PassRates = Mapping[str, Mapping[str, float]]  # by agent, then by skill


@dataclass(frozen=True)
class Verdict:
    agent_id: str
    skill: str
    passed: bool


def specialists(rng: Random) -> PassRates:
    rates = {}
    for agent_id in _AGENTS:
        strong = rng.sample(SKILLS, _SPECIALITIES)
        rates[agent_id] = {
            skill: rng.uniform(*(_SPECIALITY_RATE if skill in strong else _SIDELINE_RATE))
            for skill in SKILLS
        }
    return rates


def identical_agents(rng: Random) -> PassRates:
    """The negative control: there is nothing about a skill to learn, so keeping it only hurts."""
    rate = rng.uniform(*_COMMON_RATE)
    return {agent_id: dict.fromkeys(SKILLS, rate) for agent_id in _AGENTS}


def draw_verdicts(rng: Random, rates: PassRates, count: int) -> Iterator[Verdict]:
    """Agents are tried at random, so the evidence does not depend on who is learning from it."""
    for skill in rng.choices(SKILLS, _DEMAND, k=count):
        agent_id = rng.choice(list(rates))
        passed = rng.random() < rates[agent_id][skill]
        yield Verdict(agent_id, skill, passed != (rng.random() < _MISJUDGED))
