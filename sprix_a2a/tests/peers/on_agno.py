"""An agent on agno, which streams bare messages and has no way to get or cancel a task."""

from agno.agent import Agent
from agno.metrics import MessageMetrics
from agno.models.base import Model
from agno.models.response import ModelResponse
from agno.os import AgentOS
from script import note, serve, words_for


def unused(*arguments, **options):
    raise NotImplementedError("only the async stream is called")


class Scripted(Model):
    invoke = ainvoke = invoke_stream = unused
    _parse_provider_response = _parse_provider_response_delta = unused

    async def ainvoke_stream(self, messages, **options):
        note(prompt := messages[-1].content)
        async for word in words_for(prompt):
            yield ModelResponse(role="assistant", content=word)
        yield ModelResponse(response_usage=MessageMetrics(total_tokens=250))


agent = Agent(id="tides", name="Tides", model=Scripted(id="scripted"), telemetry=False)
serve(AgentOS(agents=[agent], a2a_interface=True, telemetry=False).get_app())
