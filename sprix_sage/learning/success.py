"""The chance that a whole task succeeds: a small logistic model that learns online."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from operator import mul
from typing import Annotated, Any, NamedTuple

from ..model import checks
from ..model.value import Value

# Log odds stop this far from certainty, which keeps one step from outweighing all the others.
_LEAST_QUALITY = 0.02
# The most information a weight may hold, a few thousand outcomes, so that it keeps adapting.
_MOST_INFORMATION = 500.0
# Quality always counts for something, so that a run of odd outcomes cannot blind the router.
_LEAST_QUALITY_WEIGHT = 0.1
# Far past any sensible log odds, and keeps every sum finite.
_LARGEST_WEIGHT = 100.0


class Features(NamedTuple):
    """What the model reads of a plan. The names are those of its weights."""

    bias: float  # always 1
    quality: float  # the weighted mean of logit quality over all steps
    weakest: float  # the lowest logit quality among open steps
    team_size: float  # agents beyond the first
    synergy: float  # the mean over the team's pairs, from -1 to 1
    retry: float  # the share of the open work that was begun by an agent that has failed


# One over the variance of each prior weight. How much harder a retry is, is the least known.
_PRIOR_INFORMATION = Features(
    bias=20.0, quality=60.0, weakest=60.0, team_size=200.0, synergy=10.0, retry=0.5
)

_Weight = Annotated[
    float, checks.number(-_LARGEST_WEIGHT, _LARGEST_WEIGHT, "a number from -100 to 100")
]
# Never negative, so that a better agent or pair never scores worse.
_RisingWeight = Annotated[float, checks.number(0.0, _LARGEST_WEIGHT, "a number from 0 to 100")]


def _check_information(values: Any, field: str) -> tuple[float, ...]:
    numbers = checks.each(checks.positive)(values, field)
    if len(numbers) != len(Features._fields):
        checks.refuse(field, f"{len(Features._fields)} numbers", values)
    return numbers


def logit(quality: float) -> float:
    if quality < _LEAST_QUALITY:
        quality = _LEAST_QUALITY
    elif quality > 1.0 - _LEAST_QUALITY:
        quality = 1.0 - _LEAST_QUALITY
    return math.log(quality / (1.0 - quality))


def beyond_logit(quality: float) -> float:
    """What `logit` leaves out of a quality, from -1 to 1: the part of the way to 0 or to 1."""
    if quality < _LEAST_QUALITY:
        return quality / _LEAST_QUALITY - 1.0
    short = 1.0 - quality
    return 0.0 if short >= _LEAST_QUALITY else min(1.0 - short / _LEAST_QUALITY, 1.0)


def logistic(log_odds: float) -> float:
    return 0.5 + 0.5 * math.tanh(0.5 * log_odds)  # the form that cannot overflow


@dataclass(frozen=True, slots=True)
class OnlineSuccessModel(Value):
    """Weights in log odds. With the defaults, a one-step task succeeds as often as its step.

    `information` says how firmly each weight is held, in the order of the fields.
    """

    _: KW_ONLY
    bias: _Weight = 0.0
    quality: _RisingWeight = 0.7
    weakest: _RisingWeight = 0.3  # a task is partly only as good as its worst open step
    team_size: _Weight = -0.03
    synergy: _RisingWeight = 0.3
    retry: _Weight = -0.5
    information: Annotated[tuple[float, ...], _check_information] = _PRIOR_INFORMATION


def step_features(
    settled: float, shares: Iterable[float], logits: Sequence[float]
) -> tuple[float, float]:
    """A plan's `quality` and `weakest`, from its open steps and the completed ones' part."""
    return settled + sum(map(mul, shares, logits)), min(logits)


def context_log_odds(
    model: OnlineSuccessModel, peers: float, synergy: float, retry: float
) -> float:
    """The part of the log odds that does not depend on who takes which step."""
    return model.bias + model.team_size * peers + model.synergy * synergy + model.retry * retry


def success_chance(
    model: OnlineSuccessModel, context: float, quality: float, weakest: float
) -> float:
    # The logistic function, written out for the search's sake.
    return 0.5 + 0.5 * math.tanh(
        0.5 * (context + model.quality * quality + model.weakest * weakest)
    )


def trained(
    model: OnlineSuccessModel, seen: Features, success: float, former: float | None = None
) -> OnlineSuccessModel:
    """The model after one outcome: a Kalman step that treats the weights as independent.

    If it has learned the `former` outcome of the same task, it moves by the difference alone.
    """
    context = context_log_odds(model, seen.team_size, seen.synergy, seen.retry)
    chance = success_chance(model, context, seen.quality, seen.weakest)
    slope = chance * (1.0 - chance) if former is None else 0.0
    doubt = sum(x * x / held for x, held in zip(seen, model.information))
    error = (success - (chance if former is None else former)) / (1.0 + slope * doubt)

    lowest = dict.fromkeys(Features._fields, -_LARGEST_WEIGHT)
    lowest |= {"quality": min(model.quality, _LEAST_QUALITY_WEIGHT), "weakest": 0.0, "synergy": 0.0}
    weights, information = {}, []
    for name, x, held in zip(Features._fields, seen, model.information):
        moved = getattr(model, name) + error * x / held
        weights[name] = min(max(moved, lowest[name]), _LARGEST_WEIGHT)
        information.append(min(held + slope * x * x, max(held, _MOST_INFORMATION)))
    return OnlineSuccessModel(**weights, information=tuple(information))
