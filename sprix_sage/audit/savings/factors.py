"""A Bayesian factor model of results, fitted by Gibbs sampling.

    figure = ability + level of the kind of work + offset of the pair + loadings . traits + noise

A step's traits are hidden, and every try at it shares them. So an agent that only gets the steps
which others failed is compared with those others on the same steps, and is not marked down.
Figures known only within bounds are drawn as by Albert and Chib (1993).
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import mul
from random import Random
from statistics import NormalDist
from typing import NamedTuple

# A prior deviation counts as this many observations.
_PRIOR_COUNT = 4
# Keeps a draw from the far tail finite.
_TAIL = 1e-12
_ROOT_TWO = math.sqrt(2)
_quantile = NormalDist().inv_cdf

Traits = list[list[float]]  # by trait, then by step; standard normal


class Priors(NamedTuple):
    """Deviations, until the results show others, and the fleet's loading on each trait."""

    ability: float
    level: float
    offset: float
    noise: float
    loadings: Sequence[float]
    loading_spread: float  # of the fleet's about these, and of an agent's about the fleet's


class Sighting(NamedTuple):
    step: int
    kind: Hashable
    agent_id: str
    low: float
    high: float


@dataclass
class Pair:
    """One agent on one kind of work. The lists are in step with each other."""

    noise: float
    mean: float = 0.0
    steps: list[int] = field(default_factory=list)
    bounds: list[tuple[float, float]] = field(default_factory=list)
    residuals: list[float] = field(default_factory=list)


@dataclass
class Performer:
    loadings: list[float]
    ability: float = 0.0
    pairs: dict[Hashable, Pair] = field(default_factory=dict)  # by kind


class Figure:
    """The model of one figure, such as the score. Its state is one draw from the posterior."""

    def __init__(self, sightings: Iterable[Sighting], priors: Priors, random: Random) -> None:
        self._priors, self._random = priors, random
        self._loadings, self._offset = list(priors.loadings), priors.offset
        self._ability = priors.ability
        self._levels: dict[Hashable, float] = {}
        self.agents: dict[str, Performer] = {}
        for step, kind, agent_id, low, high in sightings:
            agent = self.agents.setdefault(agent_id, Performer(list(priors.loadings)))
            pair = agent.pairs.setdefault(kind, Pair(priors.noise))
            pair.steps.append(step)
            pair.bounds.append((low, high))
            self._levels[kind] = 0.0

    def redraw(self, traits: Traits) -> None:
        for agent in self.agents.values():
            for kind, pair in agent.pairs.items():
                self._redraw_pair(pair, agent.ability + self._levels[kind], agent, traits)
            self._redraw_loadings(agent, traits)
        self._redraw_fleet()

    def predict(
        self, agent_id: str, kind: Hashable, steps: Sequence[int], traits: Traits
    ) -> list[float]:
        """A fresh try by this agent at each of these steps, which are of one kind."""
        agent, gauss, priors = self.agents[agent_id], self._random.gauss, self._priors
        pair = agent.pairs.get(kind)
        if pair is None:
            level = self._levels.get(kind, gauss(0.0, priors.level))
            pair = Pair(priors.noise, gauss(agent.ability + level, self._offset))
        return [gauss(pair.mean + shift, pair.noise) for shift in _shifts(agent, steps, traits)]

    def _redraw_pair(self, pair: Pair, expected: float, agent: Performer, traits: Traits) -> None:
        rest = [
            (low if low == high else self._within(low, high, pair.mean + shift, pair.noise)) - shift
            for (low, high), shift in zip(pair.bounds, _shifts(agent, pair.steps, traits))
        ]
        pair.mean = self._mean(rest, pair.noise, expected, self._offset)
        pair.residuals = [each - pair.mean for each in rest]
        pair.noise = self._deviation(pair.residuals, self._priors.noise)

    def _redraw_loadings(self, agent: Performer, traits: Traits) -> None:
        for trait, was in enumerate(agent.loadings):
            precision = self._priors.loading_spread**-2
            total = self._loadings[trait] * precision
            pairs = [(p, [traits[trait][step] for step in p.steps]) for p in agent.pairs.values()]
            for pair, xs in pairs:
                squares = sum(map(mul, xs, xs))
                precision += squares / pair.noise**2
                total += (sum(map(mul, xs, pair.residuals)) + was * squares) / pair.noise**2
            now = agent.loadings[trait] = self._random.gauss(total / precision, precision**-0.5)
            for pair, xs in pairs:
                pair.residuals = [each + (was - now) * x for each, x in zip(pair.residuals, xs)]

    def _redraw_fleet(self) -> None:
        agents, priors = list(self.agents.values()), self._priors
        by_kind = defaultdict(list)
        for agent in agents:
            rest = [pair.mean - self._levels[kind] for kind, pair in agent.pairs.items()]
            agent.ability = self._mean(rest, self._offset, 0.0, self._ability)
            for kind, pair in agent.pairs.items():
                by_kind[kind].append(pair.mean - agent.ability)
        for kind, rest in by_kind.items():
            self._levels[kind] = self._mean(rest, self._offset, 0.0, priors.level)
        offsets = [each - self._levels[kind] for kind in by_kind for each in by_kind[kind]]
        self._offset = self._deviation(offsets, priors.offset)
        self._ability = self._deviation([agent.ability for agent in agents], priors.ability)
        for trait, prior in enumerate(priors.loadings):
            own, spread = [agent.loadings[trait] for agent in agents], priors.loading_spread
            self._loadings[trait] = self._mean(own, spread, prior, spread)

    def _mean(self, values: Sequence[float], noise: float, prior: float, spread: float) -> float:
        precision = len(values) / noise**2 + 1 / spread**2
        total = sum(values) / noise**2 + prior / spread**2
        return self._random.gauss(total / precision, precision**-0.5)

    def _deviation(self, errors: Sequence[float], prior: float) -> float:
        squares = _PRIOR_COUNT * prior**2 + sum(map(mul, errors, errors))
        return math.sqrt(squares / self._random.gammavariate((_PRIOR_COUNT + len(errors)) / 2, 2))

    def _within(self, low: float, high: float, mean: float, noise: float) -> float:
        scale = noise * _ROOT_TWO
        start, end = math.erfc((mean - low) / scale), math.erfc((mean - high) / scale)
        chance = (start + self._random.random() * (end - start)) / 2
        return mean + noise * _quantile(_TAIL + chance * (1 - 2 * _TAIL))


def redraw_traits(figures: Sequence[Figure], traits: Traits, random: Random) -> None:
    """Each step's traits, given all the tries at it. The figures must have just been redrawn."""
    for trait, old in enumerate(traits):
        pairs = [
            (pair, agent.loadings[trait])
            for figure in figures
            for agent in figure.agents.values()
            if trait < len(agent.loadings)
            for pair in agent.pairs.values()
        ]
        precisions, sums = [1.0] * len(old), [0.0] * len(old)
        for pair, loading in pairs:
            weight = loading / pair.noise**2
            for step, residual in zip(pair.steps, pair.residuals):
                precisions[step] += weight * loading
                sums[step] += weight * (residual + loading * old[step])
        new = traits[trait] = [random.gauss(s / p, p**-0.5) for s, p in zip(sums, precisions)]
        for pair, loading in pairs:
            before = zip(pair.steps, pair.residuals)
            pair.residuals = [each + loading * (old[step] - new[step]) for step, each in before]


def _shifts(agent: Performer, steps: Sequence[int], traits: Traits) -> list[float]:
    shifts = [0.0] * len(steps)
    for loading, values in zip(agent.loadings, traits):
        shifts = [shift + loading * values[step] for shift, step in zip(shifts, steps)]
    return shifts
