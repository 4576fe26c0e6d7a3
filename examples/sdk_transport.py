"""A transport for `Dispatcher` on the client of the official `a2a-sdk` 1.x. Copy this file.

Make each agent's client with `create_client`, from the card that you verified, with your
interceptors, and with `ClientConfig`'s defaults for streaming and polling. The client picks its
own interface, so it also sends its own version header. Give it an HTTP client with
`Limits(max_connections=None)`, since each stream holds a connection and the usual limit is 100.
"""

from collections.abc import AsyncIterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from a2a import types
from a2a.client import Client, ClientCallContext
from a2a.compat.v0_3 import conversions
from a2a.compat.v0_3 import types as legacy
from a2a.utils.errors import JSON_RPC_ERROR_CODE_MAP, A2AError
from google.protobuf.json_format import MessageToDict, ParseDict

from sprix_a2a import Call

# The SDK hangs up on an agent that is quiet for five seconds. Leave that to `stall_after_ms`.
FOR_A_SEND_S, FOR_THE_REST_S = 24 * 3600, 30
# The SDK takes a client of either library, and each has errors of its own.
LIBRARIES = [import_module(name) for name in ("httpx", "httpx2") if find_spec(name)]
NO_CONNECTION = tuple(
    kind for each in LIBRARIES for kind in (each.ConnectError, each.ConnectTimeout)
)
BAD_STATUS = tuple(each.HTTPStatusError for each in LIBRARIES)


async def transport(clients: Mapping[str, Client], call: Call) -> AsyncIterator[Any]:
    """Give `clients`, by agent id, with `functools.partial`."""
    extensions = {name: value for name, value in call.headers.items() if name != "A2A-Version"}
    timeout = FOR_A_SEND_S if "message" in call.params else FOR_THE_REST_S
    client = clients[call.agent_id]
    context = ClientCallContext(timeout=timeout, service_parameters=extensions)
    try:
        if call.method in ("GetTask", "tasks/get"):
            get = ParseDict(call.params, types.GetTaskRequest())
            yield MessageToDict(await client.get_task(get, context=context))
        elif call.method in ("CancelTask", "tasks/cancel"):
            cancel = ParseDict(call.params, types.CancelTaskRequest())
            yield MessageToDict(await client.cancel_task(cancel, context=context))
        else:
            async for response in client.send_message(send_request(call), context=context):
                yield MessageToDict(response)
    except A2AError as error:
        cause: Any = error.__cause__
        if isinstance(cause, NO_CONNECTION):
            raise ConnectionError(str(error)) from error
        if isinstance(cause, BAD_STATUS):
            got = cause.response
            yield await anext(call.read(got.status_code, got.headers, got.aiter_bytes()))
        elif code := JSON_RPC_ERROR_CODE_MAP.get(type(error)):
            yield {"error": {"code": code, "message": str(error)}}
        else:
            raise


def send_request(call: Call) -> types.SendMessageRequest:
    """The client takes protocol 1.0, even for an agent that speaks 0.3."""
    if call.method.startswith("message/"):
        request = legacy.SendMessageRequest(id=1, params=call.body["params"])
        return conversions.to_core_send_message_request(request)
    return ParseDict(call.params, types.SendMessageRequest())
