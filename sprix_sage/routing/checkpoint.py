"""A task, its state and its bids, checked against each other and laid out for routing."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ..learning.prices import Work
from ..model import checks
from ..model.agent import Bid
from ..model.errors import InputError
from ..model.graph import dependency_order
from ..model.state import ExecutionState, StepProgress, steps_in_flight
from ..model.task import Requirement, Task, skill_of
from ..model.value import quickly

FRESH = ExecutionState()
_NOT_STARTED = StepProgress(0.0)

Bids = Mapping[str, Mapping[str | None, Bid]]  # agent -> step, or None for the task -> bid


class Demands(NamedTuple):
    """All that the filter may read of a step or, with no `skill`, of the task as a whole."""

    failed: Collection[str]
    permissions: frozenset[str]
    skill: str | None = None
    barred: Collection[str] = ()
    input_modes: Collection[str] = ()
    output_modes: Collection[str] = ()
    at_work: str | None = None  # the agent that has the step in flight


def demands_of(
    step: Requirement, task: Task, state: ExecutionState = FRESH, at_work: str | None = None
) -> Demands:
    permissions = frozenset(task.required_permissions).union(step.permissions)
    barred = state.barred_agents.get(step.name, ())
    demands = (
        state.failed_agents,
        permissions,
        step.skill,
        barred,
        step.input_modes,
        step.output_modes,
        at_work,
    )
    return quickly(Demands, demands)


@dataclass(slots=True)
class Step:
    """An open step."""

    name: str
    skill: str
    requirement: Requirement
    share: float  # of the whole task
    after: list[int]  # the positions of its open dependencies
    producers: list[str]  # the agents behind its completed dependencies
    holder: str | None
    is_in_flight: bool
    progress: StepProgress
    transferability: float
    loss: float  # the share of the task's work thrown away if it leaves its holder
    attempts: Mapping[str, float | None]
    retry: bool
    retries_left: int
    attempts_left: int | None  # if a run is watching, and with any that is in flight
    demands: Demands
    work: Work

    def is_held_by(self, agent_id: str) -> bool:
        """Whether that agent has it in flight."""
        return self.is_in_flight and agent_id == self.holder


class Checkpoint:
    """The open steps in the order that they run, and who is involved so far."""

    def __init__(
        self, task: Task, state: ExecutionState, incumbent_id: str | None, bids: Iterable[Bid] = ()
    ) -> None:
        self.task, self.state = task, state
        self.requirements = {step.name: step for step in task.requirements}
        self.total_weight = sum(step.weight for step in task.requirements)
        self.scope = 1.0 - state.omitted.share  # the share of the whole task that is in `task`
        self.committed_cost = state.spent + state.omitted.cost
        self.committed_ms = state.elapsed_ms + state.omitted.latency_ms
        self.budget_left = task.budget - self.committed_cost
        self.time_left_ms = task.deadline_ms - self.committed_ms
        self.owner = _owner(state, incumbent_id)
        self.demands = Demands(state.failed_agents, frozenset(task.required_permissions))
        in_flight = steps_in_flight(state)
        if state is not FRESH:
            self._check_names(in_flight)
        self.bids = self._sort_bids(bids)
        self.steps = self._open_steps(in_flight)
        self.open_share = 0.0
        self.holders: set[str] = set()
        self.by_skill: dict[str, list[Step]] = {}
        for step in self.steps:
            self.open_share += step.share
            self.by_skill.setdefault(step.skill, []).append(step)
            if step.holder is not None:
                self.holders.add(step.holder)

        started = *in_flight, *state.completed_requirements
        self.active = {*state.active_agents, *map(self.worker, started)}
        self.handover_loss = 0.0  # work lost when the task itself changes hands
        if not started:
            self._spread_scalar_loss()

    def worker(self, name: str) -> str | None:
        """Who is behind a started step: as far as the state says, else the owner."""
        return self.state.active_assignments.get(name, self.owner)

    def work_of(self, step: Requirement) -> Work:
        share = self.scope * step.weight / self.total_weight
        return Work(step.name, skill_of(step), share, step.size, step.tags, step.words)

    def _check_names(self, in_flight: Collection[str]) -> None:
        state = self.state
        for field, names in {
            "completed_requirements": state.completed_requirements,
            "active_assignments": state.active_assignments,
            "inflight": state.inflight,
            "inflight_requirement": in_flight,
            "artifact_transferability": state.artifact_transferability,
            "past_attempts": state.past_attempts,
            "barred_agents": state.barred_agents,
            "retries_by_step": state.retries_by_step,
            "attempts_used": state.attempts_used,
            "past_bills": state.past_bills,
            "drafts": state.drafts,
            "pinned": state.pinned,
        }.items():
            if names:
                checks.known(names, self.requirements, f"ExecutionState.{field}", "step")
        if len(state.completed_requirements) == len(self.requirements):
            raise InputError(
                f"completed_requirements holds every step of {self.task.task_id!r}, "
                "so there is nothing to route"
            )

    def _open_steps(self, in_flight: Mapping[str, StepProgress]) -> list[Step]:
        state, done = self.state, self.state.completed_requirements
        assigned, used = state.active_assignments, state.attempts_used
        open_needs: dict[str, Collection[str]] = {}
        for name in sorted(self.requirements, key=in_flight.__contains__, reverse=True):
            if name not in done:
                needs = self.requirements[name].depends_on
                open_needs[name] = [need for need in needs if need not in done] if done else needs
        position = {name: index for index, name in enumerate(dependency_order(open_needs))}
        usual_transferability = self._usual_transferability()
        steps = []
        for name in position:
            requirement = self.requirements[name]
            share = requirement.weight / self.total_weight
            progress = in_flight.get(name, _NOT_STARTED)
            transferability = state.artifact_transferability.get(name, usual_transferability)
            attempts = state.past_attempts.get(name, {})
            work, after, producers = self.work_of(requirement), [], []
            for need in requirement.depends_on:
                if need not in done:
                    after.append(position[need])
                elif need in assigned:
                    producers.append(assigned[need])
            at_work = self.worker(name) if name in in_flight else None
            steps.append(
                Step(
                    name,
                    work.skill,
                    requirement,
                    share,
                    after,
                    producers,
                    self.worker(name) if name in in_flight else assigned.get(name),
                    name in in_flight,
                    progress,
                    transferability,
                    share * (progress.fraction or 0.0) * (1.0 - transferability),
                    attempts,
                    bool(attempts or state.failed_agents),
                    state.retries_by_step.get(name, state.retries_left),
                    state.max_attempts and max(state.max_attempts - used.get(name, 0), 1),
                    demands_of(requirement, self.task, state, at_work),
                    work,
                )
            )
        return steps

    def _usual_transferability(self) -> float:
        given = self.state.transferable_context
        return self.task.context_transferability if given is None else given

    def _spread_scalar_loss(self) -> None:
        """With no detail by step, the task's overall progress says what a move would lose."""
        progress = self.task.progress if self.state.progress is None else self.state.progress
        loss = self.task.handoff_friction * progress * (1.0 - self._usual_transferability())
        for step in self.steps:
            if step.holder is None:
                self.handover_loss += loss * step.share
            else:
                step.loss = loss * step.share

    def _sort_bids(self, bids: Iterable[Bid]) -> Bids:
        """Check the bids, and index those that are not for a completed step."""
        by_agent: dict[str, dict[str | None, Bid]] = {}
        for bid in bids:
            whose = f"the bid of {bid.agent_id!r}"
            if bid.task_id != self.task.task_id:
                checks.refuse(f"task_id in {whose}", repr(self.task.task_id), bid.task_id)
            if bid.requirement is not None:
                checks.known(
                    [bid.requirement], self.requirements, f"requirement in {whose}", "step"
                )
            own = by_agent.setdefault(bid.agent_id, {})
            if bid.requirement in own:
                subject = bid.requirement or bid.task_id
                raise InputError(f"bids holds two bids of {bid.agent_id!r} for {subject!r}")
            if bid.requirement not in self.state.completed_requirements:
                own[bid.requirement] = bid
        return by_agent


def _owner(state: ExecutionState, incumbent_id: str | None) -> str | None:
    if state.owner_id is not None:
        return state.owner_id
    if not state.active_agents or incumbent_id in state.active_agents:
        return incumbent_id
    return next(iter(state.active_agents))
