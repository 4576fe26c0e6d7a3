"""What routing would have earned on a history, beside each single agent and fixed lists."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from statistics import fmean, stdev

from ..model.errors import InputError
from ..model.text import some
from ..model.value import Json
from .overlap import MOST_PLAYS, Overlap
from .ranges import DEVIATIONS, with_range
from .results import Case
from .routing import ROUTER, routing, routing_without_text
from .rules import (
    Earned,
    Policy,
    Setting,
    Trial,
    best_lists,
    earned_by,
    fitted,
    hindsight,
    in_turn,
    mean_of,
    play,
    trial_of,
)

Watch = Callable[[str, Collection[Case]], Iterable[Case]]  # shows progress through the tasks
Plays = list[tuple[Case, Earned]]

COLD, FITTED = "Router, with no history", "Best fixed list on the known tasks"
NO_TEXT = "Router, without the text"
HINDSIGHT = "Best for each skill, in hindsight"
# Shuffles reuse the same tasks, so more add little. A long history needs fewer.
_MOST_SHUFFLES = 3
# Unless told, a solved task is worth this many tries by the most successful agent.
_VALUE_IN_TRIES = 10
# The router's curve, in multiples of the value: from where cost rules to where it hardly matters.
_CURVE = (0.1, 0.3, 1.0, 3.0)
_FATES = ("replayed", "incomplete", "unshared", "unsampled")  # of a row


def backtest(
    overlap: Overlap,
    value: float | None,
    tries: int,
    lists: Mapping[str, Sequence[str]],
    watch: Watch,
) -> Json:
    """`lists` are the user's own, by name."""
    found: Json = {
        "tasks": overlap.tasks,
        "replayed": len(overlap.cases),
        "rows": {fate: overlap.rows[fate] for fate in _FATES},
        "recorded": [
            {"skill": skill, "agent_id": agent_id, "tasks": totals.tasks, "rows": totals.rows}
            | {"solved": totals.solved, "spend": totals.spend}
            for (skill, agent_id), totals in sorted(overlap.totals.items())
        ],
        "caveats": [*overlap.caveats, *_gaps_in(lists, overlap)],
    }
    if not overlap.cases:
        return found
    rounds = [each for case in overlap.cases for each in case.rounds()]
    shuffles = max(min(MOST_PLAYS // _MOST_SHUFFLES // len(rounds), _MOST_SHUFFLES), 1)
    trials = [trial_of(overlap.cases, seed) for seed in range(shuffles)]
    setting = Setting(value or _usual_value(overlap), tries)

    def played(name: str, make: Callable[[Trial, Setting], Policy], at: Setting = setting) -> Plays:
        return [
            (case, earned_by(policy(case), at.value))
            for trial, policy in ((trial, make(trial, at)) for trial in trials)
            for case in watch(f"{name}, value {at.value:g}", trial.unseen)
        ]

    def figures(earned: Earned) -> Json:
        return earned._asdict() | ({} if overlap.is_priced else {"spend": None})

    def mean(plays: Plays) -> Json:
        return figures(mean_of(earned for _, earned in plays))

    values = [multiple * setting.value for multiple in (_CURVE if overlap.is_priced else [1.0])]
    curve = {each: played(ROUTER, routing, Setting(each, tries)) for each in values}
    rivals = {name: played(name, partial(_fixed, lineup)) for name, lineup in lists.items()}
    rivals[FITTED] = played(FITTED, fitted)
    if any(case.words for case in overlap.cases):
        rivals[NO_TEXT] = played(NO_TEXT, routing_without_text)
    policies = {
        ROUTER: curve[setting.value],
        COLD: played(COLD, lambda trial, at: routing(trial._replace(known=[]), at)),
        **rivals,
        HINDSIGHT: played(HINDSIGHT, hindsight),
    }
    return found | {
        "value": setting.value,
        "tries": tries,
        "shuffles": shuffles,
        "policies": {name: mean(plays) for name, plays in policies.items()},
        "lead": {name: _lead(policies[ROUTER], plays) for name, plays in rivals.items()},
        "best_lists": best_lists(rounds, setting),
        "agents": {name: figures(each) for name, each in _alone(trials, setting.value).items()},
        "curve": [{"value": each, **mean(plays)} for each, plays in curve.items()],
    }


def _fixed(lineup: Sequence[str], trial: Trial, setting: Setting) -> Policy:
    return in_turn(lineup)


def _gaps_in(lists: Mapping[str, Sequence[str]], overlap: Overlap) -> Iterable[str]:
    known = sorted({agent_id for _, agent_id in overlap.totals})
    replayed = {case.skill: case.results.keys() for case in overlap.cases}
    for name, lineup in lists.items():
        if strangers := [agent_id for agent_id in lineup if agent_id not in known]:
            raise InputError(f"--rule names {strangers[0]!r}, but the file has {some(known)}")
        for skill, agents in replayed.items():
            absent = [agent_id for agent_id in lineup if agent_id not in agents]
            if len(absent) == len(lineup):
                raise InputError(
                    f"--rule {name} cannot be replayed on {skill}, where the agents that share "
                    f"enough tasks are {some(list(agents))}; add one of those to it"
                )
            if absent:
                yield f"{skill}: the list {name} is replayed without {some(absent)}."


def _lead(router: Plays, rival: Plays) -> Json:
    """In net value a task, with a 90% range. A task counts once, however often it was played."""
    sums: defaultdict[tuple[str, str], float] = defaultdict(float)
    gaps = [own.net_value - other.net_value for (_, own), (_, other) in zip(router, rival)]
    lead = fmean(gaps)
    for (case, _), gap in zip(router, gaps):
        sums[case.skill, case.task_id] += gap - lead
    return with_range(lead, DEVIATIONS * stdev(sums.values()) * math.sqrt(len(sums)) / len(gaps))


def _alone(trials: Sequence[Trial], value: float) -> dict[str, Earned]:
    """One try at every task by each agent that ran them all, the most successful first."""
    cases = [case for trial in trials for case in trial.unseen]
    earnings = {
        agent_id: play(in_turn([agent_id]), cases, value)
        for agent_id in trials[0].quotes
        if all(agent_id in case.results for case in cases)
    }
    return dict(sorted(earnings.items(), key=lambda item: (-item[1].solved, item[1].spend)))


def _usual_value(overlap: Overlap) -> float:
    """Rounded to one digit, since it is a guess."""
    best = {}
    for (skill, _), totals in sorted(overlap.totals.items(), key=lambda t: t[1].solved or 0.0):
        if totals.spend is not None:
            best[skill] = totals.spend
    value = _VALUE_IN_TRIES * fmean(best.get(case.skill, 0.0) for case in overlap.cases)
    return float(f"{value:.1g}") or 1.0
