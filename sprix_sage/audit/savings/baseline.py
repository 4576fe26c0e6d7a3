"""What one try by one agent at every task would have scored and cost.

Where the agent ran a step, its result stands. Elsewhere it is drawn from a model of all the
evidence, many times over, and the spread of the totals gives the interval.
"""

import math
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import accumulate
from operator import mul
from random import Random
from statistics import NormalDist, fmean, median, quantiles
from typing import Any, NamedTuple

from ...model.text import some
from ..history.results import PASS_MARK
from .factors import Figure, Priors, Sighting, Traits, redraw_traits
from .steps import Step

Json = dict[str, Any]

# With fewer tries than this, a figure would be the model's prior and little else.
_FEWEST_TRIES = 3
# The routed steps that are fitted, and as many others. More would narrow an interval very little.
MOST_STEPS = 2_000
# More tries than this at one step come from an evaluation, and tell little more of its hardness.
_MOST_TRIES = 4
# Draws from the posterior. The first fifth still remember where they began, and are dropped.
_SWEEPS, _WARM_UP = 400, 80
# A tag on fewer steps than this is a name, not a kind of work.
_FEWEST_TAGGED = 10
# Enough of the agent's own tries at a kind of work to check the model against.
_TRIES_TO_CORRECT = 15
# No one try may count for more than this many, however unlikely its choice was.
_MOST_WEIGHT = 20.0
# Added to each cost as a share of the mean, so that a free try has a logarithm.
_COST_FLOOR = 0.01
# Past this width of score, or this ratio of spend, a range seldom settles a choice.
_WIDE_SCORE, _WIDE_SPEND = 0.2, 2.0

# Scores are mapped to a standard normal, and costs to their logarithm. The first trait is how easy
# a step is and the second how bulky; by these loadings, agents' results correlate about 0.5.
_SCORE = Priors(
    ability=0.5, level=0.7, offset=0.25, noise=0.6, loadings=[0.65], loading_spread=0.15
)
_COST = Priors(
    ability=1, level=1.5, offset=0.35, noise=0.5, loadings=[-0.2, 0.4], loading_spread=0.15
)


class _Scale(NamedTuple):
    """Between a figure and the model's normal scale, on which it may be known only in bounds."""

    bounds: Callable[[float], tuple[float, float]]
    figure: Callable[[float], float]


def _score_scale(scores: Sequence[float]) -> _Scale:
    """By rank, which suits pass and fail as well as grades."""
    counts = Counter([0.0, *scores, 1.0])
    levels = sorted(counts)
    below = accumulate(counts[level] for level in levels[:-1])
    cuts = [NormalDist().inv_cdf(count / counts.total()) for count in below]
    bounds = dict(zip(levels, zip([-math.inf, *cuts], [*cuts, math.inf])))
    return _Scale(bounds.__getitem__, lambda drawn: levels[bisect(cuts, drawn)])


def _cost_scale(costs: Sequence[float]) -> _Scale:
    floor = _COST_FLOOR * fmean(costs)
    if not floor:
        return _Scale(lambda _: (0.0, 0.0), lambda _: 0.0)
    middle = fmean(math.log(cost + floor) for cost in costs)
    return _Scale(
        lambda cost: (math.log(cost + floor) - middle,) * 2,
        lambda drawn: max(math.exp(drawn + middle) - floor, 0.0),
    )


def _weight(propensity: float | None) -> float:
    """How many untried steps a try stands for: the odds against its draw, if it was drawn."""
    if propensity is None or propensity == 1:
        return 1.0
    return (1 - propensity) / max(propensity, 1 / _MOST_WEIGHT)


class _Estimator:
    """Draws one figure of the baseline agent for each routed step."""

    def __init__(
        self, name: str, agent_id: str, steps: Sequence[Step], routed: int, random: Random
    ) -> None:
        self._name, self._agent_id, self._routed, self._random = name, agent_id, routed, random
        kinds = _kinds(steps)
        tries = [
            (index, each, value)
            for index, step in enumerate(steps)
            for each in step.tries
            if (value := getattr(each, name)) is not None
        ]
        scale, priors = (_score_scale, _SCORE) if name == "score" else (_cost_scale, _COST)
        self._scale = scale([value for _, _, value in tries] or [0.0])
        sightings = [
            Sighting(index, kinds[index], each.agent_id, *self._scale.bounds(value))
            for index, each, value in tries
        ]
        self.model = Figure(sightings, priors, random)
        self.own = {  # its first try at each step, and that try's weight
            index: (value, _weight(each.propensity))
            for index, each, value in reversed(tries)
            if each.agent_id == agent_id
        }
        self._tried: defaultdict[Hashable, list[int]] = defaultdict(list)
        self._untried: defaultdict[Hashable, list[int]] = defaultdict(list)
        for index, kind in enumerate(kinds):
            if index in self.own:
                self._tried[kind].append(index)
            elif index < routed:
                self._untried[kind].append(index)

    def draw(self, traits: Traits) -> list[float]:
        figures = {index: value for index, (value, _) in self.own.items()}
        for kind, steps in self._untried.items():
            drawn = self._predict(kind, steps, traits)
            figures.update(zip(steps, self._corrected(drawn, kind, traits)))
        return [figures[index] for index in range(self._routed)]

    def _corrected(self, drawn: list[float], kind: Hashable, traits: Traits) -> list[float]:
        """Less the model's error on the agent's own tries, as a doubly robust estimate has it."""
        tried = self._tried[kind]
        if len(tried) < _TRIES_TO_CORRECT:
            return drawn
        values = [self.own[index][0] for index in tried]
        # A Bayesian bootstrap, which widens the interval where a few tries decide the error.
        weights = [self.own[index][1] * self._random.expovariate(1) for index in tried]
        real = sum(map(mul, weights, values))
        modelled = sum(map(mul, weights, self._predict(kind, tried, traits)))
        if self._name == "score":
            error = (modelled - real) / sum(weights)
            return [each - error for each in drawn]
        return [each * real / modelled for each in drawn] if modelled else drawn

    def _predict(self, kind: Hashable, steps: Sequence[int], traits: Traits) -> list[float]:
        drawn = self.model.predict(self._agent_id, kind, steps, traits)
        return list(map(self._scale.figure, drawn))


def baseline(agent_id: str, tasks: Sequence[Sequence[Step]], others: Sequence[Step]) -> Json:
    """`others` are steps outside the comparison, such as an imported history, to learn from."""
    random = Random(0)  # the same journal always gives the same report
    sample = _sample(tasks, random)
    routed = [step for task in sample for step in task]
    used = Counter(each.agent_id for step in routed for each in step.tries)
    skills = {step.skill for step in routed}
    others = [step for step in others if step.skill in skills]
    others = random.sample(others, min(len(others), MOST_STEPS))
    steps = [_thinned(step, agent_id, used) for step in (*routed, *others)]
    both = [_Estimator(name, agent_id, steps, len(routed), random) for name in ("score", "cost")]
    score, cost = (each if len(each.own) >= _FEWEST_TRIES else None for each in both)

    scores, spends = [], []
    traits = [[0.0] * len(steps) for _ in _COST.loadings]
    for sweep in range(_SWEEPS if score or cost else 0):
        for each in both:
            each.model.redraw(traits)
        redraw_traits([each.model for each in both], traits, random)
        if sweep >= _WARM_UP:
            # A sample of the tasks is itself resampled, for the error that it adds.
            everyone = range(len(sample))
            chosen = everyone if sample is tasks else random.choices(everyone, k=len(sample))
            if score:
                mean = _mean_of_tasks(score.draw(traits), sample, chosen, fmean)
                scores.append(min(max(mean, 0.0), 1.0))
            if cost:
                spends.append(_mean_of_tasks(cost.draw(traits), sample, chosen, sum))
    found: Json = {"agent_id": agent_id, "tasks": len(tasks)}
    found |= {"score": _interval(scores), "spend": _interval(spends)}
    return found | {"caveats": list(_caveats(found, routed, [*routed, *others]))}


def _sample(tasks: Sequence[Sequence[Step]], random: Random) -> Sequence[Sequence[Step]]:
    steps = sum(map(len, tasks))
    if steps <= MOST_STEPS:
        return tasks
    return random.sample(tasks, math.ceil(len(tasks) * MOST_STEPS / steps))


def _thinned(step: Step, agent_id: str, used: Counter[str]) -> Step:
    """Keeps the tries that bear most on the comparison, whatever their results."""
    tries = sorted(step.tries, key=lambda each: (each.agent_id != agent_id, -used[each.agent_id]))
    return Step(step.skill, step.size, step.tags, tries[:_MOST_TRIES])


def _kinds(steps: Sequence[Step]) -> list[Hashable]:
    """A kind of work is a skill, its common tags, and a size to within a factor of two."""
    tagged = Counter(tag for step in steps for tag in step.tags)
    sizes = defaultdict(list)
    for step in steps:
        if step.size:
            sizes[step.skill].append(step.size)
    usual = {skill: median(each) for skill, each in sizes.items()}
    return [
        (
            step.skill,
            frozenset(tag for tag in step.tags if tagged[tag] >= _FEWEST_TAGGED),
            round(math.log2(step.size / usual[step.skill])) if step.size else 0,
        )
        for step in steps
    ]


def _mean_of_tasks(
    by_step: Sequence[float],
    tasks: Sequence[Sequence[Step]],
    chosen: Sequence[int],
    combine: Callable[[Sequence[float]], float],
) -> float:
    ends = [0, *accumulate(map(len, tasks))]
    return fmean(combine(by_step[ends[task] : ends[task + 1]]) for task in chosen)


def _interval(draws: Sequence[float]) -> Json | None:
    if not draws:
        return None
    low, *_, high = quantiles(draws, n=20)
    return {"estimate": median(draws), "low": low, "high": high}


def _caveats(found: Json, routed: Sequence[Step], steps: Sequence[Step]) -> Iterator[str]:
    name, score, spend = found["agent_id"], found["score"], found["spend"]
    tried = [step for step in steps if any(each.agent_id == name for each in step.tries)]
    if not routed:
        yield "No routed task has ended with a score, so there is nothing to compare."
    elif not tried:
        known = some(sorted({each.agent_id for step in steps for each in step.tries}))
        yield f"{name} has no result on these tasks' skills. These agents have: {known}."
    elif not (score and spend):
        lacking = "a cost" if score else "a score" if spend else "a score or a cost"
        yield f"{name} has fewer than {_FEWEST_TRIES} tries with {lacking}: too few for a figure."
    if not (score or spend):
        return
    if untried := {step.skill for step in routed} - {step.skill for step in tried}:
        share = fmean(step.skill in untried for step in routed)
        yield (
            f"{name} never tried {some(sorted(untried))} ({share:.1%} of the steps), "
            "so that part is inferred from its other skills."
        )
    if all(_is_escalated_to(name, step) for step in tried):
        yield f"{name} only ran what others had failed, so its figures on the rest are inferred."
    if (score and score["high"] - score["low"] > _WIDE_SCORE) or (
        spend and spend["high"] > _WIDE_SPEND * spend["low"]
    ):
        yield f"The range is wide. Import results of {name} on tasks picked at random to narrow it."


def _is_escalated_to(agent_id: str, step: Step) -> bool:
    first = step.tries[0]
    return first.agent_id != agent_id and (first.score or 0.0) < PASS_MARK
