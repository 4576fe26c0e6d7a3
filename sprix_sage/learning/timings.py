"""How an agent's judged attempts scored, by how long they took.

Agents that work in turns often stop as soon as they succeed, and fail only when the turns run
out. No smooth curve says so, so this is a histogram.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, NamedTuple

from ..model import checks
from ..model.fields import Amount
from ..model.value import Value, unchecked

# Each rung of time is about an eighth above the last, which tells nine turns from ten.
_RUNG = math.log(2.0) / 6.0
# The rungs reach from a sixteenth of the usual time to sixteen times it.
_FARTHEST = 24
# Long attempts are taken to score like any other, with the weight of this many results.
_PRIOR = 2.0
# An attempt lags once those that ran as long scored under this share of the usual.
_LAGGING = 0.5
# Past this many results all are halved, so that an agent's new habits show.
_MEMORY = 1_000.0


class Rung(NamedTuple):
    """The attempts that took about the same time. At height 0, that is the usual time."""

    height: Annotated[float, checks.number(-_FARTHEST, _FARTHEST, f"within {_FARTHEST} of 0")]
    weight: Amount
    scored: Amount  # the sum of their scores


class Lag(NamedTuple):
    """What became of the attempts that were still running at some time."""

    kept: float  # their score, as a share of the usual one
    further: float  # the time that they still took, as a multiple of what they had taken
    belief: float  # from 0 to 1, by how many they were


@dataclass(frozen=True, slots=True)
class Timings(Value):
    """Times are multiples of the agent's usual time for such a step."""

    rungs: tuple[Rung, ...] = ()  # the highest first

    def add(self, took: float, score: float, weight: float) -> "Timings":
        height = _height(took)
        rungs = {rung.height: rung for rung in self.rungs}
        _, known, scored = rungs.get(height, (height, 0.0, 0.0))
        rungs[height] = Rung(height, known + weight, scored + weight * score)
        if self._weight > _MEMORY:
            rungs = {h: Rung(h, w / 2.0, s / 2.0) for h, w, s in rungs.values()}
        return unchecked(Timings, rungs=tuple(sorted(rungs.values(), reverse=True)))

    def lag(self, used: float) -> Lag | None:
        """The outlook of an attempt that has run for so long, if it lags."""
        longer = [rung for rung in self.rungs if rung.height > _height(used)]
        weight = sum([rung.weight for rung in longer])
        kept = _kept(weight, sum([rung.scored for rung in longer]), self._usual_score)
        if kept >= _LAGGING:
            return None
        took = sum([rung.weight * _time(rung.height) for rung in longer]) / weight
        return Lag(kept, took / used - 1.0, weight / (weight + _PRIOR))

    def lags_after(self) -> float | None:
        """The shortest time at which an attempt lags, if there is any."""
        weight, scored, usual, shortest = 0.0, 0.0, self._usual_score, None
        for rung, below in pairwise(self.rungs):
            weight, scored = weight + rung.weight, scored + rung.scored
            if _kept(weight, scored, usual) < _LAGGING:
                shortest = _time(below.height)
        return shortest

    @property
    def _weight(self) -> float:
        return sum([rung.weight for rung in self.rungs])

    @property
    def _usual_score(self) -> float:
        return sum([rung.scored for rung in self.rungs]) / (self._weight or 1.0)


NO_TIMINGS = Timings()


def _kept(weight: float, scored: float, usual: float) -> float:
    return (scored / usual + _PRIOR) / (weight + _PRIOR) if usual else 1.0


def _height(time: float) -> float:
    return float(round(math.log(min(max(time, _time(-_FARTHEST)), _time(_FARTHEST))) / _RUNG))


def _time(height: float) -> float:
    return math.exp(height * _RUNG)
