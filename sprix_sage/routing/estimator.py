"""From the predictor's forecasts of whole steps to offers for the work that is really left."""

from collections.abc import Callable, Iterable, Mapping
from statistics import median

from ..learning.hardness import CORRELATIONS
from ..learning.passing import against, skew
from ..learning.predictor import Forecast, Predictor
from ..learning.prices import Work
from ..model.agent import ORDINARY_CLAIM, Agent
from ..model.checks import MIN_AMOUNT
from ..model.decision import StepEstimate
from ..model.frozen import EMPTY, FrozenMap
from ..model.state import AT_REST, Condition
from ..model.value import amended, builder, quickly
from ..model.work import NO_TRIES
from .begun import BegunStep
from .checkpoint import Checkpoint, Step
from .cutoffs import Clock, Cutoffs
from .eligibility import allowed_steps, meets
from .estimates import Candidate, Estimates, Lateness, Offer
from .losses import LossChance, with_retries
from .utility import Prices, Scales

# A step that starts later meets this share of today's wait: the queue may clear, or fill again.
_LASTING_WAIT = 0.5
# A kind of step that moves an agent's chance this far is named in the explanation.
_WORTH_A_WORD = 0.03


class Estimator:
    """`peers_of` gives some agents that may take a step, to price one that has no price yet."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        roster: Mapping[str, Agent],
        predictor: Predictor,
        peers_of: Callable[[Step], Iterable[Agent]],
        prices: Prices,
    ) -> None:
        self._checkpoint, self._roster, self._predictor = checkpoint, roster, predictor
        self._peers_of, self._mark = peers_of, checkpoint.state.accept_score
        self._caught = predictor.caught_by_the_judge
        self._going_rates: dict[object, tuple[float, float]] = {}
        self._prices = prices
        # By step and agent, noted while the offers are made, for the few that have either.
        self._clocks: dict[str, dict[str, Clock]] = {}
        self._losses: dict[str, dict[str, LossChance]] = {}
        self._begun = {
            step.name: BegunStep(step, checkpoint, self._forecast_of)
            for step in checkpoint.steps
            if step.attempts or step.is_in_flight or step.name in checkpoint.state.drafts
        }

    def estimates(self, shortlist: Iterable[str], scales: Scales, fee: float) -> Estimates:
        checkpoint, roster, predictor = self._checkpoint, self._roster, self._predictor
        allowed = allowed_steps(map(roster.__getitem__, shortlist), checkpoint)
        owner = roster.get(checkpoint.owner or "")
        if owner and owner.agent_id not in allowed and meets(owner, checkpoint.demands):
            allowed |= {owner.agent_id: []} | allowed_steps([owner], checkpoint)
        candidates = {a: self._candidate(roster[a], allowed, fee) for a in sorted(allowed)}
        lateness = {n: late for n, begun in self._begun.items() if (late := begun.lateness())}
        if self._clocks or self._losses or lateness:
            self._look_ahead(candidates, lateness)
        return builder(Estimates)(
            owner_id=checkpoint.owner,
            candidates=FrozenMap(candidates),
            completed=self._completed() if checkpoint.state.completed_requirements else EMPTY,
            cost_scale=scales.cost,
            latency_scale=scales.latency,
            success_model=predictor.success_model,
            results_seen=predictor.results_seen(checkpoint.by_skill),
            correlations=CORRELATIONS,
            tries=FrozenMap({name: s.tries for name, s in self._begun.items() if s.tries.scores}),
            topics=self._topics(),
            lateness=FrozenMap(lateness) if lateness else EMPTY,
            is_before_chains=False,
        )

    def _look_ahead(self, candidates: dict[str, Candidate], lateness: dict[str, Lateness]) -> None:
        """Revise the offers by what would follow a cut-off or a loss, which takes them all."""
        steps, prices = self._checkpoint.steps, self._prices
        # Giving up one step of several would waste the others, so only the last is ever given up.
        may_stop = prices.is_money and len(steps) == 1 and self._checkpoint.scope == 1.0
        revised: dict[str, dict[str, Offer]] = {}
        for step in steps:
            name, late = step.name, lateness.get(step.name)
            clocks, losses = self._clocks.get(name, {}), self._losses.get(name)
            if not (clocks or losses or late):
                continue
            offers = {a: each.offers[name] for a, each in candidates.items() if name in each.offers}
            changed: dict[str, Offer] = {}
            if late and late.runs_on and step.holder and step.holder in offers:
                clocks.pop(step.holder, None)
                changed[step.holder] = offers[step.holder]._replace(optimism=1.0)
            if clocks and step.attempts_left:
                cutoffs = Cutoffs(step, step.attempts_left, prices, may_stop, clocks)
                changed |= cutoffs.applied(offers)
                if late and cutoffs.is_overdue:
                    lateness[name] = late._replace(is_overdue=True)
            attempts = (step.attempts_left or step.retries_left + 1) - step.is_in_flight
            if losses and attempts > 1:
                fresh = {a: changed.get(a, o) for a, o in offers.items() if not step.is_held_by(a)}
                fees, worth = {a: candidates[a].fee for a in fresh}, prices.value * step.share
                changed |= with_retries(fresh, losses, fees, attempts, worth, prices)
            for agent_id, offer in changed.items():
                revised.setdefault(agent_id, {})[name] = offer
        for agent_id, offers in revised.items():
            old = candidates[agent_id]
            candidates[agent_id] = amended(old, offers=FrozenMap({**old.offers, **offers}))

    def _topics(self) -> Mapping[str, int]:
        topics = {
            step.name: kind.topic
            for step in self._checkpoint.steps
            if step.work.words
            for kind in self._predictor.kinds_of(step.work)
            if kind.topic is not None
        }
        return FrozenMap(topics) if topics else EMPTY

    def _candidate(self, agent: Agent, allowed: Mapping[str, list[Step]], fee: float) -> Candidate:
        checkpoint, agent_id, steps = self._checkpoint, agent.agent_id, allowed[agent.agent_id]
        bids = checkpoint.bids.get(agent_id, EMPTY)
        forecasts = self._predictor.forecasts(agent, [step.work for step in steps], bids)
        whole_bid = bids.get(None)
        quote = checkpoint.scope * (whole_bid.quoted_cost if whole_bid else agent.cost or 0.0)
        quoted = expected = 0.0
        if agent_id == checkpoint.owner:
            fee = 0.0  # it has the task already, so its quote is all for the steps
        for forecast in forecasts:
            quoted += forecast.cost.quoted
            expected += forecast.cost.expected or 0.0
            if not forecast.cost.is_share or forecast.cost.expected is None:
                fee = 0.0  # a step's own price, or the going rate, is its whole price
        condition, offers = checkpoint.state.conditions.get(agent_id, AT_REST), {}
        for step, forecast in zip(steps, forecasts):
            offers[step.name] = self._offer(agent, step, forecast, fee, condition)
        if agent_id in checkpoint.active:
            fee = 0.0  # paid when it joined
        ratio = (
            expected / quoted if quoted >= MIN_AMOUNT else self._predictor.tariffs(agent)[0].ratio
        )
        return builder(Candidate)(
            offers=FrozenMap(offers),
            quoted_fee=fee * quote,
            fee=fee * quote * ratio,
            synergy=self._predictor.synergies(agent_id, allowed),
            version=agent.version,
            seats=agent.max_concurrent or 1,
        )

    def _offer(
        self, agent: Agent, step: Step, forecast: Forecast, fee: float, condition: Condition
    ) -> Offer:
        quality, optimism = forecast.quality, forecast.optimism
        price, time = forecast.cost, forecast.latency
        cost, latency, remaining, wait_ms = price.expected, time.expected, 1.0, 0.0
        if cost is None:
            cost, _ = self._going_rate(step)
        if latency is None:
            _, latency = self._going_rate(step)
        if step.name in self._begun:
            outlook = self._begun[step.name].continued_by(agent.agent_id, forecast)
            quality, optimism, remaining = outlook.quality, outlook.optimism, outlook.remaining
            cost, latency = cost * outlook.cost, latency * outlook.latency
        hope = quality + optimism if quality + optimism < 1.0 else 1.0
        failure = skewed = 0.0
        if forecast.grades:
            skewed = skew(self._mark, forecast.grades, forecast.dispersion)
        if self._mark or step.retries_left:
            quality, failure = against(self._mark, quality, forecast.dispersion, skewed)
        if self._mark and forecast.dispersion < 1.0:
            hope, _ = against(self._mark, hope, forecast.dispersion, skewed)
        if not (step.is_in_flight and step.holder == agent.agent_id):
            delivers = forecast.delivers
            # One probe at a time, and none in place of another agent's work.
            may_deliver = delivers if condition.load or step.is_in_flight else forecast.hope
            quality *= delivers * condition.health
            hope *= may_deliver * condition.health
            wait_ms = condition.wait_ms * (_LASTING_WAIT if step.after else 1.0)
            latency *= condition.slowness
            if (delivered := delivers * condition.health) < 1.0:
                loss = LossChance(1.0 - delivered, 1.0 - may_deliver * condition.health)
                self._losses.setdefault(step.name, {})[agent.agent_id] = loss
            if (table := forecast.by_time).association and step.attempts_left:
                scale = table.scale(time.expected) * remaining * condition.slowness
                self._clocks.setdefault(step.name, {})[agent.agent_id] = Clock(table.curve, scale)
        elif step.attempts_left and (clock := self._begun[step.name].clock):
            self._clocks.setdefault(step.name, {})[agent.agent_id] = clock
        kind, kind_trust = None, 0.0
        if (found := forecast.on_kinds) and abs(found.mean - forecast.trust) >= _WORTH_A_WORD:
            kind, kind_trust = f"{found.kind.family} {found.kind.name}", found.mean
        figures = (
            agent.skills[step.skill],
            forecast.trust,
            forecast.uncertainty,
            forecast.confidence,
            quality,
            price.quoted * remaining * (1.0 - fee),
            cost * (1.0 - fee),
            time.quoted * remaining,
            latency,
            hope - quality if hope > quality else 0.0,
            failure * self._caught,
            price.actuals.spread,
            time.actuals.spread,
            price.rate,
            time.rate,
            remaining,
            wait_ms,
            kind,
            kind_trust,
            None,
            0.0,
            0.0,
        )
        return quickly(Offer, figures)

    def _going_rate(self, step: Step) -> tuple[float, float]:
        """The median cost and time of those peers that have any. With none, it is zero."""
        kind = step.demands, step.share, step.work.size, step.work.tags, step.work.words
        if kind not in self._going_rates:
            peers = [self._predictor.forecasts(a, [step.work])[0] for a in self._peers_of(step)]
            costs = [p.cost.expected for p in peers if p.cost.expected is not None]
            times = [p.latency.expected for p in peers if p.latency.expected is not None]
            self._going_rates[kind] = median(costs or [0.0]), median(times or [0.0])
        return self._going_rates[kind]

    def _forecast_of(self, agent_id: str | None, step: Step) -> Forecast | None:
        agent = self._roster.get(agent_id or "")
        if agent is None or step.skill not in agent.skills:
            return None
        bids = self._checkpoint.bids.get(agent.agent_id, EMPTY)
        return self._predictor.forecasts(agent, [step.work], bids)[0]

    def _completed(self) -> Mapping[str, StepEstimate]:
        checkpoint, state = self._checkpoint, self._checkpoint.state
        by_producer: dict[str | None, list[Work]] = {}
        for name in sorted(state.completed_requirements):
            work = checkpoint.work_of(checkpoint.requirements[name])
            by_producer.setdefault(checkpoint.worker(name), []).append(work)
        completed = {}
        for agent_id, works in by_producer.items():
            agent = self._roster.get(agent_id or "")
            listed = [work for work in works if agent and work.skill in agent.skills]
            found = self._predictor.forecasts(agent, listed) if agent else []
            forecasts = {work.name: forecast for work, forecast in zip(listed, found)}
            for work in works:
                completed[work.name] = self._completed_step(work, agent, forecasts.get(work.name))
        return FrozenMap(sorted(completed.items()))

    def _completed_step(
        self, work: Work, agent: Agent | None, forecast: Forecast | None
    ) -> StepEstimate:
        checkpoint, state = self._checkpoint, self._checkpoint.state
        score, trust = state.scores.get(work.name), forecast.trust if forecast else ORDINARY_CLAIM
        return builder(StepEstimate)(
            agent_id=state.active_assignments.get(work.name),
            skill=work.skill,
            share=checkpoint.requirements[work.name].weight / checkpoint.total_weight,
            completed=True,
            retry=bool(state.past_attempts.get(work.name)),
            score=score,
            claim=agent.skills.get(work.skill, trust) if agent else trust,
            trust=trust,
            confidence=None,
            quality=trust if score is None else score,
            quoted_cost=0.0,
            cost=0.0,
            quoted_latency_ms=0.0,
            latency_ms=0.0,
            rescue=0.0,
            remaining=0.0,
            size=work.size,
            tags=work.tags,
            version=agent.version if agent else None,
            cost_rate=None,
            latency_rate=None,
            tries=NO_TRIES,
            words=work.words,
        )
