"""A task's timeline, built from its records and its inbox."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..journal.logged import number_in
from ..journal.record_table import Entry
from ..journal.records import NO_ROUTE, OWN_KINDS, Record
from ..learning.update import Example, StoredObservation, Update
from ..model.decision import RouteDecision, StepEstimate
from ..model.text import printable, some
from ..running.commands import Command
from .choice import what_was_chosen
from .commands import COMMAND_RECORDS, logged_command, unlogged_command
from .decisions import Details, exclusions, forecast, reasoning
from .figures import moment
from .log import ENDINGS, ending_of, is_logged_by_run
from .outcomes import Outcomes, ShownPlan

# Room for the longest label of a detail.
_LABEL_WIDTH = 15
# Records that end a wait or a block.
_RESUMING = ("approval", "retry", "answer", "start", "progress", "delivered", *ENDINGS, "done")
# By how an attempt ended. Any other way is a failure.
_FATES = {
    "completed": "completed",
    "moved": "canceled",
    "lagging": "canceled",
    "restarted": "canceled",
    "dropped": "canceled",
    "stopped": "canceled",
}


@dataclass(slots=True)
class TimelineEntry:
    elapsed_ms: float
    written_ms: int  # since the epoch
    kind: str
    summary: str
    details: Details = field(default_factory=dict)
    records: list[Record] = field(default_factory=list)

    @property
    def is_routine(self) -> bool:
        """Whether it changed nothing, so that `--brief` leaves it out."""
        is_quiet = self.details.get("status") == "unchanged"
        return is_quiet or self.kind in ("progress", "delivered", "learned")


@dataclass(slots=True)
class AttemptSpan:
    """An attempt, from its start to its last record."""

    agent_id: str
    step: str
    start_ms: float
    end_ms: float
    fate: str = "open"


class Timeline:
    """Times count from the task's beginning: on its run's clock, or else on the journal's."""

    def __init__(self, task_id: str, entries: Sequence[Entry]) -> None:
        self.task_id = task_id
        self.events: list[TimelineEntry] = []
        self.attempts: dict[tuple[str, str], AttemptSpan] = {}  # by run and attempt
        self.plans: list[tuple[float, RouteDecision]] = []  # each with its time
        self._outcomes: defaultdict[str, Outcomes] = defaultdict(Outcomes)  # by run
        self._estimates: dict[tuple[str, str], StepEstimate] = {}
        self._traced: list[
            tuple[TimelineEntry, ShownPlan]
        ] = []  # until a run says what became of them
        self._now_ms = 0.0
        self._whys: dict[str | None, str] = {}  # by decision id
        self._worked: tuple[str, ...] = ()  # the team of the last outcome, outside a run
        self._latest: ShownPlan | None = None
        self._stops: dict[str | None, Record] = {}  # by the attempt that waits, or None for the run
        times = (entry.record["at_ms"] for entry in entries if is_logged_by_run(entry.record))
        self._run_began_ms = next(times, None)
        self._origins_ms: dict[str, float] = {}  # by run, the time on its clock that counts as 0
        for entry in entries:
            if self._run_began_ms is None:
                self._reach(entry.written_ms - entries[0].written_ms)
            self._read(entry)

    def add_commands(self, inbox: Sequence[tuple[Command, bool]]) -> None:
        """Those that no record tells of, since they are unread or their run keeps no log here."""
        records = [record for event in self.events for record in event.records]
        logged = [(record.get("by"), record.get("asked_ms")) for record in records]
        for command, is_unread in inbox:
            if is_unread or (command.by, command.asked_ms) not in logged:
                at_ms = round(command.asked_ms or 0)
                earlier = [n for n, e in enumerate(self.events, 1) if e.written_ms <= at_ms]
                place = len(self.events) if is_unread else max(earlier, default=0)
                elapsed_ms = self.events[place - 1].elapsed_ms if place else 0.0
                summary = unlogged_command(command, is_unread)
                self.events.insert(place, TimelineEntry(elapsed_ms, at_ms, "command", summary))

    @property
    def title(self) -> str:
        return f"Task {self.task_id}, from {moment(self.events[0].written_ms)} UTC"

    @property
    def stopped_by(self) -> Record | None:
        """The record by which the task is now blocked, canceled or waiting, if it is."""
        return self._stops.get(None) or next(iter(self._stops.values()), None)

    def why(self) -> str:
        """Why the task went to the agent that finished it, or that had it last."""
        plan = self._outcomes[next(reversed(self._origins_ms), "")].decisive or self._latest
        if plan is None:
            return "No agent was chosen."
        # A plan that was held for approval has its trace under its first record.
        why = plan.details.get("why") or self._whys.get(plan.decision.decision_id or "")
        why = why or what_was_chosen(plan.decision)
        if own := plan.details.get("the run's own"):
            return f"{why} {own}"
        if self._run_began_ms is not None and not self.attempts:
            return f"{why} It was not started."
        if self._worked and self._worked != plan.decision.agents:
            return f"{why} That was not acted on: {some(self._worked)} did the work."
        return f"{why} Before that, {plan.after}." if plan.after else why

    def lines(self, brief: bool = False) -> Iterator[str]:
        times = [f"{event.elapsed_ms:,.0f} ms" for event in self.events]
        width, kind_width = max(map(len, times)), max(len(event.kind) for event in self.events)
        for time, event in zip(times, self.events):
            if not (brief and event.is_routine):
                yield printable(f"{time:>{width}}  {event.kind:<{kind_width}}  {event.summary}")
                for label, text in event.details.items():
                    yield printable(f"{'':{width}}    {label:<{_LABEL_WIDTH}}  {text}")

    def _reach(self, elapsed_ms: float) -> None:
        self._now_ms = max(self._now_ms, elapsed_ms)

    def _add(
        self, kind: str, summary: str, entry: Entry, details: Details | None = None
    ) -> TimelineEntry:
        event = TimelineEntry(
            self._now_ms, entry.written_ms, kind, summary, details or {}, [entry.record]
        )
        self.events.append(event)
        return event

    def _read(self, entry: Entry) -> None:
        record = entry.record
        if trace := entry.trace():
            self._reach(trace.state.elapsed_ms)
            details = reasoning(trace, record["counts"])
            self._traced.append(self._decision(trace.selected, entry, details, trace.state.spent))
        elif isinstance(update := entry.change(), Update):
            if update.lessons:
                self._add("learned", "; ".join(map(_learned, update.lessons)), entry)
            # A run's own records have already told how it ended.
            is_untold = update.lessons or self._run_began_ms is None
            if (seen := update.example) and (is_untold or seen.former_success is not None):
                self._outcome(seen, update, entry)
        elif record.get("kind") not in OWN_KINDS or record["kind"] == NO_ROUTE:
            try:
                self._logged(entry)
            except (AttributeError, KeyError, TypeError, ValueError):  # the caller's own record
                fields = (f"{key}={value}" for key, value in record.items() if key != "task_id")
                self._add("note", ", ".join(fields), entry)

    def _decision(
        self, decision: RouteDecision, entry: Entry, details: Details, spent: float | None = None
    ) -> tuple[TimelineEntry, ShownPlan]:
        event = self._add("decision", decision.explanation, entry, details | forecast(decision))
        self.plans.append((self._now_ms, decision))
        plan = self._latest = ShownPlan(decision, event.details, self._now_ms, spent)
        if "why" in details:
            self._whys[decision.decision_id] = details["why"]
        return event, self._outcomes[""].proposed(plan)

    def _outcome(self, seen: Example, update: Update, entry: Entry) -> None:
        summary = f"score {seen.success:.0%} for {', '.join(seen.team)}"
        self._add("outcome", f"{summary}, against a forecast of {seen.forecast:.0%}", entry)
        if update.run_id is None and self._run_began_ms is None:
            self._worked = seen.team
        if seen.former_success is None or self._run_began_ms is None:
            self._outcomes[""].recorded(update.decision_id, seen)

    def _follow_clock(self, entry: Entry) -> None:
        """A later run of the task goes on from here, even if its clock begins again."""
        run_id, at_ms = _run_of(entry.record), entry.record["at_ms"]
        if run_id not in self._origins_ms:
            began_ms = self._run_began_ms or 0.0
            is_first = not self._origins_ms
            self._origins_ms[run_id] = began_ms if is_first else min(began_ms, at_ms - self._now_ms)
        self._reach(at_ms - self._origins_ms[run_id])

    def _logged(self, entry: Entry) -> None:
        record, kind = entry.record, entry.record["kind"]
        if kind != NO_ROUTE and record["at_ms"] is not None:  # None before the first `advance`
            self._follow_clock(entry)
        if kind == NO_ROUTE:
            details = exclusions(record["excluded_agents"], record["counts"])
            self._add("no route", str(record["reason"]), entry, details)
        elif kind == "decision":
            self._run_decision(entry)
        elif kind in COMMAND_RECORDS:
            self._add(kind, logged_command(record), entry)
        elif kind in ("blocked", "canceled"):
            self._add(kind, str(record["reason"]), entry)
        elif kind == "done":
            self._add(kind, _figures(record, ("score", "spent")), entry)
            self._outcomes[_run_of(record)].done(record["score"], record["spent"], self._now_ms)
        elif kind == "steps_added":
            self._add("steps added", some(record["steps"]), entry)
        elif kind == "verdict":
            summary = f"{record['requirement']}: {_figures(record, ['score'])}"
            self._add(kind, summary + ", from an audit" * bool(record.get("audit")), entry)
        else:
            self._attempt(str(kind), record["attempt_id"], entry)
        self._track_stops(record)

    def _track_stops(self, record: Record) -> None:
        kind = record["kind"]
        if kind in ("blocked", "canceled") or record.get("status") == "held":
            self._stops[None] = record
        elif kind == "waiting" and not record.get("late"):
            self._stops[record["attempt_id"]] = record
        elif kind in _RESUMING and not record.get("late"):
            step = record.get("requirement")
            self._stops = {
                attempt_id: stop
                for attempt_id, stop in self._stops.items()
                if _still_stands(stop, kind, step)
            }

    def _run_decision(self, entry: Entry) -> None:
        record, traced = entry.record, None
        decision = RouteDecision.from_dict(record["decision"])
        for event, plan in self._traced:
            event.details["status"] = "set aside"
            traced = (event, plan) if plan.is_of(decision) else traced
        self._traced.clear()
        if traced:
            traced[0].records.append(record)
        # With no trace, it was routed with no journal, or it is the run's own plan.
        event, plan = traced or self._decision(decision, entry, {})
        event.details["status"] = str(record["status"])
        if record.get("replaces"):
            event.details["the run's own"] = str(record["because"])
        if record["status"] in ("applied", "unchanged"):
            self._outcomes[_run_of(record)].adopted(plan)

    def _attempt(self, kind: str, attempt_id: str, entry: Entry) -> None:
        record, run_id = entry.record, _run_of(entry.record)
        key, outcomes = (run_id, attempt_id), self._outcomes[run_id]
        if kind == "start":
            self._estimates[key] = StepEstimate.from_dict(record["estimate"])
            agent_id, step = str(record["agent_id"]), str(record["requirement"])
            self.attempts[key] = AttemptSpan(agent_id, step, self._now_ms, self._now_ms)
            outcomes.started(attempt_id, record.get("decision_id"))
        span, expected, details = self.attempts[key], self._estimates[key], {}
        facts = [_figures(record, ("fraction", "quality", "score", "cost")), record.get("reason")]
        if record.get("late"):
            facts.append("late, so only its cost counts")
        else:
            span.end_ms = self._now_ms
            if kind in ENDINGS:
                span.fate = _FATES.get(ending_of(record), "failed")
                took = f"{span.fate} after {span.end_ms - span.start_ms:,.0f} ms"
                if (score := number_in(record, "score")) is not None:
                    took += f", with score {score:.0%}"
                details = {"forecast": _expectation(expected), "outcome": took}
                if span.fate != "completed":
                    outcomes.fell_through(attempt_id, span.step, span.agent_id, took)
        if kind == "resent":
            facts.append("sent again after a worker died, so it may be charged twice")
        if record.get("repeated") and (kind == "resent" or kind in ENDINGS):
            details["possible repeat"] = f"cost {record['repeated']:.3g}"
        if record.get("cause", "work") != "work":
            facts.append(f"its cause is {record['cause']!r}")
        number = list(self._origins_ms).index(run_id) + 1
        name = attempt_id if number == 1 else f"{attempt_id} of run {number}"
        parts = [f"{span.step} by {span.agent_id} ({name})", *filter(None, facts)]
        self._add(kind, ": ".join(parts), entry, details)


def _still_stands(stop: Record, kind: str, step: object) -> bool:
    """After a record of this kind about this step. Other steps go on during a wait."""
    if stop["kind"] == "waiting":
        return kind != "done" and stop["requirement"] != step
    return kind not in ("approval", "retry", "start", "done")


def _run_of(record: Record) -> str:
    return str(record.get("run_id") or "")


def _figures(record: Record, names: Sequence[str]) -> str:
    return ", ".join(f"{name} {record[name]:.3g}" for name in names if record.get(name) is not None)


def _expectation(step: StepEstimate) -> str:
    return f"quality {step.quality:.2f}, cost {step.cost:.3g}, {step.latency_ms:,.0f} ms"


def _learned(observation: StoredObservation) -> str:
    scores = ("claimed", observation.claim), ("scored", observation.score)
    facts = [f"{name} {score:.2f}" for name, score in scores if score is not None]
    for name, bill in (("cost", observation.cost), ("time", observation.latency)):
        if bill and bill.ratio is not None:
            facts.append(f"{name} {bill.ratio:.3g} x its quote")
    revised = ", in place of the earlier figure" if observation.is_revision else ""
    return f"{observation.agent_id} on {observation.skill} {', '.join(facts)}{revised}"
