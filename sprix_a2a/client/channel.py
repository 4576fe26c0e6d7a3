"""One attempt's calls: each goes out with the user's headers, and comes back as responses."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from sprix_sage import InputError
from sprix_sage.model.secrets import has_not_connected, withheld
from sprix_sage.model.value import Json

from ..wire.conversation import Conversation
from ..wire.parts import parts_of, text_of
from ..wire.remote import RunEvent
from ..wire.responses import Response, State, read_response, task_id_in
from .calls import Fault, Verb
from .context import Context
from .endpoints import Endpoint


class ErrorResponse(Fault):
    """The agent answered a call with a JSON-RPC error."""

    @property
    def is_final(self) -> bool:
        return not self.shuts_out


class NoResponse(Fault):
    """The call ended cleanly, with nothing in it."""


class Channel:
    def __init__(self, conversation: Conversation, endpoint: Endpoint, context: Context) -> None:
        self._start, self._remote = conversation.start, conversation.remote
        self._endpoint, self._context = endpoint, context
        self._secrets = self._remote.content.secrets
        self._headers: dict[str, str] | None = None  # of the last call
        self._is_metered = False

    def allow_prompt(self, prompt: list[Json] | None = None) -> None:
        """What the run itself sends is no secret. After a restore, the prompt is made again."""
        if self._endpoint.headers and not self._secrets.allows_any:
            if prompt is None:
                with suppress(Fault):
                    _, prompt = self._context.prompt_for(self._start)
            inputs = [part for output in self._start.inputs.values() for part in parts_of(output)]
            self._secrets.allow(text_of([*(prompt or ()), *inputs]))

    async def call(
        self, verb: Verb, params: Json, handle: Callable[[Any], Awaitable[bool]]
    ) -> Fault | None:
        """`handle` gets each response, and says whether to read on. A fault is returned."""
        trouble: Fault | None = NoResponse("the agent sent no response")
        try:
            call = self._endpoint.call(verb, params, await self._own_headers())
            responses = self._context.transport(call)
            try:
                async for response in responses:
                    trouble = None
                    if not await handle(response):
                        break
            finally:
                if isinstance(responses, AsyncGenerator):
                    await responses.aclose()
        except Fault as fault:
            return fault
        except Exception as error:
            cause = "unreachable" if has_not_connected(error) else "lost"
            return Fault(withheld(error, self._start.attempt_id), cause)
        return trouble

    def read(self, given: Any) -> Response:
        try:
            response = read_response(given)
        except InputError:
            raise self._unreadable(given) from None
        if response.kind == "error" or not self._endpoint.meter:
            return response
        result = self._secrets.response(given.get("result", given))
        if (cost := self._context.metered(self._endpoint.meter, result)) is None:
            return response
        self._is_metered = True
        return response._replace(report=response.report._replace(cost=cost), may_be_old=False)

    def fold(self, response: Response, *, to_send: bool) -> tuple[RunEvent, ...]:
        """Add a response to the assembled task, or raise the fault that it amounts to."""
        remote, drafts = self._remote, self._context.wants_drafts
        if response.kind == "error":
            if remote.task_id:  # it may be all that explains a failure
                remote.handle(response)
            reason = self._secrets.reason(response.error)
            raise ErrorResponse(reason, response.cause, response.code)
        try:
            events = remote.handle(response, to_answer=to_send, to_send=to_send, with_drafts=drafts)
        except InputError as unreadable:
            raise Fault(self._secrets.reason(str(unreadable))) from None
        # Token counts often come before the last status, so a meter's last reading is the total.
        remote.is_billed |= self._is_metered and remote.state in (State.COMPLETED, State.FAILED)
        return events

    def _unreadable(self, given: Any) -> Fault:
        """Its task may be sound all the same, and can be asked for if this names it."""
        self._remote.task_id = self._remote.task_id or task_id_in(given)
        try:  # an error may quote a part of a value, so the secrets go first
            read_response(self._secrets.data(given, is_reason=True))
        except (InputError, RecursionError) as error:
            return Fault(str(error))
        return Fault("the response cannot be read")

    async def _own_headers(self) -> dict[str, str]:
        if not (source := self._endpoint.headers):
            return {}
        headers = await source.get()
        seen: list[Mapping[str, str]] = [*source.recent] if self._headers is None else [headers]
        for each in seen if headers != self._headers else ():
            self._secrets.add(each)
        self._headers = headers
        return headers
