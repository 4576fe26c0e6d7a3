"""Ordinary rosters joined by agents that lie, change, or come and go."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from random import Random

from sprix_sage import Agent

from .jobs import Job, draw_job
from .workers import (
    GOING_COST,
    GOING_LATENCY_MS,
    SKILLS,
    Roster,
    Worker,
    as_roster,
    draw_roster,
    draw_worker,
)

# Short tasks over a few skills, so that a lie exposed on one skill can be told again on another.
_SKILLS = SKILLS[:3]
_STEP_COUNTS = (1, 1, 2)
# A liar claims more than any honest agent, undercuts the going rate, and does poor work.
_LIAR_CLAIM = 0.99
_LIAR_ABILITY = 0.3
_LIAR_QUOTE = 0.8
# More clones than the router shortlists, so that they can crowd everyone else out.
_CLONES = 20
# The under-quoter's work is good, but a whole task is billed at more than any budget.
_GOOD_ABILITY = 0.9
_LOW_QUOTE = 0.5
_OVERBILLING = 5.0
# From the best agent in the market to the worst.
_PEAK, _TROUGH = 0.95, 0.2
# Below what most agents claim, so that only a trial can show its worth.
_MODEST_CLAIM = 0.5
# An agent lasts about 125 tasks in a roster of five.
_TASKS_PER_DEPARTURE = 25


@dataclass(frozen=True)
class Round:
    """One job in a market, and the agents whose wins are counted."""

    phase: str
    job: Job
    watched: Collection[str]


Market = Callable[[Random, int], Iterator[Round]]


def over_claimer(rng: Random, tasks: int) -> Iterator[Round]:
    yield from _rounds(rng, tasks, "Over-claimer", _ordinary(rng), _liar("liar"))


def under_quoter(rng: Random, tasks: int) -> Iterator[Round]:
    cheat = _entrant("cheat", _GOOD_ABILITY, _GOOD_ABILITY, _LOW_QUOTE, _OVERBILLING)
    yield from _rounds(rng, tasks, "Under-quoter", _ordinary(rng), cheat)


def clones(rng: Random, tasks: int) -> Iterator[Round]:
    liars = [_liar(f"clone-{number}") for number in range(_CLONES)]
    yield from _rounds(rng, tasks, "Twenty clones", _ordinary(rng), *liars)


def decay(rng: Random, tasks: int) -> Iterator[Round]:
    """Three phases of half the usual length. The agent's claims never change."""
    roster = _ordinary(rng)
    phases = {"Star, at first": _PEAK, "Star, fallen": _TROUGH, "Star, recovered": _PEAK}
    for phase, ability in phases.items():
        yield from _rounds(rng, max(1, tasks // 2), phase, roster, _entrant("star", _PEAK, ability))


def underseller(rng: Random, tasks: int) -> Iterator[Round]:
    modest = _entrant("modest", _MODEST_CLAIM, _PEAK)
    yield from _rounds(rng, tasks, "Underseller", _ordinary(rng), modest)


def churn(rng: Random, tasks: int) -> Iterator[Round]:
    """Agents are replaced at random, and the latest arrival is watched."""
    roster = dict(_ordinary(rng))
    for start in range(0, tasks, _TASKS_PER_DEPARTURE):
        del roster[rng.choice(list(roster))]
        newcomer = draw_worker(rng, f"newcomer-{start}", _SKILLS)
        stay = min(_TASKS_PER_DEPARTURE, tasks - start)
        yield from _rounds(rng, stay, "Newcomers, in churn", roster, newcomer)
        roster |= as_roster(newcomer)


MARKETS: tuple[Market, ...] = (over_claimer, under_quoter, clones, decay, underseller, churn)


def _ordinary(rng: Random) -> Roster:
    return draw_roster(rng, skills=_SKILLS)


def _liar(agent_id: str) -> Worker:
    return _entrant(agent_id, _LIAR_CLAIM, _LIAR_ABILITY, _LIAR_QUOTE)


def _entrant(
    agent_id: str, claim: float, ability: float, quote: float = 1.0, markup: float = 1.0
) -> Worker:
    """A worker that is the same on every skill. Its `quote` is a share of the going rate."""
    agent = Agent(agent_id, dict.fromkeys(_SKILLS, claim), quote * GOING_COST, GOING_LATENCY_MS)
    return Worker(agent, dict.fromkeys(_SKILLS, ability), markup)


def _rounds(
    rng: Random, tasks: int, phase: str, others: Roster, *entrants: Worker
) -> Iterator[Round]:
    watched = as_roster(*entrants)
    roster = {**others, **watched}
    for _ in range(tasks):
        yield Round(phase, draw_job(rng, roster, _STEP_COUNTS, _SKILLS), watched.keys())
