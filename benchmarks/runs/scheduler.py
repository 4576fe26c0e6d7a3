"""The loop that joins a `TaskRun` to a simulated workshop. Every policy goes through it."""

import math
from dataclasses import dataclass

from sprix_sage import Completed, Failed, Progress, SAGERouter, Start, TaskRun

from ..worlds.accounts import Account, settle
from ..worlds.jobs import Job
from ..worlds.luck import REPORTS
from ..worlds.workshop import News, Workshop

# Giving up forfeits the whole task, so a step gets more tries than the library's three.
_MAX_ATTEMPTS = 5
# An attempt has stalled after this many times the longest gap between reports that the quotes
# allow. Bills run over quotes, so less would cancel healthy work.
_PATIENCE = 2.0


@dataclass(frozen=True)
class Policy:
    router: type[SAGERouter]
    drafts_judged: int = 0  # of each attempt, from its first on
    retry_in_place: bool = False
    # A delivery that scores less is turned down. On seeds 1000 to 1011, each policy did best with
    # none, against marks of 0.2 to 0.5: redoing a whole step breaks a limit too often.
    pass_mark: float = 0.0
    # A step's first attempt is failed as soon as a judged draft scores less.
    restart_below: float = 0.0


def play(policy: Policy, router: SAGERouter, shop: Workshop) -> Account:
    """Run the workshop's job to its end. Nobody stops at a limit: the evaluator charges for it."""
    run = TaskRun(
        router,
        shop.job.task,
        stall_after_ms=_stall_after_ms(shop.job),
        accept_score=policy.pass_mark,
        max_attempts=_MAX_ATTEMPTS,
        retry_in_place=policy.retry_in_place,
        needs_approval=lambda decision: False,
    )
    while True:
        for action in run.advance(shop.now_ms):
            if isinstance(action, Start):
                shop.start(action.attempt_id, action.requirement, action.agent_id)
            else:
                shop.cancel(action.attempt_id)
        if run.pending:  # a spent budget holds every start
            run.approve()
        elif run.status != "running":
            return settle(shop, finished=run.status == "done")
        elif news := shop.wait(math.inf if run.wake_at_ms is None else run.wake_at_ms):
            run.report(_event(policy, shop, news), shop.now_ms)


def _event(policy: Policy, shop: Workshop, news: News) -> Progress | Completed | Failed:
    attempt_id = news.attempt_id
    if news.kind == "crash":
        return Failed(attempt_id, "crashed", cost=shop.bill(attempt_id))
    if news.kind == "delivery":
        score = shop.judge(attempt_id)
        return Completed(attempt_id, score, cost=shop.bill(attempt_id))
    is_judged = shop.stints[attempt_id].reports <= policy.drafts_judged
    quality = shop.judge(attempt_id) if is_judged else None
    if quality is not None and quality < policy.restart_below and _is_first(shop, attempt_id):
        shop.cancel(attempt_id)
        return Failed(attempt_id, "poor draft", cost=shop.bill(attempt_id))
    return Progress(attempt_id, news.fraction, quality, cost=shop.bill(attempt_id))


def _is_first(shop: Workshop, attempt_id: str) -> bool:
    step = shop.stints[attempt_id].step
    return sum(stint.step == step for stint in shop.stints.values()) == 1


def _stall_after_ms(job: Job) -> float:
    slowest = max(w.quoted_ms / (1.0 - w.agent.load) for w in job.roster.values())
    return _PATIENCE * slowest * max(job.shares.values()) / REPORTS
