"""The filter: who may take which step. Nothing later in a decision can add to what it allows."""

from collections.abc import Collection, Iterable, Mapping

from ..model import checks
from ..model.agent import Agent
from ..model.errors import InputError, NoRouteError
from ..model.media import accepts_all, offers_any
from ..model.text import some
from .checkpoint import Checkpoint, Step


def may_join(agent: Agent, checkpoint: Checkpoint) -> bool:
    """Whether the agent may have any part in the task, even only as its owner."""
    return (
        agent.availability > 0.0
        and agent.agent_id not in checkpoint.state.failed_agents
        and _holds(agent, checkpoint.task.required_permissions)
    )


def may_take(agent: Agent, step: Step) -> bool:
    """Whether an agent that may join the task may also take this step."""
    needs = step.requirement
    return (
        step.skill in agent.skills
        and agent.agent_id not in step.barred
        and (not needs.permissions or _holds(agent, needs.permissions))
        and (not (needs.input_modes or needs.output_modes) or _suits(agent, step))
    )


def allowed_steps(agent: Agent, checkpoint: Checkpoint) -> list[Step]:
    if not may_join(agent, checkpoint):
        return []
    return [step for step in listed_steps(agent, checkpoint) if may_take(agent, step)]


def listed_steps(agent: Agent, checkpoint: Checkpoint) -> list[Step]:
    """The open steps whose skill the agent lists."""
    by_skill = checkpoint.by_skill
    skills = by_skill if len(by_skill) <= len(agent.skills) else sorted(agent.skills)
    return [step for s in skills if s in agent.skills for step in by_skill.get(s, ())]


def modes_suit(reads: Collection[str], writes: Collection[str], step: Step) -> bool:
    needs = step.requirement
    return accepts_all(reads, needs.input_modes) and offers_any(writes, needs.output_modes)


def _suits(agent: Agent, step: Step) -> bool:
    skill = step.skill
    return modes_suit(agent.input_modes.get(skill, ()), agent.output_modes.get(skill, ()), step)


def _holds(agent: Agent, permissions: Collection[str]) -> bool:
    return frozenset(permissions).issubset(agent.permissions)


def reasons(agent: Agent, checkpoint: Checkpoint, steps: Iterable[Step]) -> tuple[str, ...]:
    """Everything that keeps the agent from these steps."""
    listed = [step for step in steps if step.skill in agent.skills]
    needed = set(checkpoint.task.required_permissions)
    needed.update(*(step.requirement.permissions for step in listed))
    missing = sorted(needed.difference(agent.permissions))
    faults = {
        "failed": agent.agent_id in checkpoint.state.failed_agents,
        "unavailable": agent.availability == 0.0,
        f"missing_permissions:{','.join(missing)}": bool(missing),
        "barred": any(agent.agent_id in step.barred for step in listed),
        "missing_skills": not listed,
        "incompatible_modes": not all(_suits(agent, step) for step in listed),
    }
    return tuple(reason for reason, applies in faults.items() if applies)


def most_telling(excluded: Mapping[str, tuple[str, ...]]) -> list[tuple[str, tuple[str, ...]]]:
    """The agents that have the skill first, since theirs are the reasons a reader can act on."""
    return sorted(excluded.items(), key=lambda item: "missing_skills" in item[1])


def check_plan(
    assignments: Mapping[str, str], checkpoint: Checkpoint, roster: Mapping[str, Agent]
) -> list[str]:
    """The agent for each open step of a caller's plan. Entries for completed steps are ignored."""
    checks.known(assignments, checkpoint.requirements, "assignments", "step")
    for step in checkpoint.steps:
        if step.name not in assignments:
            raise InputError(f"assignments lacks the open step {step.name!r}")
        checks.known([assignments[step.name]], roster, f"assignments[{step.name!r}]", "agent")
        agent = roster[assignments[step.name]]
        if not (may_join(agent, checkpoint) and may_take(agent, step)):
            raise InputError(
                f"assignments gives {step.name!r} to {agent.agent_id!r}, which may not take it: "
                f"{list(reasons(agent, checkpoint, [step]))}"
            )
    return [assignments[step.name] for step in checkpoint.steps]


def no_route(
    blocked: list[Step], checkpoint: Checkpoint, roster: Mapping[str, Agent]
) -> NoRouteError:
    """The error for steps that nobody may take."""
    names = {step.name for step in blocked}
    excluded = {}
    for agent_id in sorted(roster):
        listed = [s for s in listed_steps(roster[agent_id], checkpoint) if s.name in names]
        excluded[agent_id] = reasons(roster[agent_id], checkpoint, listed)
    steps = some([repr(step.name) for step in blocked])
    causes = some([f"{agent_id!r}: {list(why)}" for agent_id, why in most_telling(excluded)])
    return NoRouteError(
        f"no agent may take {steps} of task {checkpoint.task.task_id!r} "
        f"({causes or 'the roster is empty'})",
        [step.name for step in blocked],
        excluded,
    )
