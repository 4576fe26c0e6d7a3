"""A LangGraph graph whose routing node is this router. It needs: pip install ".[frameworks]"

The run lives in the graph's state, so LangGraph's own checkpointer saves and resumes it.
"""

import operator
import time
from typing import Annotated, Any, TypedDict
from urllib.parse import quote

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send
from langsmith import tracing_context

from sprix_sage import Agent, Completed, Failed, Requirement, SAGERouter, Start, Task, TaskRun

# Ids are often URLs, as these are. Nothing is sent to them.
QUICK, CAREFUL = "https://quick.example", "https://careful.example"
AGENTS = [Agent(QUICK, {"sum": 0.9}, 0.01, 100), Agent(CAREFUL, {"sum": 0.9}, 0.2, 100)]
BUSY = {CAREFUL}


class State(TypedDict):
    run: dict[str, Any]
    results: Annotated[list[dict[str, Any]], operator.add]


def node_of(agent_id: str) -> str:
    """LangGraph refuses ":" and "|" in a node's name."""
    return f"agent {quote(agent_id, safe='')}"


def work(state: Any) -> dict[str, Any]:
    """Both agents, and their judge. The quick one is wrong, and the other is busy once."""
    attempt_id, agent_id = state["attempt_id"], state["agent_id"]
    if agent_id in BUSY:
        BUSY.remove(agent_id)
        print(f"{agent_id} is busy")
        return {"results": [Failed(attempt_id, "429", cause="busy", retry_after_ms=200).to_dict()]}
    answer = {QUICK: 41, CAREFUL: 42}[agent_id]
    print(f"{agent_id} says {answer}")
    return {"results": [Completed(attempt_id, answer == 42, output=answer).to_dict()]}


def graph_of(router: SAGERouter, checkpointer: InMemorySaver, pause_before: list[str]) -> Any:
    def route(state: State) -> Command[str]:
        run, now_ms = TaskRun.from_dict(router, state["run"]), time.time() * 1000
        for result in state["results"]:  # the run ignores those that it has seen
            run.report((Failed if "cause" in result else Completed).from_dict(result), now_ms)
        starts = [action for action in run.advance(now_ms) if isinstance(action, Start)]
        sends = [Send(node_of(start.agent_id), start.to_dict()) for start in starts]
        if not sends and run.status == "running" and run.wake_at_ms is not None:
            time.sleep(max(run.wake_at_ms - now_ms, 0) / 1000)  # every agent is busy
            return Command(update={"run": run.to_dict()}, goto="route")
        return Command(update={"run": run.to_dict()}, goto=sends)

    graph = StateGraph(State).add_node(route).add_edge(START, "route")
    for node in map(node_of, router.agents):
        graph.add_node(node, work).add_edge(node, "route")
    return graph.compile(checkpointer, interrupt_before=pause_before)


checkpointer, thread = InMemorySaver(), {"configurable": {"thread_id": "sum"}}
run = TaskRun(router := SAGERouter(AGENTS), Task("sum", [Requirement("sum")]), accept_score=0.5)
with tracing_context(enabled=False):  # so that nothing goes to LangSmith
    paused = graph_of(router, checkpointer, pause_before=[node_of(CAREFUL)])
    paused.invoke({"run": run.to_dict(), "results": []}, thread)
    print("paused, and resumed by a new graph with a new router")
    state = graph_of(SAGERouter(AGENTS), checkpointer, pause_before=[]).invoke(None, thread)
run = TaskRun.from_dict(router, state["run"])
print(run.status, run.outputs)
