"""From a run to calls on A2A agents, and back: all of it but the network."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from sprix_sage import InputError, SAGERouter, Start, TaskRun
from sprix_sage.model import checks
from sprix_sage.model.value import nested

from .calls import Endpoints, Transport
from .cards.profile import AgentCardProfile
from .saving import RunState, Save
from .shift import Shift

# Long enough for a blip or a quick restart, and short enough that a dead agent's step soon moves.
_RECONNECT_MS = 5_000.0


class Dispatcher:
    """Drives any number of runs on the agents of these profiles.

    `transport(call)` is an async generator of the JSON responses to one `Call`. `prompt(start)`
    gives the text or JSON data that asks for a step. A task under way is given up as lost when
    its agent has not answered for `reconnect_ms`.
    """

    def __init__(
        self,
        profiles: Iterable[AgentCardProfile],
        transport: Transport,
        prompt: Callable[[Start], Any],
        *,
        reconnect_ms: float = _RECONNECT_MS,
    ) -> None:
        profiles = checks.each(nested(AgentCardProfile))(profiles, "profiles")
        checks.distinct([profile.agent.agent_id for profile in profiles], "profiles")
        self._endpoints = Endpoints()
        for profile in profiles:
            self._endpoints.add(profile)
        self._transport: Transport = checks.function(transport, "transport")
        # Caught here, this slip is the caller's. Caught later, it would count against every agent.
        if inspect.iscoroutinefunction(transport) or inspect.isgeneratorfunction(transport):
            checks.refuse("transport", "an async generator, which yields responses", transport)
        self._prompt = checks.function(prompt, "prompt")
        self._reconnect_ms = checks.limit(reconnect_ms, "reconnect_ms")
        self._states: WeakKeyDictionary[TaskRun, RunState] = WeakKeyDictionary()

    async def drive(
        self,
        run: TaskRun,
        judge: Callable[[Start, Any], Any] | None = None,
        *,
        bids: Any = None,
        save: Save | None = None,
    ) -> None:
        """As `sprix_sage.drive`: run until the task is done or only a person can help.

        `save(saved)` gets what `restore` needs, at every change and before it is acted on. An
        error from it stops the drive and is raised. Stopping leaves remote tasks running.
        """
        state = self._state_of(run)
        checks.optional(checks.function)(save, "save")
        if state.is_driven:
            raise InputError(f"the run of {run.task.task_id!r} is already being driven")
        for attempt_id in run.waiting_attempts:
            state.conversation_of(attempt_id)
        calling = self._endpoints, self._transport, self._prompt, self._reconnect_ms
        state.is_driven = True
        try:
            await Shift(run, state, save, *calling).work(judge, bids)
        finally:
            state.is_driven = False

    def answer(self, run: TaskRun, step: str, text: Any) -> None:
        """Answer a step's question, with text or JSON data. The next drive sends it."""
        state = self._state_of(run)
        waiting = [s for s in run.open_attempts if s.attempt_id in run.waiting_attempts]
        attempt_ids = {start.requirement: start.attempt_id for start in waiting}
        if checks.identifier(step, "step") not in attempt_ids:
            raise InputError(f"step {step!r} awaits no answer; those that do: {list(attempt_ids)}")
        state.conversation_of(attempt_ids[step]).give_answer(text)
        state.unsent.add(attempt_ids[step])

    def saved(self, run: TaskRun) -> dict[str, Any]:
        """The run with its exchanges, as `save` gets it: strict JSON data, outputs included."""
        state = self._state_of(run)
        state.revision += 1
        return state.stored(run, state.revision)

    def restore(self, router: SAGERouter, saved: Mapping[str, Any], **options: Any) -> TaskRun:
        """The run that was saved, ready to drive. `options` are those of `TaskRun.from_dict`."""
        state, saved_run = RunState.read(saved)
        for conversation in state.conversations.values():
            # Today's card says where to call, so that no stored URL is ever trusted.
            if endpoint := self._endpoints.usable.get(conversation.start.agent_id):
                conversation.protocol, conversation.tenant = endpoint.protocol, endpoint.tenant
        run = TaskRun.from_dict(router, saved_run, **options)
        self._states[run] = state
        return run

    def _state_of(self, run: TaskRun) -> RunState:
        if not isinstance(run, TaskRun):
            checks.refuse("run", "a TaskRun", run)
        return self._states.setdefault(run, RunState())
