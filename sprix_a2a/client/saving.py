"""What a dispatcher holds for one run, and the form in which the two are saved together."""

import asyncio
import inspect
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sprix_sage import InputError, Start, TaskRun
from sprix_sage.model import checks
from sprix_sage.model.errors import TransientError
from sprix_sage.model.stored import Format, Upgrade
from sprix_sage.model.unchanging import Saves
from sprix_sage.model.value import Json, to_json

from ..cards.shapes import json_object
from ..wire.conversation import Conversation

Save = Callable[[Json], Any]

FINISHED = "done", "canceled"

_FORMAT = Format("sprix-sage-router/dispatch", {2: Upgrade()})

# Between tries at a store that is down: soon enough, and no burden on one that is coming back.
_OUTAGE_S = 0.5
# Enough for a database to restart or fail over. After that, the caller had better be told.
_LONGEST_OUTAGE_S = 300.0


class Thread(NamedTuple):
    """The conversation in which an agent did a step."""

    agent_id: str
    context_id: str


def _check_thread(value: Any, field: str) -> Thread:
    fields = json_object(value, field)
    return Thread(*(checks.text(fields.get(name), f"{field}.{name}") for name in Thread._fields))


@dataclass(slots=True)
class RunState:
    conversations: dict[str, Conversation] = field(default_factory=dict)  # by attempt id
    revision: int = 0  # of the last save
    threads: dict[str, Thread] = field(default_factory=dict)  # by step
    request: str | None = None  # a digest of the prompt that `Dispatcher.run` was given
    # Two workers that restore one run must never save the same data, or a store could not tell.
    writer: str = field(default_factory=lambda: uuid.uuid4().hex)
    unsent: set[str] = field(default_factory=set)  # attempts whose answer surely has not arrived
    restored: set[str] = field(default_factory=set)  # attempts that another worker may have sent
    prompt: Callable[[Start], Any] | None = None  # the run's own, in place of the dispatcher's
    is_driven: bool = False
    is_at_work: bool = False  # from a drive's first save until just before its last
    _saves: Saves = field(default_factory=Saves)

    def conversation_of(self, attempt_id: str) -> Conversation:
        if attempt_id not in self.conversations:
            raise InputError(
                f"this dispatcher has no exchange for the attempt {attempt_id!r}; "
                "open a saved run with Dispatcher.restore"
            )
        return self.conversations[attempt_id]

    def context_for(self, start: Start) -> str | None:
        """That of the first dependency, by name, that this agent did."""
        threads = filter(None, map(self.threads.get, sorted(start.inputs)))
        return next((each.context_id for each in threads if each.agent_id == start.agent_id), None)

    def note_result(self, conversation: Conversation) -> None:
        start, context_id = conversation.start, conversation.remote.context_id
        self.threads.pop(start.requirement, None)
        if context_id and context_id == conversation.remote.content.secrets.data(context_id):
            self.threads[start.requirement] = Thread(start.agent_id, context_id)

    def stored(self, run: TaskRun, revision: int, is_only_read: bool = False) -> Json:
        """If it `is_only_read`, it shares with the last save all that has not changed."""
        head = {"task_id": run.task.task_id, "status": run.status}
        exchanges = [conversation.stored() for conversation in self.conversations.values()]
        body = {"revision": revision, "writer": self.writer, "exchanges": exchanges}
        threads = self._saves.json_of(self.threads) if is_only_read else to_json(self.threads)
        body |= {"threads": threads, "request": self.request, "is_midway": self._is_midway(run)}
        return _FORMAT.stamp(head | body | {"run": run.to_dict(shared=is_only_read)})

    def _is_midway(self, run: TaskRun) -> bool:
        """Whether a send awaits its first response, or a finished run its last records."""
        talks = (self.conversations.get(start.attempt_id) for start in run.open_attempts)
        is_sending = any(not (talk and talk.remote.task_id) for talk in talks)
        return self.is_at_work and (is_sending or run.status in FINISHED)

    @classmethod
    def read(cls, saved: Mapping[str, Any]) -> tuple["RunState", Mapping[str, Any]]:
        """The state and the saved run. With no format, it is what a user's own scheduler kept."""
        body = json_object(saved, "the saved run")
        if "format" in body:
            body = _FORMAT.open(body, "saved run")
        run = json_object(body.get("run"), "run")
        exchanges = checks.each(lambda e, _: Conversation.read(e))(
            body.get("exchanges"), "exchanges"
        )
        revision = checks.count(body.get("revision", run.get("revision", 0)), "revision")
        threads = dict(checks.mapping(_check_thread)(body.get("threads", {}), "threads"))
        request = checks.optional(checks.text)(body.get("request"), "request")
        conversations = {each.start.attempt_id: each for each in exchanges}
        return cls(conversations, revision, threads, request), run


def is_transient(error: Exception) -> bool:
    """Whether it comes from a store that is down, and not from one that has refused the save."""
    return isinstance(error, TransientError)


class Saver:
    """Calls the user's `save`, one call at a time, and never again once it has failed for good."""

    def __init__(self, run: TaskRun, state: RunState, save: Save | None) -> None:
        self._run, self._state, self._save = run, state, save
        self._turn = asyncio.Lock()
        self._in_doubt: Json | None = None  # it met an outage, which may have come after the commit
        self.error: Exception | None = None

    async def save(self) -> None:
        # A save that is cut short may still be stored, and its revision would be used twice.
        outage = await asyncio.shield(self._save_in_turn(self._save)) if self._save else None
        if error := self.error or outage:
            raise error

    async def retry(self) -> None:
        """Save, and wait out an outage to do so."""
        gives_up_s = time.monotonic() + _LONGEST_OUTAGE_S
        while True:
            try:
                return await self.save()
            except Exception as error:
                if self.error or time.monotonic() > gives_up_s:
                    self.error = error
                    raise
            await asyncio.sleep(_OUTAGE_S)

    async def _save_in_turn(self, save: Save) -> Exception | None:
        async with self._turn:
            if self.error:
                return None
            try:
                if self._in_doubt:  # a store takes the same save twice, but no other in its place
                    await self._store(save, self._in_doubt)
                is_only_read = getattr(save, "only_reads", False)
                revision = self._state.revision + 1
                await self._store(save, self._state.stored(self._run, revision, is_only_read))
            except Exception as error:
                if is_transient(error):
                    return error
                self.error = error
            return None

    async def _store(self, save: Save, saved: Json) -> None:
        self._in_doubt, revision = saved, saved["revision"]
        result = asyncio.to_thread(save, saved) if getattr(save, "blocks", False) else save(saved)
        if inspect.isawaitable(result):
            await result
        # A refused revision is never passed, so a stale worker stays stale.
        self._in_doubt, self._state.revision = None, max(self._state.revision, revision)
