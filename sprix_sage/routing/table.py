"""The estimates priced into a table of steps by agents, and the exact score of any plan on it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..learning.beliefs import mean_synergy
from ..learning.success import beyond_logit, context_log_odds, logit, step_features, success_chance
from ..model.frozen import EMPTY
from ..model.settings import Settings
from .chain import Chain, Offers, chains
from .checkpoint import Checkpoint, Step
from .estimates import Estimates, Offer
from .schedule import Edge, Schedule
from .utility import Margins, Objective, Prices, Rank, Scales, breach, load_of


@dataclass(slots=True)
class Cell:
    """One agent on one step."""

    agent: str
    logit: float  # of its quality, with what its chain adds
    gain: float  # its part of the terms that add up over steps
    cost: float
    duration: float
    shortfall: float  # 1 if it misses the step's minimum
    moved: bool  # away from its holder
    exposure: tuple[float, ...]  # its part of the risk, doubt, optimism, load and wait
    offer: Offer
    chain: Chain | None


@dataclass(slots=True)
class Plan:
    """A cell for each open step, and what follows from that."""

    rank: Rank
    cells: Sequence[Cell]
    assignees: tuple[str, ...]
    team: Sequence[str]  # the owner first
    topology: Sequence[Edge]
    log_odds: tuple[float, float, float]  # the success model's context, quality and weakest
    cost: float
    makespan: float
    margins: Margins
    loss: float  # the share of the task's work thrown away
    handed_over: bool
    switched: bool  # a step or the task changes hands

    @property
    def feasible(self) -> bool:
        return breach(self.rank) == (0.0, 0.0)


class Table:
    """`rows[agent][position]` and `columns[position]` hold a cell wherever the filter allows."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        estimates: Estimates,
        settings: Settings,
        prices: Prices | None = None,
    ) -> None:
        self.checkpoint, self.estimates, self.settings = checkpoint, estimates, settings
        self.steps = checkpoint.steps
        self.names = [step.name for step in self.steps]
        self.shares = [step.share for step in self.steps]
        self.scales = Scales(estimates.cost_scale, estimates.latency_scale)
        self.prices = prices or Prices.of(settings, checkpoint, self.scales)
        self.team_limit = settings.max_collaborators + 1
        self.owner = checkpoint.owner if checkpoint.owner in estimates.candidates else None
        self.settled_quality = 0.0
        for done in estimates.completed.values():
            self.settled_quality += done.share * logit(done.quality)
        # Tries that have lowered a step's estimates need no term of their own.
        untold = [s.share for s in self.steps if s.retry and s.name not in estimates.tries]
        self._retry_share = sum(untold) / checkpoint.open_share
        # Failures make replanning the expected thing, so it is charged less.
        self.friction = checkpoint.task.replan_friction / (1 + checkpoint.state.failure_count)
        self.is_overdue = any(late.is_overdue for late in estimates.lateness.values())
        if self.is_overdue:
            self.friction = 0.0  # a cut-off was part of the plan

        self.rows: dict[str, dict[int, Cell]] = {}
        self.fees: dict[str, float] = {}
        self.synergy: dict[str, Mapping[str, float]] = {}  # of the agents that have any
        self.slots: dict[str, int] = {}  # of the agents that have several
        for agent, candidate in estimates.candidates.items():
            self.rows[agent], self.fees[agent] = {}, candidate.fee
            if candidate.synergy:
                self.synergy[agent] = candidate.synergy
            if candidate.seats > 1:
                self.slots[agent] = min(candidate.seats, len(self.steps))

        offers: Mapping[str, Offers] = estimates.offers_by_step(self.names)
        if checkpoint.state.pinned or checkpoint.state.funds < math.inf:
            offers = {step.name: self._open_to(step, offers[step.name]) for step in self.steps}
        backups = chains(checkpoint, estimates, offers, self.prices)
        self.columns = [
            self._column(index, step, offers[step.name], backups.get(step.name, EMPTY))
            for index, step in enumerate(self.steps)
        ]

        spreads = {(o.cost_spread, o.latency_spread) for each in offers.values() for _, o in each}
        self._are_spreads_equal = len(spreads) <= 1
        self._least_spreads = [*map(min, zip(*spreads))] or [0.0, 0.0]
        self._narrowest = Margins.of(checkpoint, *self._least_spreads)
        self.objective = Objective(
            self.prices, self.scales, estimates.success_model, checkpoint, self._narrowest
        )

    def _open_to(self, step: Step, offers: Offers) -> Offers:
        """The offers that a run could act on or, if there is none, all of them."""
        state, working = self.checkpoint.state, step.holder if step.is_in_flight else None
        funds = -1.0 if step.name in state.pinned else state.funds
        return [
            (a, o) for a, o in offers if a == working or o.cost + self.fees[a] <= funds
        ] or offers

    def _column(
        self, index: int, step: Step, offers: Offers, backups: Mapping[str, Chain]
    ) -> list[Cell]:
        prices, holder, minimum = self.prices, step.holder, step.requirement.minimum
        part = step.share / self.checkpoint.open_share
        conditions = EMPTY if step.is_in_flight else self.checkpoint.state.conditions
        column, late = [], self.estimates.lateness.get(step.name)
        for agent, offer in offers:
            newly = agent != holder
            moved, quality, cost = newly and holder is not None, offer.quality, offer.cost
            risk, doubt = part * (1.0 - quality), part * offer.uncertainty
            optimism, load, gain, chain = offer.optimism, 0.0, 0.0, backups.get(agent)
            if agent in conditions:
                load = part * load_of(conditions[agent])
            if chain:
                if not (late and late.runs_on and agent == holder):
                    optimism *= self._left_to_gain(step, quality, chain)
                quality, gain = quality + chain.rescue, -chain.price
            exposure = risk, doubt, step.share * optimism, load, offer.wait_ms
            gain += prices.gain(cost, step.loss if moved else 0.0, *exposure)
            if offer.retry_cost or offer.retry_ms:
                gain -= self.price_of_retry(offer)
            if beyond := beyond_logit(quality):
                gain += prices.value * part * self.chance_in(beyond)
            short = 1.0 if newly and offer.claim < minimum else 0.0
            duration = offer.wait_ms + offer.latency_ms
            self.rows[agent][index] = cell = Cell(
                agent, logit(quality), gain, cost, duration, short, moved, exposure, offer, chain
            )
            column.append(cell)
        return column

    def price_of_retry(self, offer: Offer) -> float:
        return self.prices.cost * offer.retry_cost + self.prices.latency * offer.retry_ms

    def _left_to_gain(self, step: Step, quality: float, chain: Chain) -> float:
        """A better first try gains only what its chain would not have made good."""
        at_stake = self.prices.value * step.share * (1.0 - quality)
        made_good = self.prices.value * step.share * chain.rescue - chain.price
        if self.estimates.is_before_chains or made_good <= 0.0:
            return 1.0
        return 1.0 - made_good / at_stake if made_good < at_stake else 0.0

    def chance_in(self, beyond: float) -> float:
        """What the part of a quality that is `beyond_logit` adds to the task's chance.

        It is that part of the way from the surest that the logistic model can be to certainty.
        """
        if self.estimates.is_before_chains or not beyond:
            return 0.0
        surest = logit(float(beyond > 0.0))
        features = self.settled_quality + self.checkpoint.open_share * surest, surest
        chance = success_chance(self.estimates.success_model, self.context_at(1), *features)
        return beyond * (1.0 - chance if beyond > 0.0 else chance)

    def context(self, team: Collection[str]) -> float:
        """The success model's log odds before any step is counted."""
        return self.context_at(len(team), mean_synergy(team, self.synergy) if self.synergy else 0.0)

    def context_at(self, size: int, synergy: float = 0.0) -> float:
        model, retry = self.estimates.success_model, self._retry_share
        return context_log_odds(model, size - 1, synergy, retry)

    def best_context(self, smallest: int) -> float:
        """The most that `context` gives to any team of at least this size."""
        synergy = max([0.0, *(max(pairs.values()) for pairs in self.synergy.values())])
        sizes = smallest, max(smallest, len(self.rows))
        return max(self.context_at(size, synergy) for size in sizes)

    def hands(self, team: Collection[str]) -> int:
        """The most steps that these agents can work on at once."""
        return sum([self.slots.get(agent, 1) for agent in team]) if self.slots else len(team)

    def crowding(self, size: int) -> float:
        """A team's shortfall for its size. One agent too many outweighs every missed minimum."""
        return (size - self.team_limit) * (len(self.steps) + 1.0) if size > self.team_limit else 0.0

    def staying_put(self) -> Plan | None:
        """Assigned steps stay and the owner takes the rest, if the filter allows it."""
        if self.owner is None:
            return None
        return self.plan_for([step.holder or self.owner for step in self.steps])

    def plan_for(self, agents: Sequence[str]) -> Plan | None:
        try:
            cells = [self.rows[agent][index] for index, agent in enumerate(agents)]
        except KeyError:
            return None
        return self.plan(cells)

    def plan(self, cells: Sequence[Cell]) -> Plan:
        schedule = Schedule(self.slots)
        gain = cost = shortfall = loss = 0.0
        moved, logits = False, []
        for step, cell in zip(self.steps, cells):
            end, edges = schedule.preview(step, cell.agent, cell.duration)
            schedule.add(cell.agent, end, edges)
            gain, cost, shortfall = gain + cell.gain, cost + cell.cost, shortfall + cell.shortfall
            logits.append(cell.logit)
            if cell.moved:
                moved, loss = True, loss + step.loss

        team = self._team(cells, list(schedule.free_at), moved)
        handed_over = self.checkpoint.owner not in (None, team[0])
        handover_loss = self.checkpoint.handover_loss if handed_over else 0.0
        switched = moved or handed_over
        fee = sum(map(self.fees.__getitem__, team))
        gain += self.prices.gain(fee, handover_loss + self.friction * switched)
        topology = schedule.topology(self.steps, team)
        log_odds = self.context(team), *step_features(self.settled_quality, self.shares, logits)
        margins = self._margins(cells)
        shortfall += self.crowding(len(team))
        rank = self.objective.rank(
            *log_odds, gain, cost + fee, schedule.makespan, len(topology), shortfall, margins
        )
        return Plan(
            rank,
            cells,
            tuple(schedule.agents),
            team,
            topology,
            log_odds,
            cost + fee,
            schedule.makespan,
            margins,
            loss + handover_loss,
            handed_over,
            switched,
        )

    def _margins(self, cells: Sequence[Cell]) -> Margins:
        """By the mean spreads of the plan's steps, each counted by its size."""
        if self._are_spreads_equal:
            return self._narrowest
        offers, (least_cost, least_latency) = [cell.offer for cell in cells], self._least_spreads
        cost, time = sum([o.cost for o in offers]), sum([o.latency_ms for o in offers])
        return Margins.of(
            self.checkpoint,
            sum([o.cost * o.cost_spread for o in offers]) / cost if cost else least_cost,
            sum([o.latency_ms * o.latency_spread for o in offers]) / time
            if time
            else least_latency,
        )

    def _team(self, cells: Sequence[Cell], workers: list[str], moved: bool) -> list[str]:
        """The owner after this plan, then the other workers in the order that they start."""
        owner = self.owner
        if len(workers) == 1:
            stays_put = not moved and all(step.holder for step in self.steps)
            if owner is None or not stays_put:
                return workers
        elif owner is None:
            work = dict.fromkeys(workers, 0.0)
            for step, cell in zip(self.steps, cells):
                work[cell.agent] += step.share
            owner = max(workers, key=work.__getitem__)
        return [owner, *[agent for agent in workers if agent != owner]]
