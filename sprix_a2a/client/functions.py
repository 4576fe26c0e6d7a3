"""An attempt at an agent that is a plain function."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any

from sprix_sage import Completed, Failed, InputError, Start
from sprix_sage.model.value import Json

from ..wire.parts import parts_of, plain_text
from ..wire.prompts import prompt_parts
from .calls import Fault
from .context import Context
from .endpoints import FunctionAgent


async def call_function(local: FunctionAgent, start: Start, context: Context) -> Completed | Failed:
    """Any other error from the function is left to the driver, which stores only its type."""
    try:
        prompt, _ = context.prompt_for(start)
        result = await _without_blocking(local.function, start, prompt)
        output = _as_output(result)
    except Fault as fault:  # such as `AgentBusy`
        wait_ms = fault.retry_after_ms
        return Failed(start.attempt_id, str(fault), cause=fault.cause, retry_after_ms=wait_ms)
    cost = context.metered(local.meter, result) if local.meter else None
    if context.on_text:
        await context.show(start, plain_text(parts_of(output)))
    return Completed(start.attempt_id, cost=cost, output=output)


async def _without_blocking(function: Callable[..., Any], *arguments: object) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(*arguments)
    # A thread of its own, since the loop's few threads also write the journal.
    thread = ThreadPoolExecutor(1, "sprix-a2a")
    try:
        result = await asyncio.wrap_future(thread.submit(copy_context().run, function, *arguments))
    finally:
        thread.shutdown(wait=False)
    return await result if inspect.isawaitable(result) else result


def _as_output(result: Any) -> Json:
    if result is None:
        return {"artifacts": []}
    try:
        parts = prompt_parts(result, "what the function returns")
    except InputError as error:
        raise Fault(str(error), "caller") from None
    if isinstance(result, Mapping) and parts_of(result) != [{"data": result}]:
        return dict(result)  # it has the form of an output already
    return {"artifacts": [{"artifactId": "result", "parts": parts}]}
