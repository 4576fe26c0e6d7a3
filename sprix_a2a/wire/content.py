"""What an agent has made and said, assembled from its chunks."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any

from sprix_sage.model import checks
from sprix_sage.model.fields import Count
from sprix_sage.model.value import Json, Value, to_json

from .parts import check_parts, has_content, joined, plain_text, read_artifact
from .responses import Message, Response
from .secrets import Secrets
from .text import TextStream

Parts = Annotated[list[Json], check_parts]

# A task's history repeats old messages. It lags the stream by one or two, never by this many.
_MESSAGES_KNOWN = 16


def _check_artifacts(values: Any, field: str) -> dict[str, Json]:
    artifacts = () if values == {} else checks.each(read_artifact)(values, field)
    return {artifact["artifactId"]: artifact for artifact in artifacts}


def _without_line_end(artifacts: list[Json]) -> list[Json]:
    """Some servers end every answer with a line break, and an exact-match judge would fail them.

    Only a bare answer of one line loses it. Code, a patch or a labelled file may need it.
    """
    match artifacts:
        case [{"parts": [{"text": str(text), **labels}]} as only] if not labels:
            if text.endswith("\n") and len(text.splitlines()) == 1:
                return [only | {"parts": [{"text": text.rstrip("\r\n")}]}]
    return artifacts


@dataclass(slots=True)
class _Unstored:
    """A `Value` stores only the fields that it declares itself, so these last for one process."""

    secrets: Secrets = field(default_factory=Secrets, init=False, compare=False)
    text_stream: TextStream | None = field(default=None, init=False, compare=False)
    said_before: str = field(default="", init=False, compare=False)  # a key may span two messages


@dataclass(slots=True, repr=False)
class Content(Value, _Unstored):
    """Its fields hold the agent's text as it came. Whatever its methods return has no secret."""

    artifacts: Annotated[dict[str, Json], _check_artifacts] = field(default_factory=dict)  # by id
    chunks: Count = 0  # how often they have changed
    said: Parts = field(default_factory=list)  # the agent's last message
    known: tuple[str, ...] = ()  # the keys of its latest messages

    def to_dict(self) -> dict[str, Any]:
        # A list, since the order of artifacts matters and a JSON store may reorder keys.
        saved = {"artifacts": to_json(self._artifacts()), "chunks": self.chunks}
        return saved | {"said": to_json(self.last_message()), "known": list(self.known)}

    def stream_text(self, stream: TextStream) -> None:
        """Feed this stream the text so far, and all that is to come."""
        self.text_stream = stream
        stream.replace(self._raw_text())

    # Folding responses in

    def take(self, response: Response) -> None:
        chunks, had_artifacts = self.chunks, bool(self.artifacts)
        # So that a chunk costs its own length, and not that of the whole text.
        is_at_end = had_artifacts and self._goes_at_end(response)
        for artifact in response.artifacts:
            self._collect(artifact, response.append)
        is_piece = self._take_messages(response)
        if not self.text_stream:
            return
        if is_at_end:
            self.text_stream.add(plain_text(response.artifacts[0]["parts"]))
        elif self.chunks != chunks:
            self.text_stream.replace(self._raw_text())
        elif response.kind == "message" and response.message and not self.artifacts:
            # The message of a status is left out: until the end, it may only be a progress note.
            show = self.text_stream.add if is_piece else self.text_stream.replace
            show(plain_text(response.message.parts))

    def _goes_at_end(self, response: Response) -> bool:
        if response.kind != "artifactUpdate":
            return False
        artifact_id = response.artifacts[0]["artifactId"]
        is_last = artifact_id == next(reversed(self.artifacts))
        return artifact_id not in self.artifacts or (response.append and is_last)

    def _collect(self, artifact: Json, append: bool) -> None:
        held = self.artifacts.setdefault(artifact["artifactId"], {"parts": []})
        if append:
            held["parts"] += artifact["parts"]
            artifact = artifact | held
        elif self._join([held]) == [held | artifact]:
            return
        held |= artifact
        self.chunks += 1

    def _take_messages(self, response: Response) -> bool:
        """Whether the response is one more piece of the last message: it has that message's id."""
        latest = response.message or response.earlier
        if not latest:
            return False
        if response.kind == "message" and self.known[-1:] == (latest.series,):
            is_repeat = latest.parts == self.said
            self.said += [] if is_repeat else latest.parts
            return not is_repeat
        if not has_content(latest.parts):
            return False
        if response.kind != "task" or latest.key not in self.known:
            self._say(latest)
        keys = [each.key for each in (response.earlier, response.message) if each]
        if response.kind == "message" and latest.series:
            self.known = tuple(key for key in self.known if key != latest.series)
            keys.append(latest.series)
        self.known = tuple(dict.fromkeys([*self.known, *keys]))[-_MESSAGES_KNOWN:]
        return False

    def _say(self, message: Message) -> None:
        if message.parts != self.said:
            self.said_before = self.secrets.tail(self.said_before + plain_text(self.said))
            self.said = list(message.parts)

    def clear(self) -> None:
        self.artifacts, self.said, self.known = {}, [], ()

    # Reading it

    @property
    def has_artifact(self) -> bool:
        return any(has_content(artifact["parts"]) for artifact in self.artifacts.values())

    def draft(self) -> Json | None:
        """The artifacts so far. What an agent says on its way is no part of them."""
        return {"artifacts": self._artifacts()} if self.artifacts else None

    def answer(self) -> Json:
        """The artifacts or, if they hold nothing, whatever the agent said last."""
        if self.said and not self.has_artifact:
            artifacts = [{"artifactId": "message", "parts": self.last_message()}]
        else:
            artifacts = self._artifacts()
        return {"artifacts": _without_line_end(artifacts)}

    def last_message(self) -> list[Json]:
        return self.secrets.parts(joined(self.said), self.said_before)

    def last_part(self) -> list[Json]:
        """The end of the newest artifact, where some agents put a form to fill in."""
        return list(self._artifacts()[-1]["parts"][-1:]) if self.artifacts else []

    def _artifacts(self) -> list[Json]:
        return self.secrets.artifacts(self._join(self.artifacts.values()))

    def _raw_text(self) -> str:
        return "".join(plain_text(artifact["parts"]) for artifact in self.artifacts.values())

    @staticmethod
    def _join(artifacts: Iterable[Json]) -> list[Json]:
        """Join their text in place, so that a chunk is joined once however often it is saved."""
        for artifact in (listed := list(artifacts)):
            artifact["parts"] = joined(artifact["parts"])
        return listed
