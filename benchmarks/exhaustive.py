"""The strongest simple rival for a task in flight: try every plan on what the router is told.

It also knows the evaluator's own rules and prices, which the router does not.
"""

from dataclasses import replace

from .worlds.evaluator import Checkpoint, oracle
from .worlds.jobs import Attempt, skill_of
from .worlds.plans import Plan
from .worlds.workers import Worker

# On seeds 1000 to 1004, a step either way in any of these four earned less.
# The share of a claim that it believes.
_CREDIT = 0.85
# Bills and delays are taken to be this many times their quotes.
_MARGIN = 1.1
# The share of quality that it expects to lose whenever one agent builds on another's work.
_MUDDLE = 0.04
# How far the judge's score of the draft outweighs its author's claim.
_JUDGE_WEIGHT = 0.8


def best_on_paper(checkpoint: Checkpoint) -> Plan:
    return oracle(_as_declared(checkpoint))


def _as_declared(checkpoint: Checkpoint) -> Checkpoint:
    """The checkpoint with each hidden truth replaced by a claim, a quote or a judge's score."""
    job, draft = checkpoint.job, checkpoint.draft
    assert draft is not None
    roster = {name: Worker(w.agent, {}, muddle=_MUDDLE) for name, w in job.roster.items()}
    attempts = {
        name: {a: _promised(w, skill_of(step), job.shares[name]) for a, w in roster.items()}
        for name, step in job.steps.items()
    }
    holder = checkpoint.held[draft.step]
    judged = job.judge(draft.step, job.attempts[draft.step][holder].quality)
    promised = attempts[draft.step][holder]
    quality = _JUDGE_WEIGHT * judged + (1.0 - _JUDGE_WEIGHT) * promised.quality
    attempts[draft.step][holder] = replace(promised, quality=quality)
    return replace(
        checkpoint,
        job=replace(job, roster=roster, attempts=attempts),
        finished={step: job.judge(step, quality) for step, quality in checkpoint.finished.items()},
        draft=replace(draft, portability=draft.declared_portability),
    )


def _promised(worker: Worker, skill: str, share: float) -> Attempt:
    return Attempt(
        _CREDIT * worker.agent.skills[skill],
        _MARGIN * share * worker.quoted_cost,
        _MARGIN * share * worker.quoted_ms / (1.0 - worker.agent.load),
    )
