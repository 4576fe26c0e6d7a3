"""What the work already done on a step is worth, and what it says about who should go on."""

from collections.abc import Callable

from ..learning.success import logistic, logit
from .checkpoint import Step

# Work judged on this task moves its agent's quality halfway once this much of the step is done.
_HALFWAY = 1 / 3
# Others share about a seventh of that move, since the step itself may be hard. It is applied in
# log odds, so that a hard step does not hide how far the best agents stand above the good.
_SHARED = 0.6

Trust = Callable[[str | None, str], float]  # in an agent, for a skill


class WorkSoFar:
    """The evidence on a step that is in flight or has been attempted."""

    def __init__(self, step: Step, trust: Trust) -> None:
        self._step, judged = step, step.progress.quality
        # An attempt that ended with no score at all crashed or stalled.
        self._verdicts = {
            who: [(score or 0.0, 1.0)] for who, score in sorted(step.attempts.items())
        }
        if step.holder is not None and judged is not None:
            self._verdicts.setdefault(step.holder, []).append((judged, step.progress.fraction))
        usual = {who: trust(who, step.skill) for who in self._verdicts}
        self._moves = {who: self._judged(who, usual[who]) - usual[who] for who in usual}
        self._all_moves = sum(self._moves.values())
        if judged is None:
            judged = self._believed(step.holder, trust(step.holder, step.skill))
        self._quality = judged

    def continued_by(self, agent_id: str, usual: float) -> tuple[float, float]:
        """The quality of the finished step, and the part of it that this agent need not do."""
        step, quality = self._step, self._believed(agent_id, usual)
        reused = step.progress.fraction * (1.0 if agent_id == step.holder else step.transferability)
        return quality + reused * (self._quality - quality), reused

    def _believed(self, agent_id: str | None, quality: float) -> float:
        """An agent's usual quality, moved a little by others' verdicts and much by its own."""
        if others := len(self._moves) - (agent_id in self._moves):
            their_moves = self._all_moves - self._moves.get(agent_id or "", 0.0)
            quality = logistic(logit(quality) + _SHARED * their_moves / others)
        return self._judged(agent_id or "", quality)

    def _judged(self, agent_id: str, quality: float) -> float:
        for score, fraction in self._verdicts.get(agent_id, ()):
            quality += (score - quality) * fraction / (fraction + _HALFWAY)
        return quality
