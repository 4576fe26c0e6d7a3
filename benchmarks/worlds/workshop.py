"""One job carried out on a fleet's clock, by whoever a scheduler starts and cancels."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from .evaluator import CONTAGION, READING_IN
from .fleets import Fleet
from .jobs import JUDGE_SPREAD, Job
from .luck import REPORTS
from .stints import Piece, Stint
from .workers import GOING_COST, bounded

# What a busy agent asks its caller to wait: about a third of a step.
RETRY_AFTER_MS = 250.0

# Reading is far cheaper than writing: each look by the judge costs this share of the going rate
# for the job's average step. Only a policy that asks for a score pays it.
_JUDGE_FEE = 0.02
# The judge's standard deviation on drafts, which is a little worse than on deliveries.
_DRAFT_SPREAD = 0.1
# A refusal is free, but takes a round trip.
_REFUSAL_MS = 50.0
# An attempt times out after this many times the longest gap between reports that the quotes
# allow. Work runs over its quotes, so less would cut off healthy attempts.
_PATIENCE = 2.0

Kind = Literal["progress", "delivery", "rejected", "crash", "timeout", "busy", "unreachable"]


@dataclass(frozen=True)
class News:
    """All that a scheduler hears without paying the judge. Only progress leaves an attempt live."""

    attempt_id: str
    kind: Kind
    cost: float = 0.0  # the agent's bill so far
    fraction: float | None = None  # of the step


class Workshop:
    def __init__(self, job: Job, fleet: Fleet) -> None:
        self.job, self.task = job, job.task
        self.arrived_ms = fleet.now_ms
        self.judge_fee = _JUDGE_FEE * GOING_COST / len(job.steps)
        self.stints: dict[str, Stint] = {}  # by attempt id, in the order begun
        self.delivered: dict[str, Stint] = {}  # by step, until the step is begun again
        self.looks = self.refusals = 0
        self._fleet = fleet
        self._drafts: dict[str, Piece] = {}
        self._due_ms: dict[str, float] = {}  # the next news of each live attempt
        self._refused: dict[str, Kind] = {}
        slowest = max(w.quoted_ms / (1.0 - w.agent.load) for w in job.roster.values())
        self._timeout_ms = _PATIENCE * slowest * max(job.shares.values()) / REPORTS

    @property
    def now_ms(self) -> float:
        return self._fleet.now_ms

    @property
    def next_news_ms(self) -> float:
        return min(self._due_ms.values(), default=math.inf)

    def start(self, attempt_id: str, step: str, agent_id: str) -> None:
        self._check_free(step, agent_id)
        is_down = math.isinf(self._fleet.slowness(agent_id))
        if is_down or self._fleet.is_full(agent_id):
            self.refusals += 1
            self._refused[attempt_id] = "unreachable" if is_down else "busy"
            self._due_ms[attempt_id] = self.now_ms + _REFUSAL_MS
            return
        self.delivered.pop(step, None)
        self.stints[attempt_id] = stint = self._begin(step, agent_id)
        self._fleet.seat(stint)
        self._due_ms[attempt_id] = stint.next_news_ms

    def cancel(self, attempt_id: str) -> float:
        """Stop an attempt, if it is still live, and return its bill."""
        was_live = self._due_ms.pop(attempt_id, None) is not None
        if attempt_id in self._refused:
            return 0.0
        if was_live:
            self.stints[attempt_id].ended_ms = self.now_ms
        return self.stints[attempt_id].bill(self.now_ms)

    def close(self) -> None:
        for attempt_id in list(self._due_ms):
            self.cancel(attempt_id)

    def news(self) -> News | None:
        """The next piece of news that is due by now."""
        if self.next_news_ms > self.now_ms:
            return None
        attempt_id = min(self._due_ms, key=self._due_ms.__getitem__)
        if attempt_id in self._refused:
            return News(attempt_id, self._refused[attempt_id], self.cancel(attempt_id))
        stint = self.stints[attempt_id]
        if stint.times_out_ms < stint.speaks_ms:
            return News(attempt_id, "timeout", self.cancel(attempt_id))
        if stint.crashes_next:
            return News(attempt_id, "crash", self.cancel(attempt_id))
        stint.reports += 1
        if stint.reports < REPORTS:
            self._drafts[stint.step] = draft = stint.piece()
            self._due_ms[attempt_id] = stint.next_news_ms
            return News(attempt_id, "progress", stint.bill(self.now_ms), draft.fraction)
        del self._drafts[stint.step]  # a delivery that is turned down is redone whole
        if stint.luck.rejected:
            return News(attempt_id, "rejected", self.cancel(attempt_id))
        self.delivered[stint.step] = stint
        return News(attempt_id, "delivery", self.cancel(attempt_id), 1.0)

    def judge(self, attempt_id: str) -> float:
        """Pay for a score of the attempt's last report."""
        stint = self.stints[attempt_id]
        self.looks += 1
        spread = JUDGE_SPREAD if stint.reports == REPORTS else _DRAFT_SPREAD
        return bounded(stint.quality() + spread * stint.luck.judge_errors[stint.reports - 1])

    def _check_free(self, step: str, agent_id: str) -> None:
        """A scheduler that cheats, even by mistake, must not get a score.

        Only an agent that declares its seats may have several steps of one job at once.
        """
        has_one_seat = self.job.roster[agent_id].agent.max_concurrent is None
        for stint in self.stints.values():
            is_in_the_way = stint.step == step or (has_one_seat and stint.agent_id == agent_id)
            if stint.ended_ms is None and is_in_the_way:
                raise RuntimeError(f"{stint.agent_id} is still at work on {stint.step}")
        for need in self.job.steps[step].depends_on:
            if need not in self.delivered:
                raise RuntimeError(f"{step} needs {need}")

    def _begin(self, step: str, agent_id: str) -> Stint:
        """A slowdown holds for the attempts that begin in it. An outage crashes those under way."""
        worker, whole = self.job.roster[agent_id], self.job.attempts[step][agent_id]
        tries = sum((s.step, s.agent_id) == (step, agent_id) for s in self.stints.values())
        luck = self._fleet.scene.luck(self.job, step, agent_id, tries)
        inherited = self._salvage(step, agent_id)
        left = 1.0 - inherited.fraction
        reading = READING_IN * self._unread(agent_id)
        length_ms = left * whole.latency_ms + reading * worker.quoted_ms
        length_ms *= self._fleet.slowness(agent_id)
        cut_at = (self._fleet.next_outage_ms(agent_id) - self.now_ms) / length_ms
        return Stint(
            step,
            agent_id,
            replace(luck, crash_at=cut_at) if cut_at < luck.crash_at else luck,
            inherited,
            craft=whole.quality,
            inputs=self._soundness_of_inputs(step, agent_id),
            price=left * whole.cost + reading * worker.quoted_cost,
            began_ms=self.now_ms,
            length_ms=length_ms,
            timeout_ms=self._timeout_ms,
        )

    def _unread(self, agent_id: str) -> float:
        """Reading in is spread over an attempt, so one that is cut short leaves some to do."""
        if agent_id == self._fleet.scene.owner:
            return 0.0
        own = [stint for stint in self.stints.values() if stint.agent_id == agent_id]
        return math.prod(0.0 if s.ended_ms is None else 1.0 - s.done(self.now_ms) for s in own)

    def _salvage(self, step: str, agent_id: str) -> Piece:
        """What this agent keeps of the last reported draft, flaws and all."""
        draft = self._drafts.get(step)
        if draft is None:
            return Piece(agent_id, 0.0, 1.0)
        legible = 1.0 if draft.author == agent_id else self.job.task.context_transferability
        # The further a draft is below an agent's own standard, the more of it is rewritten.
        worth_keeping = min(1.0, draft.craft / self.job.attempts[step][agent_id].quality)
        return Piece(draft.author, draft.fraction * legible * worth_keeping, draft.craft)

    def _soundness_of_inputs(self, step: str, agent_id: str) -> float:
        inputs = [self.delivered[need] for need in self.job.steps[step].depends_on]
        worst = min((stint.quality() for stint in inputs), default=1.0)
        others = [self.job.roster[s.agent_id] for s in inputs if s.agent_id != agent_id]
        clarity = math.prod(1.0 - worker.muddle for worker in others)
        return clarity * (1.0 - CONTAGION * (1.0 - worst))
