"""A LangGraph graph whose routing node is this router. It needs: pip install ".[frameworks]"

The run lives in the graph's state, so LangGraph's own checkpointer saves and resumes it.
"""

import operator
import time
from typing import Annotated, Any, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send
from langsmith import tracing_context

from sprix_sage import Agent, Completed, Requirement, SAGERouter, Start, Task, TaskRun

AGENTS = [Agent("quick", {"sum": 0.9}, 0.01, 100), Agent("careful", {"sum": 0.9}, 0.2, 100)]


class State(TypedDict):
    run: dict[str, Any]
    results: Annotated[list[dict[str, Any]], operator.add]


def work(state: Any) -> dict[str, Any]:
    """Both agents, and their judge. The quick one gets its sum wrong."""
    answer = {"quick": 41, "careful": 42}[state["agent_id"]]
    print(f"{state['agent_id']} says {answer}")
    return {"results": [Completed(state["attempt_id"], answer == 42, output=answer).to_dict()]}


def graph_of(router: SAGERouter, checkpointer: InMemorySaver) -> Any:
    def route(state: State) -> Command[str]:
        run, now_ms = TaskRun.from_dict(router, state["run"]), time.time() * 1000
        for result in state["results"]:  # the run ignores those that it has seen
            run.report(Completed.from_dict(result), now_ms)
        sends = [Send(s.agent_id, s.to_dict()) for s in run.advance(now_ms) if isinstance(s, Start)]
        return Command(update={"run": run.to_dict()}, goto=sends)

    graph = StateGraph(State).add_node(route).add_edge(START, "route")
    for agent_id in router.agents:
        graph.add_node(agent_id, work).add_edge(agent_id, "route")
    return graph.compile(checkpointer, interrupt_before=["careful"])


checkpointer, thread = InMemorySaver(), {"configurable": {"thread_id": "sum"}}
run = TaskRun(router := SAGERouter(AGENTS), Task("sum", [Requirement("sum")]), accept_score=0.5)
with tracing_context(enabled=False):  # so that nothing goes to LangSmith
    graph_of(router, checkpointer).invoke({"run": run.to_dict(), "results": []}, thread)
    print("paused, and resumed by a new graph with a new router")
    state = graph_of(SAGERouter(AGENTS), checkpointer).invoke(None, thread)
run = TaskRun.from_dict(router, state["run"])
print(run.status, run.outputs)
