"""What an agent has made and said, and the output that this amounts to."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any

from sprix_sage.model import checks
from sprix_sage.model.fields import Count
from sprix_sage.model.value import Value

from .wire.parts import Json, check_parts, has_content, joined, read_artifact
from .wire.responses import Message, Response

Parts = Annotated[list[Json], check_parts]

# A task's history repeats old messages. It lags the stream by one or two, never by this many.
_MESSAGES_KNOWN = 16


def _check_artifacts(values: Any, field: str) -> dict[str, Json]:
    artifacts = () if values == {} else checks.each(read_artifact)(values, field)
    return {artifact["artifactId"]: artifact for artifact in artifacts}


@dataclass(slots=True)
class Content(Value):
    """Unlike most values it changes, but only its own exchange ever holds it."""

    artifacts: Annotated[dict[str, Json], _check_artifacts] = field(default_factory=dict)  # by id
    chunks: Count = 0  # how often they have changed
    said: Parts = field(default_factory=list)  # the agent's last message
    known: tuple[str, ...] = ()  # the keys of its latest messages

    def to_dict(self) -> dict[str, Any]:
        # A list, since the order of artifacts matters and a JSON store may reorder keys.
        self._join(self.artifacts.values())
        saved = Value.to_dict(self)
        return saved | {"artifacts": list(saved["artifacts"].values())}

    def take(self, response: Response) -> None:
        for artifact in response.artifacts:
            self._collect(artifact, response.append)
        for message in filter(None, (response.earlier, response.message)):
            is_latest = message is (response.message or response.earlier)
            if is_latest and (response.kind != "task" or message.key not in self.known):
                self.said = message.parts
            self._know(message)

    @property
    def has_artifact(self) -> bool:
        return any(has_content(artifact["parts"]) for artifact in self.artifacts.values())

    def draft(self) -> Json | None:
        """The artifacts so far. What an agent says on its way is no part of them."""
        return {"artifacts": self._join(self.artifacts.values())} if self.artifacts else None

    def answer(self) -> Json:
        """The artifacts or, if they hold nothing, whatever the agent said last."""
        if self.said and not self.has_artifact:
            return {"artifacts": [{"artifactId": "message", "parts": self.said}]}
        return self.draft() or {"artifacts": []}

    def last_part(self) -> list[Json]:
        """The end of the newest artifact, where some agents put a form to fill in."""
        newest: Json = next(reversed(self.artifacts.values()), {"parts": []})
        return list(newest["parts"][-1:])

    def _collect(self, artifact: Json, append: bool) -> None:
        held = self.artifacts.setdefault(artifact["artifactId"], {"parts": []})
        if append:
            held["parts"] += artifact["parts"]
            artifact = artifact | held
        elif self._join([held]) == [held | artifact]:
            return
        held |= artifact
        self.chunks += 1

    def _know(self, message: Message) -> None:
        if message.key not in self.known:
            self.known = (*self.known, message.key)[-_MESSAGES_KNOWN:]

    @staticmethod
    def _join(artifacts: Iterable[Json]) -> list[Json]:
        """Join their text in place, so that a chunk is joined once however often it is saved."""
        for artifact in (listed := list(artifacts)):
            artifact["parts"] = joined(artifact["parts"])
        return listed
