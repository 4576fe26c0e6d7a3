"""The topics of the requests seen so far, found by spherical k-means, one text at a time.

A topic is a sum of texts' hashed words. The sums are whole numbers and follow from the order of
the evidence alone, so every worker of a journal finds the same topics.
"""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, starmap
from operator import add, mul
from statistics import median
from typing import Annotated, Any, NamedTuple
from zlib import crc32

from ..model import checks
from ..model.fields import Count, Positive
from ..model.value import Value, amended, builder, quickly
from ..model.words import BUCKETS, buckets_of

# On four public sets, anything from 12 to 20 topics foretold results about equally well.
MOST_TOPICS = 16
# Each text adds a vector of this length, which is long enough to be rounded to whole numbers.
# Distances under the second figure may be nothing but that rounding.
_LENGTH, _NO_DISTANCE = 1_000, 10
# The first topic takes this many texts, and each later one starts from a blend of an earlier one,
# with the weight of so many. So no topic is ever the words of one request.
_FIRST_TEXTS, _BLEND = 8, 2.0
# A text starts a topic if it fits the nearest less well than this share of how its members do. A
# template makes every text fit, so it may instead lie so many times as far off as they do.
_MISFIT_WITH_ROOM, _FAR_WITH_ROOM = 0.95, 1.2
# Once there is no room it must fit worse, come so many texts later, and merge the two most alike.
_MISFIT, _FAR, _TEXTS_BETWEEN = 0.7, 2.0, 32
# Until there have been this many texts, a topic may be a mixture that is about to be split.
_FORMING = 40
# All sums are halved when they hold this many texts, so that topics follow the traffic.
_MEMORY = 2_000
# Enough to tell a text from the one before it, and too little to name it.
_CHECKSUMS = 4096
# One whole number holds every topic's sum for a bucket, each in so many bits. No real sum is near
# the limit after it, under which a text's buckets can be added up with no carry between topics.
_LANE_BITS, _LARGEST_SUM = 32, 2**21


def _check_sums(sums: Any, field: str) -> tuple[int, ...]:
    checked = checks.each(checks.count, BUCKETS)(sums, field)
    if len(checked) < BUCKETS or max(checked) > _LARGEST_SUM:
        checks.refuse(field, f"{BUCKETS:,} whole numbers up to {_LARGEST_SUM:,}", sums)
    return checked


@dataclass(frozen=True, slots=True)
class SavedTopic(Value):
    number: Count
    texts: Positive
    sums: Annotated[tuple[int, ...], _check_sums]


@dataclass(frozen=True, slots=True)
class SavedTopics(Value):
    topics: tuple[SavedTopic, ...] = ()
    started: Count = 0  # how many topics there have ever been
    since_start: Count = 0  # texts since the latest of them
    last_text: Count | None = None  # a checksum


NO_TOPICS = SavedTopics()


class _Text(NamedTuple):
    words: str
    buckets: Sequence[int]
    each: int  # what it adds to each of those
    overlaps: list[int]  # with each topic


_NO_TEXT = _Text("", (), 0, [])


class Topics:
    """A topic is known by a number, which is never used again once the topic is gone."""

    def __init__(self, saved: SavedTopics = NO_TOPICS) -> None:
        self._adopt(saved.topics)
        self._started, self._since_start = saved.started, saved.since_start
        self._last_text = saved.last_text

    def _adopt(self, topics: Sequence[SavedTopic]) -> None:
        """Lay the topics out by bucket, so that a text is compared with all of them at once."""
        self.numbers, self._texts = [t.number for t in topics], [t.texts for t in topics]
        self._squares = [_squares_of(topic) for topic in topics]
        self._lanes = struct.Struct(f"<{len(topics)}I")
        columns = starmap(self._lanes.pack, zip(*[topic.sums for topic in topics]))
        self._by_bucket = [int.from_bytes(column, "little") for column in columns]
        self._last_read = _NO_TEXT

    def _by_topic(self, packed: int) -> tuple[int, ...]:
        return self._lanes.unpack(packed.to_bytes(self._lanes.size, "little"))

    def _listed(self) -> list[SavedTopic]:
        sums = zip(*map(self._by_topic, self._by_bucket))
        return [*map(builder(SavedTopic), self.numbers, self._texts, sums)]

    def saved(self) -> SavedTopics:
        return SavedTopics(tuple(self._listed()), self._started, self._since_start, self._last_text)

    def __reduce__(self) -> tuple[Any, ...]:
        return Topics, (self.saved(),)

    def topic_of(self, words: str) -> int | None:
        """The topic at the least angle from the text. None while the first are still forming."""
        if len(self.numbers) < 2 or sum(self._texts) < _FORMING:
            return None
        overlaps = zip(self._read(words).overlaps, self._squares)
        fits = [overlap * overlap / (squares or 1) for overlap, squares in overlaps]
        return self.numbers[fits.index(max(fits))]

    def _read(self, words: str) -> _Text:
        """The last text is kept, since it is often routed, learned and sorted in turn."""
        if self._last_read.words != words:
            buckets = buckets_of(words)
            total = sum(map(self._by_bucket.__getitem__, buckets)) if self.numbers else 0
            each = round(_LENGTH / math.sqrt(len(buckets)))
            self._last_read = quickly(_Text, (words, buckets, each, [*self._by_topic(total)]))
        return self._last_read

    def learn(self, words: str) -> None:
        """Count a text once, however many agents or steps in a row report it."""
        checksum = crc32(words.encode()) % _CHECKSUMS
        if checksum == self._last_text:
            return
        self._last_text, self._since_start = checksum, self._since_start + 1
        if not self.numbers:
            self._start([], builder(SavedTopic)(0, 0.0, (0,) * BUCKETS), words)
            return
        # How much longer the text would make each sum, which is what k-means maximises.
        _, buckets, each, overlaps = self._read(words)
        own = each * len(buckets)
        gains = [
            math.sqrt(squares + each * (2 * overlap + own)) - math.sqrt(squares)
            for overlap, squares in zip(overlaps, self._squares)
        ]
        nearest = gains.index(gain := max(gains))
        if self._starts_a_topic(nearest, gain):
            topics = self._listed()
            blend = _scaled(topics[nearest], _BLEND / self._texts[nearest])
            self._start(_merged(topics) if len(topics) >= MOST_TOPICS else topics, blend, words)
        else:
            self._add(nearest, words)
        if sum(self._texts) >= _MEMORY:
            halved = [_scaled(topic, 0.5) for topic in self._listed()]
            self._adopt([topic for topic in halved if topic.texts >= 1.0])

    def _starts_a_topic(self, nearest: int, gain: float) -> bool:
        usual_gain = self._usual_gain(nearest)
        usual_distance = _LENGTH - usual_gain
        if len(self.numbers) < MOST_TOPICS:
            may_start = len(self.numbers) > 1 or self._texts[nearest] >= _FIRST_TEXTS
            misfit, far = _MISFIT_WITH_ROOM, _FAR_WITH_ROOM
            # In an even mixture of two topics no text stands out, but all lie far off.
            in_others = _LENGTH - median(map(self._usual_gain, range(len(self.numbers))))
            usual_distance = min(usual_distance, _FAR * in_others)
        else:
            may_start, misfit, far = self._since_start >= _TEXTS_BETWEEN, _MISFIT, _FAR
        is_far = _LENGTH - gain > far * max(usual_distance, _NO_DISTANCE)
        return may_start and (gain < misfit * usual_gain or is_far)

    def _usual_gain(self, place: int) -> float:
        return math.sqrt(self._squares[place]) / self._texts[place]

    def _start(self, others: Sequence[SavedTopic], blend: SavedTopic, words: str) -> None:
        self._started, self._since_start = self._started + 1, 0
        self._adopt([*others, amended(blend, number=self._started)])
        self._add(len(others), words)

    def _add(self, place: int, words: str) -> None:
        (_, buckets, each, overlaps), by_bucket = self._read(words), self._by_bucket
        in_lane, own = each << _LANE_BITS * place, each * len(buckets)
        for bucket in buckets:
            by_bucket[bucket] += in_lane
        self._squares[place] += each * (2 * overlaps[place] + own)
        self._texts[place] += 1.0
        overlaps[place] += own


def _squares_of(topic: SavedTopic) -> int:
    squares: int = sum(map(mul, topic.sums, topic.sums))
    return squares


def _scaled(topic: SavedTopic, factor: float) -> SavedTopic:
    sums = tuple([int(each * factor) for each in topic.sums])
    return amended(topic, texts=topic.texts * factor, sums=sums)


def _merged(topics: Sequence[SavedTopic]) -> list[SavedTopic]:
    """With the two most alike made one. The larger keeps its number, and so its agents' results."""
    squares = {topic.number: _squares_of(topic) for topic in topics}

    def loss(pair: tuple[SavedTopic, SavedTopic]) -> float:
        one, other = (squares[topic.number] for topic in pair)
        # The squared distance is a whole number, so rounding makes it the same on every platform.
        merged = 2 * (one + other) - round(math.dist(pair[0].sums, pair[1].sums) ** 2)
        return math.sqrt(one) + math.sqrt(other) - math.sqrt(max(merged, 0))

    gone, kept = sorted(min(combinations(topics, 2), key=loss), key=lambda topic: topic.texts)
    both = amended(kept, texts=kept.texts + gone.texts, sums=tuple(map(add, kept.sums, gone.sums)))
    return [both if topic is kept else topic for topic in topics if topic is not gone]
