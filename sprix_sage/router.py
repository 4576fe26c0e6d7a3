"""The router. One decision is: filter and shortlist, estimate, search, explain."""

import threading
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from .learning.beliefs import BetaBelief
from .learning.credit import update_from_observations, update_from_outcome
from .learning.learner import Learner
from .learning.snapshot import Snapshot, read_snapshot, write_snapshot
from .learning.success import OnlineSuccessModel
from .learning.update import Update
from .model import checks
from .model.agent import Agent, Bid
from .model.decision import RouteDecision
from .model.errors import InputError
from .model.evidence import ExecutionOutcome, Observation
from .model.settings import RouterWeights, Settings
from .model.state import ExecutionState
from .model.task import Task
from .model.text import some
from .model.value import digest, nested, unchecked
from .routing.checkpoint import FRESH, Checkpoint
from .routing.choice import choose, no_feasible_plan
from .routing.eligibility import check_plan, no_route
from .routing.estimates import estimate
from .routing.explanation import describe
from .routing.index import Index, Listing
from .routing.prefilter import Prefilter, binding_limit
from .routing.table import Table
from .routing.trace import RoutingTrace, take_census
from .routing.utility import Prices

_check_task, _check_state, _check_agent = nested(Task), nested(ExecutionState), nested(Agent)
_check_decision, _check_outcome = nested(RouteDecision), nested(ExecutionOutcome)
_check_key = checks.optional(checks.identifier)
_check_bids = checks.each(nested(Bid))
_check_observations = checks.each(nested(Observation))


class _Lock:
    """A reentrant lock that does not stop its router from being copied or pickled."""

    def __init__(self) -> None:
        self._lock = threading.RLock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *exception: object) -> None:
        self._lock.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Lock, ()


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
        self._settings = Settings(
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
        self._roster = dict(zip(checks.distinct([a.agent_id for a in listed], "agents"), listed))
        self._incumbent_id = checks.optional(checks.identifier)(incumbent_id, "incumbent_id")
        if incumbent_id is not None:
            checks.known([incumbent_id], self._roster, "incumbent_id", "agent")
        model = checks.optional(nested(OnlineSuccessModel))(success_model, "success_model")
        self._digest: int | None = None
        self._lock = _Lock()  # over the roster, the learner and the index
        self._adopt(Learner(self._roster, model or OnlineSuccessModel()))

    # Deciding

    def route(
        self, task: Task, bids: Iterable[Bid] | None = None, state: ExecutionState | None = None
    ) -> RouteDecision:
        """The best plan for the task's open steps.

        Raises `NoRouteError` if nobody may take some step, or if no plan meets the limits and
        `allow_degraded` is off.
        """
        table = self._table(*self._read(task, bids, state))
        return self._within_policy(choose(table).selected, table)

    def route_with_trace(
        self, task: Task, bids: Iterable[Bid] | None = None, state: ExecutionState | None = None
    ) -> RoutingTrace:
        """The same decision as `route`, with its alternatives and a word on every agent."""
        trace, _ = self._trace(*self._read(task, bids, state), self._everyone)
        return trace

    def evaluate(
        self,
        task: Task,
        assignments: Mapping[str, str],
        bids: Iterable[Bid] | None = None,
        state: ExecutionState | None = None,
    ) -> RouteDecision:
        """The decision for a plan of the caller's, scored as `route` would score it.

        The plan may break limits, but not give a step to an agent that the filter bars.
        """
        checkpoint, listed_bids = self._read(task, bids, state)
        assignments = checks.mapping(checks.identifier)(assignments, "assignments")
        with self._lock:
            assignees = check_plan(assignments, checkpoint, self._roster)
            involved = {*assignees, *(a for a in checkpoint.holders if a in self._roster)}
            table = self._table(checkpoint, listed_bids, involved)
        plan = table.plan([table.rows[agent][index] for index, agent in enumerate(assignees)])
        return describe(plan, table, table.staying_put(), {})

    def _read(
        self, task: Task, bids: Iterable[Bid] | None, state: ExecutionState | None
    ) -> tuple[Checkpoint, Collection[Bid]]:
        state = FRESH if state is None else _check_state(state, "state")
        checkpoint = Checkpoint(_check_task(task, "task"), state, self._incumbent_id)
        return checkpoint, () if bids is None else _check_bids(bids, "bids")

    def _table(
        self, checkpoint: Checkpoint, bids: Collection[Bid], shortlist: Collection[str] = ()
    ) -> Table:
        """All that the search needs, read at one moment, so that it can run without the lock."""
        settings, roster = self._settings, self._roster
        with self._lock:
            by_agent = checkpoint.sort_bids(bids, roster)
            if not shortlist and binding_limit(self._index, settings):
                self._revise_index()
            prefilter = Prefilter(self._index, checkpoint, by_agent)
            scales = prefilter.scales()
            prices = Prices.of(settings, checkpoint.task, scales)
            shortlist = shortlist or prefilter.shortlist(settings, prices)
            estimates = estimate(
                shortlist, checkpoint, by_agent, scales, roster, self._learner, settings
            )
            table = Table(checkpoint, estimates, settings, prices)
            if blocked := [step for step, cells in zip(table.steps, table.columns) if not cells]:
                raise no_route(blocked, checkpoint, roster)
        return table

    def _trace(
        self,
        checkpoint: Checkpoint,
        bids: Collection[Bid],
        examined: Callable[[Table], Mapping[str, Agent]],
    ) -> tuple[RoutingTrace, int]:
        """A trace that accounts for the `examined` agents, and a count of the others."""
        with self._lock:
            table = self._table(checkpoint, bids)
            agents = examined(table)
            others = len(self._roster) - len(agents)
        selected, alternatives = choose(table, with_alternatives=True)
        trace = unchecked(
            RoutingTrace,
            selected=self._within_policy(selected, table),
            alternatives=alternatives,
            **take_census(agents, checkpoint, table.estimates, selected.agents)._asdict(),
            task=checkpoint.task,
            state=checkpoint.state,
            settings=self._settings,
            estimates=table.estimates,
        )
        return trace, others

    def _everyone(self, table: Table) -> Mapping[str, Agent]:
        return self._roster.copy()

    def _within_policy(self, decision: RouteDecision, table: Table) -> RouteDecision:
        if decision.feasible or self._settings.allow_degraded:
            return decision
        with self._lock:
            census = take_census(self._roster, table.checkpoint, table.estimates, decision.agents)
        raise no_feasible_plan(decision, census.excluded_agents)

    # Learning

    def record_outcome(
        self, decision: RouteDecision, outcome: ExecutionOutcome | float, *, key: str | None = None
    ) -> None:
        """Learn from how a decision turned out. Only a `JournaledRouter` remembers a `key`."""
        if not isinstance(outcome, (ExecutionOutcome, Mapping)):
            outcome = ExecutionOutcome(checks.score(outcome, "outcome"))
        decision, outcome = (
            _check_decision(decision, "decision"),
            _check_outcome(outcome, "outcome"),
        )
        self._teach(update_from_outcome(decision, outcome), _check_key(key, "key"))

    def observe(
        self, observations: Iterable[Observation] | Observation, *, key: str | None = None
    ) -> None:
        """Learn from results that came with no decision: a history, or one step's result."""
        if isinstance(observations, Observation):
            observations = [observations]
        observations = _check_observations(observations, "observations")
        with self._lock:
            update = update_from_observations(observations, self._roster)
        self._teach(update, _check_key(key, "key"))

    def trust(self, agent_id: str, skill: str | None = None) -> BetaBelief:
        """The belief in an agent's success on one skill, or on all that it lists."""
        with self._lock:
            agent = self._agent(agent_id)
            if skill is None:
                return self._learner.trust(agent, sorted(agent.skills))
            skills = [checks.identifier(skill, "skill")]
            checks.known(skills, agent.skills, f"the call for trust in {agent_id!r}", "skill")
            return self._learner.trust(agent, skills)

    def _teach(self, update: Update, key: str | None) -> None:
        """All learning comes through here, so that a subclass can journal it first."""
        with self._lock:
            self._stale.update(filter(self._roster.__contains__, self._learner.learn(update)))

    def _revise_index(self) -> None:
        """Left until a shortlist needs it, so that many results re-sort an agent only once."""
        while self._stale:
            self._index.revise(self._listing(self._roster[self._stale.pop()]))

    # The roster

    def upsert_agent(self, agent: Agent) -> None:
        """Add an agent, or replace its claims and quotes. Its record stays."""
        agent = _check_agent(agent, "agent")
        with self._lock:
            self._index.remove(agent.agent_id)
            self._redigest(self._roster.get(agent.agent_id), agent)
            self._roster[agent.agent_id] = agent
            self._learner.roster_changed(agent.agent_id)
            self._index.add(self._listing(agent))

    def remove_agent(self, agent_id: str) -> None:
        """Stop routing to an agent. Its record is kept in case it returns."""
        with self._lock:
            self._redigest(self._agent(agent_id))
            del self._roster[agent_id]
            self._index.remove(agent_id)
            self._stale.discard(agent_id)
            self._learner.roster_changed(agent_id)

    def _roster_digest(self) -> str:
        """The same for equal rosters, in any process. It tells a run when to look again."""
        with self._lock:
            if self._digest is None:  # not before a run asks, since a large roster takes a while
                self._digest = 0
                self._redigest(*self._roster.values())
            return f"{self._digest:x}"

    def _redigest(self, *coming_or_going: Agent | None) -> None:
        if self._digest is not None:
            for agent in filter(None, coming_or_going):
                self._digest ^= int(digest(agent), 16)

    def _agent(self, agent_id: str) -> Agent:
        checks.known([checks.identifier(agent_id, "agent_id")], self._roster, "agent_id", "agent")
        return self._roster[agent_id]

    def _listing(self, agent: Agent) -> Listing:
        return Listing.of(agent, self._learner.standing(agent))

    # Saving

    def export_state(self) -> dict[str, Any]:
        """All that has been learned, as strict JSON data."""
        with self._lock:
            snapshot = self._learner.snapshot()
        return write_snapshot(snapshot)

    def restore_state(
        self, snapshot: Mapping[str, Any], *, allow_roster_change: bool = False
    ) -> None:
        """Replace all that has been learned with an exported state."""
        checks.flag(allow_roster_change, "allow_roster_change")
        saved = read_snapshot(snapshot)
        with self._lock:
            differing = sorted(self._roster.keys() ^ set(saved.roster))
        if differing and not allow_roster_change:
            raise InputError(
                "the snapshot's roster differs from the router's in "
                f"{some([repr(agent_id) for agent_id in differing])}; "
                "pass allow_roster_change=True to restore it"
            )
        self._restore(saved)

    def _restore(self, snapshot: Snapshot) -> None:
        with self._lock:
            self._adopt(Learner.restored(self._roster, snapshot))

    def _adopt(self, learner: Learner) -> None:
        self._learner = learner
        self._index = Index(map(self._listing, self._roster.values()))
        self._stale: set[str] = set()  # agents whose records have changed since they were sorted
