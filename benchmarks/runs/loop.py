"""The loop that plays a scene. It treats every policy alike."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from sprix_sage import Agent, Task

from ..worlds.accounts import Account, settle
from ..worlds.fleets import Fleet, Scene
from ..worlds.workers import declared
from ..worlds.workshop import News, Workshop

# The customer walks away after this many deadlines, which bounds what one task can lose.
_DEADLINES_WAITED = 4
# No timer is finer than this.
_TICK_MS = 1.0

Standing = Literal["running", "done", "given up"]


class Desk(Protocol):
    """All that a policy may know of one task, and do about it."""

    task: Task
    judge_fee: float

    @property
    def now_ms(self) -> float: ...
    def start(self, attempt_id: str, step: str, agent_id: str) -> None: ...
    def cancel(self, attempt_id: str) -> float: ...
    def judge(self, attempt_id: str) -> float: ...


class Handler(Protocol):
    """A policy at work on one task."""

    @property
    def wake_at_ms(self) -> float | None: ...
    def hear(self, news: News) -> None: ...
    def advance(self) -> Standing: ...
    def give_up(self) -> None: ...


# Given the agents and the owner, a policy returns what takes on each task as it arrives.
Policy = Callable[[Sequence[Agent], str], Callable[[Desk], Handler]]


@dataclass
class _Case:
    shop: Workshop
    handler: Handler
    wake_at_ms: float

    @property
    def abandoned_ms(self) -> float:
        return self.shop.arrived_ms + _DEADLINES_WAITED * self.shop.task.deadline_ms


def play(policy: Policy, scene: Scene) -> list[Account]:
    """Every job's account, in the order that they end. Passing a limit stops nobody, but costs."""
    fleet, arrivals = Fleet(scene), deque(scene.arrivals)
    take_on = policy(declared(scene.roster), scene.owner)
    cases: list[_Case] = []
    accounts = []
    while arrivals or cases:
        due_ms = [min(case.shop.next_news_ms, case.wake_at_ms) for case in cases]
        fleet.now_ms = min([arrivals[0][0] if arrivals else math.inf, *due_ms])
        while arrivals and arrivals[0][0] <= fleet.now_ms:
            shop = Workshop(arrivals.popleft()[1], fleet)
            cases.append(_Case(shop, take_on(shop), fleet.now_ms))
        _spread_news(cases, fleet.now_ms)
        for case in [case for case in cases if case.wake_at_ms <= fleet.now_ms]:
            if (standing := _advance(case, fleet.now_ms)) != "running":
                accounts.append(settle(case.shop, finished=standing == "done"))
                cases.remove(case)
    return accounts


def _spread_news(cases: Sequence[_Case], now_ms: float) -> None:
    """News wakes its own task. The end of an attempt wakes all, since it may free a seat."""
    for case in cases:
        while news := case.shop.news():
            case.handler.hear(news)
            for woken in [case] if news.kind in ("progress", "busy", "unreachable") else cases:
                woken.wake_at_ms = now_ms


def _advance(case: _Case, now_ms: float) -> Standing:
    standing = case.handler.advance() if now_ms < case.abandoned_ms else "given up"
    if standing == "given up":
        case.handler.give_up()
    asked_ms = case.handler.wake_at_ms
    wake_at_ms = math.inf if asked_ms is None else max(asked_ms, now_ms + _TICK_MS)
    case.wake_at_ms = min(wake_at_ms, case.abandoned_ms)
    return standing
