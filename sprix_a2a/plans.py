"""A decision, laid out for whatever calls the agents."""

from dataclasses import dataclass
from typing import ClassVar

from sprix_sage.model import checks
from sprix_sage.model.decision import RouteDecision
from sprix_sage.model.errors import InputError
from sprix_sage.model.graph import dependency_order
from sprix_sage.model.state import Mode
from sprix_sage.model.task import Task
from sprix_sage.model.value import Value, nested


@dataclass(frozen=True, slots=True)
class ExecutionStep(Value):
    """One open step, who takes it, and the open steps that it must wait for."""

    requirement: str
    agent_id: str
    depends_on: tuple[str, ...]
    weight: float
    minimum: float

    _named_by = "requirement"
    _checks: ClassVar = {
        "requirement": checks.identifier,
        "agent_id": checks.identifier,
        "depends_on": checks.distinct,
        "weight": checks.positive,
        "minimum": checks.fraction,
    }


@dataclass(frozen=True, slots=True)
class ExecutionPlan(Value):
    """The work that remains of a task, each step after those that it depends on."""

    task_id: str
    mode: Mode
    owner_agent_id: str
    executor_agent_ids: tuple[str, ...]  # those with a step, which the owner may not have
    steps: tuple[ExecutionStep, ...]
    communication_edges: tuple[tuple[str, str], ...]  # from one agent to another
    estimated_cost: float
    estimated_latency_ms: float
    rationale: str
    feasible: bool

    _named_by = "task_id"
    _checks: ClassVar = {
        "task_id": checks.identifier,
        "mode": checks.one_of(Mode),
        "owner_agent_id": checks.identifier,
        "executor_agent_ids": checks.distinct,
        "steps": checks.each(nested(ExecutionStep)),
        "communication_edges": checks.each(checks.pair),
        "estimated_cost": checks.non_negative,
        "estimated_latency_ms": checks.non_negative,
        "rationale": checks.text,
        "feasible": checks.flag,
    }

    def _reconcile(self) -> None:
        checks.distinct([step.requirement for step in self.steps], "steps")
        earlier: set[str] = set()
        for step in self.steps:
            if late := set(step.depends_on) - earlier:
                raise InputError(f"steps must list {min(late)!r} before {step.requirement!r}")
            earlier.add(step.requirement)


def execution_plan(task: Task, decision: RouteDecision) -> ExecutionPlan:
    """The plan for the task's open steps. A decision for another task raises `InputError`."""
    task = nested(Task)(task, "task")
    decision = nested(RouteDecision)(decision, "decision")
    _require_same_task(task, decision)

    open_steps = {s.name: s for s in task.requirements if s.name in decision.assignments}
    depends_on = {
        name: tuple(need for need in step.depends_on if need in open_steps)
        for name, step in open_steps.items()
    }
    steps = tuple(
        ExecutionStep(
            requirement=name,
            agent_id=decision.assignments[name],
            depends_on=depends_on[name],
            weight=open_steps[name].weight,
            minimum=open_steps[name].minimum,
        )
        for name in dependency_order(depends_on)
    )
    executors = set(decision.assignments.values())
    return ExecutionPlan(
        task_id=task.task_id,
        mode=decision.mode,
        owner_agent_id=decision.agents[0],
        executor_agent_ids=tuple(agent for agent in decision.agents if agent in executors),
        steps=steps,
        communication_edges=decision.topology,
        estimated_cost=decision.cost,
        estimated_latency_ms=decision.latency_ms,
        rationale=decision.explanation,
        feasible=decision.feasible,
    )


def _require_same_task(task: Task, decision: RouteDecision) -> None:
    if decision.task_id != task.task_id:
        raise InputError(f"decision is for the task {decision.task_id!r}, not {task.task_id!r}")
    # An id can be reused, or a task edited after it was routed.
    asked = {(step.name, step.skill) for step in task.requirements}
    decided = {(name, step.skill) for name, step in decision.steps.items()}
    if differing := [name for name, _ in asked ^ decided]:
        raise InputError(
            f"decision is for another task with the id {task.task_id!r}: "
            f"the two differ in the step {min(differing)!r}"
        )
