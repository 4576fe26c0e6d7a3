"""What a caller can read of a run. None of it does I/O, or moves the run on."""

from typing import Any

from ..limits.budget import Spend
from ..model import checks
from ..model.decision import RouteDecision
from ..model.state import ExecutionState
from ..model.task import Task
from .actions import Start
from .attempt import Attempt, Phase
from .engine import Engine, RunStatus
from .obstacles import Code
from .state import state_of


class RunView:
    """The properties of a `TaskRun`."""

    _engine: Engine

    @property
    def run_id(self) -> str:
        """Random, and kept by a save. It tells two runs of one task id apart."""
        return self._engine.ledger.run_id

    @property
    def is_attached(self) -> bool:
        """Whether a journal saves it with each of its changes."""
        return bool(self._engine.committer and self._engine.committer.is_attached)

    @property
    def request(self) -> str | None:
        """A driver's digest of what was asked. It is saved, so that a repeat can be told."""
        return self._engine.request

    @request.setter
    def request(self, digest: str | None) -> None:
        self._engine.request = checks.optional(checks.text)(digest, "request")

    @property
    def task(self) -> Task:
        """The task, with any steps that have been added."""
        return self._engine.ledger.task

    @property
    def status(self) -> RunStatus:
        return self._engine.status

    @property
    def pending(self) -> RouteDecision | None:
        """The decision that is held for approval."""
        return self._engine.pending

    @property
    def waiting_reason(self) -> str | None:
        """What a person must give, while the status is "waiting"."""
        return self._engine.waiting_reason

    @property
    def blocked_reason(self) -> str | None:
        """Why there is no way forward, while the status is "blocked"."""
        return self._engine.blocked_reason

    @property
    def blocked_code(self) -> Code | None:
        """Why the run is blocked or waiting, as one of a few words that never change."""
        return self._engine.code

    @property
    def wake_at_ms(self) -> float | None:
        """When to call `advance` if nothing is reported before then."""
        return self._engine.wake_at_ms

    @property
    def may_have_changed(self) -> bool:
        """Whether to call `advance` before `wake_at_ms`, though nothing was reported."""
        return self._engine.may_have_changed

    @property
    def open_attempts(self) -> tuple[Start, ...]:
        """The `Start` of every attempt that an agent still has."""
        ledger, unsent = self._engine.ledger, set(self._engine.outbox.unsent)
        sent = [a for a in self._engine.live if a.is_open and a.attempt_id not in unsent]
        return tuple(map(ledger.start_of, sent))

    @property
    def unsent_attempts(self) -> list[str]:
        """The ids of the attempts whose `Start` the next `advance` would give out."""
        return self._engine.outbox.unsent

    @property
    def waiting_attempts(self) -> dict[str, str]:
        """What each attempt that waits for a person needs, by its id."""
        return {a.attempt_id: a.reason or "" for a in self._engine.live if a.phase is Phase.WAITING}

    @property
    def answers(self) -> dict[str, Any]:
        """The answers that a driver has yet to take, by attempt id."""
        return {a.attempt_id: a.answer for a in self._engine.live if a.answer is not None}

    @property
    def checkpoints(self) -> dict[str, Any]:
        """What `set_checkpoint` was last given, by attempt id. Change nothing in it."""
        attempts = self._engine.ledger.attempts.values()
        return {a.attempt_id: a.checkpoint for a in attempts if a.checkpoint is not None}

    @property
    def unjudged(self) -> list[tuple[Start, Any]]:
        """The `Start` and a copy of the output of each delivery that awaits its verdict."""
        delivered = [attempt for attempt in self._engine.live if attempt.phase is Phase.DELIVERED]
        return [(self._engine.ledger.start_of(a), _output_of(a)) for a in delivered]

    @property
    def spent(self) -> Spend:
        """What has been `billed`, what is `estimated` to have gone besides, and their `total`."""
        return self._engine.ledger.spend

    @property
    def state(self) -> ExecutionState:
        engine = self._engine
        return state_of(engine.ledger, engine.plan, engine.planner.retries, engine.ledger.steps)

    @property
    def outputs(self) -> dict[str, Any]:
        """A copy of each completed step's output."""
        return {name: _output_of(a) for name, a in self._engine.ledger.completed.items()}


def _output_of(attempt: Attempt) -> Any:
    return checks.json_value(attempt.output, "output")
