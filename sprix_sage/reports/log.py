"""Reading a run's log records, which lie among the caller's own and may be of any release."""

from collections.abc import Mapping
from typing import Any

from ..journal.logged import is_whole_entry, number_in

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


def ending_of(record: Mapping[str, Any]) -> str:
    """How an attempt ended. The first release recorded only three ways."""
    older = "completed" if record.get("accepted") else "work"
    return str(record.get("ending", "moved" if record["kind"] == "cancel" else older))
