"""How a fleet has done: what tasks earned and cost, and how agents and forecasts held up."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from ..history.ranges import with_range
from ..journal.attempt_rows import with_attempts
from ..journal.journal import Journal, tables_of
from ..learning.predictor import summaries
from ..learning.update import Example
from ..model.errors import InputError
from ..model.state import Mode
from ..model.text import some
from ..model.value import Json
from .progress import Meter
from .savings.accounts import RunAccount
from .savings.baseline import Baseline
from .savings.dropping import Dropping
from .savings.forecasts import Forecasts
from .savings.judge import Audit
from .savings.reading import accounts_in
from .savings.totals import AgentTotals, OverTime, TaskTotals

AGENT = "agent"  # as a label, unless the tasks have one of that name
# Forecasts are grouped by tenths, as is usual for a reliability diagram.
_BINS = 10


class _ReportSums:
    def __init__(self, label: str | None, since_ms: float) -> None:
        self._label, self._since_ms = label, since_ms
        self.over_time, self.labels = OverTime(), set[str]()
        self.by_label: defaultdict[str | None, TaskTotals] = defaultdict(TaskTotals)
        self.by_pool: defaultdict[str | None, TaskTotals] = defaultdict(TaskTotals)
        self.by_agent: defaultdict[str | None, AgentTotals] = defaultdict(AgentTotals)
        self.bins: defaultdict[int, Counter[str]] = defaultdict(Counter)

    def add(self, account: RunAccount) -> None:
        self.over_time.add(account)
        self.labels.update(account.labels)
        if self._label is not None:
            self.by_label[account.labels.get(self._label)].add(account)
        if account.pool is not None:
            self.by_pool[account.pool].add(account)
        attempts = [attempt for turns in account.turns for attempt in turns]
        for agent_id in {attempt.agent_id for attempt in attempts}:
            self.by_agent[agent_id].add_part(account, agent_id)
        spend, assigned = account.spend or 0.0, sum(each.spent or 0.0 for each in attempts)
        if not math.isclose(spend, assigned):
            self.by_agent[None].add_rest(account, spend - assigned)
        for written_ms, seen in account.examples:
            if written_ms >= self._since_ms:
                self._grade(seen)

    def _grade(self, seen: Example) -> None:
        error = (seen.forecast - seen.success) ** 2
        sums: Json = {"forecast": seen.forecast, "outcome": seen.success, "error": error}
        self.bins[min(int(seen.forecast * _BINS), _BINS - 1)].update(sums, tasks=1)


def report(
    journal: Journal,
    since_ms: float | None = None,
    label: str | None = None,
    baseline_id: str | None = None,
    meter: Meter | None = None,
    weighs_agents: bool = False,
) -> Json:
    """Agents are as learned from all evidence. The rest covers the records not yet pruned.

    A task belongs to the period, whole, if its last record does, late costs and verdicts aside.
    """
    tables, start_ms = tables_of(journal), since_ms or 0
    totals, decisions = _ReportSums(label, start_ms), Counter[str]()
    learner, is_weighed = tables.evidence.learned(), weighs_agents or label == AGENT
    forecasts = Forecasts(learner) if is_weighed or baseline_id is not None else None
    baseline = Baseline(baseline_id, forecasts) if forecasts and baseline_id is not None else None
    dropping = Dropping(forecasts) if forecasts and is_weighed else None
    readers = [each.add for each in (totals, baseline, dropping) if each]
    tasks = tables.records.by_task(start_ms, is_summary_enough=not dropping)
    watched = meter.watch("Tasks read", tasks) if meter else tasks
    for entries, rows in with_attempts(tables.database, watched):
        for account in accounts_in(entries, rows, decisions, start_ms, bool(forecasts)):
            for read in readers if account.last_ms >= start_ms else ():
                read(account)
    whole = totals.over_time.whole()
    found = {
        "since_ms": since_ms,
        **whole.figures(whole.audit),
        "judge": _judge(whole),
        "over_time": list(totals.over_time.figures(whole.audit)),
        "by_agent": _groups(totals.by_agent, whole.audit),
        "by_pool": _groups(totals.by_pool, whole.audit),
        "agents": list(summaries(learner)),
        **_calibration(totals.bins),
        "modes": {mode.value: decisions[mode.value] for mode in Mode},
        "switches": decisions["switches"],
        "infeasible": decisions["infeasible"],
    }
    if label == AGENT and label not in totals.labels:
        found["by"] = {"label": label, "groups": found["by_agent"]}
    elif label is not None:
        if whole.tasks and label not in totals.labels:
            used = some(sorted(totals.labels))
            hint = f"they have {used}" if used else "give them some with Task(labels=...)"
            raise InputError(f"no task has the label {label!r}; {hint}, or pass --by {AGENT}")
        found["by"] = {"label": label, "groups": _groups(totals.by_label, whole.audit)}
    if baseline:
        found["baseline"] = baseline.figures(whole.audit)
    if dropping:
        found["if_dropped"] = list(dropping.figures(whole.audit))
        found["idle_agents"] = dropping.idle
    return found


def _groups(groups: Mapping[str | None, TaskTotals], whole: Audit) -> list[Json]:
    """The highest spend first. What belongs to no group is under None."""
    rows = [{"value": value, **totals.figures(whole)} for value, totals in groups.items()]
    return sorted(rows, key=lambda row: (-(row["spend"] or 0.0), row["value"] or ""))


def _judge(whole: TaskTotals) -> Json:
    audit, corrected = whole.audit, None
    if (success := whole.success(audit)) is not None and audit.audited:
        corrected = with_range(success, audit.margin() / whole.scored, 0.0, 1.0)
    return {
        "judged": audit.judged,
        "audited": audit.audited,
        "overturned": audit.overturned,
        "feedback": audit.feedback,
        "disputed": audit.disputed,
        "feedback_only": audit.feedback_only,
        "one_sided": None,  # audits are a fair sample, whatever they find
        "uncorrected": whole.scores / whole.scored if whole.scored else None,
        "corrected": corrected,
    }


def _calibration(bins: Mapping[int, Counter[str]]) -> Json:
    tasks = sum(sums["tasks"] for sums in bins.values())
    return {
        "calibration": [
            {"from": n / _BINS, "to": (n + 1) / _BINS, "tasks": sums["tasks"]}
            | {name: sums[name] / sums["tasks"] for name in ("forecast", "outcome")}
            for n, sums in sorted(bins.items())
        ],
        "brier_score": sum(sums["error"] for sums in bins.values()) / tasks if tasks else None,
    }
