"""All that is known of the task at the agent, and the run events that a response amounts to."""

from dataclasses import dataclass, field
from typing import Annotated, Any

from sprix_sage.model import checks
from sprix_sage.model.errors import InputError
from sprix_sage.model.fields import Amount, Count, Fraction, Id
from sprix_sage.model.value import Value
from sprix_sage.running.events import Completed, Event, Failed, Progress, Waiting

from .wire.parts import Json, output_of, read_artifact, text_of
from .wire.responses import INTERRUPTED, TERMINAL, Response, State

# Partial output goes to the run, and so to its judge, each time the count of chunks has grown by
# this factor. An agent that streams 10,000 tokens is then judged about 80 times, not 10,000.
_GROWTH_TO_REPORT = 1.1


def _check_artifacts(values: Any, field: str) -> dict[str, Json]:
    artifacts = () if values == {} else checks.each(read_artifact)(values, field)
    return {artifact["artifactId"]: artifact for artifact in artifacts}


@dataclass(slots=True)
class RemoteTask(Value):
    """Unlike other values it changes, but only its own exchange ever holds it."""

    attempt_id: Id
    task_id: Id | None = None
    context_id: str | None = None
    state: State = State.UNKNOWN
    timestamp: str = ""
    status_text: str = ""
    error: str = ""  # the last one, which may be all that explains a failure
    artifacts: Annotated[dict[str, Json], _check_artifacts] = field(default_factory=dict)  # by id
    chunks: Count = 0
    chunks_reported: Count = 0
    fraction: Fraction | None = None
    cost: Amount | None = None

    def to_dict(self) -> dict[str, Any]:
        # A list, since the order of artifacts matters and a JSON store may reorder keys.
        saved = Value.to_dict(self)
        return saved | {"artifacts": list(saved["artifacts"].values())}

    def hear(self, response: Response) -> tuple[Event, ...]:
        if self.task_id and response.task_id not in (None, self.task_id):
            raise InputError(
                f"the response is about the task {response.task_id!r}, "
                f"but attempt {self.attempt_id!r} is the task {self.task_id!r}"
            )
        cost = _if_higher(response.report.cost, self.cost)
        self.cost = self.cost if cost is None else cost
        if self.state in TERMINAL:
            return () if cost is None else (Progress(self.attempt_id, cost=cost),)
        if response.kind == "error":
            return self._refused(text_of(response.message))
        if response.kind == "message" and not self.task_id:
            return self._ended(response._replace(state=State.COMPLETED), cost)

        self.task_id = self.task_id or response.task_id
        self.context_id = self.context_id or response.context_id
        self._collect(response)
        if response.state in TERMINAL:
            return self._ended(response, cost)
        return self._under_way(response, cost)

    def _refused(self, error: str) -> tuple[Event, ...]:
        """Once there is a task, an error is about one call, and the task may well go on."""
        self.error = error
        if self.task_id:
            return ()
        self.state = State.FAILED
        return (Failed(self.attempt_id, error),)

    def _collect(self, response: Response) -> None:
        for artifact in response.artifacts:
            held = self.artifacts.get(artifact["artifactId"], {})
            if held and response.append:
                held["parts"] += artifact["parts"]
            elif held | artifact != held:
                self.artifacts[artifact["artifactId"]] = held | artifact
            else:
                continue
            self.chunks += 1

    def _under_way(self, response: Response, cost: float | None) -> tuple[Event, ...]:
        # Whatever an agent sends unasked is a sign of life. An unchanged answer to a poll is not.
        is_alive = self._take_status(response) or response.kind != "task"
        is_interrupted = self.state in INTERRUPTED

        # The run would take a lower fraction for a late event, and ignore the output with it.
        fraction = _if_higher(response.report.fraction, self.fraction)
        self.fraction = self.fraction if fraction is None else fraction
        growth = 1.0 if is_interrupted or response.kind == "task" else _GROWTH_TO_REPORT
        output = None
        if self.chunks > self.chunks_reported * growth:
            output, self.chunks_reported = output_of(self.artifacts.values()), self.chunks

        progress = Progress(self.attempt_id, fraction, cost=cost, output=output)
        news = (progress,) if progress != Progress(self.attempt_id) else ()
        if not (news or is_alive):
            return ()
        if is_interrupted:  # last, since any progress ends the run's wait
            return (*news, Waiting(self.attempt_id, self._reason()))
        return (progress,)

    def _take_status(self, response: Response) -> bool:
        """Whether the status is new. An unknown state says nothing, so the last one stands."""
        before = self.state, self.timestamp, self.status_text
        status = response.state, response.timestamp, text_of(response.message)
        if response.state is State.UNKNOWN or status == before:
            return False
        self.state, self.timestamp, self.status_text = status
        return True

    def _ended(self, response: Response, new_cost: float | None) -> tuple[Event, ...]:
        self._take_status(response)
        if self.state is not State.COMPLETED:
            output = output_of(self.artifacts.values()) if self.artifacts else None
            return (Failed(self.attempt_id, self._reason(), self.cost, output),)

        answer = [{"artifactId": "message", "parts": list(response.message)}]
        output = output_of(self.artifacts.values() or (answer if response.message else ()))
        # A task keeps the last report that it got. One from midway counts, but is not the bill.
        fraction, cost = response.report
        if (cost is not None and fraction in (None, 1.0)) or self.fraction == 1.0:
            return (Completed(self.attempt_id, cost=self.cost, output=output),)
        spent = () if new_cost is None else (Progress(self.attempt_id, cost=new_cost),)
        return (*spent, Completed(self.attempt_id, output=output))

    def _reason(self) -> str:
        detail = self.status_text or (self.error if self.state is State.FAILED else "")
        return f"{self.state.value}: {detail}" if detail else self.state.value


def _if_higher(figure: float | None, before: float | None) -> float | None:
    return figure if figure is not None and (before is None or figure > before) else None
