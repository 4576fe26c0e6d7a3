"""What a step's past attempts, and the one in flight, say about who should go on with it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ..learning.hardness import CORRELATIONS, with_actual, with_excess, with_lateness, with_score
from ..learning.life import LifeTable
from ..learning.predictor import Forecast
from ..learning.prices import Price
from ..model.agent import ORDINARY_CLAIM
from ..model.checks import MAX_AMOUNT, MIN_AMOUNT
from ..model.value import quickly
from ..model.work import NO_TRIES, Tries
from .checkpoint import Checkpoint, Step
from .cutoffs import Clock
from .estimates import Lateness
from .progress import left_after

# Work judged on this task moves its agent's quality halfway once this much of the step is done.
_HALFWAY = 1 / 3
# A guessed quote is often off a hundredfold. It is borne out by this many costs.
_ACTUALS_TO_TRUST = 3.0
# Two life tables of the same attempts differ by less than this in the score that they foretell.
_CLEARLY_WORSE = 0.1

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
    left: float
    excess: float  # of the total over a usual one, in standard deviations of log amounts
    table: LifeTable
    clock: Clock
    surplus: float  # of what is left over what the forecast alone would leave, as an amount
    is_proven: bool  # the forecast rests on costs, so an overrun is the attempt's own
    threatens_limit: bool

    def beside(self, other: Price, part: float) -> float:
        """The multiple of its own forecast that another agent needs, for this `part` of the step.

        Against a mere guess, the pace says that the guesses are off, and so it is counted against
        the other agent just as much, or for it.
        """
        if self.is_proven or not other.expected or (self.surplus < 0.0 and other.actuals.weight):
            return part
        return max(part + self.surplus / other.expected, part * min(self.used + self.left, 1.0))


class BegunStep:
    def __init__(self, step: Step, checkpoint: Checkpoint, forecast_of: ForecastOf) -> None:
        self._step, progress = step, step.progress
        self._holder = holder = forecast_of(step.holder, step) if step.is_in_flight else None
        self._verdicts = {who: [(s or 0.0, _say(1.0))] for who, s in step.attempts.items()}
        self.tries = _ended_tries(step, checkpoint, forecast_of)
        self._hardness = self._at_first = self._bulk = CORRELATIONS.hardness(self.tries)
        self._cost: _Use | None = None
        self._time: _Use | None = None
        self._telling: _Use | None = None
        self._uses: list[_Use] = []
        self._done = progress.fraction or 0.0
        if holder:
            self._read_the_clocks(holder, checkpoint)

        draft = checkpoint.state.drafts.get(step.name)
        author, self._so_far = draft.agent_id if draft else step.holder, (draft or progress).quality
        # With no word of progress, nothing is known to be there for the next agent.
        self._reusable = (draft or progress).fraction or 0.0
        if step.holder is not None and progress.quality is not None:
            self._verdicts.setdefault(step.holder, []).append((progress.quality, _say(self._done)))
        if self._so_far is None and (self._reusable or self._done):
            usual = _usual(holder or forecast_of(author, step))
            self._so_far = self._quality_of(author, usual)

    def _read_the_clocks(self, holder: Forecast, checkpoint: Checkpoint) -> None:
        step, at_first = self._step, self._at_first.quality(holder.quality)
        self._cost = _use(holder, False, at_first, step, checkpoint)
        self._time = _use(holder, True, at_first, step, checkpoint)
        self._uses = uses = [use for use in (self._time, self._cost) if use]
        if step.progress.fraction is None and uses:
            self._done = uses[0].used / (uses[0].used + uses[0].left)
        if excess := max([use.excess for use in uses if use.is_proven], default=0.0):
            self._bulk = CORRELATIONS.hardness(with_excess(self.tries, excess))

        # Time and money may both foretell the score. Time is followed, unless money says worse.
        expected = math.inf
        for use in uses:
            quality = _quality_after(use, at_first)
            if use.clock.curve.is_telling and quality < expected - _CLEARLY_WORSE:
                expected, self._telling = quality, use
        if expected < at_first:
            self.tries = with_lateness(self.tries, expected, holder.quality, at_first)
            self._hardness = CORRELATIONS.hardness(self.tries)

    @property
    def clock(self) -> Clock | None:
        """For the cut-off of the attempt in flight, unless a fraction says what it has left."""
        return self._telling.clock if self._telling and not self._step.progress.fraction else None

    def lateness(self) -> Lateness | None:
        """None if no life table has a say on the attempt in flight."""
        progress, use = self._step.progress, self._telling or next(iter(self._uses), None)
        if use is None:
            return None
        _, scale, used, in_time = use.clock
        is_watched = self._step.attempts_left and not progress.fraction and progress.quality is None
        runs_on = bool(is_watched) and use.table.lets_run_on(used)
        if not (self._telling or runs_on):
            return None
        return Lateness(used * scale, in_time, *use.table.record_after(used), runs_on=runs_on)

    def continued_by(self, agent_id: str, forecast: Forecast) -> Outlook:
        step, quality = self._step, self._quality_of(agent_id, forecast.quality)
        uses, optimism = (self._cost, self._time), forecast.optimism
        if step.is_in_flight and agent_id == step.holder:
            reused = self._done
            cost, latency = (use.left if use else 1.0 - reused for use in uses)
        else:
            reused = self._reusable * step.transferability
            if any(uses) and any(use.threatens_limit for use in uses if use):
                uses = None, None
            cost = self._needed(forecast.cost, 1.0 - reused, uses[0])
            latency = self._needed(forecast.latency, 1.0 - reused, uses[1])
            if self._holder:  # trying an agent out is no reason to break off another's work
                optimism = min(optimism, self._holder.optimism)
        quality += reused * ((self._so_far or 0.0) - quality)
        return quickly(Outlook, (quality, optimism, 1.0 - reused, cost, latency))

    def _needed(self, price: Price, part: float, use: _Use | None) -> float:
        if price.actuals.weight:
            part *= self._bulk.dearness(price.actuals.spread)
        return min(use.beside(price, part), MAX_AMOUNT) if use else part

    def _quality_of(self, agent_id: str | None, usual: float) -> float:
        """Every try says how hard the step is. An agent's own say more about that agent."""
        if self._telling and agent_id == self._step.holder:
            quality = _quality_after(self._telling, self._at_first.quality(usual))
        else:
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
        if known and known.cost.actuals.weight:
            tries = with_actual(
                tries, billed.get(who), known.cost.expected, known.cost.actuals.spread
            )
    return tries


def _quality_after(use: _Use, at_first: float) -> float:
    return use.clock.curve.quality_after(use.clock.used, at_first)


def _use(
    holder: Forecast, in_time: bool, quality: float, step: Step, checkpoint: Checkpoint
) -> _Use | None:
    fraction = step.progress.fraction
    if in_time:
        used, price, table = step.progress.elapsed_ms, holder.latency, holder.by_time
    else:
        used, price, table = step.progress.spent, holder.cost, holder.by_cost
    if not (used and price.expected):
        return None
    multiple = min(max(used / price.expected, MIN_AMOUNT), MAX_AMOUNT)
    scale, spread = table.scale(price.expected), price.actuals.spread
    clock = Clock(table.curve.on_a_step_of(quality), scale, used / scale, in_time)
    if fraction:
        left = left_after(multiple, fraction, spread)
    else:
        forecast = price.expected / scale
        left = min(table.left_after(clock.used, quality, forecast, spread) / forecast, MAX_AMOUNT)
    excess = max(math.log(multiple + left) / spread, 0.0) if fraction != 1.0 else 0.0
    other_steps = (checkpoint.open_share - step.share) / step.share
    limit = checkpoint.time_left_ms if in_time else checkpoint.budget_left
    threatens_limit = price.expected * (left + other_steps) > limit
    surplus = price.expected * (left - max(1.0 - (multiple if fraction is None else fraction), 0.0))
    is_proven = price.actuals.weight >= _ACTUALS_TO_TRUST
    return _Use(multiple, left, excess, table, clock, surplus, is_proven, threatens_limit)
