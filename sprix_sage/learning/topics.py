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
from typing import Annotated, Any, NamedTuple
from zlib import crc32

from ..model import checks
from ..model.fields import Count, Positive
from ..model.value import Value, builder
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
    overlaps: list[int]  # with each topic


_NO_TEXT = _Text("", (), [])


class _Topic:
    __slots__ = "number", "squares", "sums", "texts"

    def __init__(self, number: int, texts: float, sums: Sequence[int]) -> None:
        self.number, self.texts, self.sums = number, texts, list(sums)
        self.squares: int = sum(map(mul, sums, sums))

    def scaled(self, number: int, factor: float) -> "_Topic":
        return _Topic(number, self.texts * factor, [int(each * factor) for each in self.sums])


class Topics:
    """A topic is known by a number, which is never used again once the topic is gone."""

    def __init__(self, saved: SavedTopics = NO_TOPICS) -> None:
        self._adopt([_Topic(each.number, each.texts, each.sums) for each in saved.topics])
        self._started, self._since_start = saved.started, saved.since_start
        self._last_text = saved.last_text

    def _adopt(self, topics: list[_Topic]) -> None:
        self._topics, self.numbers = topics, {topic.number for topic in topics}
        self._texts = sum([topic.texts for topic in topics])
        # Adding these for a text's buckets gives its overlap with all topics at once.
        self._lanes = struct.Struct(f"<{len(topics)}I")
        columns = starmap(self._lanes.pack, zip(*[topic.sums for topic in topics]))
        self._by_bucket = [int.from_bytes(column, "little") for column in columns]
        self._last_read = _NO_TEXT

    def __reduce__(self) -> tuple[Any, ...]:
        return Topics, (self.saved(),)

    def saved(self) -> SavedTopics:
        topics = [builder(SavedTopic)(t.number, t.texts, tuple(t.sums)) for t in self._topics]
        return SavedTopics(tuple(topics), self._started, self._since_start, self._last_text)

    def topic_of(self, words: str) -> int | None:
        """The topic at the least angle from the text. None while the first are still forming."""
        if len(self._topics) < 2 or self._texts < _FORMING:
            return None
        overlaps = zip(self._read(words).overlaps, self._topics)
        fits = [overlap * overlap / (topic.squares or 1) for overlap, topic in overlaps]
        return self._topics[fits.index(max(fits))].number

    def _read(self, words: str) -> _Text:
        """The last text is kept, since it is often routed, learned and sorted in turn."""
        if self._last_read.words != words:
            buckets = buckets_of(words)
            total = sum(map(self._by_bucket.__getitem__, buckets)) if self._topics else 0
            overlaps = self._lanes.unpack(total.to_bytes(self._lanes.size, "little"))
            self._last_read = _Text(words, buckets, [*overlaps])
        return self._last_read

    def learn(self, words: str) -> None:
        """Count a text once, however many agents or steps in a row report it."""
        checksum = crc32(words.encode()) % _CHECKSUMS
        if checksum == self._last_text:
            return
        self._last_text, self._since_start = checksum, self._since_start + 1
        _, buckets, overlaps = self._read(words)
        each = round(_LENGTH / math.sqrt(len(buckets)))
        if not self._topics:
            self._start(_Topic(self._started + 1, 0.0, [0] * BUCKETS), words, each)
            return
        # How much longer the text would make each sum, which is what k-means maximises.
        gains = [
            math.sqrt(t.squares + each * (2 * overlap + each * len(buckets))) - math.sqrt(t.squares)
            for overlap, t in zip(overlaps, self._topics)
        ]
        nearest = self._topics[place := gains.index(max(gains))]
        if self._starts_a_topic(nearest, max(gains)):
            blend = nearest.scaled(self._started + 1, _BLEND / nearest.texts)
            if len(self._topics) >= MOST_TOPICS:
                self._merge_the_most_alike()
            self._start(blend, words, each)
        else:
            self._add(place, words, each)
        if self._texts >= _MEMORY:
            halved = [topic.scaled(topic.number, 0.5) for topic in self._topics]
            self._adopt([topic for topic in halved if topic.texts >= 1.0])

    def _add(self, place: int, words: str, each: int) -> None:
        topic, by_bucket, in_lane = self._topics[place], self._by_bucket, each << _LANE_BITS * place
        (_, buckets, overlaps), sums = self._read(words), topic.sums
        for bucket in buckets:
            sums[bucket] += each
            by_bucket[bucket] += in_lane
        topic.squares += each * (2 * overlaps[place] + each * len(buckets))
        overlaps[place] += each * len(buckets)
        topic.texts += 1.0
        self._texts = sum([topic.texts for topic in self._topics])

    def _starts_a_topic(self, nearest: _Topic, gain: float) -> bool:
        usual_gain = math.sqrt(nearest.squares) / nearest.texts
        if len(self._topics) < MOST_TOPICS:
            may_start = len(self._topics) > 1 or nearest.texts >= _FIRST_TEXTS
            misfit, far = _MISFIT_WITH_ROOM, _FAR_WITH_ROOM
        else:
            may_start, misfit, far = self._since_start >= _TEXTS_BETWEEN, _MISFIT, _FAR
        is_far = _LENGTH - gain > far * max(_LENGTH - usual_gain, _NO_DISTANCE)
        return may_start and (gain < misfit * usual_gain or is_far)

    def _start(self, topic: _Topic, words: str, each: int) -> None:
        self._adopt([*self._topics, topic])
        self._add(len(self._topics) - 1, words, each)
        self._started, self._since_start = topic.number, 0

    def _merge_the_most_alike(self) -> None:
        """The larger of the two keeps its number, and so its agents' results."""
        pair = min(combinations(self._topics, 2), key=lambda pair: _loss_in_merging(*pair))
        gone, kept = sorted(pair, key=lambda topic: topic.texts)
        sums = list(map(add, kept.sums, gone.sums))
        self._topics[self._topics.index(kept)] = _Topic(kept.number, kept.texts + gone.texts, sums)
        self._topics.remove(gone)


def _loss_in_merging(one: _Topic, other: _Topic) -> float:
    # The squared distance is a whole number, so rounding it makes it the same on every platform.
    merged = 2 * (one.squares + other.squares) - round(math.dist(one.sums, other.sums) ** 2)
    return math.sqrt(one.squares) + math.sqrt(other.squares) - math.sqrt(max(merged, 0))
