"""A decision, laid out for whatever calls the agents."""

from dataclasses import dataclass

from sprix_sage import InputError, Mode, RouteDecision, Task
from sprix_sage.model import checks
from sprix_sage.model.fields import Fraction, Id, Ids, Pair, Positive, Total
from sprix_sage.model.graph import dependency_order
from sprix_sage.model.value import Value, nested


@dataclass(frozen=True, slots=True)
class ExecutionStep(Value):
    """One open step, who takes it, and the open steps that it must wait for."""

    requirement: Id
    agent_id: Id
    depends_on: Ids
    weight: Positive
    minimum: Fraction

    _named_by = "requirement"


@dataclass(frozen=True, slots=True)
class ExecutionPlan(Value):
    """The work that remains of a task, each step after those that it depends on."""

    task_id: Id
    mode: Mode
    owner_agent_id: Id
    executor_agent_ids: Ids  # those with a step, which the owner may not have
    steps: tuple[ExecutionStep, ...]
    communication_edges: tuple[Pair, ...]  # from one agent to another
    estimated_cost: Total
    estimated_latency_ms: Total
    rationale: str
    feasible: bool

    _named_by = "task_id"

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
