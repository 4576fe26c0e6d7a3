"""The params of each request of one attempt, and the form in which an attempt is stored."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from sprix_sage import InputError, Start
from sprix_sage.model import checks
from sprix_sage.model.fields import Count, Id
from sprix_sage.model.stored import Body, Format, Upgrade
from sprix_sage.model.value import Json, Value

from ..cards.interfaces import major_minor
from ..cards.profile import AgentCardProfile
from .modes import Fit, readable
from .prompts import prompt_parts
from .remote import RemoteTask
from .requests import about, configuration, dialect_of, handed_over, user_message
from .responses import INTERRUPTED


def _to_version_2(body: Body) -> Body:
    """What the agent made now has a place of its own, beside what it said."""
    remote = dict(body["remote"])
    content = {"artifacts": remote.pop("artifacts"), "chunks": remote.pop("chunks")}
    said = [{"text": remote["status_text"]}] if remote["status_text"] else []
    return body | {"remote": remote | {"content": content | {"said": said}}}


_ADDED_IN_2 = ("known", "cause", "is_billed", "answer", "echoes", "has_replied")
_FORMAT = Format(
    "sprix-sage-router/exchange",
    {
        2: Upgrade((*_ADDED_IN_2, "output_modes", "previous"), _to_version_2),
        3: Upgrade(("run_id", "continues")),
    },
)


def check_protocol(value: Any, field: str) -> str:
    return dialect_of(major_minor(value, field)) or checks.refuse(field, "0.2, 0.3 or 1.x", value)


@dataclass(slots=True)
class Conversation(Value):
    """What it needs of the card is copied, since a card can change."""

    start: Start
    skill_id: Id
    protocol: Annotated[str, check_protocol]
    tenant: Id | None
    remote: RemoteTask
    replies: Count = 0
    cancel_asked: bool = False
    continues: str | None = None  # the context of an earlier step at this agent

    def _reconcile(self) -> None:
        if self.remote.attempt_id != self.start.attempt_id:
            checks.refuse("attempt_id", repr(self.start.attempt_id), self.remote.attempt_id)

    @classmethod
    def begin(
        cls, start: Start, profile: AgentCardProfile, protocol: str, tenant: str | None
    ) -> "Conversation":
        checks.known([start.skill], profile.skill_ids, "start", "skill")
        skill_id = profile.skill_ids[start.skill]
        return cls(start, skill_id, protocol, tenant, RemoteTask(start.attempt_id))

    def request(
        self, prompt: list[Json], modes: Collection[str], fit: Fit, waits: bool = True
    ) -> Json:
        """The first send, with what is handed over fitted to the agent's input modes."""
        parts = [*(_fitted(part, modes) for part in prompt), *handed_over(self.start, modes, fit)]
        message = user_message(self.protocol, self.start, 0, parts)
        message |= {"contextId": self.continues} if self.continues else {}
        return self._send(message | {"metadata": about(self.start, self.skill_id)}, waits)

    def give_answer(self, text: Any) -> None:
        self.give_parts(prompt_parts(text, "text"))

    def give_parts(self, parts: list[Json]) -> None:
        """Keep an answer until the agent accepts it. Given twice, it is still one message."""
        remote = self.remote
        if remote.state not in INTERRUPTED:
            raise InputError(
                f"attempt {remote.attempt_id!r} awaits no reply: its state is {remote.state.value}"
            )
        self.replies += parts != remote.answer
        remote.answer = parts

    def reply(self, waits: bool = True) -> Json:
        """The send of the answer, in the form in which it was given, whatever the card lists."""
        remote = self.remote
        parts = checks.json_value(remote.answer, "answer")
        message = user_message(self.protocol, self.start, self.replies, parts)
        context = {"contextId": remote.context_id} if remote.context_id else {}
        return self._send(message | {"taskId": remote.task_id} | context, waits)

    def about_task(self) -> Json:
        """A get or a cancel."""
        return self._params(id=self.remote.task_id)

    def poll(self) -> Json:
        """A get without the history, which would bring the whole prompt back each time."""
        return self._params(id=self.remote.task_id, historyLength=0)

    def stored(self) -> Json:
        return _FORMAT.stamp(self.to_dict())

    @classmethod
    def read(cls, saved: Mapping[str, Any]) -> "Conversation":
        return _FORMAT.read(cls, saved, "saved exchange")

    def _send(self, message: Json, waits: bool) -> Json:
        wanted = self.start.output_modes
        return self._params(message=message) | configuration(self.protocol, wanted, waits)

    def _params(self, **params: Any) -> Json:
        return ({"tenant": self.tenant} if self.tenant else {}) | params


def _fitted(part: Json, modes: Collection[str]) -> Json:
    """The caller's own words are never refused: many cards list JSON alone, and still take text."""
    return part if "text" in part else readable(part, modes) or part
