"""What a whole run was worth to its customer, at the same prices as any other job."""

import math
from dataclasses import dataclass
from itertools import pairwise

from .evaluator import COST_PRICE, KEPT_PER_BROKEN_LIMIT, TIME_PRICE
from .workshop import Workshop


@dataclass(frozen=True)
class Account:
    net_value: float
    finished: bool
    quality: float  # the truth, which is zero for a task that was given up
    spend: float  # a share of the budget, with discarded work and the judge's fees
    late: bool
    over_budget: bool
    moves: int  # times that a begun step went to another agent
    refusals: int  # starts that found their agent busy or unreachable
    looks: int  # by the judge
    discarded: float  # work done and not in the result, as a share of the task


def settle(shop: Workshop, *, finished: bool) -> Account:
    """Close the books now. `finished` says that the scheduler accepted every step."""
    shop.close()
    job, task, stints = shop.job, shop.job.task, list(shop.stints.values())
    quality = 0.0
    if finished:
        # A geometric mean, since good steps do not make up for a ruined one.
        quality = math.prod(shop.delivered[s].quality() ** w for s, w in job.shares.items())
    spend = (
        shop.looks * shop.judge_fee + sum(stint.bill(shop.now_ms) for stint in stints)
    ) / task.budget
    time = (shop.now_ms - shop.arrived_ms) / task.deadline_ms
    late, over_budget = time > 1.0, spend > 1.0
    worth = quality * KEPT_PER_BROKEN_LIMIT ** (late + over_budget)
    worked = sum(
        job.shares[s.step] * (1.0 - s.inherited.fraction) * s.done(shop.now_ms) for s in stints
    )
    moves = sum(
        before != after
        for step in job.steps
        for before, after in pairwise(s.agent_id for s in stints if s.step == step)
    )
    return Account(
        net_value=worth - COST_PRICE * spend - TIME_PRICE * time,
        finished=finished,
        quality=quality,
        spend=spend,
        late=late,
        over_budget=over_budget,
        moves=moves,
        refusals=shop.refusals,
        looks=shop.looks,
        discarded=max(0.0, worked - 1.0) if finished else worked,
    )
