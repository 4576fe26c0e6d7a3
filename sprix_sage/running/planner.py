"""Asking the router for a run's next plan, in a way that cannot pass a step back and forth."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ..model.agent import Bid
from ..model.decision import RouteDecision
from ..model.errors import InputError, NoRouteError
from ..model.frozen import FrozenMap
from ..model.state import ExecutionState, Omitted
from ..model.task import Task, skill_of
from ..model.value import amended
from ..router import SAGERouter, core_of
from ..routing.checkpoint import Checkpoint
from .admission import Admission
from .attempt import Attempt, Phase
from .endings import RULES, Bar, Ending
from .history import History
from .options import Options
from .plan import Plan
from .state import part_of, state_of

# A task of more steps than this is planned whole at first, and after that at its frontier.
_LONG = 32
# A frontier has this many steps that have not begun, and serves until half of them have.
_FRONTIER = 16
# A forecast of the remaining cost or time is easily off by this share of itself.
_FORECAST_ERROR = 0.1
# Where waiting costs nothing, no forecast would leave a busy agent. So one is barred once it has
# refused a step this often, which takes about 20 s of backoff. Only the latest refusals count,
# enough for ten agents, so that each is asked again in turn.
_MOST_REFUSALS, _REFUSALS_COUNTED = 8, 80
# Cantelli's bound on a poor score's chance is exact for pass or fail. For steady scores, a normal
# tail is about this share of it.
_STEADY_TAIL = 0.25


class Proposal(NamedTuple):
    """A decision and, if the run has put it in place of the router's, which one and why."""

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


def _not_begun(state: ExecutionState, name: str) -> ExecutionState:
    return replace(state, inflight={n: p for n, p in state.inflight.items() if n != name})


class Planner:
    """It reads the run, and changes none of it."""

    def __init__(
        self,
        router: SAGERouter,
        options: Options,
        history: History,
        plan: Plan,
        admission: Admission,
    ) -> None:
        self._router, self._core, self._options = router, core_of(router), options
        self._history, self._plan, self._admission = history, plan, admission
        self.bids: tuple[Bid, ...] = ()

    @property
    def is_long(self) -> bool:
        return len(self._history.steps) > _LONG

    # Proposing

    def propose(self) -> Proposal:
        """The router's plan, unless the run has reason to keep to its own."""
        decision, question = self._route(self._question())
        proposal = Proposal(decision)
        if self._plan.mode and decision.switch_recommended:
            proposal = self._restrained(proposal, question)
        return self._within_pool(proposal, question)

    def restarts(self, proposal: Proposal) -> Iterator[tuple[Attempt, Proposal]]:
        """Each attempt whose agent would do better to begin again, with the plan for that."""
        decision, account = proposal.decision, self._admission.account
        for attempt in list(self._history.live.values()):
            if not self._may_restart(attempt, attempt.quality):
                continue
            name, question = attempt.requirement, self._with_bars(self._question(), {})
            afresh = question._replace(state=_not_begun(question.state, name))
            again = self._if_allowed(afresh, {**decision.assignments, name: attempt.agent_id})
            is_better = again and again.feasible and again.utility > decision.utility
            if again and is_better and (not account or account.could_afford(again.cost)):
                yield attempt, proposal.instead(again, "A draft slipped, so its step begins again.")

    def _may_restart(self, attempt: Attempt, score: float | None) -> bool:
        """Once for a step, since a second slip is more likely the step's doing."""
        if score is None or attempt.phase is not Phase.WORKING:
            return False
        name = attempt.requirement
        usual = self._core.forecast(name, attempt.estimate)
        has_restarted = any(a.ending is Ending.RESTARTED for a in self._history.ended_at(name))
        return usual is not None and usual.is_slip(score) and not has_restarted

    def routine(self) -> Proposal | None:
        """The last decision at a long task's frontier, while enough of it has yet to begin."""
        decision, history = self._plan.current, self._history
        if decision is None or not decision.feasible or history.is_budget_spent:
            return None
        open_steps = [name for name in decision.assignments if name not in history.completed]
        covers_all = len(open_steps) + len(history.completed) == len(history.steps)
        is_current = covers_all or 2 * (len(open_steps) - len(history.live)) >= _FRONTIER
        return Proposal(decision) if is_current and self.starts_under(decision) else None

    def stay_put(self) -> RouteDecision | None:
        """The plan in force, if it is still allowed and gives no step to a barred agent."""
        question = self._with_bars(self._question(), {})
        names = [step.name for step in question.task.requirements]
        return self._if_allowed(question, self.in_force(names))

    def in_force(self, names: Collection[str]) -> dict[str, str]:
        """Who has each of these steps. One that has no agent yet is the owner's."""
        owner = self._plan.owner_id or self._router.incumbent_id
        holders = {name: self._plan.assignments.get(name, owner) for name in names}
        return {name: agent for name, agent in holders.items() if agent}

    def _restrained(self, proposal: Proposal, question: _Question) -> Proposal:
        decision, kept = proposal.decision, self.stay_put()
        if kept and not kept.feasible and kept.utility >= decision.utility:  # limits force the move
            if not decision.feasible:
                return proposal.instead(kept, "No move would meet the limits.")
            if self.displaced_by(decision) and self._is_near_miss(kept, question):
                return proposal.instead(kept, "That is too near a miss to cancel better work for.")

        # A step that keeps being moved is hard or noisily judged, and one more move will not help.
        pinned = {a.requirement: a.agent_id for a in self.displaced_by(decision) if self._stays(a)}
        if pinned and (kept := self._if_allowed(question, {**decision.assignments, **pinned})):
            return proposal.instead(kept, "A step has been moved as often as max_attempts allows.")
        return proposal

    def _stays(self, attempt: Attempt) -> bool:
        moves = sum(a.ending is Ending.MOVED for a in self._history.ended_at(attempt.requirement))
        return moves >= self._options.max_attempts

    def _is_near_miss(self, kept: RouteDecision, question: _Question) -> bool:
        """Whether the plan may well meet its limits yet, and starts nothing on that hope."""
        (task, _, state), hopeful = question, 1.0 - _FORECAST_ERROR
        cost, latency_ms = (
            kept.cost + state.omitted.cost,
            kept.latency_ms + state.omitted.latency_ms,
        )
        return (
            state.spent + hopeful * cost <= task.budget
            and state.elapsed_ms + hopeful * latency_ms <= task.deadline_ms
            and not self.starts_under(kept)
        )

    def _within_pool(self, proposal: Proposal, question: _Question) -> Proposal:
        """If the pool could never pay for a start, the best plan for what the pool has left."""
        account, (task, bids, state) = self._admission.account, question
        if account is None or not self.beyond_pool(proposal.decision):
            return proposal
        budget = min(task.budget, state.spent + state.omitted.cost + account.unspent)
        checkpoint = Checkpoint(
            amended(task, budget=budget), state, self._router.incumbent_id, bids
        )
        with suppress(NoRouteError):
            cheaper = self._if_allowed(question, self._core.best(checkpoint).assignments)
            if cheaper and not self.beyond_pool(cheaper):
                return proposal.instead(cheaper, "The pool could not pay for a better plan.")
        return proposal

    def beyond_pool(self, decision: RouteDecision) -> list[str]:
        account = self._admission.account
        starts = self.starts_under(decision) if account else []
        return [s for s in starts if account and not account.could_afford(decision.steps[s].cost)]

    # What a decision would do

    def displaced_by(self, decision: RouteDecision) -> list[Attempt]:
        live = self._history.live.items()
        return [a for name, a in live if a.is_open and decision.assignments[name] != a.agent_id]

    def starts_under(self, decision: RouteDecision) -> list[str]:
        """The steps that it would start now, as far as this run's own attempts leave room."""
        history, agents = self._history, self._core.roster.agents
        displaced = {attempt.requirement for attempt in self.displaced_by(decision)}
        staying = {name: a for name, a in history.live.items() if name not in displaced}
        held, starts = Counter(a.agent_id for a in staying.values() if a.is_open), []
        ready = filter(history.frontier.is_ready, decision.assignments)
        for name in history.frontier.in_order(ready):
            agent = agents.get(decision.assignments[name])
            if agent and name not in staying and held[agent.agent_id] < (agent.max_concurrent or 1):
                held[agent.agent_id] += 1
                starts.append(name)
        return starts

    def worth_of_verdict(self, attempt: Attempt, fraction: float | None) -> float:
        """What judging this attempt's draft is expected to gain, in money."""
        if self._stays(attempt):
            return 0.0
        task, bids, state = self._with_bars(self._question(), {})
        progress = state.inflight[attempt.requirement]
        if fraction is not None:
            elapsed_ms = progress.elapsed_ms and attempt.worked_ms(self._history.now_ms)
            progress = replace(progress, fraction=fraction, spent=None, elapsed_ms=elapsed_ms)
        verdict, chance = self._poor_verdict(attempt)
        inflight = {**state.inflight, attempt.requirement: replace(progress, quality=verdict)}
        checkpoint = Checkpoint(task, replace(state, inflight=inflight), None, bids)
        afresh = None
        if self._may_restart(attempt, verdict):
            afresh = Checkpoint(task, _not_begun(state, attempt.requirement), None, bids)
        return chance * self._core.gain_from_moving(checkpoint, attempt.requirement, afresh)

    def _poor_verdict(self, attempt: Attempt) -> tuple[float, float]:
        """About the worst score that the agent's record makes likely, and its chance."""
        usual = self._core.forecast(attempt.requirement, attempt.estimate)
        if usual is None:
            return 0.0, 1.0
        variance, fall = usual.variance, usual.quality - usual.poor_score
        chance = variance and variance / (variance + fall * fall)  # Cantelli's bound
        chance *= _STEADY_TAIL if usual.poor_score else 1.0
        # Each draft that has already passed makes a poor one less likely.
        return usual.poor_score, chance / (1 + attempt.verdicts) ** 2

    # Asking

    def _question(self) -> _Question:
        history, task = self._history, self._history.task
        names: Collection[str] = history.steps
        omitted = Omitted()
        if self.is_long and self._plan.has_reserves_for(history):
            names = history.frontier.next_up(history.live, max(_FRONTIER, len(history.live)))
            task, omitted = part_of(history, self._plan, names)
        state = state_of(history, self._plan, self._options, names)
        conditions = self._admission.conditions({skill_of(step) for step in task.requirements})
        agents, within = self._core.roster.agents, {None, *names}
        bids = [bid for bid in self.bids if bid.agent_id in agents and bid.requirement in within]
        return _Question(
            task, bids, amended(state, omitted=omitted, conditions=FrozenMap(conditions))
        )

    def _route(self, question: _Question) -> tuple[RouteDecision, _Question]:
        """Route, using an agent that left a step only if nobody else can take it."""
        lifted: Counter[str] = Counter()
        while True:
            barred = self._with_bars(question, lifted)
            try:
                return self._router.route(*barred), barred
            except NoRouteError as error:
                # With no step blocked, the limits are the cause, and any bar may break them.
                bars = barred.state.barred_agents
                stuck = error.blocked_steps or tuple(bars)
                if not stuck or not bars.keys() >= set(stuck):
                    raise
                lifted.update(stuck)

    def _with_bars(self, question: _Question, lifted: Mapping[str, int]) -> _Question:
        history, bars = self._history, dict[str, set[str]]()
        for name in (step.name for step in question.task.requirements):
            holder = history.live[name].agent_id if name in history.live else None
            ended = history.ended_at(name) if name not in history.completed else []
            refusers = self._refusers(name) if len(ended) >= _MOST_REFUSALS else ()
            for attempt in ended:
                bar = self._bar(attempt, ended)
                if attempt.agent_id in refusers:
                    bar = max(bar, Bar.LOW)
                if bar > lifted.get(name, Bar.NONE) and attempt.agent_id != holder:
                    bars.setdefault(name, set()).add(attempt.agent_id)
        state = replace(question.state, barred_agents=bars) if bars else question.state
        return question._replace(state=state)

    def _refusers(self, name: str) -> set[str]:
        latest = self._history.refusals_at(name)[:_REFUSALS_COUNTED]
        refusals = Counter(attempt.agent_id for attempt in latest)
        return {agent_id for agent_id, count in refusals.items() if count >= _MOST_REFUSALS}

    def _bar(self, attempt: Attempt, at_its_step: list[Attempt]) -> Bar:
        rule = RULES[attempt.ending or Ending.DROPPED]
        if self._options.retry_in_place and rule.uses_attempt:
            return Bar.NONE
        if attempt.ending is Ending.LOST and self._core.traffic.is_steady(attempt.agent_id):
            losses = [a for a in at_its_step if a.ending is Ending.LOST]
            return Bar.NONE if len(losses) == 1 else rule.bar
        return rule.bar

    def _if_allowed(
        self, question: _Question, assignments: Mapping[str, str]
    ) -> RouteDecision | None:
        task, bids, state = question
        try:
            decision = self._router.evaluate(task, assignments, bids, state)
        except InputError:
            return None
        return decision if decision.feasible or self._core.settings.allow_degraded else None
