"""A router's parts, and the outline of a decision: filter and shortlist, estimate, search."""

import math
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple, Protocol

from .learning.learner import Learner
from .learning.predictor import Forecast, Predictor
from .learning.prices import Work
from .learning.snapshot import Snapshot
from .learning.success import OnlineSuccessModel
from .learning.update import Update
from .limits.health import AgentHealth
from .model import checks
from .model.agent import Agent
from .model.decision import RouteDecision, StepEstimate
from .model.errors import InputError, NoRouteError
from .model.settings import Settings
from .model.value import unchecked
from .routing.census import take_census, worth_examining
from .routing.checkpoint import Checkpoint
from .routing.choice import choose, no_feasible_plan
from .routing.eligibility import check_plan, no_route
from .routing.estimator import Estimator
from .routing.explanation import describe, itemise
from .routing.prefilter import Prefilter, binding_limit
from .routing.roster import Roster
from .routing.search import Search
from .routing.table import Table
from .routing.trace import RoutingTrace
from .routing.utility import Prices, disutility

# The best plan and two rivals. A replay can find the others again.
PLANS_RECORDED = 3


class TracedDecision(NamedTuple):
    trace: RoutingTrace
    unexamined: int  # agents that the trace does not account for


class FailedDecision(NamedTuple):
    task_id: str
    error: NoRouteError


DecisionEntry = TracedDecision | FailedDecision


class Recorder(Protocol):
    """Keeps a router's decisions and its evidence. It is never called under the router's lock."""

    def sync(self) -> None:
        """Have `Core.learn` whatever others have stored."""

    def learn_committed(self) -> bool:
        """The same, after a run's commit. That stands, so a journal's fault only gives False."""

    def record(self, decision: DecisionEntry) -> None: ...

    def commit(self, change: Update | Snapshot, key: str | None) -> bool:
        """Store the change, and then have `Core.learn` it. False if the key has been seen."""


_collected: ContextVar[tuple["Core", Callable[[DecisionEntry], object]] | None] = ContextVar(
    "collected", default=None
)


@contextmanager
def collecting_decisions(core: "Core", keep: Callable[[DecisionEntry], object]) -> Iterator[None]:
    """Within this, the router's decisions go to `keep`, so that a run can commit them itself."""
    token = _collected.set((core, keep))
    try:
        yield
    finally:
        _collected.reset(token)


class Core:
    def __init__(
        self,
        agents: dict[str, Agent],
        incumbent_id: str | None,
        settings: Settings,
        success_model: OnlineSuccessModel,
    ) -> None:
        self.incumbent_id, self.settings = incumbent_id, settings
        self.recorder: Recorder | None = None
        self.health = AgentHealth()
        self.lock = threading.RLock()  # over the two below
        self.learner = Learner(agents, success_model)
        self.roster = Roster(agents, self.learner)

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.learner)

    def __getstate__(self) -> dict[str, Any]:
        return {name: part for name, part in vars(self).items() if name != "lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=threading.RLock())

    # Deciding

    def route(self, checkpoint: Checkpoint) -> RouteDecision:
        if self.recorder:
            return self.trace(checkpoint, examine_all=False).selected
        table = self._table(checkpoint, is_kept=False)
        return self._within_policy(choose(table).selected, table)

    def evaluate(self, checkpoint: Checkpoint, assignments: Mapping[str, str]) -> RouteDecision:
        with self.lock:
            agents = self.roster.agents
            assignees = check_plan(assignments, checkpoint, agents)
            named = {*assignees, *(checkpoint.holders & agents.keys())}
            table = self._table(checkpoint, named)
        plan = table.plan_for(assignees)
        if plan is None:
            raise InputError(
                "assignments moves a pinned step, or costs more than the state's funds"
            )
        staying_put = table.staying_put()
        return describe(plan, table, itemise(staying_put, table) if staying_put else None, {})

    def gain_from_moving(self, checkpoint: Checkpoint, name: str) -> float:
        """What moving this step gains over staying put, in money."""
        try:
            table = self._table(checkpoint)
        except NoRouteError:
            return 0.0
        search = Search(table)
        if not any(c.moved for s, c in zip(table.steps, search.best.cells) if s.name == name):
            return 0.0
        if not (search.staying_put and table.prices.cost):
            return math.inf
        gain = disutility(search.staying_put.rank) - disutility(search.best.rank)
        return gain / table.prices.cost

    def forecast(self, name: str, step: StepEstimate) -> Forecast | None:
        """What is now expected of a step's agent on the whole step, if it still has the skill."""
        work = Work(name, step.skill, step.share, step.size, step.tags, step.words)
        with self.lock:
            agent = self.roster.agents.get(step.agent_id or "")
            if agent is None or step.skill not in agent.skills:
                return None
            return self.predictor.forecasts(agent, [work])[0]

    def is_unpriced(self, agent_id: str, skill: str) -> bool:
        """Whether the agent has no quote for the skill, and no actual cost has shown one."""
        with self.lock:
            agent = self.roster.agents.get(agent_id)
            if agent is None or skill not in agent.skills:
                return False
            return (
                self.predictor.forecasts(agent, [Work("", skill, 1.0, None, frozenset())])[
                    0
                ].cost.expected
                is None
            )

    def has_delivered(self, agent_id: str) -> bool:
        with self.lock:
            agent = self.roster.agents.get(agent_id)
            return agent is not None and self.predictor.has_delivered(agent)

    def trace(self, checkpoint: Checkpoint, examine_all: bool) -> RoutingTrace:
        try:
            trace, unexamined = self._traced(checkpoint, examine_all)
        except NoRouteError as error:
            # A copy, as the error's own traceback would keep a run alive through its outbox.
            copy = NoRouteError(str(error), error.blocked_steps, error.excluded_agents)
            self._record(FailedDecision(checkpoint.task.task_id, copy))
            raise
        self._record(TracedDecision(trace, unexamined))
        return trace

    def _record(self, decision: DecisionEntry) -> None:
        if self.recorder:
            core, keep = _collected.get() or (None, self.recorder.record)
            keep(decision) if core is self else self.recorder.record(decision)

    def _table(
        self, checkpoint: Checkpoint, named: Collection[str] = (), is_kept: bool = True
    ) -> Table:
        """All that the search needs, read at one moment, so that it can run without the lock.

        The agents `named` in a given plan need the shortlist only to find their fallbacks in.
        Estimates that are not kept will never be replayed under other weights.
        """
        settings, roster = self.settings, self.roster
        needs_shortlist = not named or any(step.retries_left for step in checkpoint.steps)
        with self.lock:
            predictor = self.predictor
            checks.known(checkpoint.bids, roster.agents, "Bid.agent_id", "agent")
            if needs_shortlist and binding_limit(roster.index, settings):
                roster.sort()
            prefilter = Prefilter(roster.index, checkpoint, predictor)
            scales = prefilter.scales(is_kept or not settings.weights.monetary)
            prices = Prices.of(settings, checkpoint, scales)
            shortlist = prefilter.shortlist(settings, prices) if needs_shortlist else ()
            shortlist = {*shortlist, *named} if named else shortlist
            estimator = Estimator(checkpoint, roster.agents, predictor, prefilter.peers, prices)
            estimates = estimator.estimates(shortlist, scales, settings.cost_activation_fraction)
            table = Table(checkpoint, estimates, settings, prices)
            if blocked := [step for step, cells in zip(table.steps, table.columns) if not cells]:
                raise no_route(blocked, checkpoint, roster.agents)
        return table

    def _traced(self, checkpoint: Checkpoint, examine_all: bool) -> tuple[RoutingTrace, int]:
        """A trace, and a count of the agents that it does not account for."""
        with self.lock:
            table = self._table(checkpoint)
            if examine_all:
                agents = self.roster.agents.copy()
            else:
                agents = worth_examining(self.roster, checkpoint, table.estimates)
            unexamined = len(self.roster.agents) - len(agents)
        selected, alternatives = choose(table, math.inf if examine_all else PLANS_RECORDED)
        trace = unchecked(
            RoutingTrace,
            selected=self._within_policy(selected, table),
            alternatives=alternatives,
            **take_census(agents, checkpoint, table.estimates, selected.agents)._asdict(),
            task=checkpoint.task,
            state=checkpoint.state,
            settings=self.settings,
            estimates=table.estimates,
        )
        return trace, unexamined

    def _within_policy(self, decision: RouteDecision, table: Table) -> RouteDecision:
        if decision.feasible or self.settings.allow_degraded:
            return decision
        with self.lock:
            agents = self.roster.agents
            census = take_census(agents, table.checkpoint, table.estimates, decision.agents)
        raise no_feasible_plan(decision, census.excluded_agents)

    # Learning

    def teach(self, change: Update | Snapshot, key: str | None) -> bool:
        """All evidence comes through here, so that a recorder has it before it is learned."""
        if self.recorder:
            return self.recorder.commit(change, key)
        self.learn(change)
        return True

    def learn(self, change: Update | Snapshot) -> None:
        with self.lock:
            if isinstance(change, Update):
                self.roster.records_changed(self.learner.learn(change))
            else:
                self.learner = Learner.restored(self.roster.agents, change)
                self.roster.adopt(self.learner)

    def snapshot(self) -> Snapshot:
        with self.lock:
            return self.learner.snapshot()
