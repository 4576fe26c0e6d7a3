"""A report in words and tables, for a terminal. The page shows the same sentences and tables."""

from collections.abc import Callable, Iterator
from typing import Any

from ..model.text import printable
from .figures import UNKNOWN, amount, duration, moment, share, table

Json = dict[str, Any]
Table = tuple[list[str], list[list[str]]]  # a header and rows


def report_lines(found: Json) -> Iterator[str]:
    yield f"Tasks {period(found)}"
    yield from table(*task_table(found))
    yield from (f"  {note}" for note in task_notes(found))

    if compared := found.get("baseline"):
        yield ""
        yield printable(f"Against one try by {compared['agent_id']} at the same tasks")
        if compared["tasks"]:
            yield from table(*baseline_table(compared))
        yield from (f"  {printable(line)}" for line in (*verdict(compared), *compared["caveats"]))

    yield "\nClaims against trust, and recent bills as multiples of the quote"
    header = ["agent", "skill", "evidence", "claim", "trust", "+/-", "cost", "time"]
    rows = [
        [row["agent_id"], row["skill"], f"{row['evidence']:,.1f}"]
        + [
            UNKNOWN if row[n] is None else f"{row[n]:.2f}"
            for n in ("claim", "trust", "uncertainty")
        ]
        + [UNKNOWN if row[n] is None else f"{row[n]:.2f}x" for n in ("cost_ratio", "latency_ratio")]
        for row in found["agents"]
    ]
    yield from table(header, rows, names=2)

    yield "\nForecasts of success against outcomes"
    rows = [
        [f"{row['from']:.0%} to {row['to']:.0%}", f"{row['tasks']:,}"]
        + [f"{row[name]:.0%}" for name in ("forecast", "outcome")]
        for row in found["calibration"]
    ]
    yield from table(["range", "tasks", "forecast", "outcome"], rows)
    if rows:
        yield f"  Brier score {found['brier_score']:.3f}"

    yield "\nThe router's decisions, whether or not they were acted on"
    total = sum(found["modes"].values())
    counts = {mode.upper(): count for mode, count in found["modes"].items()}
    counts |= {"changed hands": found["switches"], "infeasible": found["infeasible"]}
    rows = [[name, f"{count:,}", f"{count / total:.0%}"] for name, count in counts.items() if total]
    yield from table(["", "count", "share"], rows)


def period(found: Json) -> str:
    return "on record" if found["since_ms"] is None else f"since {moment(found['since_ms'])} UTC"


def task_table(found: Json) -> Table:
    by = found.get("by", {"label": "", "groups": []})
    groups = [("(none)" if row["value"] is None else row["value"], row) for row in by["groups"]]
    header = [by["label"], "tasks", "success", "spend", "a task", "median time", "moves", "waste"]
    return header, [
        [
            name,
            f"{row['tasks']:,}",
            share(row["success"]),
            amount(row["spend"]),
            amount(row["spend_per_task"]),
            duration(row["time_ms"]),
            f"{row['moves']:,}",
            amount(row["waste"]),
        ]
        for name, row in (*groups, ("all", found))
        if row["tasks"]
    ]


def task_notes(found: Json) -> Iterator[str]:
    for name, meaning in {
        "blocked": "Blocked, and counted as failures",
        "canceled": "Canceled, and so with no score",
        "open": "Still open, or with no outcome on record",
        "unpriced": "With no cost on record",
        "resent": "Requests sent again after a kill, each counted as a possible second bill",
    }.items():
        if found[name]:
            yield f"{meaning}: {found[name]:,}"
    if found["estimated"]:
        yield f"Spend that is estimated, since no bill has come: {amount(found['estimated'])}"


def baseline_table(compared: Json) -> Table:
    def row(name: str, figure: str, show: Callable[[float | None], str]) -> list[str]:
        alone = compared[figure]
        limits = f"{show(alone['low'])} to {show(alone['high'])}" if alone else UNKNOWN
        return [name, show(compared["routed"][figure]), show(alone and alone["estimate"]), limits]

    header = [f"tasks compared: {compared['tasks']:,}", "routed", compared["agent_id"], "90% range"]
    return header, [row("success", "score", share), row("spend a task", "spend", amount)]


def verdict(compared: Json) -> Iterator[str]:
    """A gain or a loss is claimed only if the whole range shows it."""
    if saved := compared["saved"]:
        low, middle, high = (amount(abs(saved[name])) for name in ("low", "estimate", "high"))
        if saved["low"] > 0:
            part = 1 - compared["routed"]["spend"] / compared["spend"]["estimate"]
            yield f"Routing saved about {middle} ({low} to {high}), or {part:.0%} of the spend."
        elif saved["high"] < 0:
            yield f"Routing cost about {middle} more ({high} to {low})."
        else:
            yield f"No saving is shown: routing cost between {high} less and {low} more."
    if alone := compared["score"]:
        routed = compared["routed"]["score"]
        if alone["low"] <= routed <= alone["high"]:
            yield "No difference in success is shown."
        else:
            points = 100 * abs(routed - alone["estimate"])
            side = "higher" if routed > alone["high"] else "lower"
            yield f"Success was about {points:.1f} points {side}."
