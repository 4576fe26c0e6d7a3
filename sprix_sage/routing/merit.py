"""How the shortlist ranks agents: by their own records and prices, with no schedule or search."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ..learning.actuals import UNPROVEN_SPREAD
from ..learning.fleet import discounted
from ..learning.prices import Work
from ..learning.success import OnlineSuccessModel, logit
from .checkpoint import Checkpoint, Step
from .eligibility import Filter
from .index import Listing
from .utility import Margins, Prices

# A good plan's usual chance, and what a unit of log odds adds to it: the logistic's slope there.
_CHANCE = 0.75
_SLOPE = _CHANCE * (1.0 - _CHANCE)
# Time off the critical path counts this much, since its agent may be slow or needed elsewhere.
_OFF_THE_PATH = 0.2
# A team one part in ten over budget is as far behind as one a tenth of a success worse.
_OVERRUN = 1.0
# Teams are sketched for the heaviest needs and a few peers alone, so that the work is bounded.
_NEEDS_SKETCHED, _PEERS_SKETCHED = 12, 3
# A need looks for specialists in this many kinds of step, which is more than a team could serve.
_KINDS_SERVED = 4

_Taking = tuple[float, float, float]  # the merit, cost and log odds of one agent on one need


@dataclass(slots=True)
class Need:
    """Open steps that the same agents may take."""

    step: Step
    allows: Filter
    works: dict[object, Work]  # a few of the steps that have a size, tags or a text, all different
    share: float = 0.0
    steps: int = 0
    units: float = 0.0  # of size
    delay: float = 0.0  # the part of `share` that adds to the task's time

    def add(self, step: Step, slack: float) -> None:
        work = step.work
        if (work.tags or work.words or work.size is not None) and len(self.works) < _KINDS_SERVED:
            self.works[work.size, work.tags, work.words] = work
        self.share += step.share
        self.steps, self.units = self.steps + 1, self.units + (step.work.size or 0.0)
        self.delay += step.share - (1.0 - _OFF_THE_PATH) * min(slack, step.share)

    def is_met_by(self, listing: Listing) -> bool:
        return listing.agent.skills[self.step.skill] >= self.step.requirement.minimum


class Merit:
    """Ranks agents for a need, for the whole task, and for a place in a team."""

    def __init__(
        self, checkpoint: Checkpoint, prices: Prices, model: OnlineSuccessModel, fee: float
    ) -> None:
        self._prices, self._grid, self._scope = prices, prices.grid, checkpoint.scope
        self._fee, self._after_fee = fee * checkpoint.scope, (1.0 - fee) * checkpoint.scope
        self._worth = prices.value * _SLOPE * model.quality
        self._weakest_worth = prices.value * _SLOPE * model.weakest
        self._at_stake = prices.value * _CHANCE
        self._margins = Margins.of(checkpoint, UNPROVEN_SPREAD, 0.0)
        self._per_cost, self._per_ms = prices.cost, prices.latency
        self.budget = min(checkpoint.budget_left, checkpoint.state.funds)
        self.deadline = checkpoint.time_left_ms

    def cost(self, x: Listing, need: Need) -> float:
        """What the agent charges for joining to take this need alone."""
        own = x.cost.of(need.step.skill, need.share * self._after_fee, need.steps, need.units)
        return own + self._fee * x.cost.whole

    def latency(self, x: Listing, need: Need) -> float:
        return x.latency.of(need.step.skill, need.share * self._scope, need.steps, need.units)

    def fits(self, x: Listing, need: Need) -> bool:
        cost, time = x.cost, x.latency
        if cost.by_step or time.by_step:
            return self.cost(x, need) <= self.budget and self.latency(x, need) <= self.deadline
        # The same without the calls, for the usual agent in a hot loop.
        skill, share = need.step.skill, need.share
        actual = (
            cost.wholes.get(skill, cost.whole) * share * self._after_fee + self._fee * cost.whole
        )
        time_ms = time.wholes.get(skill, time.whole) * share * self._scope
        return actual <= self.budget and time_ms <= self.deadline

    def at_best(self, x: Listing, need: Need, quality: float) -> float:
        """The merit of taking this need alone, if the agent is as good as this."""
        price = self._per_cost * self.cost(x, need) + self._per_ms * self.latency(x, need)
        return self._grid + self._prices.value * need.share * quality - price

    def ranked_for(
        self, need: Need, pool: Collection[Listing], stakes: float = 1.0
    ) -> list[Listing]:
        """`stakes` scales what quality is worth."""
        fee_price, unstaked = self._per_cost * self._fee, (1.0 - stakes) * need.share * self._worth
        ranked = []
        for x, (merit, _, log_odds) in zip(pool, self._takings(need, pool)):
            demerit = self._grid - (merit - (fee_price * x.cost.whole + unstaked * log_odds))
            ranked.append((not need.is_met_by(x), not self.fits(x, need), demerit, x.agent_id, x))
        return [x for _, _, _, _, x in sorted(ranked)]

    def teammates(
        self, needs: Sequence[Need], pool: Collection[Listing], owner: Listing | None, peers: int
    ) -> list[list[Listing]]:
        """The pool ranked for doing the task alone, and for each place in a likely best team."""
        needs = needs[:_NEEDS_SKETCHED]
        nobody = -self._prices.unit, 0.0, logit(0.0)
        unfilled, everyone = [nobody] * len(needs), [*pool, *filter(None, [owner])]
        rows = {x.agent_id: unfilled[:] for x in everyone}
        for index, need in enumerate(needs):
            able = [x for x in everyone if need.allows(x.agent)]
            if need.step.requirement.minimum:
                able = [*filter(need.is_met_by, able)]
            for x, taking in zip(able, self._takings(need, able)):
                rows[x.agent_id][index] = taking

        def ranked_beside(members: list[Listing]) -> list[Listing]:
            joint = [max(column) for column in zip(unfilled, *(rows[x.agent_id] for x in members))]
            quotes, taken = sum(x.cost.whole for x in members), {x.agent_id for x in members}
            ranked = [
                (self._demerit(joint, rows[x.agent_id], quotes + x.cost.whole), x.agent_id, x)
                for x in pool
                if x.agent_id not in taken
            ]
            return [x for _, _, x in sorted(ranked)]

        solo = ranked_beside([])
        team, queues = [owner] if owner else solo[:1], []
        for _ in range(min(peers, _PEERS_SKETCHED)):
            queues = [ranked_beside(team)]
            team += queues[0][:1]
        for leaver in team[bool(owner) : -1]:
            queues.append(ranked_beside([x for x in team if x is not leaver]))
        return [solo, *queues]

    def _takings(self, need: Need, pool: Iterable[Listing]) -> list[_Taking]:
        skill, share, takings = need.step.skill, need.share, []
        for x in pool:
            log_odds = x.log_odds.get(skill)
            if log_odds is None:
                log_odds = x.log_odds[skill] = logit(discounted(x.scores[skill]))
            if x.cost.by_step or x.latency.by_step:
                actual = x.cost.of(skill, share * self._after_fee, need.steps, need.units)
                delay = self.latency(x, need) * need.delay / share
            else:
                actual = x.cost.wholes.get(skill, x.cost.whole) * share * self._after_fee
                delay = x.latency.wholes.get(skill, x.latency.whole) * self._scope * need.delay
            price = self._per_cost * actual + self._per_ms * delay
            takings.append((share * self._worth * log_odds - price, actual, log_odds))
        return takings

    def _demerit(self, joint: list[_Taking], row: list[_Taking], quotes: float) -> float:
        """Of a team with one more member, where each need goes to whoever merits it most."""
        cost, weakest = self._fee * quotes, math.inf
        merit = -self._per_cost * cost
        for theirs, own in zip(joint, row):
            part, part_cost, log_odds = own if own > theirs else theirs
            merit += part
            cost += part_cost
            if log_odds < weakest:
                weakest = log_odds
        merit += self._weakest_worth * weakest - self._at_stake * self._margins.forfeit(cost, 0.0)
        if 0.0 < self.budget < cost:
            merit -= _OVERRUN * self._prices.unit * (1.0 - self.budget / cost)
        return self._grid - merit
