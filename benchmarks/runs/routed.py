"""The router as a policy: a `TaskRun` for each task, with nothing set but the judge's fee."""

from collections.abc import Callable, Sequence
from functools import partial

from sprix_sage import Agent, Completed, Failed, Progress, SAGERouter, Start, TaskRun

from ..worlds.workshop import RETRY_AFTER_MS, News
from .loop import Desk, Handler, Standing


def routed(agents: Sequence[Agent], owner: str) -> Callable[[Desk], Handler]:
    return partial(_Run, SAGERouter(agents, owner))


class _Run:
    def __init__(self, router: SAGERouter, desk: Desk) -> None:
        self._desk = desk
        self._run = TaskRun(router, desk.task, judge_cost=desk.judge_fee)

    @property
    def wake_at_ms(self) -> float | None:
        return self._run.wake_at_ms

    def hear(self, news: News) -> None:
        self._run.report(self._event(news), self._desk.now_ms)

    def advance(self) -> Standing:
        self._act()
        while self._run.pending:
            self._run.approve()
            self._act()
        if self._run.status == "done":
            return "done"
        return "given up" if self._run.status == "blocked" else "running"

    def give_up(self) -> None:
        self._run.cancel("given up")
        self._act()

    def _act(self) -> None:
        for action in self._run.advance(self._desk.now_ms):
            if isinstance(action, Start):
                self._desk.start(action.attempt_id, action.requirement, action.agent_id)
            else:
                bill = self._desk.cancel(action.attempt_id)
                self._run.report(Progress(action.attempt_id, cost=bill), self._desk.now_ms)

    def _event(self, news: News) -> Progress | Completed | Failed:
        attempt_id, judge = news.attempt_id, self._desk.judge
        match news.kind:
            case "progress":
                is_worth_it = self._run.worth_judging(attempt_id, news.fraction)
                quality = judge(attempt_id) if is_worth_it else None
                return Progress(attempt_id, news.fraction, quality, news.cost, output="a draft")
            case "delivery":
                return Completed(attempt_id, judge(attempt_id), cost=news.cost)
            case "rejected":
                return Failed(attempt_id, news.kind, cost=news.cost, cause="work")
            case "crash" | "timeout":
                return Failed(attempt_id, news.kind, cost=news.cost, cause="lost")
            case "busy":
                return Failed(attempt_id, news.kind, cause="busy", retry_after_ms=RETRY_AFTER_MS)
            case "unreachable":
                return Failed(attempt_id, news.kind, cause="unreachable")
