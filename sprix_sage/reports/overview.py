"""What `explain` says first: how a task ended, what it cost, and why it went to its agent."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..journal.logged import AttemptRow
from ..journal.record_table import Entry
from ..model.value import Json
from .figures import amount, duration
from .log import CODE_MEANINGS
from .savings.accounts import RunAccount
from .savings.reading import accounts_in
from .timeline import Timeline


class Overview(NamedTuple):
    """The status, code and score are of the task's latest run. The spend is of all its runs."""

    status: str  # done, blocked, canceled, waiting or open
    code: str | None  # why it is blocked or waiting
    score: float | None
    spend: float | None
    estimated: float  # the part of the spend for which no actual cost was reported
    outcome: str  # this and the next two are sentences
    cost: str
    why: str

    def sentences(self) -> dict[str, str]:
        return {"Outcome": self.outcome, "Cost": self.cost, "Why": self.why}


def overview_of(
    timeline: Timeline, entries: Sequence[Entry], rows: Sequence[AttemptRow]
) -> Overview:
    runs = list(accounts_in(entries, rows, Counter(), 0))
    costs = [run.spend for run in runs if run.spend is not None]
    spend, estimated = sum(costs) if costs else None, sum(run.estimated for run in runs)
    stop = timeline.stopped_by or {}
    status, score = (runs[-1].status, runs[-1].score) if runs else ("open", None)
    if stop:
        status = stop["kind"] if stop["kind"] in ("blocked", "canceled") else "waiting"
    elif status != "done":  # even if it was blocked, since it has been told to go on
        status, score = "open", None
    if status == "done":
        judged = "and not judged" if score is None else f"with a score of {score:.0%}"
        outcome = f"Done in {duration(runs[-1].time_ms)}, {judged}."
    else:
        outcome = _unfinished(status, stop)
    cost = _cost(spend, estimated, runs)
    return Overview(status, _code(stop), score, spend, estimated, outcome, cost, timeline.why())


def _code(stop: Json) -> str | None:
    """Earlier releases recorded none, but a wait shows its own."""
    code = stop.get("code") or {"decision": "approval", "waiting": "input"}.get(
        stop.get("kind", "")
    )
    return str(code) if code else None


def _unfinished(status: str, stop: Json) -> str:
    if status == "open":
        return "Still open, or no outcome was recorded."
    code, reason = _code(stop), stop.get("reason")
    meaning = CODE_MEANINGS.get(code or "")
    if code == "pool" and stop.get("pool"):
        meaning = f"the pool {stop['pool']} ran out of money"
    cause = f"{meaning} ({reason})" if meaning and reason else meaning or reason
    return f"{status.capitalize()}: {cause}." if cause else f"{status.capitalize()}."


def _cost(spend: float | None, estimated: float, runs: Sequence[RunAccount]) -> str:
    attempts = sum(len(turns) for run in runs for turns in run.turns)
    if spend is None:
        return "No cost is on record." if attempts else "Nothing was started, so nothing was spent."
    words = f"{amount(spend)} in all"
    if attempts:
        words += f", for {attempts:,} attempt{'s' * (attempts > 1)}"
    if len(runs) > 1:
        words += f" in {len(runs):,} runs"
    if estimated:
        part = "That" if amount(estimated) == amount(spend) else f"Of that, {amount(estimated)}"
        words += f". {part} is an estimate, since no actual cost was reported"
    return f"{words}."
