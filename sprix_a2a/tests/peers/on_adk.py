"""An agent on Google's ADK, whose default card names `localhost`."""

from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import BaseAgent
from google.adk.events import Event
from google.genai import types
from script import PORT, QUESTION, WORDS, note, serve, words_for


class Tides(BaseAgent):
    async def _run_async_impl(self, context):
        def event(part, **fields):
            content = types.Content(role="model", parts=[part])
            about = {"author": self.name, "invocation_id": context.invocation_id}
            return Event(content=content, **about, **fields)

        note(prompt := context.user_content.parts[0].text)
        if prompt == "ask":
            call = types.FunctionCall(id="q", name="ask_user", args={"question": QUESTION})
            yield event(types.Part(function_call=call), long_running_tool_ids={"q"})
            return
        async for word in words_for(prompt):
            yield event(types.Part(text=word), partial=True)
        usage = types.GenerateContentResponseUsageMetadata(total_token_count=250)
        yield event(types.Part(text="".join(WORDS)), usage_metadata=usage)


serve(to_a2a(Tides(name="tides", description="Explains tides."), port=PORT))
