"""From a run to calls on A2A agents, and back: on your transport or the standard library's."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from sprix_sage import Agent, InputError, JournaledRouter, SAGERouter, Start, Task, TaskRun
from sprix_sage.model import checks
from sprix_sage.model.text import printable
from sprix_sage.model.value import nested

from ..cards.profile import AgentCardProfile
from ..wire.prompts import prompt_text
from .calls import Transport
from .connection import Origin
from .context import OnText
from .discovery import find_profiles
from .endpoints import Endpoints, FunctionAgent
from .headers import HeaderSource
from .jobs import Jobs, digest_of, find, forgetting, is_closed
from .saving import RunState, Save, as_answer, journal_of
from .session import Session
from .table import ListedAgent, read_table, read_urls
from .web import Web

# Long enough for a blip or a quick restart, and short enough that a dead agent's step soon moves.
_RECONNECT_MS = 5_000.0
# The options of a run that are given again when it is restored.
_NOT_SAVED = "needs_approval", "log", "pool"


class Dispatcher:
    """Drives any number of runs on the agents of these profiles.

    `connect` is the usual way to make one. Here, `transport(call)` is an async generator of the
    JSON responses to one `Call`. `prompt(start)` gives the text or JSON data that asks for a step,
    unless `run` is given its own. A task under way is given up as lost when its agent has not
    answered for `reconnect_ms`.
    """

    def __init__(
        self,
        profiles: Iterable[AgentCardProfile],
        transport: Transport,
        prompt: Callable[[Start], Any] | None = None,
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
        self._prompt = checks.optional(checks.function)(prompt, "prompt")
        self._reconnect_ms = checks.limit(reconnect_ms, "reconnect_ms")
        self._jobs = Jobs()
        self._states: WeakKeyDictionary[TaskRun, RunState] = WeakKeyDictionary()

    @classmethod
    def connect(
        cls,
        agents: Mapping[str, Mapping[str, Any]],
        *,
        prompt: Callable[[Start], Any] | None = None,
        reconnect_ms: float = _RECONNECT_MS,
    ) -> "Dispatcher":
        """Take a table of agents by id, and block until their cards are read.

        An entry has a `url` or a `function`, and may have `skills`, `cost`, `headers`, `proxy`,
        `meter` and the other options of `profile_from_agent_card`. A bad entry raises `InputError`.
        An agent with no usable card is left out with a warning, unless all are.
        """
        return cls._connect(read_table(agents), {}, prompt, reconnect_ms)

    @classmethod
    def from_urls(
        cls,
        urls: Sequence[str],
        *,
        headers: Mapping[str, Mapping[str, str]] | None = None,
        prompt: Callable[[Start], Any] | None = None,
        reconnect_ms: float = _RECONNECT_MS,
    ) -> "Dispatcher":
        """The short form of `connect`: each URL is its agent's id, and `headers` are by URL."""
        return cls._connect(*read_urls(urls, headers), prompt, reconnect_ms)

    @classmethod
    def _connect(
        cls,
        table: Mapping[str, ListedAgent | FunctionAgent],
        shared_headers: Mapping[Origin, HeaderSource],
        prompt: Callable[[Start], Any] | None,
        reconnect_ms: float,
    ) -> "Dispatcher":
        listed = {name: each for name, each in table.items() if isinstance(each, ListedAgent)}
        web = Web(listed, shared_headers)
        dispatcher = cls([], web, prompt, reconnect_ms=reconnect_ms)
        dispatcher._endpoints = endpoints = Endpoints(web.endpoint_of)
        found, faults = find_profiles(listed, web.tls), []
        for name, entry in table.items():
            if isinstance(entry, FunctionAgent):
                endpoints.add_function(entry)
            elif isinstance(profile := found[name], str):
                faults.append(printable(f"{name}: {profile}"))
            else:
                endpoints.add(profile)
        if not endpoints.agents:
            raise InputError(f"no URL gives a usable card: {'; '.join(faults)}")
        for fault in faults:
            warnings.warn(f"{fault}; it is left out", stacklevel=3)
        return dispatcher

    @property
    def agents(self) -> list[Agent]:
        """Those that it can call, for a router."""
        return list(self._endpoints.agents.values())

    def add(self, profile: AgentCardProfile) -> None:
        """Take a new agent, or a new version of one. Calls under way keep to the earlier card."""
        self._endpoints.add(nested(AgentCardProfile)(profile, "profile"))

    async def run(
        self,
        router: SAGERouter,
        task: Task,
        prompt: Any,
        judge: Callable[[Start, Any], Any] | None = None,
        *,
        draft_judge: Callable[[Start, Any], Any] | None = None,
        on_text: OnText | None = None,
        **options: Any,
    ) -> TaskRun:
        """Make a `TaskRun` with these options, and drive it.

        `prompt` is text, JSON data, a `File`, a list of files and text, or a function of a `Start`.

        With a `JournaledRouter` it logs and saves, and the task's id makes it safe to repeat: it
        takes over an unfinished run, returns a finished one, and refuses another task or text.
        """
        request = digest_of(prompt)
        callbacks = {"judge": judge, "draft_judge": draft_judge, "on_text": on_text}
        for name, callback in callbacks.items():
            checks.optional(checks.function)(callback, name)
        drive = partial(self.drive, judge=judge, draft_judge=draft_judge, on_text=on_text)

        task = nested(Task)(task, "task")
        if text := prompt_text(prompt):
            task = task.with_text(text)
        run = TaskRun(router, task, **options)  # so that a bad option is refused before any taking

        def ask(run: TaskRun) -> None:
            self._state_of(run).prompt = prompt if callable(prompt) else lambda _: prompt
            run.request = request

        if not isinstance(router, JournaledRouter):
            ask(run)
            with forgetting(run):
                await drive(run)
            return run
        journal = router.journal
        async with self._jobs.turn(journal, task.task_id):
            hooks = {name: options.get(name) for name in _NOT_SAVED}
            if saved := await find(journal, run, request, hooks):
                run = self.restore(router, saved, **hooks)
            ask(run)
            journal.attach(run, log=True)
            if not (saved and is_closed(saved)):
                with forgetting(run):
                    await drive(run)
        return run

    async def drive(
        self,
        run: TaskRun,
        judge: Callable[[Start, Any], Any] | None = None,
        *,
        draft_judge: Callable[[Start, Any], Any] | None = None,
        on_text: OnText | None = None,
        bids: Any = None,
        save: Save | None = None,
    ) -> None:
        """As `sprix_sage.drive`: run until the task is done or only a person can help.

        `on_text(start, text)` gets each new piece of an answer's text. `save(saved)` gets what
        `restore` needs, at every change and before it is acted on. An error from either stops the
        drive and is raised. Stopping leaves remote tasks running.
        """
        state = self._state_of(run)
        checks.optional(checks.function)(save, "save")
        checks.optional(checks.function)(on_text, "on_text")
        if state.is_driven:
            raise InputError(f"the run of {run.task.task_id!r} is already being driven")
        for attempt_id in run.waiting_attempts:
            state.conversation_of(attempt_id)
        if not (prompt := state.prompt or self._prompt):
            raise InputError("drive needs a dispatcher that was given a prompt; or else use run")
        if run.request is None:
            run.request = ""  # a dispatcher's, with a prompt that no later call can be checked by
        if journal := journal_of(save):
            with suppress(InputError):  # if its router is of no journal, it is saved like any other
                journal.attach(run)
                save = None
        calling = self._endpoints, self._transport, prompt, self._reconnect_ms, draft_judge, on_text
        state.is_driven = True
        try:
            while await Session(run, state, save, *calling).work(judge, bids):
                pass
        finally:
            state.is_driven = False

    def answer(self, run: TaskRun, step: str, text: Any) -> None:
        """Answer a step's question, with text, JSON data or files. The next drive sends it."""
        state = self._state_of(run)
        waiting = (s for s in run.open_attempts if s.attempt_id in run.waiting_attempts)
        for start in (each for each in waiting if each.requirement == step):
            state.conversation_of(start.attempt_id)
        run.answer(step, as_answer(text))

    def saved(self, run: TaskRun) -> dict[str, Any]:
        """The run as `save` gets it: strict JSON data, with its outputs and its exchanges."""
        state = self._state_of(run)
        state.revision += 1
        run.request = run.request or ""
        return state.save_of(run, state.revision)

    def restore(self, router: SAGERouter, saved: Mapping[str, Any], **options: Any) -> TaskRun:
        """The run that was saved, ready to drive. `options` are those of `TaskRun.from_dict`."""
        run = TaskRun.from_dict(router, saved, **options)
        self._states[run] = state = RunState.of(run)
        for conversation in state.conversations.values():
            # Today's card says where to call, so that no stored URL is ever trusted.
            if endpoint := self._endpoints.usable.get(conversation.start.agent_id):
                conversation.protocol, conversation.tenant = endpoint.protocol, endpoint.tenant
        return run

    def _state_of(self, run: TaskRun) -> RunState:
        if not isinstance(run, TaskRun):
            checks.refuse("run", "a TaskRun", run)
        if run not in self._states:
            self._states[run] = RunState()
        return self._states[run]
