"""Tune a rival of the whole-run study: change one rule at a time, and keep what earns more.

It starts from the rival's present rules, and prints each better set with its mean net value over
all worlds. Run it again until nothing changes.
"""

import math
from argparse import ArgumentParser
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from statistics import fmean
from typing import Any

from ..harness.study import count
from ..worlds.fleets import WORLDS, Scene, draw_scene
from .by_hand import Scheduler
from .loop import play
from .rivals import RIVALS
from .rules import Rules

# Far from the seeds that the study reports.
_FIRST_SEED = 1_000
_SEEDS, _TASKS = 20, 48
# A smaller gain is likely to be luck.
_LEAST_GAIN = 0.0003

Ladders = Mapping[str, Sequence[Any]]  # the values to try for each rule, in order

_ORDER: Ladders = {
    "thrift": (0.0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8),
    "hurry": (0.0, 0.05, 0.1, 0.2, 0.3, 0.45),
    "overrun": ((0.5, 1.2), (0.7, 1.3), (0.6, 1.5), (0.8, 1.5), (0.8, 1.8)),
    "cost_price": (0.0, 0.1, 0.2, 0.3, 0.45),
    "time_price": (0.0, 0.05, 0.1, 0.2, 0.3),
    "loyalty": (0.0, 0.02, 0.05, 0.08, 0.12),
    "spill": (0.0, 0.05, 0.1, 0.2, 0.3, math.inf),
    "haste": (0.0, 0.25, 0.5, 1.0, 2.0),
    "crowding": (0.0, 0.01, 0.02, 0.04, 0.06, 0.09, 0.13),
    "cooldown_ms": (0.0, 1_000.0, 2_500.0, 5_000.0, 10_000.0, 20_000.0),
    "cooldown_if_lost_ms": (0.0, 1_000.0, 5_000.0),
}
_FALLBACKS: Ladders = {
    "retries_if_lost": (0, 1, 2),
    "retries_if_poor": (0, 1, 2),
    "crawl": (1.5, 2.0, 2.5, 3.5, math.inf),
}
_LEARNING: Ladders = {
    "claim_weight": (0.5, 1.0, 2.0, 4.0, 8.0, 16.0),
    "optimism": (0.0, 0.05, 0.1, 0.2),
}
_JUDGING: Ladders = {
    "drafts_judged": (0, 1, 2, 3),
    "poor_draft": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
    "pass_mark": (0.0, 0.25, 0.35),
}


def tune(rules: Rules, scenes: Sequence[Scene]) -> Iterator[tuple[Rules, float]]:
    """The rules as given, and then each improvement, with what they earn."""
    best = _net_value(rules, scenes)
    yield rules, best
    for name, ladder in _ladders(rules).items():
        rung = ladder.index(getattr(rules, name))
        for values in (ladder[rung + 1 :], ladder[:rung][::-1]):
            for value in values:
                trial = replace(rules, **{name: value})
                if (earned := _net_value(trial, scenes)) < best + _LEAST_GAIN:
                    break
                rules, best = trial, earned
                yield rules, best
            if getattr(rules, name) != ladder[rung]:
                break


def _ladders(rules: Rules) -> Ladders:
    """The rules that can make a difference to this kind of scheduler."""
    has_order = rules.reroutes or not rules.planned
    return {
        **({"plan_margin": (0.001, 0.05, 0.1, 0.2)} if rules.planned and rules.reroutes else {}),
        **(_ORDER if has_order else {}),
        **(_FALLBACKS if rules.reroutes else {}),
        **(_LEARNING if rules.learns and has_order else {}),
        **({"learns_from_rejections": (False, True)} if rules.learns else {}),
        **_JUDGING,
    }


def _net_value(rules: Rules, scenes: Sequence[Scene]) -> float:
    policy = partial(Scheduler, rules)
    return fmean(account.net_value for scene in scenes for account in play(policy, scene))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = ArgumentParser("python -m benchmarks.runs.tuning", description=__doc__)
    parser.add_argument("rival", choices=RIVALS)
    parser.add_argument("--seeds", type=count, default=_SEEDS, metavar="N")
    parser.add_argument("--tasks", type=count, default=_TASKS, metavar="N")
    options = parser.parse_args(arguments)
    seeds = range(_FIRST_SEED, _FIRST_SEED + options.seeds)
    scenes = [draw_scene(world, seed, options.tasks) for world in WORLDS for seed in seeds]
    for rules, earned in tune(RIVALS[options.rival], scenes):
        changed = {k: v for k, v in asdict(rules).items() if v != getattr(Rules, k)}
        print(f"{earned:.4f}", ", ".join(f"{k}={v}" for k, v in changed.items()), flush=True)


if __name__ == "__main__":
    main()
