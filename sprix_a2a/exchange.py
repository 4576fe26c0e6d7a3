"""One attempt at one agent: the requests to send, and what the responses mean to the run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from sprix_sage.model import checks
from sprix_sage.model.errors import InputError
from sprix_sage.model.fields import Count, Id
from sprix_sage.model.stored import Format
from sprix_sage.model.value import Value, nested
from sprix_sage.running.actions import Start
from sprix_sage.running.events import Event

from .cards.interfaces import major_minor
from .cards.profile import AgentCardProfile
from .remote import RemoteTask
from .wire.parts import Json
from .wire.reports import METADATA_KEY
from .wire.requests import CURRENT, LEGACY, dialect_of, handed_over, user_message
from .wire.responses import INTERRUPTED, TERMINAL, read_response

_FORMAT = Format("sprix-sage-router/exchange")


def _check_protocol(value: Any, field: str) -> str:
    return dialect_of(major_minor(value, field)) or checks.refuse(field, "0.2, 0.3 or 1.x", value)


@dataclass(slots=True)
class _Memory(Value):
    """An exchange's saved form. What it needs of the card is copied, since a card can change."""

    start: Start
    skill_id: Id
    protocol: Annotated[str, _check_protocol]
    tenant: Id | None
    remote: RemoteTask
    replies: Count = 0
    cancel_asked: bool = False

    def _reconcile(self) -> None:
        if self.remote.attempt_id != self.start.attempt_id:
            checks.refuse("attempt_id", repr(self.start.attempt_id), self.remote.attempt_id)


class Exchange:
    """Builds the `params` of each request, and turns responses into events for `TaskRun.report`.

    `protocol` is the version to write, by default the card's. Responses may be of either version.
    """

    def __init__(self, start: Start, profile: AgentCardProfile, protocol: str | None = None):
        start = nested(Start)(start, "start")
        profile = _profile_for(start, profile)
        checks.known([start.skill], profile.skill_ids, "start", "skill")
        protocol, tenant = _choose(profile, checks.optional(_check_protocol)(protocol, "protocol"))
        skill_id = profile.skill_ids[start.skill]
        self._memory = _Memory(start, skill_id, protocol, tenant, RemoteTask(start.attempt_id))

    def request(self, text: str) -> dict[str, Any]:
        """The params of the send that starts the work, with inputs and partial work as parts."""
        start = self._memory.start
        message = self._message(0, text, *handed_over(start))
        about = {"skill": self._memory.skill_id, "step": start.requirement}
        message["metadata"] = {METADATA_KEY: about | {"attempt": start.attempt_id}}
        return self._params(message=message)

    def feed(self, response: Mapping[str, Any]) -> tuple[Event, ...]:
        """The events in a JSON-RPC response or its result. A malformed one changes nothing."""
        return self._memory.remote.hear(read_response(response))

    def reply(self, text: str) -> dict[str, Any]:
        """The params of the send that answers a task which is waiting for input or access."""
        memory, remote = self._memory, self._memory.remote
        if remote.state not in INTERRUPTED:
            raise InputError(
                f"attempt {remote.attempt_id!r} awaits no reply: its state is {remote.state.value}"
            )
        message = self._message(memory.replies + 1, text) | {"taskId": remote.task_id}
        if remote.context_id:
            message["contextId"] = remote.context_id
        memory.replies += 1
        return self._params(message=message)

    def get_request(self) -> dict[str, Any] | None:
        """The params of a get or a re-attach, or None while the remote task's id is unknown."""
        task_id = self._memory.remote.task_id
        return self._params(id=task_id) if task_id else None

    def cancel_request(self) -> dict[str, Any] | None:
        """The params of a cancel, or None if it is too late or the id is still unknown.

        In that last case `cancel_pending` is true: ask again after the next `feed`.
        """
        self._memory.cancel_asked = True
        return None if self.settled else self.get_request()

    @property
    def cancel_pending(self) -> bool:
        return self._memory.cancel_asked and not self.settled

    @property
    def settled(self) -> bool:
        """Whether the attempt has a result. The end of a stream is none."""
        return self._memory.remote.state in TERMINAL

    @property
    def protocol(self) -> str:
        """The version in which requests are written: "0.3" or "1.0"."""
        return self._memory.protocol

    def to_dict(self) -> dict[str, Any]:
        """The whole exchange, inputs and artifacts included, as strict JSON data."""
        return _FORMAT.stamp(self._memory.to_dict())

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], profile: AgentCardProfile) -> "Exchange":
        exchange = cls.__new__(cls)
        exchange._memory = _FORMAT.read(_Memory, saved, "saved exchange")
        _profile_for(exchange._memory.start, profile)
        return exchange

    def _message(self, turn: int, text: str, *others: Json) -> Json:
        parts = [{"text": checks.text(text, "text")}, *others]
        return user_message(self.protocol, self._memory.start.attempt_id, turn, parts)

    def _params(self, **params: Any) -> dict[str, Any]:
        tenant = {"tenant": self._memory.tenant} if self._memory.tenant else {}
        return tenant | params


def _profile_for(start: Start, profile: AgentCardProfile) -> AgentCardProfile:
    profile = nested(AgentCardProfile)(profile, "profile")
    if profile.agent.agent_id != start.agent_id:
        checks.refuse("profile", f"that of the agent {start.agent_id!r}", profile.agent.agent_id)
    return profile


def _choose(profile: AgentCardProfile, protocol: str | None) -> tuple[str, str | None]:
    """The version and tenant of the best interface that fits, JSON-RPC ones first."""
    for interface in sorted(profile.interfaces, key=lambda each: each.binding != "JSONRPC"):
        dialect = dialect_of(interface.protocol_version)
        if dialect and protocol in (None, dialect):
            return dialect, interface.tenant if dialect == CURRENT else None
    if profile.interfaces and protocol is None:
        raise InputError(
            f"the card of {profile.agent.agent_id!r} offers only protocol "
            f"{profile.interfaces[0].protocol_version}; pass protocol='0.3' or '1.0' to try anyway"
        )
    return protocol or LEGACY, None  # what a server assumes of a client that names no version
