"""Any response of either version, checked whole and brought to one shape."""

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any, Literal, NamedTuple

from sprix_sage.model import checks
from sprix_sage.model.errors import InputError

from ..shapes import json_object, member
from .parts import Json, read_artifact, read_parts
from .reports import Report, read_report

Kind = Literal["task", "message", "statusUpdate", "artifactUpdate", "error"]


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
_KINDS: dict[str, Kind] = {
    "task": "task",
    "message": "message",
    "status-update": "statusUpdate",
    "artifact-update": "artifactUpdate",
}


class Response(NamedTuple):
    kind: Kind
    task_id: str | None = None
    context_id: str | None = None
    state: State = State.UNKNOWN
    timestamp: str = ""
    message: Sequence[Json] = ()  # the parts of a message, of a status's, or of an error's
    artifacts: Sequence[Json] = ()
    append: bool = False
    report: Report = Report()


def read_response(response: object) -> Response:
    """Read a JSON-RPC response or its result, or raise `InputError`."""
    fields = json_object(response, "the response")
    if (error := fields.get("error")) is not None:
        error = json_object(error, "error")
        text = f"error {error.get('code')}: {error.get('message')}"
        return Response("error", message=[{"text": text}])
    kind, body = _unwrap(json_object(fields.get("result", fields), "result"))

    id_key = "id" if kind == "task" else "taskId"
    task_id = member(body, id_key)
    if task_id or kind != "message":
        checks.identifier(task_id, f"{kind}.{id_key}")
    context_id = _maybe_text(body, "contextId", kind) or None
    read = Response(kind, task_id or None, context_id, report=read_report(body))

    if kind == "message":
        if body.get("role") in ("user", "ROLE_USER"):
            raise InputError("the message is the user's own, and no answer from the agent")
        return read._replace(message=read_parts(body, kind))
    if kind == "artifactUpdate":
        artifact = read_artifact(body.get("artifact"), f"{kind}.artifact")
        append = checks.optional(checks.flag)(body.get("append"), f"{kind}.append")
        return read._replace(artifacts=[artifact], append=bool(append))
    return _with_status(read, body)


def _unwrap(result: Mapping[str, Any]) -> tuple[Kind, Mapping[str, Any]]:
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
    return read._replace(
        state=_STATES[state],
        timestamp=_maybe_text(status, "timestamp", field),
        message=read_parts(message, f"{field}.message"),
        artifacts=artifacts or (),
        report=read_report(message, body),  # a task's own metadata may be older than its status
    )


def _maybe_text(fields: Mapping[str, Any], key: str, field: str) -> str:
    return checks.optional(checks.text)(member(fields, key), f"{field}.{key}") or ""
