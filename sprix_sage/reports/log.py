"""Reading a run's log records, which lie among the caller's own and may be of any release."""

from collections.abc import Mapping
from typing import Any

from ..model.checks import MAX_AMOUNT

ENDINGS = ("completed", "failed", "cancel")  # of an attempt
RUN_ENDS = ("done", "blocked", "canceled")
# Why a run is blocked or waiting, by its `code`.
CODE_MEANINGS: Mapping[str, str] = {
    "pool": "the pool ran out of money",
    "budget": "the task's own budget was not enough",
    "deadline": "the deadline could not be met",
    "attempts": "a step used all its attempts",
    "refused": "every agent turned a step away",
    "no_agent": "no agent could take a step",
    "unpriced": "only agents with no known cost were left",
    "not_worth_it": "another try would cost more than it gains",
    "rejected": "a person rejected the only plan",
    "approval": "a person must approve a decision",
    "input": "an agent has asked a question",
}
NO_CODE = "unknown"  # stands for that of a record from a release that had none
_OF_A_RUN = ("decision", "start", "progress", *ENDINGS, *RUN_ENDS)


def is_logged_by_run(record: Mapping[str, Any]) -> bool:
    """Whether a run logged it, and it can change that run's status, spend or score."""
    is_known = record.get("kind") in _OF_A_RUN or is_whole_entry(record)
    is_named = is_known and "kind" in record and isinstance(record.get("task_id"), str)
    return is_named and number_in(record, "at_ms") is not None


def is_whole_entry(record: Mapping[str, Any]) -> bool:
    """Whether it has all of its attempt's figures. Those of the first two releases do not."""
    return "run_id" in record and "attempt_id" in record and "spent" in record


def number_in(record: Mapping[str, Any], name: str, default: float | None = None) -> float | None:
    value = record.get(name)
    return float(value) if isinstance(value, (int, float)) and abs(value) <= MAX_AMOUNT else default


def ending_of(record: Mapping[str, Any]) -> str:
    """How an attempt ended. The first release recorded only three ways."""
    older = "completed" if record.get("accepted") else "work"
    return str(record.get("ending", "moved" if record["kind"] == "cancel" else older))
