"""A backtest in words, and as a chart."""

import math
from collections.abc import Iterator

from ..history.backtest import COLD, FITTED
from ..history.routing import ROUTER
from ..model.text import printable
from ..model.value import Json
from .figures import amount, share, table
from .pages.frontier import FrontierChart

_LEFT_OUT = {
    "incomplete": "lack a score or a cost",
    "unshared": "are of tasks or agents with too little in common",
    "unsampled": "are past the sample",
}


def chart_of(found: Json) -> FrontierChart:
    def point(figures: Json) -> tuple[float, float]:
        return figures["solved"], figures["spend"]

    return FrontierChart(
        f"Solved against spend, on {found['replayed']:,} tasks",
        f"The router and the rules get {_tries(found)}, the rules at V = {found['value']:g}.",
        {f"V = {each['value']:g}": point(each) for each in found["curve"]},
        {
            name: point(each)
            for name, each in found["policies"].items()
            if name not in (ROUTER, COLD)
        },
        {name: point(each) for name, each in found["agents"].items()},
    )


def is_priced(found: Json) -> bool:
    return any(row["spend"] is not None for row in found["recorded"])


def backtest_lines(found: Json) -> Iterator[str]:
    if found["replayed"]:
        yield from _replay_lines(found)
    if not found["replayed"] or not found["agents"] or found["caveats"]:
        yield "As recorded. Agents that ran different tasks cannot be ranked by these figures."
        rows = [
            [row["skill"], row["agent_id"], f"{row['tasks']:,}", f"{row['rows']:,}", *_cells(row)]
            for row in found["recorded"]
        ]
        yield from table(["skill", "agent", "tasks", "rows", "solved", "spend"], rows, names=2)
        yield ""
    yield from map(printable, found["caveats"])
    fates = found["rows"]
    rest = ", and ".join(f"{fates[fate]:,} {why}" for fate, why in _LEFT_OUT.items() if fates[fate])
    replayed = f"{fates['replayed']:,} of {sum(fates.values()):,} rows are replayed"
    yield f"{replayed}; {rest}." if rest else f"{replayed}."
    if not found["replayed"]:
        yield "Nothing can be concluded about routing. For that, score two agents or more on the"
        yield "same tasks, picked at random. `sprix-sage import` can still learn from this file."


def _replay_lines(found: Json) -> Iterator[str]:
    worth = f"each worth {found['value']:g} (--value)" if is_priced(found) else "with no costs"
    yield f"{found['replayed']:,} tasks, {worth}, and {_tries(found)} at each."
    yield "30% are known beforehand, and the rest are routed one by one.\n"
    agents = {f"{name} alone, one try": figures for name, figures in found["agents"].items()}
    rows = [
        [name, *_cells(figures), f"{figures['net_value']:.3f}"]
        for name, figures in (*found["policies"].items(), *agents.items())
    ]
    yield from table(["", "solved", "spend", "net value"], rows)
    if is_priced(found):
        yield f"  Spend is for one task. Net value is solved, less spend / {found['value']:g}."
    yield ""
    if found["agents"]:
        name, best = next(iter(found["agents"].items()))
        yield f"Routing solves {_at(found['policies'][ROUTER])}."
        yield printable(f"The most successful agent, {name}, solves {_at(best)}.")
    solved = found["policies"][ROUTER]["solved"]
    luck = 2 * math.sqrt(max(solved * (1 - solved), 1 / found["replayed"]) / found["replayed"])
    yield f"On other such tasks, the share solved could differ by about {100 * luck:.0f} points."
    if found["tries"] > 1:
        yield "A second try assumes a judge that is free and exact. --tries 1 assumes none."
    yield "\nThe best fixed list, fitted on all these tasks:"
    for skill, lineup in found["best_lists"].items():
        yield printable(f"  {skill}: {', then '.join(lineup)}")
    yield ""
    for name, lead in found["lead"].items():
        # The list above has seen the answers, so the fair rival is fitted on the known tasks.
        rival = "a list fitted on the known tasks" if name == FITTED else f"your list {name}"
        yield printable(_verdict(rival, lead))
    yield ""


def _verdict(rival: str, lead: Json) -> str:
    """A winner is named only if the whole range shows one."""
    figures = f"{lead['estimate']:+.3f} net value a task, {lead['low']:+.3f} to {lead['high']:+.3f}"
    if lead["low"] > 0:
        return f"The router beats {rival} ({figures})."
    how = "better than" if lead["high"] < 0 else "as well as"
    return f"{rival[0].upper()}{rival[1:]} does {how} the router here (the router: {figures})."


def _tries(found: Json) -> str:
    return "one try" if found["tries"] == 1 else f"up to {found['tries']:,} tries"


def _cells(figures: Json) -> list[str]:
    return [share(figures["solved"]), amount(figures["spend"])]


def _at(figures: Json) -> str:
    solved, spend = _cells(figures)
    return solved if figures["spend"] is None else f"{solved} for {spend} a task"
