"""A task as a queue's job: a journal knows it by its id, however often it is handed out."""

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any

from sprix_sage import InputError, Journal, Task, TaskRun
from sprix_sage.model.value import Json, amended

from ..wire.prompts import prompt_parts

# A worker that is sending may well be alive, and to take its run now would send a message twice.
# It gets the time of one slow network call, and is looked at a few times a second.
_GRACE_S, _LOOK_EVERY_S = 5.0, 0.1


class Jobs:
    """The task ids that one dispatcher is at. It may be used from several event loops."""

    def __init__(self) -> None:
        self._turns: dict[tuple[Journal, str], object] = {}

    @asynccontextmanager
    async def turn(self, journal: Journal, task_id: str) -> AsyncIterator[None]:
        key, mine = (journal, task_id), object()
        while self._turns.setdefault(key, mine) is not mine:
            await asyncio.sleep(_LOOK_EVERY_S)
        try:
            yield
        finally:
            del self._turns[key]


async def find(
    journal: Journal, new: TaskRun, request: str, hooks: Mapping[str, Any]
) -> Json | None:
    """The saved run of a new run's task, taken from its worker unless nothing is left to do."""
    task, gives_up_s = new.task, time.monotonic() + _GRACE_S
    # A new run reads the journal before it decides. That read shares this trip to a thread.
    with new.attended(lambda: None) as next_write:
        new.advance(time.time() * 1000)
        first_read = next_write()

    def look() -> tuple[Json | None, bool]:
        """The save, and whether to look again."""
        if saved := journal.saved_run(task.task_id):
            _require_same(saved, task, request)  # first, so that a mistaken call disturbs nobody
            if is_closed(saved):
                return saved, False
            _require_hooks(saved, hooks)
            if _is_sending(saved) and time.monotonic() < gives_up_s:
                return saved, True
        if saved := journal.take_run(task.task_id):
            _require_same(saved, task, request)
        elif first_read:
            first_read()
        return saved, False

    while (found := await asyncio.to_thread(look))[1]:
        await asyncio.sleep(_LOOK_EVERY_S)
    return found[0]


def _run_in(saved: Mapping[str, Any]) -> Mapping[str, Any]:
    """A user's own scheduler may have kept the run beside its exchanges."""
    run: Mapping[str, Any] = saved.get("run", saved)
    return run


def _is_sending(saved: Mapping[str, Any]) -> bool:
    """Whether a message may be on its way, with its first response still to be saved."""
    return any(
        (each["phase"] == "working" and each.get("checkpoint") is None)
        or (each["phase"] == "waiting" and each.get("is_answered") and each.get("answer") is None)
        for each in saved.get("attempts", ())
    )


@contextmanager
def forgetting(run: TaskRun) -> Iterator[None]:
    """A job that raises gives its caller no run, so nobody else can free that run's slots."""
    try:
        yield
    except (Exception, asyncio.CancelledError):
        run.forget(time.time() * 1000)
        raise


def is_closed(saved: Mapping[str, Any]) -> bool:
    """Whether its run is finished, with no record left to write and no cancel left to send."""
    run = _run_in(saved)
    has_exchanges = any("remote" in (each.get("checkpoint") or ()) for each in run["attempts"])
    owes = run["outbox"]["records"] or run["outbox"]["updates"] or saved.get("exchanges")
    return run["status"] in ("done", "canceled") and not (has_exchanges or owes)


def digest_of(prompt: Any) -> str:
    """What tells one prompt from another. Of a function, only that it is one can be known."""
    if callable(prompt):
        return "function"
    parts = prompt_parts(prompt, "prompt")
    whole = parts[0] if len(parts) == 1 else parts  # one part is as earlier releases stored it
    return hashlib.sha256(json.dumps(whole, sort_keys=True).encode()).hexdigest()


def _require_same(saved: Mapping[str, Any], task: Task, request: str) -> None:
    if saved.get("request") is None and "exchanges" not in saved:
        raise InputError(
            f"the journal holds a run of {task.task_id!r} that no dispatcher saved; "
            "give new work an id of its own"
        )
    stored = Task.from_dict(_run_in(saved)["task"])
    # Its run may have added more steps. Their words come from the prompt, which is compared below.
    steps = tuple(stored.requirements)[: len(task.requirements)]
    steps = tuple(amended(was, words=now.words) for was, now in zip(steps, task.requirements))
    is_same_task = amended(stored, requirements=steps) == task
    if not is_same_task or (saved.get("request") or request) != request:
        raise InputError(
            f"the journal holds a run of {task.task_id!r} with another "
            f"{'prompt' if is_same_task else 'task'}; give new work an id of its own"
        )


def _require_hooks(saved: Mapping[str, Any], hooks: Mapping[str, Any]) -> None:
    task_id, options = _run_in(saved)["task"]["task_id"], _run_in(saved).get("options", {})
    for hook, mark in (("pool", "has_pool"), ("needs_approval", "has_approval")):
        if options.get(mark) and hooks[hook] is None:
            raise InputError(f"the run of {task_id!r} was saved with {hook}, so pass {hook}= again")
