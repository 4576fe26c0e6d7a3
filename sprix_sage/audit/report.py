"""How a fleet has done: claims against trust, quotes against bills, forecasts against outcomes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from ..learning.learner import Learner
from ..learning.update import Update
from ..model.agent import Agent
from ..model.state import Mode
from ..model.text import columns
from .journal import Journal, tables_of

Json = dict[str, Any]

# Forecasts are grouped by tenths, as is usual for a reliability diagram.
_BINS = 10


def report(journal: Journal) -> Json:
    """Agents are as learned from all evidence. The rest covers the records not yet pruned."""
    bins: defaultdict[int, Counter[str]] = defaultdict(Counter)
    decisions: Counter[str] = Counter()
    blocked: set[str | None] = set()  # task ids
    for entry in tables_of(journal).records.scan():
        record = entry.record
        if trace := entry.trace():
            decision = trace.selected
            decisions.update([decision.mode.value])
            decisions.update(switches=decision.switch_recommended, infeasible=not decision.feasible)
        elif record.get("kind") == "blocked":
            blocked.add(record.get("task_id"))
        elif record.get("kind") in ("start", "done"):
            blocked.discard(record.get("task_id"))
        elif isinstance(update := entry.change(), Update) and (seen := update.example):
            error = (seen.forecast - seen.success) ** 2
            sums: Json = {"forecast": seen.forecast, "outcome": seen.success, "error": error}
            bins[min(int(seen.forecast * _BINS), _BINS - 1)].update(sums, tasks=1)

    tasks = sum(sums["tasks"] for sums in bins.values())
    return {
        "agents": list(_agents(tables_of(journal).evidence.learned())),
        "calibration": [
            {"from": n / _BINS, "to": (n + 1) / _BINS, "tasks": sums["tasks"]}
            | {name: sums[name] / sums["tasks"] for name in ("forecast", "outcome")}
            for n, sums in sorted(bins.items())
        ],
        "brier_score": sum(sums["error"] for sums in bins.values()) / tasks if tasks else None,
        "blocked": len(blocked),
        "modes": {mode.value: decisions[mode.value] for mode in Mode},
        "switches": int(decisions["switches"]),
        "infeasible": int(decisions["infeasible"]),
    }


def _agents(learner: Learner) -> Iterator[Json]:
    for agent_id, record in learner.snapshot().records.items():
        agent = Agent(agent_id, {skill: kept.claim for skill, kept in record.skills.items()}, 0, 0)
        for skill, kept in record.skills.items():
            trust = learner.trust(agent, [skill])
            yield {
                "agent_id": agent_id,
                "skill": skill,
                "evidence": kept.results.tally.weight,
                "claim": kept.claim,
                "trust": trust.mean,
                "uncertainty": trust.uncertainty,
                "cost_ratio": kept.cost.mean if kept.cost.weight else None,
                "latency_ratio": kept.latency.mean if kept.latency.weight else None,
            }


def report_lines(found: Json) -> Iterator[str]:
    yield "Claims against trust, and recent bills as multiples of the quote"
    header = ["agent", "skill", "evidence", "claim", "trust", "+/-", "cost", "time"]
    rows = [
        [row["agent_id"], row["skill"], f"{row['evidence']:,.1f}"]
        + [f"{row[name]:.2f}" for name in ("claim", "trust", "uncertainty")]
        + ["-" if row[n] is None else f"{row[n]:.2f}x" for n in ("cost_ratio", "latency_ratio")]
        for row in found["agents"]
    ]
    yield from _table(header, rows, names=2)

    yield "\nForecasts of success against outcomes"
    rows = [
        [f"{row['from']:.0%} to {row['to']:.0%}", f"{row['tasks']:,}"]
        + [f"{row[name]:.0%}" for name in ("forecast", "outcome")]
        for row in found["calibration"]
    ]
    yield from _table(["range", "tasks", "forecast", "outcome"], rows)
    if rows:
        yield f"  Brier score {found['brier_score']:.3f}"
    if found["blocked"]:
        yield f"  Blocked runs have no outcome, and are left out: {found['blocked']:,}"

    yield "\nThe router's decisions, whether or not they were acted on"
    total = sum(found["modes"].values())
    counts = {mode.upper(): count for mode, count in found["modes"].items()}
    counts |= {"changed hands": found["switches"], "infeasible": found["infeasible"]}
    rows = [[name, f"{count:,}", f"{count / total:.0%}"] for name, count in counts.items() if total]
    yield from _table(["", "count", "share"], rows)


def _table(header: list[str], rows: list[list[str]], names: int = 1) -> Iterator[str]:
    lines = columns([header, *rows], right=range(names, len(header))) if rows else ["none recorded"]
    return (f"  {line}" for line in lines)
