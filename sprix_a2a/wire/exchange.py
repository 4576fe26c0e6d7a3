"""One attempt at one agent: the requests to send, and what the responses mean to the run."""

from collections.abc import Mapping
from typing import Any

from sprix_sage import InputError, Start
from sprix_sage.model import checks
from sprix_sage.model.value import nested

from ..cards.profile import AgentCardProfile
from .conversation import Conversation, check_protocol
from .modes import relabelled
from .prompts import prompt_parts
from .remote import RunEvent
from .requests import CURRENT, LEGACY, dialect_of
from .responses import read_response


class Exchange:
    """Builds the `params` of each request, and turns responses into events for `TaskRun.report`.

    It is for a scheduler that makes its own calls; `Dispatcher` makes them for you. `protocol` is
    the version to write, by default the card's. Responses may be of either version.
    """

    def __init__(self, start: Start, profile: AgentCardProfile, protocol: str | None = None):
        start = nested(Start)(start, "start")
        profile = _profile_for(start, profile)
        chosen = _choose(profile, checks.optional(check_protocol)(protocol, "protocol"))
        self._conversation = Conversation.begin(start, profile, *chosen)
        self._modes = profile.agent.input_modes.get(start.skill, ())

    def request(self, text: Any) -> dict[str, Any]:
        """The params of the first send: this prompt, the inputs and the partial work."""
        return self._conversation.request(prompt_parts(text, "text"), self._modes, relabelled)

    def feed(self, response: Mapping[str, Any], *, to_send: bool = False) -> tuple[RunEvent, ...]:
        """The events in a JSON-RPC response or its result. A malformed one changes nothing.

        So does one about another task, unless `to_send` says that it came on this attempt's own
        send or stream.
        """
        remote, read = self._conversation.remote, read_response(response)
        # A task that is just as it was may be the answer to a poll, after a send that was lost.
        has_moved = read.kind != "task" or read.timestamp != remote.timestamp
        return remote.handle(read, to_answer=has_moved or to_send, to_send=to_send)

    def reply(self, text: Any) -> dict[str, Any]:
        """The params of the send that answers a task which is waiting for input or access.

        If that send fails, call this again: until it is accepted, an answer keeps its message id.
        """
        self._conversation.give_answer(text)
        return self._conversation.reply()

    def get_request(self) -> dict[str, Any] | None:
        """The params of a get or a re-attach, or None while the remote task's id is unknown."""
        return self._conversation.about_task() if self._conversation.remote.task_id else None

    def cancel_request(self) -> dict[str, Any] | None:
        """The params of a cancel, or None if it is too late or the id is still unknown.

        In that last case `cancel_pending` is true: ask again after the next `feed`.
        """
        self._conversation.cancel_asked = True
        return None if self.settled else self.get_request()

    @property
    def cancel_pending(self) -> bool:
        return self._conversation.cancel_asked and not self.settled

    @property
    def settled(self) -> bool:
        """Whether the attempt has a result. The end of a stream is none."""
        return self._conversation.remote.is_settled

    @property
    def protocol(self) -> str:
        """The version in which requests are written: "0.3" or "1.0"."""
        return self._conversation.protocol

    def to_dict(self) -> dict[str, Any]:
        """The whole exchange, inputs and artifacts included, as strict JSON data."""
        return self._conversation.stored()

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any], profile: AgentCardProfile) -> "Exchange":
        exchange = cls.__new__(cls)
        exchange._conversation = Conversation.read(saved)
        start = exchange._conversation.start
        exchange._modes = _profile_for(start, profile).agent.input_modes.get(start.skill, ())
        return exchange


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
