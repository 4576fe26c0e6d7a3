"""An agent's results on each kind of step within a skill: by tag, by size and by topic."""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

from ..model.checks import MAX_AMOUNT, MIN_AMOUNT
from ..model.fields import Amount, Count, Id
from ..model.value import Value, amended, builder, quickly
from .actuals import NO_HISTORY, ActualHistory, Actuals
from .beliefs import NO_TALLY, Tally, density, dispersion, probit
from .scores import MEMORY, Scored
from .update import StoredObservation

# For each agent and skill. Past the one, the tag with fewest results goes, and the oldest of those.
# Past the other, a new size counts as the nearest known one.
MOST_TAGS, MOST_SIZES = 64, 24
# Sizes within this factor of each other are one kind.
_SAME_SIZE = 1.5
# A tag's or a size's scores follow about this many results, so they never lag far behind.
_MEMORY = 200.0
# Topics forget this little at a time, which is smooth enough and seldom has to be done.
_TOPICS_KEEP = 0.95
# A kind that is free, or alone in having a price, is read as this many times off the usual.
_FARTHEST_COST = 1e6


@dataclass(frozen=True, slots=True)
class Kind(Value):
    """Steps with this `tag`, or on this `topic`, or else of about this `size`.

    A topic has scores alone. On four public sets, costs and times by topic gained nothing.
    """

    tag: Id | None
    size: Amount = 0.0
    scores: Tally = NO_TALLY
    cost: ActualHistory = NO_HISTORY
    latency: ActualHistory = NO_HISTORY
    count: Amount = 0.0
    topic: Count | None = None

    _optional = ("topic",)

    @property
    def is_size(self) -> bool:
        return self.tag is None and self.topic is None

    def add(self, observation: StoredObservation, scored: Scored | None) -> "Kind":
        scores, size = self.scores, observation.size
        count = min(max(self.count + (not observation.is_revision), 1.0), _MEMORY)
        if scored:
            scores = scores.plus(scored.counted)
        if self.topic is not None:
            return builder(Kind)(None, 0.0, scores, NO_HISTORY, NO_HISTORY, count, self.topic)
        return builder(Kind)(
            self.tag,
            self.size + (size - self.size) / count if self.is_size and size is not None else 0.0,
            scores.lightened(_MEMORY),
            self.cost.after(observation.cost, size, observation.former_cost),
            self.latency.after(observation.latency, size),
            count,
        )


# Reads a kind's costs or, by `True`, its times.
HISTORY_OF: tuple[Callable[[Kind], ActualHistory], ...] = attrgetter("cost"), attrgetter("latency")


class OwnKinds:
    """An agent's kinds on one skill, indexed."""

    __slots__ = "mix", "mixed_under", "named", "on_topics", "sizes"

    def __init__(self, kinds: Sequence[Kind]) -> None:
        self.named: dict[tuple[str | None, int | None], Kind] = {}
        self.sizes: dict[float, Kind] = {}
        self.on_topics = 0.0  # its results on all of them
        for kind in kinds:
            self.named[kind.tag, kind.topic] = kind
            if kind.topic is not None:
                self.on_topics += kind.scores.weight
            elif kind.tag is None:
                self.sizes[kind.size] = kind
        # The hierarchy keeps a sum here, until the fleet's effects are next fitted.
        self.mix = 0.0
        self.mixed_under: object = None

    def find(self, tag: str | None, topic: int | None, size: float | None) -> Kind | None:
        if size is None:
            return self.named.get((tag, topic))
        near = nearest(self.sizes, size) if self.sizes else None
        return self.sizes[near] if near is not None and is_same_size(near, size, 2) else None


NO_KINDS = OwnKinds(())


def key_of(tag: str | None, topic: int | None) -> str:
    """The name that the whole fleet knows a tag or a topic by."""
    return f"tag:{tag}" if tag is not None else "size:0" if topic is None else f"topic:{topic}"


def learned(
    kinds: Sequence[Kind],
    observation: StoredObservation,
    scored: Scored | None,
    topic: int | None,
    topics: Collection[int],
) -> tuple[Kind, ...]:
    """The kinds after this result: sizes in rising order, tags with the latest last, and topics.

    Only the `topics` that still exist are kept.
    """
    sizes: dict[float, Kind] = {}
    tags: dict[str, Kind] = {}
    by_topic: dict[int, Kind] = {}
    for kind in kinds:
        if kind.topic is not None:
            if kind.topic in topics:
                by_topic[kind.topic] = kind
        elif kind.tag is not None:
            tags[kind.tag] = kind
        else:
            sizes[kind.size] = kind

    if observation.size is not None:
        near = nearest(sizes, observation.size) if sizes else observation.size
        is_known = len(sizes) == MOST_SIZES or is_same_size(near, observation.size)
        kind = (sizes.pop(near) if is_known and sizes else Kind(None, observation.size)).add(
            observation, scored
        )
        sizes[kind.size] = kind

    used = [
        (tags.pop(tag, None) or Kind(tag)).add(observation, scored)
        for tag in sorted(observation.tags)
    ]
    while len(tags) + len(used) > MOST_TAGS:
        del tags[min(tags, key=lambda tag: tags[tag].count)]

    if topic is not None:
        by_topic[topic] = (by_topic.get(topic) or Kind(None, topic=topic)).add(observation, scored)
        # Topics divide the skill's results among them, so they forget together, as the skill does.
        if sum([kind.scores.weight for kind in by_topic.values()]) > MEMORY:
            for number, kind in by_topic.items():
                by_topic[number] = amended(kind, scores=NO_TALLY.plus(kind.scores, _TOPICS_KEEP))
    return (*map(sizes.__getitem__, sorted(sizes)), *tags.values(), *used, *by_topic.values())


class Contrast(NamedTuple):
    """How far an agent's figure on a kind lies from its usual one, and the variance of that."""

    difference: float
    noise: float


def score_contrast(kind: Tally, everything: Tally) -> Contrast | None:
    """In probits, against the agent's other results on the skill, if it has any."""
    rest = everything.plus(kind, -1.0)
    if min(kind.weight, rest.weight) < 0.5:
        return None
    usual = (everything.mean * everything.weight + 0.5) / (everything.weight + 1.0)
    levels, noise = [], 0.0
    for scores in (kind, rest):
        level, near = scores.level(usual)
        steadiness = dispersion(scores.middling, scores.coin_squares)
        noise += steadiness * near * (1.0 - near) / (density(probit(near)) ** 2 * scores.weight)
        levels.append(level)
    return Contrast(levels[0] - levels[1], noise)


def cost_contrast(amount: float, usual: float, actuals: Actuals) -> Contrast | None:
    """In logs, of money or of time."""
    if not actuals.weight or (amount < MIN_AMOUNT and usual < MIN_AMOUNT):
        return None
    ratio = amount / usual if usual else _FARTHEST_COST
    if not 1.0 / _FARTHEST_COST < ratio < _FARTHEST_COST:
        ratio = _FARTHEST_COST if ratio > 1.0 else 1.0 / _FARTHEST_COST
    return quickly(Contrast, (math.log(ratio), actuals.spread**2 / actuals.weight))


def actuals_contrast(kind: ActualHistory, usual: ActualHistory) -> Contrast | None:
    is_quoted = kind.ratios.weight and kind.rate == usual.rate
    own, others = (kind.ratios, usual.ratios) if is_quoted else (kind.amounts, usual.amounts)
    return cost_contrast(own.mean, others.mean, own) if others.weight else None


def without_scores(kinds: Sequence[Kind]) -> tuple[Kind, ...]:
    return tuple([replace(kind, scores=NO_TALLY) for kind in kinds])


def is_same_size(one: float, other: float, classes: int = 1) -> bool:
    return _likeness(one, other) * _SAME_SIZE**classes >= 1.0


def nearest(sizes: Iterable[float], size: float) -> float:
    return max(sizes, key=lambda known: _likeness(known, size))


def interpolated(points: Sequence[tuple[float, float]], size: float) -> float:
    """The figure at this size, from figures at rising sizes.

    Beyond them it follows the line through the outer two, but never falls as the size rises, and
    never rises faster than the size does.
    """
    above = bisect_left(points, (size,))
    inside = 0 < above < len(points)
    (low, at_low), (high, at_high) = (
        points[above - 1 if inside else 0],
        points[above if inside else -1],
    )
    if high - low < MIN_AMOUNT:
        return at_low
    if inside:
        part = (size - low) / (high - low)
        return at_low * (1.0 - part) + at_high * part
    edge, at_edge = (high, at_high) if above else (low, at_low)
    slope, steepest = (at_high - at_low) / (high - low), at_edge / edge if edge else 0.0
    change = min(max(slope, 0.0), steepest) * (size - edge)
    return at_edge + min(max(change, -at_edge), MAX_AMOUNT)


def _likeness(one: float, other: float) -> float:
    """The smaller size over the larger, so that the unit of size changes nothing."""
    return min(one, other) / max(one, other) if one or other else 1.0
