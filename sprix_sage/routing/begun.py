"""What a step's past attempts, and the one in flight, say about who should go on with it."""

from collections.abc import Callable
from typing import NamedTuple

from ..learning.hardness import CORRELATIONS, with_bill, with_excess, with_score
from ..learning.pace import Pace, pace
from ..learning.predictor import Forecast
from ..learning.prices import Price
from ..model.agent import ORDINARY_CLAIM
from ..model.checks import MAX_AMOUNT
from ..model.work import NO_TRIES, Tries
from .checkpoint import Checkpoint, Step

# Work judged on this task moves its agent's quality halfway once this much of the step is done.
_HALFWAY = 1 / 3
# A guessed quote is often off a hundredfold. It is borne out by this many bills.
_BILLS_TO_TRUST = 3.0

ForecastOf = Callable[[str | None, Step], Forecast | None]  # None if the agent is not known


class Outlook(NamedTuple):
    """One agent going on with the step. The last three are multiples of one whole step."""

    quality: float
    optimism: float
    remaining: float
    cost: float
    latency: float


class _Use(NamedTuple):
    """What the attempt in flight has used, in money or in time, as a multiple of its forecast."""

    used: float
    pace: Pace
    surplus: float  # of what is left over what the forecast alone would leave, as an amount
    is_telling: bool  # the forecast rests on bills, so an overrun is the attempt's own
    threatens_limit: bool

    def beside(self, other: Price, part: float) -> float:
        """The multiple of its own forecast that another agent needs, for this `part` of the step.

        Against a mere guess, the pace says that the guesses are off, and so it is counted against
        the other agent just as much, or for it.
        """
        if self.is_telling or not other.expected or (self.surplus < 0.0 and other.bills.weight):
            return part
        return max(
            part + self.surplus / other.expected, part * min(self.used + self.pace.left, 1.0)
        )


class BegunStep:
    def __init__(self, step: Step, checkpoint: Checkpoint, forecast_of: ForecastOf) -> None:
        self._step, progress = step, step.progress
        self._holder = holder = forecast_of(step.holder, step) if step.is_in_flight else None
        self._cost = self._time = None
        if holder:
            money = progress.spent, holder.cost, checkpoint.budget_left
            time = progress.elapsed_ms, holder.latency, checkpoint.time_left_ms
            self._cost, self._time = (_use(*each, step, checkpoint) for each in (money, time))
        uses = [use for use in (self._time, self._cost) if use]
        self._done = progress.fraction or 0.0
        if progress.fraction is None and uses:
            self._done = uses[0].used / (uses[0].used + uses[0].pace.left)

        self._verdicts = {who: [(s or 0.0, _say(1.0))] for who, s in step.attempts.items()}
        self.tries = _ended_tries(step, checkpoint, forecast_of)
        excess = max([use.pace.excess for use in uses if use.is_telling], default=0.0)
        tries = with_excess(self.tries, excess) if excess else self.tries
        self._hardness = CORRELATIONS.hardness(tries)

        draft = checkpoint.state.drafts.get(step.name)
        author, self._so_far = draft.agent_id if draft else step.holder, (draft or progress).quality
        # With no word of progress, nothing is known to be there for the next agent.
        self._reusable = (draft or progress).fraction or 0.0
        if step.holder is not None and progress.quality is not None:
            self._verdicts.setdefault(step.holder, []).append((progress.quality, _say(self._done)))
        if self._so_far is None and (self._reusable or self._done):
            usual = _usual(holder or forecast_of(author, step))
            self._so_far = self._quality_of(author, usual)

    def continued_by(self, agent_id: str, forecast: Forecast) -> Outlook:
        step, quality = self._step, self._quality_of(agent_id, forecast.quality)
        uses, optimism = (self._cost, self._time), forecast.optimism
        if step.is_in_flight and agent_id == step.holder:
            reused = self._done
            cost, latency = (use.pace.left if use else 1.0 - reused for use in uses)
        else:
            reused = self._reusable * step.transferability
            is_urgent = any(use.threatens_limit for use in uses if use)
            cost, latency = (
                self._needed(price, 1.0 - reused, None if is_urgent else use)
                for use, price in zip(uses, (forecast.cost, forecast.latency))
            )
            if self._holder:  # trying an agent out is no reason to break off another's work
                optimism = min(optimism, self._holder.optimism)
        quality += reused * ((self._so_far or 0.0) - quality)
        return Outlook(quality, optimism, 1.0 - reused, cost, latency)

    def _needed(self, price: Price, part: float, use: _Use | None) -> float:
        if price.bills.weight:
            part *= self._hardness.dearness(price.bills.spread)
        return min(use.beside(price, part), MAX_AMOUNT) if use else part

    def _quality_of(self, agent_id: str | None, usual: float) -> float:
        """Every try says how hard the step is. An agent's own say more about that agent."""
        quality = self._hardness.quality(usual)
        for score, say in self._verdicts.get(agent_id or "", ()):
            quality += (score - quality) * say
        return quality


def _say(fraction: float) -> float:
    return fraction / (fraction + _HALFWAY)


def _usual(forecast: Forecast | None) -> float:
    return forecast.quality if forecast else ORDINARY_CLAIM


def _ended_tries(step: Step, checkpoint: Checkpoint, forecast_of: ForecastOf) -> Tries:
    """An attempt that ended with no score at all delivered nothing."""
    tries, billed = NO_TRIES, checkpoint.state.past_bills.get(step.name, {})
    for who, score in sorted(step.attempts.items()):
        known = forecast_of(who, step)
        tries = with_score(tries, score or 0.0, _usual(known))
        if known and known.cost.bills.weight:
            tries = with_bill(tries, billed.get(who), known.cost.expected, known.cost.bills.spread)
    return tries


def _use(
    used: float | None, price: Price, limit: float, step: Step, checkpoint: Checkpoint
) -> _Use | None:
    if not (used and price.expected):
        return None
    multiple = min(used / price.expected, MAX_AMOUNT)
    found = pace(multiple, step.progress.fraction, price.bills.spread)
    other_steps = (checkpoint.open_share - step.share) / step.share
    threatens_limit = price.expected * (found.left + other_steps) > limit
    unpaced = max(
        1.0 - (multiple if step.progress.fraction is None else step.progress.fraction), 0.0
    )
    surplus = price.expected * (found.left - unpaced)
    return _Use(multiple, found, surplus, price.bills.weight >= _BILLS_TO_TRUST, threatens_limit)
