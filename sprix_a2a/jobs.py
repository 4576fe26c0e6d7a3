"""A task as a queue's job: a journal knows it by its id, however often it is handed out."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from sprix_sage import InputError, Journal, Task

from .wire.parts import Json, part_of

Log = Callable[[Json], object]


def digest_of(prompt: Any) -> str:
    """What tells one prompt from another. Of a function, only that it is one can be known."""
    if callable(prompt):
        return "function"
    return hashlib.sha256(
        json.dumps(part_of(prompt, "prompt"), sort_keys=True).encode()
    ).hexdigest()


def require_same(saved: Mapping[str, Any], task: Task, request: str) -> None:
    stored = Task.from_dict(saved.get("run", saved)["task"])
    steps = tuple(stored.requirements)[: len(task.requirements)]  # its run may have added more
    is_same_task = replace(stored, requirements=steps) == task
    if not is_same_task or saved.get("request") not in (None, request):
        raise InputError(
            f"the journal holds a run of {task.task_id!r} with another "
            f"{'prompt' if is_same_task else 'task'}; give new work an id of its own"
        )


def logging_to(journal: Journal, log: Log | None) -> Log:
    if log is None or log == journal.append:
        return journal.append

    def both(record: Json) -> None:
        log(record)  # first, since a record whose writing fails is given again
        journal.append(record)

    vars(both)["blocks"] = True
    return both
