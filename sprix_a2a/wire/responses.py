"""Any response of either version, checked whole and brought to one shape."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any, Literal, NamedTuple

from sprix_sage import InputError
from sprix_sage.model import checks
from sprix_sage.model.value import Json

from ..cards.shapes import json_object, member
from .causes import cause_of
from .parts import has_content, read_artifact, read_parts, text_of, unknown_keys
from .reports import Report, read_report

ResponseKind = Literal["task", "message", "statusUpdate", "artifactUpdate", "error"]


class State(str, Enum):
    """A task's states as 0.3 spells them, in the order in which 1.0 numbers them."""

    UNKNOWN = "unknown"
    SUBMITTED = "submitted"
    WORKING = "working"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELED = "canceled"
    INPUT_REQUIRED = "input-required"
    REJECTED = "rejected"
    AUTH_REQUIRED = "auth-required"


INTERRUPTED = (State.INPUT_REQUIRED, State.AUTH_REQUIRED)
TERMINAL = (State.COMPLETED, State.FAILED, State.CANCELED, State.REJECTED)

_STATES: dict[str | int | None, State] = {
    **{state.value: state for state in State},
    **{f"TASK_STATE_{state.name}": state for state in State},
    **dict(enumerate(State)),
    "TASK_STATE_CANCELLED": State.CANCELED,  # as the protobuf schema of 0.3 has it
    "TASK_STATE_UNSPECIFIED": State.UNKNOWN,
    None: State.UNKNOWN,
}
# 0.3 tags a result with a `kind`, where 1.0 wraps it in an object with one key.
_KINDS: dict[str, ResponseKind] = {
    "task": "task",
    "message": "message",
    "status-update": "statusUpdate",
    "artifact-update": "artifactUpdate",
}
# The caller's own role, as 0.3 and 1.0 spell it and as protobuf numbers it.
_USER = ("user", "role_user", "1")
# All that a task, a status update and a status may have.
_FIELDS = ("kind", "id", "taskId", "contextId", "status", "artifacts", "history", "metadata")
_FIELDS_OF_STATUS = ("state", "message", "timestamp")


class Message(NamedTuple):
    """Something that the agent said."""

    parts: list[Json]
    key: str  # the same whenever the same message is seen again
    series: str = ""  # of a bare message with an id: the same for each piece under that id


class Response(NamedTuple):
    kind: ResponseKind
    task_id: str | None = None
    context_id: str | None = None
    state: State = State.UNKNOWN
    timestamp: str = ""
    message: Message | None = None  # the response itself, or that of its status
    earlier: Message | None = None  # the agent's last in the task's history
    artifacts: Sequence[Json] = ()
    append: bool = False
    report: Report = Report()
    may_be_old: bool = False  # that report: a stored task keeps the last one that it got
    unread: Sequence[str] = ()  # keys of no version that we read, which might hold an answer
    error: str = ""
    code: int = 0  # of the error

    @property
    def cause(self) -> str:
        """An error that the protocol does not know is the agent's own code failing at the work."""
        return cause_of(self.code, "work")


def read_response(response: object) -> Response:
    """Read a JSON-RPC response or its result, or raise `InputError`."""
    fields = json_object(response, "the response")
    if (error := fields.get("error")) is not None:
        return _read_error(json_object(error, "error"))
    kind, body = _unwrap(json_object(fields.get("result", fields), "result"))

    id_key = "id" if kind == "task" else "taskId"
    task_id = member(body, id_key)
    if task_id or kind != "message":
        checks.identifier(task_id, f"{kind}.{id_key}")
    context_id = _maybe_text(body, "contextId", kind) or None
    read = Response(kind, task_id or None, context_id, report=read_report(body))

    if kind == "message":
        if _is_users(body):
            raise InputError("the message is the user's own, and no answer from the agent")
        return read._replace(message=_read_piece(body))
    if kind == "artifactUpdate":
        artifact = read_artifact(body.get("artifact"), f"{kind}.artifact")
        append = checks.optional(checks.flag)(body.get("append"), f"{kind}.append")
        return read._replace(artifacts=[artifact], append=bool(append))
    return _with_status(read, body)


def is_response(data: object) -> bool:
    """Whether this JSON is meant as a response, well formed or not."""
    if not isinstance(data, Mapping):
        return False
    with suppress(InputError):
        return "result" in data or "error" in data or bool(_unwrap(data))
    return False


def task_id_in(response: object) -> str | None:
    """The id that a malformed response still gives, if any."""
    with suppress(InputError):
        fields = json_object(response, "the response")
        kind, body = _unwrap(json_object(fields.get("result", fields), "result"))
        return checks.identifier(member(body, "id" if kind == "task" else "taskId"), "id")
    return None


def _read_error(error: Mapping[str, Any]) -> Response:
    code, message = (
        checks.json_value(error.get(key), f"error.{key}") for key in ("code", "message")
    )
    text = f"error {code}: {message}"
    if details := checks.json_value(error.get("data"), "error.data"):
        text += " " + text_of([{"data": details}])
    return Response("error", error=text, code=code if isinstance(code, int) else 0)


def _unwrap(result: Mapping[str, Any]) -> tuple[ResponseKind, Mapping[str, Any]]:
    if (tag := result.get("kind")) is not None:
        if not isinstance(tag, str) or tag not in _KINDS:
            checks.refuse("kind", f"one of {list(_KINDS)}", tag)
        return _KINDS[tag], result
    if "id" in result and "status" in result:  # in 1.0, get and cancel return a bare task
        return "task", result
    wrappers = [kind for kind in _KINDS.values() if member(result, kind) is not None]
    if len(wrappers) != 1:
        checks.refuse("the result", f"one of {list(_KINDS.values())}", result)
    return wrappers[0], json_object(member(result, wrappers[0]), wrappers[0])


def _with_status(read: Response, body: Mapping[str, Any]) -> Response:
    field = f"{read.kind}.status"
    status = json_object(body.get("status"), field)
    state = status.get("state")
    if type(state) not in (str, int, type(None)) or state not in _STATES:
        checks.refuse(f"{field}.state", "a task state", state)
    message = checks.optional(json_object)(status.get("message"), f"{field}.message") or {}
    artifacts = checks.optional(checks.each(read_artifact))(body.get("artifacts"), "artifacts")
    read = read._replace(
        state=_STATES[state],
        timestamp=_maybe_text(status, "timestamp", field),
        message=_read_message(message, f"{field}.message"),
        artifacts=artifacts or (),
        report=read_report(message, body),  # a task's own metadata may be older than its status
        may_be_old=read.kind == "task" and read_report(message).cost is None,
        unread=unknown_keys(body, (*_FIELDS, "final")) + unknown_keys(status, _FIELDS_OF_STATUS),
    )
    try:
        return read._replace(earlier=_last_in(member(body, "history") or ()))
    except InputError:
        has_answer = read.message or any(has_content(a["parts"]) for a in read.artifacts)
        if read.state is State.COMPLETED and not has_answer:
            raise
        return read


def _last_in(history: Any) -> Message | None:
    messages = reversed(checks.each(json_object)(history, "history"))
    return next(filter(None, (_read_message(each, "history") for each in messages)), None)


def _read_message(fields: Mapping[str, Any], field: str) -> Message | None:
    """The message, unless it is blank or the user's own."""
    if _is_users(fields) or not has_content(parts := read_parts(fields, field)):
        return None
    return Message(parts, _key(member(fields, "messageId"), text_of(parts)))


def _read_piece(fields: Mapping[str, Any]) -> Message | None:
    """A bare message. A blank one is kept, since it may be the space between two words."""
    if not (parts := read_parts(fields, "message")):
        return None
    message_id = member(fields, "messageId")
    return Message(parts, _key(message_id, text_of(parts)), _key(message_id) if message_id else "")


def _key(*identity: object) -> str:
    return hashlib.blake2s(ascii(identity).encode(), digest_size=8).hexdigest()


def _is_users(message: Mapping[str, Any]) -> bool:
    return str(message.get("role")).lower() in _USER


def _maybe_text(fields: Mapping[str, Any], key: str, field: str) -> str:
    return checks.optional(checks.text)(member(fields, key), f"{field}.{key}") or ""
