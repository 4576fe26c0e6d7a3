"""One job carried out on a virtual clock, by whoever a scheduler starts and cancels."""

import math
from dataclasses import dataclass
from typing import Literal

from .evaluator import CONTAGION, READING_IN
from .jobs import JUDGE_SPREAD, Job
from .luck import REPORTS, draw_luck
from .stints import Piece, Stint
from .workers import GOING_COST, bounded

# Reading is far cheaper than writing: each look by the judge costs this share of the step's
# going rate. Only a policy that asks for a score pays it.
_JUDGE_FEE = 0.02


@dataclass(frozen=True)
class News:
    """All that a scheduler hears without paying the judge."""

    attempt_id: str
    kind: Literal["progress", "delivery", "crash"]
    fraction: float | None  # of the step


class Workshop:
    """`noise` is the judge's standard deviation on drafts. On deliveries it is always the same."""

    def __init__(self, job: Job, owner: str, seed: int, noise: float) -> None:
        self.job = job
        self.now_ms = 0.0
        self.stints: dict[str, Stint] = {}  # by attempt id, in the order begun
        self.delivered: dict[str, Stint] = {}  # by step, until the step is begun again
        self._seed, self._noise = seed, noise
        self._briefed = {owner}
        self._drafts: dict[str, Piece] = {}

    def start(self, attempt_id: str, step: str, agent_id: str) -> None:
        self._check_free(step, agent_id)
        self.delivered.pop(step, None)
        worker, whole = self.job.roster[agent_id], self.job.attempts[step][agent_id]
        tries = sum((s.step, s.agent_id) == (step, agent_id) for s in self.stints.values())
        inherited = self._salvage(step, agent_id)
        left = 1.0 - inherited.fraction
        reading = 0.0 if agent_id in self._briefed else READING_IN
        self._briefed.add(agent_id)
        self.stints[attempt_id] = Stint(
            step,
            agent_id,
            draw_luck(self._seed, self.job.task.task_id, step, agent_id, tries),
            inherited,
            craft=whole.quality,
            inputs=self._soundness_of_inputs(step, agent_id),
            price=left * whole.cost + reading * worker.quoted_cost,
            began_ms=self.now_ms,
            length_ms=left * whole.latency_ms + reading * worker.quoted_ms,
        )

    def cancel(self, attempt_id: str) -> None:
        stint = self.stints[attempt_id]
        if stint.ended_ms is None:
            stint.interrupted = stint.done(self.now_ms) < stint.breaks_at
            stint.ended_ms = self.now_ms

    def wait(self, until_ms: float = math.inf) -> News | None:
        """Move the clock to the next news or, if that is sooner, to `until_ms`."""
        due = {attempt_id: stint.next_news_ms for attempt_id, stint in self.stints.items()}
        attempt_id = min(due, key=due.__getitem__)
        self.now_ms = min(due[attempt_id], until_ms)
        if math.isinf(self.now_ms):
            raise RuntimeError("waiting for news that will never come")
        if due[attempt_id] > until_ms:
            return None
        stint = self.stints[attempt_id]
        if stint.crashes_next:
            stint.ended_ms = self.now_ms
            return News(attempt_id, "crash", None)
        stint.reports += 1
        if stint.reports < REPORTS:
            self._drafts[stint.step] = draft = stint.piece()
            return News(attempt_id, "progress", draft.fraction)
        stint.ended_ms = self.now_ms
        self.delivered[stint.step] = stint
        self._drafts.pop(stint.step)  # a delivery that is turned down is redone whole
        return News(attempt_id, "delivery", 1.0)

    def judge(self, attempt_id: str) -> float:
        """Pay for a score of the attempt's last report."""
        stint = self.stints[attempt_id]
        stint.fees += _JUDGE_FEE * GOING_COST * self.job.shares[stint.step]
        spread = JUDGE_SPREAD if stint.reports == REPORTS else self._noise
        return bounded(stint.quality() + spread * stint.luck.judge_errors[stint.reports - 1])

    def bill(self, attempt_id: str) -> float:
        return self.stints[attempt_id].bill(self.now_ms)

    def _check_free(self, step: str, agent_id: str) -> None:
        """A scheduler that cheats, even by mistake, must not get a score."""
        for stint in self.stints.values():
            if stint.ended_ms is None and (stint.step == step or stint.agent_id == agent_id):
                raise RuntimeError(f"{stint.agent_id} is still at work on {stint.step}")
        for need in self.job.steps[step].depends_on:
            if need not in self.delivered:
                raise RuntimeError(f"{step} needs {need}")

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
