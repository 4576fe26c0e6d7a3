"""A journal's status in words: the headline figures and the sections of its text and its page."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ..model.text import some
from ..model.value import Json
from .figures import amount, duration, moment
from .log import CODE_MEANINGS, NO_CODE
from .sections import ReportSection, section_lines

# Rows of one table that a person would look through. The JSON has them all.
_ROWS_SHOWN = 25
# What a run is doing, most urgent first.
STATES = "abandoned", "waiting", "blocked", "running"
_PERIODS = {"day": "today", "month": "this month", None: "all time"}


def state_of(run: Json) -> str:
    return "abandoned" if run["abandoned"] else str(run["status"])


def run_counts(status: Json) -> dict[str, int]:
    counts = Counter(map(state_of, status["runs"]))
    return {state: counts[state] for state in STATES}


def title_of(status: Json) -> str:
    return f"Status at {moment(status['now_ms'], seconds=True)} UTC"


def status_lines(status: Json) -> Iterator[str]:
    counts = ", ".join(f"{n:,} {state}" for state, n in run_counts(status).items() if n)
    yield f"{title_of(status)}: {counts or 'no unfinished runs'}.\n"
    yield from section_lines(status_sections(status))


def status_sections(status: Json) -> Iterator[ReportSection]:
    for state in dict.fromkeys([*STATES, *map(state_of, status["runs"])]):
        if runs := [run for run in status["runs"] if state_of(run) == state]:
            yield _runs(state, runs, status["workers"])
    if status["pools"]:
        yield _pools(status["pools"])
    yield _agents(status["agents"])
    yield _workers(status["workers"])


def _section(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]], names: int, *notes: str
) -> ReportSection:
    if (more := len(rows) - _ROWS_SHOWN) > 0:
        notes = f"And {more:,} more, which --json lists.", *notes
    return ReportSection(title, header, rows[:_ROWS_SHOWN], notes=notes, names=names)


def _runs(state: str, runs: Sequence[Json], workers: Sequence[Json]) -> ReportSection:
    """Oldest first, after any that have a command to obey. Empty columns are left out."""
    processes = {worker["worker"]: _process(worker) for worker in workers}
    runs = sorted(runs, key=lambda run: not run["commands"])
    is_stopped = state in ("waiting", "blocked")
    texts = {
        "task": [run["task_id"] + " (not saved)" * (not run["saved"]) for run in runs],
        "code": [run["code"] or NO_CODE if is_stopped else "" for run in runs],
        "step": [some(list(map(_attempt, run["attempts"]))) for run in runs],
        "worker": ["" if is_stopped else processes.get(run["worker"], "") for run in runs],
        "not yet obeyed": [some(list(map(_command, run["commands"]))) for run in runs],
    }
    texts = {name: cells for name, cells in texts.items() if any(cells)}
    times = ([duration(run[name]) for run in runs] for name in ("age_ms", "idle_ms"))
    codes = Counter(run["code"] for run in runs if run["code"] in CODE_MEANINGS)
    notes = [f"{code} ({count:,}): {CODE_MEANINGS[code]}." for code, count in codes.most_common()]
    if state == "abandoned":
        notes.append("The worker has died or stopped. Run each task again, or cancel it.")
    if not all(run["saved"] for run in runs):
        notes.append("A run that is not saved takes no commands.")
    rows = list(zip(*texts.values(), *times))
    return _section(state.capitalize(), [*texts, "age", "idle"], rows, len(texts), *notes)


def _attempt(attempt: Json) -> str:
    return f"{attempt['step']} at {attempt['agent_id']}"


def _command(command: Json) -> str:
    return f"{command['command']} by {command['by']}" if command["by"] else str(command["command"])


def _pools(pools: Sequence[Json]) -> ReportSection:
    """Those with the least of their money left come first."""
    figures = "limit", "spent", "reserved", "left"
    pools = sorted(
        pools, key=lambda p: p["left"] / p["limit"] if p["limit"] else p["limit"] is None
    )
    rows = [
        [pool["name"], _PERIODS[pool["period"]], *(amount(pool[name]) for name in figures)]
        for pool in pools
    ]
    is_unnamed = any(pool["limit"] is None for pool in pools)
    notes = ["A pool's limit shows once a worker of this release has used it."] * is_unnamed
    return _section("Pools", ["pool", "period", *figures], rows, 2, *notes)


def _agents(agents: Sequence[Json]) -> ReportSection:
    agents = sorted(agents, key=lambda agent: (not agent["disabled"], -agent["live"]))
    rows = [[agent["agent_id"], _switch(agent), f"{agent['live']:,}"] for agent in agents]
    return _section("Agents", ["agent", "state", "live attempts"], rows, 2)


def _switch(agent: Json) -> str:
    words = "disabled" if agent["disabled"] else "enabled"
    if agent["switched_by"]:
        words += f" by {agent['switched_by']}"
    return f"{words} at {moment(agent['switched_ms'])} UTC" if agent["switched_ms"] else words


def _workers(workers: Sequence[Json]) -> ReportSection:
    workers = sorted(workers, key=lambda worker: worker["state"] == "alive")
    rows = [[_process(w), w["state"], f"{w['running']:,}", f"{w['live']:,}"] for w in workers]
    notes = [] if rows else ["None holds a run or an attempt. Idle workers do not show."]
    return _section("Workers", ["worker", "state", "running", "live attempts"], rows, 2, *notes)


def _process(worker: Json) -> str:
    return str(worker["process"] or worker["worker"])
