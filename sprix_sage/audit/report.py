"""How a fleet has done: what tasks earned and cost, and how agents and forecasts held up."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

from ..learning.predictor import summaries
from ..learning.update import Example, Update
from ..model.errors import InputError
from ..model.state import Mode
from ..model.text import some
from .entries import Entry
from .journal import Journal, tables_of
from .log import is_logged_by_run
from .progress import Meter
from .savings.accounts import Account, TaskAccounts, totals
from .savings.baseline import MOST_STEPS, baseline
from .savings.steps import Step, StepSample

Json = dict[str, Any]

# Forecasts are grouped by tenths, as is usual for a reliability diagram.
_BINS = 10
# Spend over time is summed by the shortest of these that gives no more bars than fit on a phone.
_MINUTE_MS = 60_000
_STRETCHES_MS = [_MINUTE_MS * n for n in (1, 10, 60, 360, 1_440, 7 * 1_440, 28 * 1_440)]
_MOST_STRETCHES = 40


class _Reading:
    """One pass over a journal's records."""

    def __init__(self, since_ms: float) -> None:
        self._since_ms = since_ms
        self.tasks: defaultdict[str, TaskAccounts] = defaultdict(TaskAccounts)
        self.history = StepSample(MOST_STEPS)
        self.decisions: Counter[str] = Counter()

    def read(self, entry: Entry) -> None:
        record, written_ms = entry.record, entry.written_ms
        if trace := entry.trace():
            decision = trace.selected
            self.tasks[decision.task_id].add_trace(trace.task.labels, written_ms)
            if written_ms >= self._since_ms:
                self.decisions[decision.mode.value] += 1
                self.decisions["switches"] += decision.switch_recommended
                self.decisions["infeasible"] += not decision.feasible
        elif isinstance(update := entry.change(), Update):
            if update.task_id is not None:
                account = self.tasks[update.task_id].of_run(update.run_id, written_ms)
                account.add_evidence(update, written_ms)
            else:
                for lesson in update.lessons:
                    self.history.add(lesson, update)
        elif is_logged_by_run(record):
            self.tasks[record["task_id"]].of_run(record.get("run_id"), written_ms).add_log(record)


def report(
    journal: Journal,
    since_ms: float | None = None,
    label: str | None = None,
    baseline_id: str | None = None,
    meter: Meter | None = None,
) -> Json:
    """Agents are as learned from all evidence. The rest covers the records not yet pruned.

    A task belongs to the period, whole, if its last record does.
    """
    tables, start_ms = tables_of(journal), since_ms or 0
    reading = _Reading(start_ms)
    entries = tables.records.scan()
    for entry in meter.watch("Records read", entries) if meter else entries:
        reading.read(entry)
    every = [account for task in reading.tasks.values() for account in task.closed()]
    accounts = [each for each in every if each.last_ms >= start_ms]
    examples = [seen for each in accounts for at_ms, seen in each.examples if at_ms >= start_ms]
    found = {
        "since_ms": since_ms,
        **totals(accounts),
        "over_time": list(_over_time(accounts)),
        "agents": list(summaries(tables.evidence.learned())),
        **_calibration(examples),
        "modes": {mode.value: reading.decisions[mode.value] for mode in Mode},
        "switches": reading.decisions["switches"],
        "infeasible": reading.decisions["infeasible"],
    }
    if label is not None:
        found["by"] = {"label": label, "groups": _by_label(accounts, label)}
    if baseline_id is not None:
        earlier = [each for each in every if each.last_ms < start_ms]
        others = [*reading.history, *(step for each in earlier for step in each.steps.values())]
        found["baseline"] = _comparison(baseline_id, accounts, others)
    return found


def _by_label(accounts: Collection[Account], label: str) -> list[Json]:
    """The dearest first. Tasks without the label are under None."""
    groups = defaultdict(list)
    for account in accounts:
        groups[account.labels.get(label)].append(account)
    if list(groups) == [None]:
        used = some(sorted({name for account in accounts for name in account.labels}))
        hint = f"they have {used}" if used else "give them some with Task(labels=...)"
        raise InputError(f"no task has the label {label!r}; {hint}")
    rows = [{"value": value, **totals(group)} for value, group in groups.items()]
    return sorted(rows, key=lambda row: -(row["spend"] or 0.0))


def _over_time(accounts: Collection[Account]) -> Iterator[Json]:
    if not accounts:
        return
    times = [account.last_ms for account in accounts]
    least = (max(times) - min(times)) // (_MOST_STRETCHES - 1) + 1
    length = next((length for length in _STRETCHES_MS if length >= least), least)
    stretches = defaultdict(list)
    for account in accounts:
        stretches[account.last_ms // length].append(account)
    for n in range(min(stretches), max(stretches) + 1):
        yield {"from_ms": n * length, "to_ms": (n + 1) * length, **totals(stretches[n])}


def _comparison(agent_id: str, accounts: Collection[Account], others: Sequence[Step]) -> Json:
    """Over the tasks that ended with a score, and of those the priced ones if there are any."""
    ended = [each for each in accounts if each.score is not None and each.steps]
    priced = [each for each in ended if each.spend is not None]
    compared = priced or ended
    found = baseline(agent_id, [list(each.steps.values()) for each in compared], others)
    score = fmean(each.score or 0.0 for each in compared) if compared else None
    spend = fmean(each.spend or 0.0 for each in priced) if priced else None
    saved = None
    if found["spend"] and spend is not None:
        saved = {name: (each - spend) * len(priced) for name, each in found["spend"].items()}
    if compared and len(compared) < len(accounts):
        left_out = len(accounts) - len(compared)
        found["caveats"].append(f"Tasks left out for lack of a score or a cost: {left_out:,}.")
    return found | {"routed": {"score": score, "spend": spend}, "saved": saved}


def _calibration(examples: Iterable[Example]) -> Json:
    bins: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for seen in examples:
        error = (seen.forecast - seen.success) ** 2
        figures: Json = {"forecast": seen.forecast, "outcome": seen.success, "error": error}
        bins[min(int(seen.forecast * _BINS), _BINS - 1)].update(figures, tasks=1)
    tasks = sum(sums["tasks"] for sums in bins.values())
    return {
        "calibration": [
            {"from": n / _BINS, "to": (n + 1) / _BINS, "tasks": sums["tasks"]}
            | {name: sums[name] / sums["tasks"] for name in ("forecast", "outcome")}
            for n, sums in sorted(bins.items())
        ],
        "brier_score": sum(sums["error"] for sums in bins.values()) / tasks if tasks else None,
    }
