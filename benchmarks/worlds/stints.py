"""One agent's spell of work on one step, as it really goes."""

import math
from dataclasses import dataclass

from .luck import REPORTS, Luck


@dataclass(frozen=True)
class Piece:
    """Work on a step, whole or not."""

    author: str
    fraction: float
    craft: float  # its quality, were its inputs flawless


@dataclass
class Stint:
    step: str
    agent_id: str
    luck: Luck
    inherited: Piece  # what it kept of an earlier draft
    craft: float  # of its own work, unless it botches
    inputs: float  # the share of quality that survives the flaws in its inputs
    price: float  # for all of its own work
    began_ms: float
    length_ms: float
    timeout_ms: float  # it is cut off after so long a silence
    reports: int = 0
    ended_ms: float | None = None

    @property
    def breaks_at(self) -> float:
        return min(self.luck.crash_at, self.luck.stall_at)

    @property
    def crashes_next(self) -> bool:
        return self.luck.crash_at < min(self.luck.stall_at, (self.reports + 1) / REPORTS)

    @property
    def next_news_ms(self) -> float:
        return min(self.speaks_ms, self.times_out_ms)

    @property
    def speaks_ms(self) -> float:
        """When it next reports or crashes, which is never once it has stalled."""
        point = self.luck.crash_at if self.crashes_next else (self.reports + 1) / REPORTS
        return math.inf if self.luck.stall_at < point else self.began_ms + point * self.length_ms

    @property
    def times_out_ms(self) -> float:
        return self.began_ms + self.reports / REPORTS * self.length_ms + self.timeout_ms

    def done(self, now_ms: float) -> float:
        """The share of its own work that it has done, reported or not."""
        until_ms = now_ms if self.ended_ms is None else self.ended_ms
        return min(1.0, self.breaks_at, (until_ms - self.began_ms) / self.length_ms)

    def bill(self, now_ms: float) -> float:
        return self.price * self.done(now_ms)

    def piece(self) -> Piece:
        """The step as of the last report. A botch spoils all of the agent's own part."""
        point, kept = self.reports / REPORTS, self.inherited.fraction
        own = self.craft * (self.luck.botch_keeps if self.luck.botch_at < point else 1.0)
        fraction = 1.0 - (1.0 - kept) * (1.0 - point)
        old = kept / fraction
        return Piece(self.agent_id, fraction, self.inherited.craft**old * own ** (1.0 - old))

    def quality(self) -> float:
        return self.piece().craft * self.inputs
