"""The filter: who may take which step. Nothing later in a decision can add to what it allows."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ..model import checks
from ..model.agent import Agent
from ..model.errors import InputError, NoRouteError
from ..model.media import accepts_all, offers_any
from ..model.text import some
from .checkpoint import Checkpoint, Demands, Step

# Far more kinds of step than a decision has, and a few hundred kilobytes at most.
_DEMANDS_REMEMBERED = 1024


class Reason(NamedTuple):
    cause: str
    names: frozenset[str] = frozenset()  # of whatever is missing


def _failed(agent: Agent, demands: Demands) -> Reason | None:
    return Reason("failed") if agent.agent_id in demands.failed else None


def _unavailable(agent: Agent, demands: Demands) -> Reason | None:
    return None if agent.availability else Reason("unavailable")


def _draining(agent: Agent, demands: Demands) -> Reason | None:
    if agent.max_concurrent != 0 or demands.skill is None or agent.agent_id == demands.at_work:
        return None
    return Reason("draining")


def missing_permissions(agent: Agent, demands: Demands) -> Reason | None:
    missing = demands.permissions.difference(agent.permissions)
    return Reason("missing_permissions", missing) if missing else None


def _barred(agent: Agent, demands: Demands) -> Reason | None:
    return Reason("barred") if agent.agent_id in demands.barred else None


def _missing_skill(agent: Agent, demands: Demands) -> Reason | None:
    is_listed = demands.skill in agent.skills or demands.skill is None
    return None if is_listed else Reason("missing_skills")


def _incompatible_modes(agent: Agent, demands: Demands) -> Reason | None:
    skill = demands.skill or ""
    modes = agent.input_modes.get(skill, ()), agent.output_modes.get(skill, ())
    return None if modes_suit(*modes, demands) else Reason("incompatible_modes")


Rule = Callable[[Agent, Demands], Reason | None]
Filter = Callable[[Agent], bool]

# The whole filter, in the order that its reasons are given. Beside each rule are the demands that
# bring it into play, if it does not always apply.
RULES: dict[Rule, tuple[str, ...]] = {
    _failed: ("failed",),
    _unavailable: (),
    _draining: ("skill",),
    missing_permissions: ("permissions",),
    _barred: ("barred",),
    _missing_skill: ("skill",),
    _incompatible_modes: ("input_modes", "output_modes"),
}


def _filter(demands: Demands) -> Filter:
    made = {name for name, demand in zip(demands._fields, demands) if demand}
    rules = [rule for rule, needs in RULES.items() if not needs or not made.isdisjoint(needs)]

    def allows(agent: Agent) -> bool:
        for rule in rules:  # noqa: SIM110 (a generator would slow this hot loop)
            if rule(agent, demands):
                return False
        return True

    return allows


filter_for: Callable[[Any], Filter] = lru_cache(_DEMANDS_REMEMBERED)(_filter)


def meets(agent: Agent, demands: Demands) -> bool:
    return filter_for(demands)(agent)


def reasons(agent: Agent, checkpoint: Checkpoint, steps: Iterable[Step]) -> tuple[str, ...]:
    """Everything that keeps the agent from these steps, or from the task if it lists none."""
    demanded = {step.demands for step in steps if step.skill in agent.skills}
    if not demanded:
        unlisted = (skill for skill in checkpoint.by_skill if skill not in agent.skills)
        demanded = {checkpoint.demands._replace(skill=next(unlisted, None))}
    found: dict[str, set[str]] = {}
    for rule in RULES:
        for reason in filter(None, [rule(agent, demands) for demands in demanded]):
            found.setdefault(reason.cause, set()).update(reason.names)
    return tuple(f"{c}:{','.join(sorted(names))}" if names else c for c, names in found.items())


def allowed_steps(agents: Iterable[Agent], checkpoint: Checkpoint) -> dict[str, list[Step]]:
    """The open steps that each agent may take. One that may take none is left out."""
    allows = {step.name: filter_for(step.demands) for step in checkpoint.steps}
    allowed: dict[str, list[Step]] = {}
    for agent in agents:
        for step in listed_steps(agent, checkpoint):
            if allows[step.name](agent):
                allowed.setdefault(agent.agent_id, []).append(step)
    return allowed


def listed_steps(agent: Agent, checkpoint: Checkpoint) -> list[Step]:
    """The open steps whose skill the agent lists."""
    by_skill, listed = checkpoint.by_skill, []
    for skill in by_skill if len(by_skill) <= len(agent.skills) else sorted(agent.skills):
        if skill in agent.skills and skill in by_skill:
            listed += by_skill[skill]
    return listed


def modes_suit(reads: Collection[str], writes: Collection[str], demands: Demands) -> bool:
    if not (demands.input_modes or demands.output_modes):
        return True
    return accepts_all(reads, demands.input_modes) and offers_any(writes, demands.output_modes)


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
        if not meets(agent, step.demands):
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
