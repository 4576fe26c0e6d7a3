"""What a dispatcher holds for one run, and how that goes into the run's save.

Each attempt's checkpoint is its conversation with its agent. Once the agent is done, the checkpoint
keeps only the id of that conversation, which a later step may continue.
"""

import asyncio
import inspect
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sprix_sage import InputError, Journal, Start, TaskRun, Waiting
from sprix_sage.model import checks
from sprix_sage.model.errors import TransientError
from sprix_sage.model.value import Json

from ..cards.shapes import json_object
from ..wire.conversation import Conversation
from ..wire.prompts import prompt_parts
from ..wire.reports import METADATA_KEY

Save = Callable[[Json], Any]

_CONTEXT = "context_id"


class Thread(NamedTuple):
    """The conversation in which an agent did a step."""

    agent_id: str
    context_id: str


@dataclass(slots=True)
class RunState:
    conversations: dict[str, Conversation] = field(default_factory=dict)  # by attempt id
    threads: dict[str, Thread] = field(default_factory=dict)  # by step
    revision: int = 0  # of the last save that was given to the caller
    unsent: set[str] = field(default_factory=set)  # attempts whose answer surely has not arrived
    restored: set[str] = field(default_factory=set)  # attempts that another worker may have sent
    prompt: Callable[[Start], Any] | None = None  # the run's own, in place of the dispatcher's
    is_driven: bool = False
    _stages: dict[str, object] = field(default_factory=dict)  # as each checkpoint has it
    _copy_id: str = ""

    @classmethod
    def of(cls, run: TaskRun) -> "RunState":
        """As the run's checkpoints tell it."""
        state, saved = cls(), run.to_dict()
        state.revision = saved["revision"]
        state.restored = {start.attempt_id for start in run.open_attempts}
        for attempt in (each for each in saved["attempts"] if each["checkpoint"] is not None):
            checkpoint = json_object(attempt["checkpoint"], "checkpoint")
            if _CONTEXT not in checkpoint:
                conversation = state.conversations[attempt["attempt_id"]] = Conversation.read(
                    checkpoint
                )
                state._stages[attempt["attempt_id"]] = _stage_of(conversation)
            else:
                context_id = checks.text(checkpoint[_CONTEXT], _CONTEXT)
                state.threads[attempt["requirement"]] = Thread(attempt["agent_id"], context_id)
        return state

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

    # Checkpoints

    def checkpoint(self, run: TaskRun, conversation: Conversation) -> None:
        """Chunks alone change no checkpoint, since the next worker can ask the agent for those."""
        attempt_id, stage = conversation.start.attempt_id, _stage_of(conversation)
        is_known = conversation.remote.task_id or conversation.remote.is_settled
        if is_known and attempt_id in self.conversations and self._stages.get(attempt_id) != stage:
            self._stages[attempt_id] = stage
            run.set_checkpoint(attempt_id, conversation.stored())

    def close(self, run: TaskRun, conversation: Conversation, has_result: bool = False) -> None:
        """There is nothing more to ask of the agent, or to cancel."""
        start, remote = conversation.start, conversation.remote
        if self.conversations.pop(start.attempt_id, None) is None:
            return
        self._stages.pop(start.attempt_id, None)
        context_id, checkpoint = remote.context_id, None
        if has_result:
            self.threads.pop(start.requirement, None)
        if has_result and context_id and context_id == remote.content.secrets.data(context_id):
            self.threads[start.requirement] = Thread(start.agent_id, context_id)
            checkpoint = {_CONTEXT: context_id}
        run.set_checkpoint(start.attempt_id, checkpoint)

    def take_answer(self, run: TaskRun, attempt_id: str) -> bool:
        """Move an answer from the run to the attempt's conversation, if there is one to send."""
        answer, conversation = run.answers.get(attempt_id), self.conversations.get(attempt_id)
        if answer is None or conversation is None:
            return False
        refusal = None
        try:
            conversation.give_parts(_parts_in(answer))
        except InputError as error:  # it came through a journal, which knows nothing of A2A
            refusal = error
        self._stages[attempt_id] = _stage_of(conversation)
        run.take_answer(attempt_id, conversation.stored())
        if refusal and attempt_id in run.waiting_attempts:
            reason = f"{conversation.remote.reason()} (the answer was not accepted: {refusal})"
            run.report(Waiting(attempt_id, reason), time.time() * 1000)
        return refusal is None

    def save_of(self, run: TaskRun, revision: int, shared: bool = False) -> Json:
        """A store can tell a stale worker only if each save's revision is one more than the last.

        Two workers that restore one run must not save the same data either, so each has an id.
        """
        saved = run.to_dict(shared=shared)
        if run.is_attached:  # its journal tells stale workers by other means
            return saved
        self._copy_id = self._copy_id or uuid.uuid4().hex
        return type(saved)(saved | {"revision": revision, "saved_by": self._copy_id})


def as_answer(text: Any) -> Json:
    """An answer as JSON data that a run can keep, whatever files it has."""
    return {METADATA_KEY: prompt_parts(text, "text")}


def _parts_in(answer: Any) -> list[Json]:
    is_parts = isinstance(answer, Mapping) and answer.keys() == {METADATA_KEY}
    if is_parts:
        return list(
            checks.each(lambda part, name: dict(json_object(part, name)))(
                answer[METADATA_KEY], "answer"
            )
        )
    return prompt_parts(answer, "the answer")


def _stage_of(conversation: Conversation) -> object:
    remote = conversation.remote
    question = remote.status_text if remote.is_waiting else None
    progress = remote.is_settled, remote.is_waiting, question, bool(remote.answer)
    return remote.task_id, conversation.replies, progress


def journal_of(save: Save | None) -> Journal | None:
    """The journal whose `save_run` this is."""
    owner = save.__self__ if inspect.ismethod(save) else None
    return owner if isinstance(owner, Journal) and save == owner.save_run else None


class Saver:
    """Calls the user's `save`, one call at a time, and never again once it has failed for good."""

    def __init__(self, run: TaskRun, state: RunState, save: Save) -> None:
        self._run, self._state, self._save = run, state, save
        self._is_journal = (
            journal_of(save) is not None
        )  # which waits, and changes nothing in a save
        self._turn = asyncio.Lock()
        self._in_doubt: Json | None = None  # it met an outage, which may have come after the commit
        self.error: Exception | None = None

    async def save(self) -> None:
        # A save that is cut short may still be stored, and its revision would be used twice.
        outage = await asyncio.shield(self._save_in_turn())
        if error := self.error or outage:
            raise error

    async def _save_in_turn(self) -> Exception | None:
        async with self._turn:
            if self.error:
                return None
            try:
                if self._in_doubt:  # a store takes the same save twice, but no other in its place
                    await self._store(self._in_doubt)
                revision = self._state.revision + 1
                await self._store(self._state.save_of(self._run, revision, self._is_journal))
            except TransientError as error:
                return error
            except Exception as error:
                self.error = error
            return None

    async def _store(self, saved: Json) -> None:
        self._in_doubt, revision = saved, saved["revision"]
        result = asyncio.to_thread(self._save, saved) if self._is_journal else self._save(saved)
        if inspect.isawaitable(result):
            await result
        # A refused revision is never passed, so a stale worker stays stale.
        self._in_doubt, self._state.revision = None, max(self._state.revision, revision)
