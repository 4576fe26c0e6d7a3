"""The router as its users see it. It checks what it is given, and `core.py` does the work."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from .core import Core
from .learning.beliefs import BetaBelief
from .learning.credit import update_from_observations, update_from_outcome
from .learning.snapshot import read_snapshot, write_snapshot
from .learning.success import OnlineSuccessModel
from .model import checks
from .model.agent import Agent, Bid
from .model.decision import RouteDecision
from .model.errors import InputError
from .model.evidence import ExecutionOutcome, Observation
from .model.fields import Tags
from .model.frozen import FrozenMap
from .model.settings import RouterWeights, Settings
from .model.state import ExecutionState
from .model.task import Task
from .model.text import some
from .model.value import check_of, nested
from .routing.checkpoint import FRESH, Checkpoint
from .routing.trace import RoutingTrace

_check_task, _check_state, _check_agent = nested(Task), nested(ExecutionState), nested(Agent)
_check_decision, _check_outcome = nested(RouteDecision), nested(ExecutionOutcome)
_check_id = checks.optional(checks.identifier)
_check_tags = check_of(Tags)
_check_bids = checks.each(nested(Bid))
_check_observations = checks.each(nested(Observation))


class SAGERouter:
    """Routes tasks among a roster of agents, and learns from how they turn out.

    Every method is safe to call from many threads. Routing changes nothing, and a call that
    raises has changed nothing.
    """

    def __init__(
        self,
        agents: Iterable[Agent],
        incumbent_id: str | None = None,
        *,
        weights: RouterWeights | None = None,
        max_collaborators: int = 2,
        beam_width: int = 8,
        assignment_beam_width: int = 4,
        candidate_limit: int | None = 12,
        cost_activation_fraction: float = 0.15,
        allow_degraded: bool = True,
        exploration: bool = False,
        seed: int = 7,
        success_model: OnlineSuccessModel | None = None,
    ) -> None:
        settings = Settings(
            RouterWeights() if weights is None else weights,
            max_collaborators,
            beam_width,
            assignment_beam_width,
            candidate_limit,
            cost_activation_fraction,
            allow_degraded,
            exploration,
            seed,
        )
        listed = checks.each(_check_agent)(agents, "agents")
        roster = dict(zip(checks.distinct([a.agent_id for a in listed], "agents"), listed))
        if _check_id(incumbent_id, "incumbent_id") is not None:
            checks.known([incumbent_id or ""], roster, "incumbent_id", "agent")
        model = checks.optional(nested(OnlineSuccessModel))(success_model, "success_model")
        self._core = Core(roster, incumbent_id, settings, model or OnlineSuccessModel())

    # Deciding

    def route(
        self, task: Task, bids: Iterable[Bid] | None = None, state: ExecutionState | None = None
    ) -> RouteDecision:
        """The best plan for the task's open steps.

        Raises `NoRouteError` if nobody may take some step, or if no plan meets the limits and
        `allow_degraded` is off.
        """
        return self._core.route(self._checkpoint(task, bids, state))

    def route_with_trace(
        self, task: Task, bids: Iterable[Bid] | None = None, state: ExecutionState | None = None
    ) -> RoutingTrace:
        """The same decision as `route`, with its alternatives and a word on every agent."""
        return self._core.trace(self._checkpoint(task, bids, state), examine_all=True)

    def evaluate(
        self,
        task: Task,
        assignments: Mapping[str, str],
        bids: Iterable[Bid] | None = None,
        state: ExecutionState | None = None,
    ) -> RouteDecision:
        """The decision for a plan of the caller's, scored as `route` would score it.

        The plan may break limits, but not give a step to an agent that the filter excludes.
        """
        checkpoint = self._checkpoint(task, bids, state)
        assignments = checks.mapping(checks.identifier)(assignments, "assignments")
        return self._core.evaluate(checkpoint, assignments)

    def _checkpoint(
        self, task: Task, bids: Iterable[Bid] | None, state: ExecutionState | None
    ) -> Checkpoint:
        state = FRESH if state is None else _check_state(state, "state")
        listed = () if bids is None else _check_bids(bids, "bids")
        return Checkpoint(_check_task(task, "task"), state, self._core.incumbent_id, listed)

    # Learning

    def record_outcome(
        self, decision: RouteDecision, outcome: ExecutionOutcome | float, *, key: str | None = None
    ) -> bool:
        """Learn from how a decision turned out, and say whether `key` was new.

        Only a `JournaledRouter` remembers keys, so to any other every key is new.
        """
        if not isinstance(outcome, (ExecutionOutcome, Mapping)):
            outcome = ExecutionOutcome(checks.score(outcome, "outcome"))
        decision = _check_decision(decision, "decision")
        update = update_from_outcome(decision, _check_outcome(outcome, "outcome"))
        return self._core.teach(update, _check_id(key, "key"))

    def observe(
        self, observations: Iterable[Observation] | Observation, *, key: str | None = None
    ) -> bool:
        """Learn from results that came with no decision, and say whether `key` was new."""
        if isinstance(observations, Observation):
            observations = [observations]
        observations = _check_observations(observations, "observations")
        with self._core.lock:
            update = update_from_observations(observations, self._core.roster.agents)
        return self._core.teach(update, _check_id(key, "key"))

    def trust(
        self, agent_id: str, skill: str | None = None, *, tags: Collection[str] = ()
    ) -> BetaBelief:
        """The belief in an agent's success on one skill, or on all that it lists.

        With `tags`, it is for steps that have them all.
        """
        tags = _check_tags(tags, "tags")
        with self._core.lock:
            agent = self._agent(agent_id)
            skills = sorted(agent.skills) if skill is None else [checks.identifier(skill, "skill")]
            checks.known(skills, agent.skills, f"the call for trust in {agent_id!r}", "skill")
            return self._core.predictor.trust(agent, skills, tags)

    # The roster

    @property
    def agents(self) -> Mapping[str, Agent]:
        """A read-only copy of the roster, by id."""
        with self._core.lock:
            return FrozenMap(self._core.roster.agents)

    @property
    def incumbent_id(self) -> str | None:
        """Who owns a task whose state names nobody."""
        return self._core.incumbent_id

    def upsert_agent(self, agent: Agent) -> None:
        """Add an agent, or replace its claims and quotes. Its record stays."""
        agent = _check_agent(agent, "agent")
        with self._core.lock:
            self._core.roster.put(agent)

    def remove_agent(self, agent_id: str) -> None:
        """Stop routing to an agent. Its record is kept in case it returns."""
        with self._core.lock:
            self._core.roster.remove(self._agent(agent_id))

    def _agent(self, agent_id: str) -> Agent:
        agents = self._core.roster.agents
        checks.known([checks.identifier(agent_id, "agent_id")], agents, "agent_id", "agent")
        return agents[agent_id]

    # Saving

    def export_state(self) -> dict[str, Any]:
        """All that has been learned, as strict JSON data."""
        return write_snapshot(self._core.snapshot())

    def restore_state(
        self, snapshot: Mapping[str, Any], *, allow_roster_change: bool = False
    ) -> None:
        """Replace all that has been learned with an exported state."""
        checks.flag(allow_roster_change, "allow_roster_change")
        saved = read_snapshot(snapshot)
        differing = sorted(self.agents.keys() ^ set(saved.roster))
        if differing and not allow_roster_change:
            raise InputError(
                "the snapshot's roster differs from the router's in "
                f"{some([repr(agent_id) for agent_id in differing])}; "
                "pass allow_roster_change=True to restore it"
            )
        self._core.teach(saved, None)


def core_of(router: SAGERouter) -> Core:
    """For the library's own runs and journals. It is no part of the public interface."""
    return router._core
