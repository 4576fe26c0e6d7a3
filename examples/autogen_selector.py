"""An AutoGen team whose selector is this router. It needs: pip install ".[frameworks]"

A team speaks one at a time, so each of the task's steps depends on the one before.
"""

import asyncio
import time
from typing import Any

from autogen_agentchat.agents import BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import FunctionalTermination
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import SelectorGroupChat

from sprix_sage import Agent, Completed, Requirement, SAGERouter, Task, TaskRun

SAYS = {"quick": "41", "careful": "42", "writer": "The sum is 42."}
AGENTS = [
    Agent("https://quick.example", {"sum": 0.9}, 0.01, 100),
    Agent("https://careful.example", {"sum": 0.9}, 0.2, 100),
    Agent("https://writer.example", {"write": 0.9}, 0.01, 100),
]
# A member's name must be a Python identifier, which an id often is not.
NAMES = {agent.agent_id: name for agent, name in zip(AGENTS, SAYS)}
task = Task("sum", [Requirement("sum"), Requirement("write", depends_on=["sum"])])
run = TaskRun(SAGERouter(AGENTS), task, accept_score=0.5)


class Member(BaseChatAgent):
    """It stands in for an AssistantAgent, which would need a model."""

    produced_message_types = (TextMessage,)

    async def on_messages(self, messages: Any, cancellation_token: Any) -> Response:
        return Response(chat_message=TextMessage(content=SAYS[self.name], source=self.name))

    async def on_reset(self, cancellation_token: Any) -> None:
        pass


def is_over(messages: Any) -> bool:
    """Judge what was just said, and let the run decide who speaks next, if anyone."""
    now_ms, said = time.time() * 1000, messages[-1].to_text()
    for start in run.open_attempts:
        print(f"{NAMES[start.agent_id]} says {said}")
        run.report(Completed(start.attempt_id, score="42" in said, output=said), now_ms)
    run.advance(now_ms)
    return not run.open_attempts


no_model: Any = None  # the team asks its model only when the selector names nobody
team = SelectorGroupChat(
    [Member(name, description=name) for name in SAYS],
    no_model,
    selector_func=lambda messages: NAMES[run.open_attempts[0].agent_id],
    termination_condition=FunctionalTermination(is_over),
)
asyncio.run(team.run(task="What is 20 + 22?"))
print(run.status, run.outputs)
