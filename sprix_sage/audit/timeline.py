"""A task's story, told from its records alone."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..learning.update import Example, Lesson, Update
from ..model.decision import RouteDecision, StepEstimate
from ..model.text import printable
from .decisions import Details, exclusions, forecast, reasoning
from .records import EVIDENCE, NO_ROUTE, TRACE, Record, read_change, read_trace

# Room for the longest kind of entry, and the longest label of a detail.
_KIND_WIDTH, _LABEL_WIDTH = 9, 15


@dataclass(slots=True)
class Entry:
    elapsed_ms: float
    kind: str
    summary: str
    details: Details = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)

    @property
    def is_routine(self) -> bool:
        """Whether the story reads the same without it."""
        return self.kind in ("progress", "learned") or self.details.get("status") == "unchanged"


@dataclass(slots=True)
class Span:
    """An attempt, from its start to the last that was heard of it."""

    agent_id: str
    step: str
    start_ms: float
    end_ms: float
    fate: str = "open"


class _Forecast(NamedTuple):
    entry: Entry
    decision: RouteDecision
    spent: float | None  # by then


class Timeline:
    """Times count from the task's beginning, on its run's own clock."""

    def __init__(self, task_id: str, records: Iterable[Record]) -> None:
        self.task_id = task_id
        self.entries: list[Entry] = []
        self.attempts: dict[str, Span] = {}
        self.decisions: list[RouteDecision] = []
        self._estimates: dict[str, StepEstimate] = {}
        self._unjudged: list[_Forecast] = []
        self._is_done = False
        self._began_ms: float | None = None
        self._now_ms = 0.0
        for record in records:
            self._read(record)

    def lines(self, brief: bool = False) -> Iterator[str]:
        times = [f"{entry.elapsed_ms:,.0f} ms" for entry in self.entries]
        width = max(map(len, times))
        yield printable(f"Task {self.task_id}")
        for time, entry in zip(times, self.entries):
            if not (brief and entry.is_routine):
                yield printable(f"{time:>{width}}  {entry.kind:<{_KIND_WIDTH}}  {entry.summary}")
                for label, text in entry.details.items():
                    yield printable(f"{'':{width}}    {label:<{_LABEL_WIDTH}}  {text}")

    def _read(self, record: Record) -> None:
        kind = record.get("kind")
        if kind == TRACE:
            self._trace(record)
        elif kind == NO_ROUTE:
            details = exclusions(record["excluded_agents"], record["counts"])
            self._add("no route", record["reason"], record, details)
        elif kind == EVIDENCE:
            self._evidence(record)
        else:
            try:
                self._event(record)
            except (KeyError, TypeError, ValueError):  # not a run's record, but the caller's own
                fields = (f"{key}={value}" for key, value in record.items() if key != "task_id")
                self._add("note", ", ".join(fields), record)

    def _add(
        self, kind: str, summary: str, record: Record, details: Details | None = None
    ) -> Entry:
        self.entries.append(Entry(self._now_ms, kind, summary, details or {}, [record]))
        return self.entries[-1]

    def _trace(self, record: Record) -> None:
        trace = read_trace(record)
        self._now_ms = max(self._now_ms, trace.state.elapsed_ms)
        self._decision(
            trace.selected, record, reasoning(trace, record["counts"]), trace.state.spent
        )

    def _decision(
        self, decision: RouteDecision, record: Record, details: Details, spent: float | None
    ) -> None:
        entry = self._add("decision", decision.explanation, record, details | forecast(decision))
        self.decisions.append(decision)
        self._is_done = False
        self._unjudged.append(_Forecast(entry, decision, spent))

    def _evidence(self, record: Record) -> None:
        update = read_change(record)
        if isinstance(update, Update) and update.lessons:
            self._add("learned", "; ".join(map(_lesson, update.lessons)), record)
        if isinstance(update, Update) and update.example and not self._is_done:
            self._outcome(update.example, record)

    def _outcome(self, seen: Example, record: Record) -> None:
        """An outcome is for one plan, which in shadow mode is not the one that was routed."""
        summary = f"score {seen.success:.0%} for {', '.join(seen.team)}"
        self._add("outcome", f"{summary}, against a forecast of {seen.forecast:.0%}", record)
        for entry, decision, _ in self._unjudged:
            if (decision.agents, decision.success_probability) == (seen.team, seen.forecast):
                entry.details["outcome"] = f"score {seen.success:.0%}"
        self._unjudged.clear()

    def _done(self, score: float | None, spent: float) -> None:
        """Set the run's outcome beside the forecast of every decision that it went by."""
        for entry, _, spent_before in self._unjudged:
            if entry.details.setdefault("status", "set aside") in ("applied", "unchanged"):
                figures = ["not judged" if score is None else f"score {score:.0%}"]
                if spent_before is not None:
                    figures.append(f"cost {spent - spent_before:.3g}")
                figures.append(f"{self._now_ms - entry.elapsed_ms:,.0f} ms")
                entry.details["outcome"] = ", ".join(figures)
        self._unjudged, self._is_done = [], True

    def _event(self, record: Record) -> None:
        kind, at_ms = record["kind"], float(record["at_ms"])
        self._began_ms = at_ms if self._began_ms is None else self._began_ms
        self._now_ms = max(self._now_ms, at_ms - self._began_ms)
        if kind == "decision":
            decision = RouteDecision.from_dict(record["decision"])
            last = self.entries[-1] if self.entries else None
            if last and last.records[-1].get("kind") == TRACE and self.decisions[-1] == decision:
                last.records.append(record)
            else:  # routed with no journal, or scored by `evaluate`
                self._decision(decision, record, {}, None)
            self.entries[-1].details["status"] = str(record["status"])
        elif kind == "approval":
            self._add(kind, "approved" if record["approved"] else "rejected", record)
        elif kind == "blocked":
            self._add(kind, str(record["reason"]), record)
        elif kind == "done":
            self._add(kind, _figures(record, ("score", "spent")), record)
            self._done(record["score"], record["spent"])
        else:
            self._attempt(kind, record["attempt_id"], record)

    def _attempt(self, kind: str, attempt_id: str, record: Record) -> None:
        if kind == "start":
            self._estimates[attempt_id] = StepEstimate.from_dict(record["estimate"])
            agent_id, step = str(record["agent_id"]), str(record["requirement"])
            self.attempts[attempt_id] = Span(agent_id, step, self._now_ms, self._now_ms)
        span, expected, details = self.attempts[attempt_id], self._estimates[attempt_id], {}
        news = [_figures(record, ("fraction", "quality", "score", "cost")), record.get("reason")]
        if record.get("late"):
            news.append("late, so only its cost counts")
        else:
            span.end_ms = self._now_ms
            if kind in ("completed", "failed", "cancel"):
                span.fate = _fate(record)
                took = f"{span.fate} after {span.end_ms - span.start_ms:,.0f} ms"
                details = {"forecast": _expectation(expected), "outcome": took}
        parts = [f"{span.step} by {span.agent_id} ({attempt_id})", *filter(None, news)]
        self._add(str(kind), ": ".join(parts), record, details)


def _fate(record: Record) -> str:
    if record["kind"] == "cancel":
        return "failed" if record["reason"] == "stalled" else "canceled"
    return "completed" if record.get("accepted") else "failed"


def _figures(record: Mapping[str, float | None], names: Sequence[str]) -> str:
    return ", ".join(f"{name} {record[name]:.3g}" for name in names if record.get(name) is not None)


def _expectation(step: StepEstimate) -> str:
    return f"quality {step.quality:.2f}, cost {step.cost:.3g}, {step.latency_ms:,.0f} ms"


def _lesson(lesson: Lesson) -> str:
    facts = [f"claimed {lesson.claim:.2f}"]
    if lesson.score is not None:
        facts.append(f"scored {lesson.score:.2f}")
    for name, bill in (("cost", lesson.cost), ("time", lesson.latency)):
        if bill:
            facts.append(f"{name} {bill.ratio:.3g} x its quote")
    return f"{lesson.agent_id} on {lesson.skill} {', '.join(facts)}"
