"""What befalls one attempt, on top of how well its agent suits the step.

Luck is keyed by seed, task, step, agent and that agent's try at the step. It never depends on the
order of asking, so policies that make the same attempt meet the same luck.
"""

import math
from dataclasses import dataclass, replace
from random import Random

# An agent reports after each quarter of its work. The last report is the delivery.
REPORTS = 4

# Even a good agent takes a wrong turn in about one attempt in seven.
_BOTCH_CHANCE = 0.15
# The share of its quality that botched work keeps, from ruined to plainly poor.
_BOTCH_KEEPS = (0.2, 0.7)
# About one attempt in eleven never delivers, and an error is a little likelier than silence.
_CRASH_CHANCE, _STALL_CHANCE = 0.05, 0.04
# Some agents are never down, and some twice as often as the average.
_FLAKINESS = (0.0, 2.0)
# Half of the variance in a judge's errors is a blind spot, which looking again does not cure.
_BLIND_SPOT = 0.5
# An agent has the knack of a hard step with this chance for each unit of its ability, and then
# passes on this share of its tries. At an ability of 0.7, a second try by the same agent recovers
# 15% of failures and one by another agent 28%, as in public repeated trials of real agents.
_KNACK, _PASSES_WITH_KNACK = 0.65, 0.615


@dataclass(frozen=True)
class Luck:
    """Points are shares of the attempt's own work. What never happens is at infinity."""

    botch_at: float = math.inf
    botch_keeps: float = 1.0
    crash_at: float = math.inf
    stall_at: float = math.inf
    judge_errors: tuple[float, ...] = (0.0,) * REPORTS  # by report, in standard deviations
    rejected: bool = False  # its delivery will fail the customer's own check


def draw_luck(seed: str, task_id: str, step: str, agent_id: str, earlier_tries: int) -> Luck:
    flakiness = Random(f"flakiness {seed} {agent_id}").uniform(*_FLAKINESS)
    rng = Random(f"luck {seed} {task_id} {step} {agent_id} {earlier_tries}")

    def point(chance: float) -> float:
        # Any point is as likely as another, so some botches show only in the delivery.
        return rng.random() if rng.random() < chance else math.inf

    blind_spot = rng.gauss(0.0, math.sqrt(_BLIND_SPOT))
    return Luck(
        botch_at=point(_BOTCH_CHANCE),
        botch_keeps=rng.uniform(*_BOTCH_KEEPS),
        crash_at=point(_CRASH_CHANCE * flakiness),
        stall_at=point(_STALL_CHANCE * flakiness),
        judge_errors=tuple(
            rng.gauss(blind_spot, math.sqrt(1.0 - _BLIND_SPOT)) for _ in range(REPORTS)
        ),
    )


def on_hard_step(luck: Luck, pairing: str, earlier_tries: int, ability: float) -> Luck:
    """Failure that sticks to a `pairing` of agent and step. Doomed work goes wrong on the way."""
    has_knack = Random(f"knack {pairing}").random() < _KNACK * ability
    rng = Random(f"hard try {pairing} {earlier_tries}")
    if has_knack and rng.random() < _PASSES_WITH_KNACK:
        return luck
    return replace(luck, botch_at=min(luck.botch_at, rng.random()), rejected=True)
