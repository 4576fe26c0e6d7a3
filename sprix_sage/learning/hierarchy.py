"""One agent on one step: its record for the skill, moved by each kind that the step belongs to."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from ..model.checks import MIN_AMOUNT
from ..model.value import quickly
from ..model.work import Rate
from .actuals import ActualHistory, Actuals
from .beliefs import NO_TALLY, Tally, chance_of, density, probit
from .beliefs import dispersion as dispersion_of
from .effects import KindEffects, StepKind, combined, largest_first
from .fleet import Belief, claimed_level
from .kinds import Kind, OwnKinds, cost_contrast, interpolated, nearest

# What an agent does on other kinds is no surer than the first of these, unless its whole
# record is. No prior is surer than the second, in probits, or it would have no spread.
_SUREST_REST, _SUREST_PRIOR = 0.999, 4.75
# The variance of a specialty around its claim, in probits, which is that of any new claim.
_SPECIALTY = 0.17
# A specialty is a claim of its own, and moves this far with how the skill's claim has held up.
_SPECIALTY_FOLLOWS = 0.5
# A kind's squared distance from its prior may be this many times the expected. What it has beyond
# that is added to the prior's variance, so one real specialist among equals is still found.
_OUTLYING = 9.0
# Fewer results than this may all have been on a hard kind, so they prevent no trial on another.
_SHORT_RECORD = 20.0
# One kind of request may be spread over many topics, so there it takes two results for each.
_SHORT_ON_TOPICS = 32.0
# Under the first of these many results on a topic, an agent is judged as a stranger might be, since
# the topic may be new. With the second, it gets no more trials there.
_NEW_TO_A_TOPIC, _KNOWN_ON_A_TOPIC = 3.0, 12.0
# An agent that passes less often than this, with one pass added, is no likely specialist.
_LEAST_PASSING = 0.25
# In watching for a change, a kind leans on its skill with the weight of this many results.
_BURST_WEIGHT = 4.0
# No kind makes a step cost more than e to this power times the usual, which keeps it finite.
_LARGEST_SHIFT = 100.0


class KindBelief(NamedTuple):
    mean: float
    strength: float  # in results of pass or fail
    results: float  # its own and those that it leans on, for how far it has been left behind
    at_best: float  # the mean, if a short record on other kinds were left aside
    is_worth_trials: bool  # of its own, beside those on the skill
    kind: StepKind  # the one that moved it most


class _OwnTopics(NamedTuple):
    """What an agent's record shows of all topics together."""

    mix: float  # the sum of the other topics' shifts, over its results on them
    unevenness: float  # the variance that it has beyond the other agents'
    results: float


def belief_on(
    agent_id: str,
    step: Sequence[StepKind],
    belief: Belief,
    results: float,
    kinds: OwnKinds,
    claim: float,
    specialties: Mapping[str, float],
) -> KindBelief:
    """`belief` is the one for the whole skill, and rests on so many `results`."""
    found = []
    for wanted in step:
        own = kinds.find(wanted.tag, wanted.topic, wanted.size)
        scores = own.scores.lightened(results) if own else NO_TALLY
        specialty = specialties.get(wanted.tag) if wanted.tag else None
        own_topics = None
        if wanted.topic is not None:
            mix = _mix(kinds, wanted.of_skill.by_kind)
            if own:
                mix -= own.scores.weight * wanted.effects.score.shift
            unevenness = wanted.of_skill.uneven.get(agent_id, 0.0)
            own_topics = quickly(_OwnTopics, (mix, unevenness, kinds.on_topics))
        found.append(_on_one_kind(wanted, belief, results, scores, own_topics, claim, specialty))
    if len(found) == 1:
        return found[0]
    level = probit(belief.mean)
    shifts = [probit(each.mean) - level for each in found]
    order = largest_first(shifts)
    most, mean = found[order[0]], chance_of(level + combined(step, shifts, order))
    return most._replace(mean=mean, at_best=mean + most.at_best - most.mean)


def _mix(kinds: OwnKinds, fit: Mapping[str, KindEffects]) -> float:
    """The sum of the topics' shifts, over the agent's results on them."""
    if kinds.mixed_under is not fit:
        kinds.mixed_under, kinds.mix = fit, 0.0
        for effects in fit.values():
            if effects.topic is not None and (own := kinds.named.get((None, effects.topic))):
                kinds.mix += own.scores.weight * effects.score.shift
    return kinds.mix


def _on_one_kind(
    kind: StepKind,
    belief: Belief,
    results: float,
    scores: Tally,
    own_topics: _OwnTopics | None,
    claim: float,
    specialty: float | None,
) -> KindBelief:
    """The agent's other results give a prior, as the fleet's do for a skill. These update it.

    The prior is its level on the rest of the skill plus the kind's shift, in probits. The mean is
    then a weighted one, of that prior and of its own `scores` on the kind.
    """
    mean, strength, dispersion, untried = belief
    (shift, variance), share = kind.effects.score, kind.effects.share
    weight, scored = scores.weight, scores.mean

    # The rest of the skill. Weights are in results, and count the skill's own prior.
    everything = max(strength * dispersion, results + dispersion)
    elsewhere, rest = everything - weight, _mean_without(scores, mean, everything)
    if not 1.0 - _SUREST_REST < rest < _SUREST_REST:
        rest = min(max(rest, min(1.0 - _SUREST_REST, mean)), max(_SUREST_REST, mean))
    level = probit(rest)
    doubt = dispersion * rest * (1.0 - rest) / (density(level) ** 2 * elsewhere)

    # The prior for this kind.
    if own_topics:
        # It may have been given only the easy topics, or the hard ones, so that is taken out.
        mix, unevenness, _ = own_topics
        level, variance = level - mix / elsewhere + shift, variance + unevenness + doubt
    elif specialty is None:
        # Its prior for the skill already holds the usual share of such steps.
        level += shift * (1.0 - share * (everything - results) / elsewhere)
        variance += doubt
    else:
        level = claimed_level(specialty) + _SPECIALTY_FOLLOWS * (level - claimed_level(claim))
        variance = max(variance, _SPECIALTY)
    if not -_SUREST_PRIOR < level < _SUREST_PRIOR:
        level = math.copysign(_SUREST_PRIOR, level)
    prior = chance_of(level)

    # How many results that prior is worth.
    coin, slope = prior * (1.0 - prior), density(level)  # a coin's variance at that chance
    spread = variance * slope * slope  # as a chance
    if weight:
        # A few scores on a kind prove no steadiness there, however steady the others are.
        dispersion = max(dispersion, dispersion_of(scores.middling, scores.coin_squares))
        near = (scored * weight + prior) / (weight + 1.0)
        noise = max(dispersion * coin, near * (1.0 - near)) / weight
        spread += max((scored - prior) ** 2 - _OUTLYING * (spread + noise), 0.0)
    worth = max(dispersion * coin / spread, min(elsewhere, 1.0))

    mean = at_best = prior + (scored - prior) * weight / (worth + weight)
    is_short, is_worth_trials = results - weight < _SHORT_RECORD, True
    if own_topics:  # results that had no topic cannot show that it is alike on all of them
        may_specialise = belief.mean * results + 1.0 >= _LEAST_PASSING * (results + 1.0)
        is_short = own_topics.results - weight < _SHORT_ON_TOPICS or weight < _NEW_TO_A_TOPIC
        is_short &= may_specialise
        is_worth_trials = may_specialise and weight < _KNOWN_ON_A_TOPIC
    if is_short:
        at_best = max(untried + (scored - untried) * weight / (worth + weight), mean)
    strength = (worth + weight) / dispersion
    return quickly(KindBelief, (mean, strength, worth + weight, at_best, is_worth_trials, kind))


def _mean_without(scores: Tally, mean: float, weight: float) -> float:
    return (mean * weight - scores.mean * scores.weight) / (weight - scores.weight)


def without_its_worst_tag(belief: Belief, kinds: Sequence[Kind]) -> float:
    """What the mean may be on a step with no tag, if a few failures were all due to one."""
    everything, at_best = belief.strength * belief.dispersion, belief.mean
    for kind in kinds:
        if kind.tag and 0.0 < kind.scores.weight < min(_SHORT_RECORD, everything):
            rest = _mean_without(kind.scores, belief.mean, everything)
            at_best = max(at_best, min(rest, belief.prior))
    return at_best


def odds_on(step: Sequence[StepKind], kinds: OwnKinds, everything: Tally) -> float:
    """The odds of success on such a step over the agent's usual, by its own results alone.

    With them, a run of steps of one hard kind is not taken for a change in the agent.
    """
    usual, shifts = (everything.mean * everything.weight + 1.0) / (everything.weight + 2.0), []
    for wanted in step:
        own = kinds.find(wanted.tag, wanted.topic, wanted.size)
        scores = own.scores if own else NO_TALLY
        mean = usual + (scores.mean - usual) * scores.weight / (scores.weight + _BURST_WEIGHT)
        shifts.append(math.log(mean / (1.0 - mean) * (1.0 - usual) / usual))
    return math.exp(combined(step, shifts, largest_first(shifts)) if len(step) > 1 else shifts[0])


def price_on(
    step: Sequence[StepKind],
    kinds: OwnKinds,
    history_of: Callable[[Kind], ActualHistory],
    in_time: bool,
    quote: tuple[float | None, Rate | None, float | None],
    usual: tuple[float, Actuals],
) -> tuple[float, Actuals]:
    """The amount to expect, and the costs behind it.

    `quote` is what was quoted, the standing rate and the step's size. `usual` is for the skill.
    """
    (expected, actuals), shifts = usual, []
    base = expected
    for wanted in step:
        shift, variance = wanted.effects.latency if in_time else wanted.effects.cost
        if wanted.size is not None:
            known = {s: b for s, kind in kinds.sizes.items() if (b := history_of(kind)).weight}
            forecasts = {size: history.forecast(*quote) for size, history in known.items()}
            shift = 0.0
            if forecasts:
                _, actuals = forecasts[nearest(forecasts, wanted.size)]
                points = [(size, amount) for size, (amount, _) in forecasts.items()]
                base = interpolated(points, wanted.size)
                shift = math.log(base / expected) if min(base, expected) >= MIN_AMOUNT else 0.0
        elif own := kinds.named.get((wanted.tag, None)):
            amount, own_actuals = history_of(own).forecast(*quote)
            if contrast := cost_contrast(amount, expected, own_actuals):
                difference, noise = contrast
                shift += (difference - shift) * variance / (variance + noise)
                actuals = own_actuals if variance > noise and step[0].size is None else actuals
        shifts.append(shift)
    if len(step) == 1 and step[0].size is None:
        return base * math.exp(min(shifts[0], _LARGEST_SHIFT)), actuals
    # A size is followed between those that were seen, so it comes first and counts in full.
    first = [0] if step[0].size is not None else []
    order = first + [at for at in largest_first(shifts) if at not in first]
    rest = combined(step, shifts, order) - (shifts[0] if first else 0.0)
    return base * math.exp(min(rest, _LARGEST_SHIFT)), actuals
