"""Jobs stopped part of the way through, and what a router may be told about them."""

from dataclasses import replace
from random import Random

from sprix_sage import ExecutionState, Mode, StepProgress

from .evaluator import Checkpoint, Draft, perform
from .jobs import Job, draw_job
from .plans import Plan
from .workers import bounded, draw_roster

# Most jobs begin with the owner alone. In the rest, one peer holds about half of the steps.
_PEER_CHANCE = 0.35
_PEER_STEP_CHANCE = 0.5
# One draft in four has gone wrong, and is worth only this share of its author's usual work.
_SETBACK_CHANCE = 0.25
_SETBACK = (0.35, 0.75)
# From just begun to nearly done.
_FRACTION = (0.05, 0.95)
# From a private train of thought to a file that anyone can pick up. The caller only guesses it.
_PORTABILITY = (0.05, 0.9)
_PORTABILITY_SPREAD = 0.15


def draw_checkpoint(rng: Random, fraction: float | None = None) -> Checkpoint:
    """A new roster and job, run up to a random step and `fraction` of the way into it."""
    job = draw_job(rng, draw_roster(rng))
    owner, peer = rng.sample(list(job.roster), 2)
    peer_chance = _PEER_STEP_CHANCE if rng.random() < _PEER_CHANCE else 0.0
    held = {step: peer if rng.random() < peer_chance else owner for step in job.steps}
    *done, step = list(job.steps)[: rng.randint(1, len(job.steps))]
    if rng.random() < _SETBACK_CHANCE:
        job = _set_back(job, step, held[step], rng.uniform(*_SETBACK))
    if fraction is None:
        fraction = rng.uniform(*_FRACTION)
    portability = rng.uniform(*_PORTABILITY)
    guess = bounded(rng.gauss(portability, _PORTABILITY_SPREAD))
    so_far = perform(Checkpoint(job, owner, held), {name: held[name] for name in done})
    attempt = job.attempts[step][held[step]]
    return Checkpoint(
        job,
        owner,
        held,
        finished=so_far.qualities,
        draft=Draft(step, fraction, portability, guess),
        spent=so_far.cost + fraction * attempt.cost,
        elapsed_ms=so_far.latency_ms + fraction * attempt.latency_ms,
    )


def with_fraction(checkpoint: Checkpoint, fraction: float) -> Checkpoint:
    """The same checkpoint, down to its spend and its clock, with more or less of the draft done."""
    assert checkpoint.draft is not None
    return replace(checkpoint, draft=replace(checkpoint.draft, fraction=fraction))


def masked_state(checkpoint: Checkpoint) -> ExecutionState:
    """Everything that the caller knows, except how the step in flight is going."""
    owner, draft = checkpoint.owner, checkpoint.draft
    assert owner is not None and draft is not None
    team = _team(owner, checkpoint.held)
    finished = checkpoint.finished
    return ExecutionState(
        active_agents=team,
        active_mode=Mode.COLLABORATE if len(team) > 1 else Mode.SELF,
        completed_requirements=list(finished),
        active_assignments=checkpoint.held,
        artifact_transferability={draft.step: draft.declared_portability},
        owner_id=owner,
        scores={step: checkpoint.job.judge(step, quality) for step, quality in finished.items()},
        spent=checkpoint.spent,
        elapsed_ms=checkpoint.elapsed_ms,
    )


def aware_state(checkpoint: Checkpoint, *, judged: bool = True) -> ExecutionState:
    """The masked state with the draft's fraction and, if `judged`, the judge's view of it."""
    job, draft = checkpoint.job, checkpoint.draft
    assert draft is not None
    quality = job.attempts[draft.step][checkpoint.held[draft.step]].quality
    progress = StepProgress(draft.fraction, job.judge(draft.step, quality) if judged else None)
    return replace(masked_state(checkpoint), inflight={draft.step: progress})


def _team(owner: str, held: Plan) -> list[str]:
    return list(dict.fromkeys((owner, *held.values())))


def _set_back(job: Job, step: str, agent_id: str, worth: float) -> Job:
    attempt = job.attempts[step][agent_id]
    attempts = {**job.attempts[step], agent_id: replace(attempt, quality=attempt.quality * worth)}
    return replace(job, attempts={**job.attempts, step: attempts})
