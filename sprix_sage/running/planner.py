"""Asking the router for a run's next plan. All that the run knows goes into the question."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from ..learning.passing import poor_score
from ..model.agent import Bid
from ..model.decision import RouteDecision
from ..model.errors import InputError, NoRouteError
from ..model.frozen import FrozenMap
from ..model.state import ExecutionState
from ..model.task import Task, skill_of
from ..model.text import some
from ..model.value import amended
from ..router import SAGERouter, core_of
from ..routing.checkpoint import FRESH, Checkpoint
from .admission import Admission
from .attempt import Attempt, Phase
from .end_reasons import EndReason, Exclusion
from .ledger import Ledger
from .obstacles import BlockedError, Obstacle
from .options import Options
from .plan import CurrentPlan
from .state import part_of, state_of

# A task of more steps than this is planned whole at first, and after that at its frontier.
_LONG = 32
# A frontier has this many steps that have not begun, and serves until half of them have.
_FRONTIER = 16


class Proposal(NamedTuple):
    """A decision and, if it stands in for one that a person rejected, which one and why."""

    decision: RouteDecision
    replaces: str | None = None
    because: str | None = None

    def instead(self, decision: RouteDecision, because: str) -> "Proposal":
        decision = amended(decision, explanation=f"{decision.explanation} {because}")
        return Proposal(decision, self.replaces or self.decision.decision_id, because)


class _Question(NamedTuple):
    task: Task
    bids: list[Bid]
    state: ExecutionState


class Planner:
    """It reads the run, and changes none of it."""

    def __init__(
        self,
        router: SAGERouter,
        options: Options,
        ledger: Ledger,
        plan: CurrentPlan,
        admission: Admission,
    ) -> None:
        self._router, self._core, self._options = router, core_of(router), options
        self._ledger, self._plan, self._admission = ledger, plan, admission
        self.bids: tuple[Bid, ...] = ()
        self.has_judge = False  # by its driver's word

    @property
    def is_long(self) -> bool:
        return len(self._ledger.steps) > _LONG

    @property
    def retries(self) -> int:
        """The further tries to plan for: none, unless a verdict can turn a result down in time."""
        accept_score = self._options.accept_score
        can_fail = self.has_judge if accept_score is None else accept_score > 0.0
        return self._options.max_attempts - 1 if can_fail else 0

    # Proposing

    def propose(self) -> Proposal:
        return Proposal(self._route(self._question()))

    def routine(self) -> Proposal | None:
        """The last decision at a long task's frontier, while enough of it has yet to begin."""
        decision, ledger = self._plan.current, self._ledger
        if decision is None or not decision.feasible or ledger.is_budget_spent:
            return None
        open_steps = [name for name in decision.assignments if name not in ledger.completed]
        covers_all = len(open_steps) + len(ledger.completed) == len(ledger.steps)
        is_current = covers_all or 2 * (len(open_steps) - len(ledger.live)) >= _FRONTIER
        return Proposal(decision) if is_current and self.starts_under(decision) else None

    def stay_put(self) -> RouteDecision | None:
        """The plan in force, if it is still allowed and gives no step to a barred agent."""
        question = self._with_exclusions(self._question(), {})
        names = [step.name for step in question.task.requirements]
        return self._if_allowed(question, self.in_force(names))

    def in_force(self, names: Collection[str]) -> dict[str, str]:
        """Who has each of these steps. One that has no agent yet is the owner's."""
        owner = self._plan.owner_id or self._router.incumbent_id
        holders = {name: self._plan.assignments.get(name, owner) for name in names}
        return {name: agent for name, agent in holders.items() if agent}

    def is_last_try(self, attempt: Attempt) -> bool:
        """Whether moving this live attempt would take its step past `max_attempts`."""
        return self._ledger.used.get(attempt.requirement, 0) + 1 >= self._options.max_attempts

    def not_worth_retrying(self, decision: RouteDecision) -> list[str]:
        """The failed steps that it would start again, if the router would rather stop."""
        starts = self.starts_under(decision) if decision.stop_recommended else []
        return [name for name in starts if self._ledger.used.get(name)]

    def not_worth_finishing(self, decision: RouteDecision) -> list[Attempt]:
        """The live attempts that are past their cut-off, if the router would rather stop."""
        if not (decision.stop_recommended and "overdue" in decision.diagnostics):
            return []
        live = self._ledger.live.values()
        return [a for a in live if a.phase is Phase.WORKING and a.estimate.cutoff_ms is not None]

    def beyond_pool(self, decision: RouteDecision) -> list[str]:
        usage = self._admission.usage
        starts = self.starts_under(decision) if usage.limits.budget else []
        return [name for name in starts if not usage.could_pay(decision.steps[name].cost)]

    def is_trial(self, agent_id: str, name: str) -> bool:
        """Whether a pool or a hard budget would have to guess what this agent costs at the step."""
        task, step = self._ledger.task, self._ledger.steps[name]
        has_hard_budget = self._options.stop_at_limits and task.budget < math.inf
        if not (has_hard_budget or self._admission.usage.limits.budget):
            return False
        has_bid = any(b.agent_id == agent_id and b.requirement in (None, name) for b in self.bids)
        return not has_bid and self._core.is_unpriced(agent_id, skill_of(step))

    # What a decision would do

    def displaced_by(self, decision: RouteDecision) -> list[Attempt]:
        live = self._ledger.live.items()
        return [a for name, a in live if a.is_open and decision.assignments[name] != a.agent_id]

    def starts_under(self, decision: RouteDecision) -> list[str]:
        """The steps that it would start now, as far as this run's own attempts leave room."""
        ledger, agents = self._ledger, self._core.roster.agents
        displaced = {attempt.requirement for attempt in self.displaced_by(decision)}
        staying = {name: a for name, a in ledger.live.items() if name not in displaced}
        starts: list[str] = []
        held: dict[str, int] = defaultdict(int)
        for attempt in staying.values():
            held[attempt.agent_id] += attempt.is_open
        ready = filter(ledger.frontier.is_ready, decision.assignments)
        for name in ledger.frontier.in_order(ready):
            agent = agents.get(decision.assignments[name])
            if agent and name not in staying and held[agent.agent_id] < (agent.max_concurrent or 1):
                held[agent.agent_id] += 1
                starts.append(name)
        return starts

    def worth_of_verdict(self, attempt: Attempt, fraction: float | None) -> float:
        """What judging this attempt's draft is expected to gain, in money."""
        if self.is_last_try(attempt):
            return 0.0
        task, bids, state = self._with_exclusions(self._question(), {})
        progress = state.inflight[attempt.requirement]
        if fraction is not None:
            elapsed_ms = progress.elapsed_ms and attempt.worked_ms(self._ledger.now_ms)
            progress = replace(progress, fraction=fraction, spent=None, elapsed_ms=elapsed_ms)
        verdict, chance = self._poor_verdict(attempt)
        inflight = {**state.inflight, attempt.requirement: replace(progress, quality=verdict)}
        checkpoint = Checkpoint(task, replace(state, inflight=inflight), None, bids)
        return chance * self._core.gain_from_moving(checkpoint, attempt.requirement)

    def _poor_verdict(self, attempt: Attempt) -> tuple[float, float]:
        """About the worst score that the agent's record makes likely, and its chance."""
        usual = self._core.forecast(attempt.requirement, attempt.estimate)
        if usual is None:
            return 0.0, 1.0
        score, chance = poor_score(usual.quality, usual.dispersion)
        # Each draft that has already passed makes a poor one less likely.
        return score, chance / (1 + attempt.verdicts) ** 2

    # Asking

    def _question(self) -> _Question:
        ledger, task = self._ledger, self._ledger.task
        names: Collection[str] = ledger.steps
        omitted = FRESH.omitted
        if self.is_long and self._plan.has_reserves_for(ledger):
            names = ledger.frontier.next_up(ledger.live, max(_FRONTIER, len(ledger.live)))
            task, omitted = part_of(ledger, self._plan, names)
        conditions = self._admission.conditions({skill_of(step) for step in task.requirements})
        agents, within = self._core.roster.agents, {None, *names}
        bids = [bid for bid in self.bids if bid.agent_id in agents and bid.requirement in within]
        state = state_of(
            ledger,
            self._plan,
            self.retries,
            names,
            omitted=omitted,
            conditions=FrozenMap(conditions),
            accept_score=self._options.accept_score,
            is_committed=self._plan.mode is not None,
            pinned=frozenset(
                n for n, a in ledger.live.items() if a.is_open and self.is_last_try(a)
            ),
            funds=self._admission.usage.funds,
            max_attempts=self._options.max_attempts,
            attempts_used=FrozenMap({name: n for name in names if (n := ledger.used.get(name))}),
        )
        return _Question(task, bids, state)

    def _route(self, question: _Question) -> RouteDecision:
        """Route, using an agent that left a step only if nobody else can take it."""
        lifted: dict[str, int] = defaultdict(int)
        while True:
            barred = self._with_exclusions(question, lifted)
            try:
                return self._router.route(*barred)
            except NoRouteError as error:
                # With no step blocked, the limits are the cause, and any exclusion may break them.
                exclusions = {
                    name for name in barred.state.barred_agents if lifted[name] < Exclusion.HIGH
                }
                stuck = error.blocked_steps or tuple(exclusions)
                if not stuck or not exclusions.issuperset(stuck):
                    raise self._explained(error) from None
                for name in stuck:
                    lifted[name] += 1

    def _explained(self, error: NoRouteError) -> NoRouteError:
        """The error or, if the run itself has excluded a step's agents, one that says why."""
        ledger, view = self._ledger, self._admission.usage.view()
        excluded = [a for a, reasons in error.excluded_agents.items() if reasons == ("barred",)]
        for name in error.blocked_steps:
            if agents := tuple(a for a in excluded if a in view.trials and self.is_trial(a, name)):
                reason = (
                    f"the step {name!r} needs {some([repr(a) for a in agents])}, whose one attempt "
                    "showed no cost, so no limit could hold; give it a cost (0 if it is free), or "
                    "give it a meter and retry the run"
                )
                return BlockedError(Obstacle("unpriced", reason, agents=agents))
            if agents := tuple(a for a in excluded if a in view.disabled):
                reason = (
                    f"the step {name!r} needs a disabled agent: {some(list(map(repr, agents)))}"
                )
                return BlockedError(Obstacle("no_agent", reason, agents=agents))
            refusals = [a for a in ledger.ended_at(name) if a.ending is EndReason.REFUSED]
            if said := [
                f"{a.agent_id!r}: {a.reason!r}" for a in refusals if ledger.is_since_retry(a)
            ]:
                reason = f"the step {name!r} was refused by {', '.join(said)}"
                return BlockedError(Obstacle("refused", reason))
        return error

    def _with_exclusions(self, question: _Question, lifted: Mapping[str, int]) -> _Question:
        ledger, exclusions = self._ledger, dict[str, set[str]]()
        view, roster = self._admission.usage.view(), self._core.roster.agents
        steps = (step.name for step in question.task.requirements)
        for name in (name for name in steps if name not in ledger.completed):
            holder = ledger.live[name].agent_id if name in ledger.live else None
            ended = ledger.ended_at(name)
            found = [(attempt.agent_id, self._exclusion(attempt, ended)) for attempt in ended]
            found += [(a, Exclusion.UNTIL_RETRY) for a in view.disabled if a in roster]
            # A step waits for the end of another's trial only if it has nobody else.
            found += [
                (agent_id, Exclusion.HIGH if is_live else Exclusion.UNTIL_RETRY)
                for agent_id, is_live in view.trials.items()
                if self.is_trial(agent_id, name)
            ]
            for agent_id, exclusion in found:
                if exclusion > lifted.get(name, Exclusion.NONE) and agent_id != holder:
                    exclusions.setdefault(name, set()).add(agent_id)
        if not exclusions:
            return question
        barred = FrozenMap({name: frozenset(agents) for name, agents in exclusions.items()})
        return question._replace(state=amended(question.state, barred_agents=barred))

    def _exclusion(self, attempt: Attempt, at_its_step: list[Attempt]) -> Exclusion:
        rule = attempt.rule
        if rule.exclusion is Exclusion.UNTIL_RETRY and not self._ledger.is_since_retry(attempt):
            return Exclusion.NONE
        if self._options.retry_in_place and rule.uses_attempt and not rule.is_cut_short:
            return Exclusion.NONE
        if (
            attempt.ending is EndReason.LOST
            and sum(a.ending is EndReason.LOST for a in at_its_step) == 1
        ):
            # The offer prices a loss. But the agent may be dead, so it does not get the last try.
            left = self._options.max_attempts - self._ledger.used.get(attempt.requirement, 0)
            return (
                Exclusion.NONE
                if left > 1 and self._core.has_delivered(attempt.agent_id)
                else rule.exclusion
            )
        return rule.exclusion

    def _if_allowed(
        self, question: _Question, assignments: Mapping[str, str]
    ) -> RouteDecision | None:
        task, bids, state = question
        try:
            decision = self._router.evaluate(task, assignments, bids, state)
        except InputError:
            return None
        return decision if decision.feasible or self._core.settings.allow_degraded else None
