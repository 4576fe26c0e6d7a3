"""What routing would have earned on a history, beside each single agent and the simple rules."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

from ...model.text import printable
from ..figures import amount, table
from ..pages.frontier import Frontier
from .overlap import MOST_TASKS, Overlap
from .results import Case
from .routing import ROUTER, routing
from .rules import RULES, Earned, Policy, Setting, Trial, in_turn, play, trial_of

Json = dict[str, Any]
Watch = Callable[[str, Collection[Case]], Iterable[Case]]  # shows progress through the tasks

_COLD = "Router, with no history"
# Shuffles reuse the same tasks, so more add little. A long history needs fewer.
_MOST_SHUFFLES = 3
# Unless told, a solved task is worth this many tries by the most successful agent.
_VALUE_IN_TRIES = 10
# The router's curve, in multiples of the value: from where cost rules to where it hardly matters.
_CURVE = (0.1, 0.3, 1.0, 3.0)


def backtest(overlap: Overlap, value: float | None, tries: int, watch: Watch) -> Json:
    found: Json = {
        "tasks": overlap.tasks,
        "replayed": len(overlap.cases),
        "recorded": [
            {"skill": skill, "agent_id": agent_id, "tasks": totals.tasks}
            | {"solved": totals.score / totals.tasks, "spend": totals.cost / totals.tasks}
            for (skill, agent_id), totals in sorted(overlap.totals.items())
        ],
        "caveats": overlap.caveats,
    }
    if not overlap.cases:
        return found
    shuffles = min(MOST_TASKS // len(overlap.cases), _MOST_SHUFFLES)
    trials = [trial_of(overlap.cases, seed) for seed in range(shuffles)]
    setting = Setting(value or _usual_value(overlap), tries)

    def earned(name: str, make: Callable[[Trial, Setting], Policy], at: Setting = setting) -> Json:
        return mean_of(
            play(make(trial, at), watch(f"{name}, value {at.value:g}", trial.unseen), at.value)
            for trial in trials
        )._asdict()

    values = [multiple * setting.value for multiple in _CURVE]
    curve = {each: earned(ROUTER, routing, Setting(each, tries)) for each in values}
    cold = earned(_COLD, lambda trial, at: routing(trial._replace(known=[]), at))
    rules = {name: earned(name, make) for name, make in RULES.items()}
    return found | {
        "value": setting.value,
        "tries": tries,
        "shuffles": shuffles,
        "policies": {ROUTER: curve[setting.value], _COLD: cold, **rules},
        "agents": {name: each._asdict() for name, each in alone(trials, setting.value).items()},
        "curve": [{"value": each, **figures} for each, figures in curve.items()],
    }


def mean_of(earnings: Iterable[Earned]) -> Earned:
    return Earned(*map(fmean, zip(*earnings)))


def alone(trials: Sequence[Trial], value: float) -> dict[str, Earned]:
    """One try at every task by each agent that ran them all, the most successful first."""
    earnings = {
        agent_id: mean_of(play(in_turn([agent_id]), trial.unseen, value) for trial in trials)
        for agent_id in trials[0].quotes
        if all(agent_id in case.results for trial in trials for case in trial.unseen)
    }
    return dict(sorted(earnings.items(), key=lambda item: (-item[1].solved, item[1].spend)))


def _usual_value(overlap: Overlap) -> float:
    """Rounded to one digit, since it is a guess."""
    best = {}
    for (skill, _), totals in sorted(overlap.totals.items(), key=lambda t: t[1].score / t[1].tasks):
        best[skill] = totals.cost / totals.tasks
    value = _VALUE_IN_TRIES * fmean(best[case.skill] for case in overlap.cases)
    return float(f"{value:.1g}") or 1.0


def chart_of(found: Json) -> Frontier:
    def point(figures: Json) -> tuple[float, float]:
        return figures["solved"], figures["spend"]

    tries = "one try" if found["tries"] == 1 else "up to two tries"
    return Frontier(
        f"Solved against spend, on {found['replayed']:,} tasks",
        f"The router and the rules get {tries}, the rules at V = {found['value']:g}.",
        {f"V = {each['value']:g}": point(each) for each in found["curve"]},
        {name: point(found["policies"][name]) for name in RULES},
        {name: point(each) for name, each in found["agents"].items()},
    )


def backtest_lines(found: Json) -> Iterator[str]:
    if found["replayed"]:
        yield from _replay_lines(found)
    if not found["replayed"] or not found["agents"] or found["caveats"]:
        yield "As recorded. Agents that ran different tasks cannot be ranked by these figures."
        rows = [
            [row["skill"], row["agent_id"], f"{row['tasks']:,}", *_cells(row)]
            for row in found["recorded"]
        ]
        yield from table(["skill", "agent", "tasks", "solved", "spend"], rows, names=2)
        yield ""
    yield from map(printable, found["caveats"])
    if not found["replayed"]:
        yield "Nothing can be concluded about routing. For that, run two agents or more on the same"
        yield "tasks, picked at random. `sprix-sage import` can learn from this file as it is."


def _replay_lines(found: Json) -> Iterator[str]:
    tries = "one try" if found["tries"] == 1 else "a second try after a failure"
    yield f"{found['replayed']:,} tasks, each worth {found['value']:g} (--value), with {tries}."
    yield "30% are known beforehand, and the rest are routed one by one.\n"
    agents = {f"{name} alone, one try": figures for name, figures in found["agents"].items()}
    rows = [
        [name, *_cells(figures), f"{figures['net_value']:.3f}"]
        for name, figures in (*found["policies"].items(), *agents.items())
    ]
    yield from table(["", "solved", "spend", "net value"], rows)
    yield ""
    if found["agents"]:
        name, best = next(iter(found["agents"].items()))
        yield f"Routing solves {_at(found['policies'][ROUTER])} a task."
        yield printable(f"The most successful agent, {name}, solves {_at(best)}.")
    solved = found["policies"][ROUTER]["solved"]
    luck = 2 * math.sqrt(max(solved * (1 - solved), 1 / found["replayed"]) / found["replayed"])
    yield f"On other tasks like these, the share solved could differ by about {luck:.0%}."
    if found["tries"] > 1:
        yield "The second try assumes a judge that is free and exact. --tries 1 assumes none."
    yield ""


def _cells(figures: Json) -> list[str]:
    return [f"{figures['solved']:.1%}", amount(figures["spend"])]


def _at(figures: Json) -> str:
    return " for ".join(_cells(figures))
