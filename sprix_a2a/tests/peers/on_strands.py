"""An agent on Strands, which streams its words as statuses and asks by interrupting a tool."""

from script import PORT, QUESTION, note, serve, words_for
from strands import Agent, ToolContext, tool
from strands.models import Model
from strands.multiagent.a2a import A2AServer


@tool(context=True)
def ask_user(tool_context: ToolContext) -> str:
    """Ask which sea is meant."""
    return str(tool_context.interrupt("sea", reason=QUESTION))


class Scripted(Model):
    def get_config(self):
        return {}

    def update_config(self, **config):
        pass

    def structured_output(self, *arguments, **options):
        raise NotImplementedError("only the stream is called")

    async def stream(self, messages, *arguments, **options):
        last = messages[-1]["content"][0]
        note(prompt := last.get("text") or last["toolResult"]["content"][0]["text"])
        yield {"messageStart": {"role": "assistant"}}
        if prompt == "ask":
            use = {"toolUse": {"name": "ask_user", "toolUseId": "q"}}
            yield {"contentBlockStart": {"start": use}}
        else:
            async for word in words_for(prompt):
                yield {"contentBlockDelta": {"delta": {"text": word}}}
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": "tool_use" if prompt == "ask" else "end_turn"}}


def new_agent(context_id):
    about = {"name": "Tides", "description": "Explains tides."}
    return Agent(model=Scripted(), tools=[ask_user], callback_handler=None, **about)


serve(A2AServer(agent_factory=new_agent, port=PORT).to_starlette_app())
