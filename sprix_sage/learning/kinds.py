"""An agent's results on each kind of step within a skill: by tag, and by size."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from ..model.checks import MAX_AMOUNT, MIN_AMOUNT
from ..model.fields import Amount, Id
from ..model.value import Value
from .beliefs import NO_TALLY, Tally
from .bills import NO_BILLING, Billing
from .scores import Scored
from .update import StoredObservation

# For each agent and skill. Past the one, the tag with fewest results goes, and the oldest of those.
# Past the other, a new size counts as the nearest known one.
MOST_TAGS, MOST_SIZES = 64, 24
# Sizes within this factor of each other are one kind.
_SAME_SIZE = 1.5
# A kind's scores follow about this many results, so that they cannot lag far behind the agent's.
_MEMORY = 100.0


@dataclass(frozen=True, slots=True)
class Kind(Value):
    """Steps with this `tag`, or else of about this `size`."""

    tag: Id | None
    size: Amount = 0.0
    scores: Tally = NO_TALLY
    cost: Billing = NO_BILLING
    latency: Billing = NO_BILLING
    count: Amount = 0.0

    def add(self, observation: StoredObservation, scored: Scored | None) -> "Kind":
        scores, size = self.scores, observation.size
        count = min(max(self.count + (not observation.is_revision), 1.0), _MEMORY)
        if scored:
            scores = scores.plus(scored.counted).lightened(_MEMORY)
        return Kind(
            self.tag,
            0.0 if self.tag or size is None else self.size + (size - self.size) / count,
            scores,
            self.cost.after(observation.cost, size, observation.former_cost),
            self.latency.after(observation.latency, size),
            count,
        )


def learned(
    kinds: Sequence[Kind], observation: StoredObservation, scored: Scored | None
) -> tuple[Kind, ...]:
    """The kinds after this lesson: sizes in rising order, and then tags, the latest used last."""
    sizes = _by_size(kinds)
    if observation.size is not None:
        near = nearest(sizes, observation.size) if sizes else observation.size
        is_known = len(sizes) == MOST_SIZES or _likeness(near, observation.size) * _SAME_SIZE >= 1.0
        kind = (sizes.pop(near) if is_known and sizes else Kind(None, observation.size)).add(
            observation, scored
        )
        sizes[kind.size] = kind

    tags = {kind.tag: kind for kind in kinds if kind.tag is not None}
    used = [
        (tags.pop(tag, None) or Kind(tag)).add(observation, scored)
        for tag in sorted(observation.tags)
    ]
    while len(tags) + len(used) > MOST_TAGS:
        del tags[min(tags, key=lambda tag: tags[tag].count)]
    return (*(sizes[size] for size in sorted(sizes)), *tags.values(), *used)


def without_scores(kinds: Sequence[Kind]) -> tuple[Kind, ...]:
    return tuple([replace(kind, scores=NO_TALLY) for kind in kinds])


def matching(kinds: Sequence[Kind], size: float | None, tags: Collection[str]) -> list[Kind]:
    """The kinds that such a step belongs to."""
    found = [kind for kind in kinds if kind.tag in tags]
    if size is not None and (sizes := _by_size(kinds)):
        found.append(sizes[nearest(sizes, size)])
    return found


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


def _by_size(kinds: Sequence[Kind]) -> dict[float, Kind]:
    return {kind.size: kind for kind in kinds if kind.tag is None}


def _likeness(one: float, other: float) -> float:
    """The smaller size over the larger, so that the unit of size changes nothing."""
    return min(one, other) / max(one, other) if one or other else 1.0
