"""The settings of a hand-written scheduler."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Rules:
    """A margin is in merit: an agent's rating, less the price of its cost and its time."""

    # What kind of scheduler it is.
    reroutes: bool = True  # whether a step may leave the agent that it was first sent to
    learns: bool = False  # from judged deliveries, which it pays for, and from their bills
    planned: bool = False  # its first choices are the router's plan, asked for once a task

    # The order of agents for a step.
    cost_price: float = 0.2  # of a whole budget
    time_price: float = 0.1  # of a whole deadline
    thrift: float = (
        0.0  # the margin lost by an agent at whose prices the task would break its budget
    )
    hurry: float = 0.0  # and by one at whose speed it would be late
    overrun: tuple[float, float] = (
        0.8,
        1.5,
    )  # the least and most that work takes, over its forecast
    loyalty: float = 0.0  # the margin for an agent that already knows the task
    plan_margin: float = 0.0  # by which the planned agent heads the order
    claim_weight: float = 2.0  # in results
    optimism: float = 0.0  # the margin for an agent with no results, which shrinks as they come
    learns_from_rejections: bool = False  # as scores of zero

    # Sharing. A step waits for a busy agent unless a free one is within `spill` of it.
    crowding: float = 0.0  # the margin lost for each attempt that an agent has in hand
    spill: float = math.inf
    haste: float = 0.0  # what `spill` grows by over a whole deadline of waiting

    # Failures. An agent that has used up its retries of a step goes to the back of the order.
    retries_if_lost: int = 1
    retries_if_poor: int = 0
    cooldown_ms: float = 5_000.0  # for an agent that is unreachable or crawls
    cooldown_if_lost_ms: float = 0.0
    pass_mark: float = 0.0  # a delivery that scores less is redone, while tries remain

    # Work in flight.
    drafts_judged: int = 0  # of a step's first attempt, from its first draft on
    poor_draft: float = 0.5  # a draft under this share of its agent's rating is stopped
    crawl: float = math.inf  # so is an attempt that takes this many times its forecast

    def chance_of_overrun(self, used: float, forecast: float) -> float:
        """Both are shares of a limit."""
        least, most = self.overrun
        return min(1.0, max(0.0, (most - (1.0 - used) / forecast) / (most - least)))
