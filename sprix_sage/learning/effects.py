"""How each kind of step differs from the rest of its skill, as the whole fleet's results show.

A kind is a tag, a topic or a class of sizes. An agent's results on it differ from its others by a
part that all agents share, and by a part of its own. The variances of both parts are learned, so
kinds that do not differ are pooled with their skill, and those that do are soon told apart.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import nlargest
from typing import NamedTuple

from ..model.fields import Amount, Count, Fraction, Id, Signed
from ..model.value import Value, amended, builder, quickly
from .kinds import MOST_SIZES, Contrast, Kind, is_same_size, key_of, nearest

# Variances until results show otherwise, in probits or in log amounts: of the part that agents
# share, and of each one's own part. Each guess counts as one well-measured kind, or agent. A user
# gives a tag or a size because it may matter, but a topic is only a guess of the router's.
_SHARED, _OWN, _OWN_ON_A_TOPIC = 0.2, 0.3, 0.05
# No variance is learned to be less, so that a difference that appears later is still found.
_LEAST_VARIANCE = 0.005
# A kind's own variance leans on that of its family with the weight of this many known agents.
_FAMILY_WEIGHT = 3.0
# Agents may have met the very same tasks, and then share about this much of their luck.
_SAME_TASKS = 0.4
# An agent gets a variance of its own if its topics scatter this many standard errors too widely.
_UNEVEN_DEVIATIONS = 3.0
# Each fit repeats its steps this often. More changes no estimate by much.
_ROUNDS = 3
# The kinds with the most results are fitted. The others are learned from each agent's own results.
_MOST_FITTED = 128
# The shortlist is told of this many agents for each kind.
_LEADERS = 3
# Which kinds go together is read from this many of the latest steps.
_STEPS_KEPT = 48


class Effect(NamedTuple):
    """What a kind does to one figure: the shift that agents share, and their own variance."""

    shift: Signed = 0.0
    variance: Amount = _SHARED + _OWN


class KindEffects(NamedTuple):
    score: Effect = Effect()
    cost: Effect = Effect()
    latency: Effect = Effect()
    share: Fraction = 0.0  # of the skill's latest steps
    leaders: tuple[Id, ...] = ()  # the agents that do best on it
    topic: Count | None = None


_NEW_KIND = KindEffects()
_ALONE = ((1.0,),)  # the overlaps of a step's only kind
_NEW_TOPIC = KindEffects(Effect(0.0, _SHARED + _OWN_ON_A_TOPIC))


class StepKind(NamedTuple):
    """One of the kinds that a step belongs to. Just one of the first three fields is set."""

    tag: str | None
    topic: int | None
    size: float | None
    effects: KindEffects
    overlaps: Sequence[float]  # its correlation with each of the step's kinds
    of_skill: "SkillEffects"

    @property
    def family(self) -> str:
        return "tag" if self.tag is not None else "size" if self.topic is None else "topic"

    @property
    def name(self) -> str:
        return self.tag or (f"{self.size:.3g}" if self.topic is None else str(self.topic))


def priced(kinds: Sequence[StepKind]) -> Sequence[StepKind]:
    """Those of a step's kinds that have costs and times of their own. A topic comes last."""
    return kinds[:-1] if kinds and kinds[-1].topic is not None else kinds


# What one agent's record brings to a fit: each kind, with its contrasts of score, cost and time.
KindContrasts = Sequence[tuple[Kind, tuple[Contrast | None, ...]]]
_Cell = tuple[str, Kind, tuple[Contrast | None, ...]]  # one of those, with its agent's id


@dataclass(frozen=True, slots=True)
class SkillEffects(Value):
    """The latest fit for one skill, and what is kept between fits."""

    by_kind: Mapping[str, KindEffects] = field(default_factory=dict)
    sizes: tuple[Amount, ...] = ()  # one for each class of sizes
    latest: tuple[tuple[Id, ...], ...] = ()  # the kinds of the latest steps, oldest first
    due_in: Count = 0  # results until the next fit
    # The own variance of each agent whose scores differ by topic far more than the others' do.
    uneven: Mapping[str, Amount] = field(default_factory=dict)

    _optional = ("uneven",)

    def after(self, size: float | None, tags: Collection[str], topic: int | None) -> "SkillEffects":
        """With one more result. Many agents' results at one task count as one step."""
        known = self.with_size(size)
        keys, latest = tuple(known._keys(size, tags, topic)), self.latest
        if not latest or latest[-1] != keys:
            latest = (*latest[1 - _STEPS_KEPT :], keys)
        due_in = max(self.due_in - 1, 0)
        return builder(SkillEffects)(self.by_kind, known.sizes, latest, due_in, self.uneven)

    def with_size(self, size: float | None) -> "SkillEffects":
        sizes = self.sizes
        if size is None or len(sizes) >= MOST_SIZES or any(is_same_size(s, size) for s in sizes):
            return self
        return amended(self, sizes=(*sizes, size))

    def kinds_of(
        self, size: float | None, tags: Collection[str], topic: int | None
    ) -> list[StepKind]:
        """The kinds of such a step, with its size first."""
        keys = self._keys(size, tags, topic)
        overlaps = self._overlaps(keys) if len(keys) > 1 else _ALONE
        found = []
        for (key, kind), own in zip(keys.items(), overlaps):
            effects = self.by_kind.get(key, _NEW_KIND if kind[1] is None else _NEW_TOPIC)
            found.append(quickly(StepKind, (*kind, effects, own, self)))
        return found

    def _overlaps(self, keys: Iterable[str]) -> Sequence[Sequence[float]]:
        steps = [*map(self._steps_of, keys)]
        return [[_correlation(own, other, len(self.latest)) for other in steps] for own in steps]

    def _keys(
        self, size: float | None, tags: Collection[str], topic: int | None
    ) -> dict[str, tuple[str | None, int | None, float | None]]:
        kinds: dict[str, tuple[str | None, int | None, float | None]] = {}
        if size is not None:
            kinds[self._key(None, None, size)] = None, None, size
        for tag in sorted(tags):
            kinds[key_of(tag, None)] = tag, None, None
        if topic is not None:
            kinds[key_of(None, topic)] = None, topic, None
        return kinds

    def _key(self, tag: str | None, topic: int | None, size: float | None) -> str:
        if tag is None and topic is None and self.sizes:
            return f"size:{self.sizes.index(nearest(self.sizes, size or 0.0))}"
        return key_of(tag, topic)

    def _steps_of(self, key: str) -> int:
        """A bit for each of the latest steps that was of this kind."""
        return sum([1 << at for at, keys in enumerate(self.latest) if key in keys])

    def fitted(self, agents: Mapping[str, KindContrasts]) -> "SkillEffects":
        """With every effect estimated afresh from these records."""
        cells: dict[str, list[_Cell]] = defaultdict(list)
        for agent_id, kinds in agents.items():
            for kind, contrasts in kinds:
                key = self._key(kind.tag, kind.topic, kind.size)
                cells[key].append((agent_id, kind, contrasts))
        counts = {key: sum([kind.count for _, kind, _ in each]) for key, each in cells.items()}
        families: dict[str, list[str]] = defaultdict(list)
        for key in nlargest(_MOST_FITTED, sorted(cells), key=counts.__getitem__):
            families[key.partition(":")[0]].append(key)

        by_kind, uneven = {}, {}
        for family, keys in families.items():
            guess = _OWN_ON_A_TOPIC if family == "topic" else _OWN
            by_figure = [
                _fit([[c for *_, each in cells[key] if (c := each[figure])] for key in keys], guess)
                for figure in range(3)
            ]
            if family == "topic":
                by_agent = _without_mix([cells[key] for key in keys], by_figure[0])
                by_figure[0] = _fit([[*each.values()] for each in by_agent], guess)
                uneven = _uneven(by_agent, by_figure[0])
            for key, (score, cost, latency) in zip(keys, zip(*by_figure)):
                share = self._steps_of(key).bit_count() / max(len(self.latest), 1)
                leaders, (_, kind, _) = _leaders(cells[key]), cells[key][0]
                by_kind[key] = KindEffects(score, cost, latency, share, leaders, kind.topic)
        # One result for each of the agents' kinds keeps the work for each result constant.
        due_in = sum(map(len, cells.values()))
        return amended(self, by_kind=by_kind, due_in=due_in, uneven=uneven)


NO_EFFECTS = SkillEffects()


def _fit(kinds: Sequence[Sequence[Contrast]], guess: float) -> list[Effect]:
    """The effect of each kind in a family, from its agents' contrasts, by the method of moments.

    Each squared error counts by how well its contrast is measured, so a short record says little.
    """
    shared, variances, shifts = _SHARED, [guess] * len(kinds), [0.0] * len(kinds)
    for _ in range(_ROUNDS if any(kinds) else 0):
        shared_squares, shared_weight, moments = _SHARED, 1.0, []
        for at, (contrasts, own) in enumerate(zip(kinds, variances)):
            precision = pull = squares = weight = 0.0
            for difference, noise in contrasts:
                precision += 1.0 / (own + noise)
                pull += difference / (own + noise)
            if precision:
                mean = pull / precision
                error = 1.0 / precision + _SAME_TASKS * min([noise for _, noise in contrasts])
                shifts[at] = mean * shared / (shared + error)
                say = (_SHARED / (_SHARED + error)) ** 2
                shared_squares += say * (mean * mean - error)
                shared_weight += say
            for difference, noise in contrasts:  # each against what the other agents foretell
                doubt = 1.0 / (max(precision - 1.0 / (own + noise), 0.0) + 1.0 / shared)
                error = difference - doubt * (pull - difference / (own + noise))
                say = (guess / (guess + noise + doubt)) ** 2
                squares, weight = squares + say * (error * error - noise - doubt), weight + say
            moments.append((squares, weight))
        shared = max(shared_squares / shared_weight, _LEAST_VARIANCE)
        family = (guess + sum([s for s, _ in moments])) / (1.0 + sum([w for _, w in moments]))
        variances = [
            max((squares + _FAMILY_WEIGHT * family) / (weight + _FAMILY_WEIGHT), _LEAST_VARIANCE)
            for squares, weight in moments
        ]
    return [
        Effect(shift, own) if contrasts else Effect(0.0, shared + own)
        for contrasts, shift, own in zip(kinds, shifts, variances)
    ]


def _without_mix(
    topics: Sequence[Sequence[_Cell]], first: Sequence[Effect]
) -> list[dict[str, Contrast]]:
    """Each agent's contrasts of score, as if its other results had been on the usual topics.

    Routing gives each agent its own mix of topics. A `first` fit says how hard each of them is.
    """
    weights = [sum([kind.scores.weight for _, kind, _ in cells]) for cells in topics]
    shifts = [e.shift * (1.0 - w / (sum(weights) or 1.0)) for e, w in zip(first, weights)]
    results: dict[str, float] = defaultdict(float)
    mixes: dict[str, float] = defaultdict(float)
    for cells, shift in zip(topics, shifts):
        for agent_id, kind, _ in cells:
            results[agent_id] += kind.scores.weight
            mixes[agent_id] += kind.scores.weight * shift
    found = []
    for cells, shift in zip(topics, shifts):
        contrasts = {}
        for agent_id, kind, (score, *_) in cells:
            weight = kind.scores.weight
            mix = (mixes[agent_id] - weight * shift) / max(results[agent_id] - weight, 1.0)
            if score:
                contrasts[agent_id] = Contrast(score.difference + mix, score.noise)
        found.append(contrasts)
    return found


def _uneven(
    topics: Sequence[Mapping[str, Contrast]], effects: Sequence[Effect]
) -> dict[str, float]:
    """By a chi-squared test. Agents that are alike on every topic must not hide a specialist."""
    errors: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for contrasts, (shift, variance) in zip(topics, effects):
        for agent_id, (difference, noise) in contrasts.items():
            errors[agent_id].append(((difference - shift) ** 2, noise + variance))
    found = {}
    for agent_id, each in errors.items():
        excess = sum([square / expected for square, expected in each]) - len(each)
        if excess > _UNEVEN_DEVIATIONS * math.sqrt(2.0 * len(each)):
            found[agent_id] = excess / sum([1.0 / expected for _, expected in each])
    return found


def _leaders(cells: Iterable[_Cell]) -> tuple[str, ...]:
    """By their mean scores, each with one failure added so that a lucky try leads nobody."""
    means = {a: kind.scores.total / (kind.scores.weight + 1.0) for a, kind, _ in cells}
    return tuple(nlargest(_LEADERS, means, key=means.__getitem__))


def _correlation(one: int, other: int, steps: int) -> float:
    """Of two kinds, from their bits. Two that nothing tells apart are taken as the same."""
    if one == other:
        return 1.0
    ones, others = one.bit_count(), other.bit_count()
    spread = math.sqrt(ones * (steps - ones) * others * (steps - others))
    return spread and max(((one & other).bit_count() * steps - ones * others) / spread, 0.0)


def combined(kinds: Sequence[StepKind], shifts: Sequence[float], order: Iterable[int]) -> float:
    """The sum of the kinds' shifts, less what each has in common with those before it in `order`.

    So two tags that always come together count once, and two unrelated ones both count.
    """
    added: dict[int, float] = {}
    for at in order:
        shift, overlaps = shifts[at], kinds[at].overlaps
        left = shift - sum([overlaps[other] * part for other, part in added.items()])
        added[at] = sorted((0.0, left, shift))[1]
    return sum(added.values())


def largest_first(shifts: Sequence[float]) -> list[int]:
    return sorted(range(len(shifts)), key=lambda at: -abs(shifts[at]))
