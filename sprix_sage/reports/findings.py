"""A backtest in words, and as a chart."""

import math
from collections.abc import Iterator

from ..history.backtest import COLD, FITTED, NO_TEXT
from ..history.routing import ROUTER
from ..model.value import Json
from .figures import amount, share
from .pages.frontier import FrontierChart
from .sections import ReportSection

_LEFT_OUT = {
    "incomplete": "lack a score or a cost",
    "unshared": "are of tasks or agents with too little in common",
    "unsampled": "are past the sample",
}


def chart_of(found: Json) -> FrontierChart | None:
    """None if there is no replay, or no spend, to draw."""

    def point(figures: Json) -> tuple[float, float]:
        return figures["solved"], figures["spend"]

    if not (found["replayed"] and _is_priced(found)):
        return None
    return FrontierChart(
        f"Solved against spend, on {found['replayed']:,} tasks",
        f"The router and the lists get {_tries(found)}, the lists at V = {found['value']:g}.",
        {f"V = {each['value']:g}": point(each) for each in found["curve"]},
        {
            name: point(each)
            for name, each in found["policies"].items()
            if name not in (ROUTER, COLD, NO_TEXT)
        },
        {name: point(each) for name, each in found["agents"].items()},
    )


def backtest_sections(found: Json) -> Iterator[ReportSection]:
    """The answer comes first."""
    yield ReportSection("Would routing pay?", findings=list(_answer(found)))
    if found["replayed"]:
        yield _replay(found)
        lists = [[skill, ", then ".join(agents)] for skill, agents in found["best_lists"].items()]
        title = "The best fixed list, fitted on all these tasks"
        yield ReportSection(title, ["skill", "agents"], lists, names=2)
    if not found["replayed"] or not found["agents"] or found["caveats"]:
        yield _recorded(found)
    fates = found["rows"]
    rest = ", and ".join(f"{fates[fate]:,} {why}" for fate, why in _LEFT_OUT.items() if fates[fate])
    replayed = f"{fates['replayed']:,} of {sum(fates.values()):,} rows are replayed"
    notes = [*found["caveats"], f"{replayed}; {rest}." if rest else f"{replayed}."]
    yield ReportSection("What was used", notes=notes)


def _answer(found: Json) -> Iterator[str]:
    if not found["replayed"]:
        yield "Nothing can be concluded about routing."
        yield "For that, score two agents or more on the same tasks, picked at random."
        yield "`sprix-sage import` can still learn from this file."
        return
    yield f"Routing solves {_at(found['policies'][ROUTER])}."
    if found["agents"]:
        name, best = next(iter(found["agents"].items()))
        yield f"The most successful agent, {name}, solves {_at(best)}."
    yield from (_verdict(name, lead) for name, lead in found["lead"].items())


def _verdict(name: str, lead: Json) -> str:
    """A winner is named only if the whole range shows one."""
    figures = f"{lead['estimate']:+.3f} net value a task, {lead['low']:+.3f} to {lead['high']:+.3f}"
    if name == NO_TEXT:
        effect = "pays" if lead["low"] > 0 else "does harm" if lead["high"] < 0 else "shows no gain"
        return f"Reading the text {effect} here ({figures})."
    # The best list has seen the answers, so the fair rival is fitted on the known tasks.
    rival = "a list fitted on the known tasks" if name == FITTED else f"your list {name}"
    if lead["low"] > 0:
        return f"The router beats {rival} ({figures})."
    how = "better than" if lead["high"] < 0 else "as well as"
    return f"{rival[0].upper()}{rival[1:]} does {how} the router here (the router: {figures})."


def _replay(found: Json) -> ReportSection:
    agents = {f"{name} alone, one try": figures for name, figures in found["agents"].items()}
    rows = [
        [name, *_cells(figures), f"{figures['net_value']:.3f}"]
        for name, figures in (*found["policies"].items(), *agents.items())
    ]
    notes = ["30% of the tasks are known beforehand, and the rest are routed one by one."]
    if _is_priced(found):
        value = f"{found['value']:g}"
        notes.append(
            f"A solved task is worth {value} (--value). Net value is solved - spend / {value}."
        )
    solved = found["policies"][ROUTER]["solved"]
    luck = 200 * math.sqrt(max(solved * (1 - solved), 1 / found["replayed"]) / found["replayed"])
    notes.append(f"On other such tasks, the share solved could differ by about {luck:.0f} points.")
    if found["tries"] > 1:
        notes.append("A second try assumes a judge that is free and exact. --tries 1 assumes none.")
    title = f"A replay of {found['replayed']:,} tasks, with {_tries(found)} at each"
    return ReportSection(title, ["", "solved", "spend a task", "net value"], rows, notes=notes)


def _recorded(found: Json) -> ReportSection:
    rows = [
        [row["skill"], row["agent_id"], f"{row['tasks']:,}", f"{row['rows']:,}", *_cells(row)]
        for row in found["recorded"]
    ]
    header = ["skill", "agent", "tasks", "rows", "solved", "spend"]
    note = "Agents that ran different tasks cannot be ranked by these figures."
    return ReportSection("As recorded", header, rows, notes=[note], names=2)


def _is_priced(found: Json) -> bool:
    return any(row["spend"] is not None for row in found["recorded"])


def _tries(found: Json) -> str:
    return "one try" if found["tries"] == 1 else f"up to {found['tries']:,} tries"


def _cells(figures: Json) -> list[str]:
    return [share(figures["solved"]), amount(figures["spend"])]


def _at(figures: Json) -> str:
    solved, spend = _cells(figures)
    return solved if figures["spend"] is None else f"{solved} for {spend} a task"
