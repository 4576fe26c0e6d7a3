"""Small runs for the tests of `TaskRun`, and agents to play them on one virtual clock."""

import heapq
import itertools
import json
from collections import Counter

from sprix_sage import Cancel, Completed, Requirement, SAGERouter, Start, Task, TaskRun

from .cases import coder, one_step, through_json

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS


class CountingRouter(SAGERouter):
    routes = 0

    def route(self, *inputs):
        self.routes += 1
        return super().route(*inputs)


def lone(**fields):
    return CountingRouter([coder("a", 0.9, **fields)], "a")


def pair(second=0.7, **fields):
    return CountingRouter([coder("a", 0.95, **fields), coder("b", second, **fields)], "a")


def step(name, *needs, **fields):
    return Requirement(name, depends_on=needs, **{"skill": "code"} | fields)


def chain(count=2, task_id="t", **fields):
    steps = [step(f"s{n}", *[f"s{n - 1}"][:n]) for n in range(count)]
    return Task(task_id, steps, **fields)


def fan(count, task_id="t", **fields):
    return Task(task_id, [step(f"s{n}") for n in range(count)], **fields)


def started(router=None, task=None, **options):
    run = TaskRun(router or pair(), task or one_step(), **options)
    (start,) = run.advance(0)
    return run, start.attempt_id


def many(router, count, prefix="t", **options):
    return [TaskRun(router, one_step(task_id=f"{prefix}{n}"), **options) for n in range(count)]


def agents_started(actions):
    return [action.agent_id for action in actions if isinstance(action, Start)]


def restored(router, run, **hooks):
    return TaskRun.from_dict(router, through_json(run.to_dict()), **hooks)


def anonymous(data, run):
    """JSON data with the run's random id masked, so that twins can be compared."""
    return json.loads(json.dumps(data).replace(run.run_id, "run"))


def takes_a_second(start, now_ms):
    return [(1000, Completed(start.attempt_id, 0.9))]


class Clock:
    """It advances a run only after an event, or when the run asked to be woken.

    `agents(start, now_ms)` gives an attempt's events, each with its delay. The last one ends it.
    """

    def __init__(self, agents=takes_a_second):
        self._agents, self._due, self._order, self._alarms = agents, [], itertools.count(), {}
        self.now_ms, self.starts, self.live, self.peak = 0, [], {}, Counter()

    def add(self, run, at_ms=0):
        heapq.heappush(self._due, (at_ms, next(self._order), run, None, False))

    def play(self, *runs, until_ms=HOUR_MS):
        for run in runs:
            self.add(run, self.now_ms)
        while self._due and self._due[0][0] <= until_ms:
            at_ms, _, run, event, is_last = heapq.heappop(self._due)
            if event is None and self._alarms.get(run, at_ms) != at_ms:
                continue
            self.now_ms = at_ms
            if event and event.attempt_id in self.live:
                run.report(event, at_ms)
                if is_last:
                    del self.live[event.attempt_id]
            for action in run.advance(at_ms):
                self._act(run, action)
            if run.wake_at_ms is not None and self._alarms.get(run) != run.wake_at_ms:
                assert run.wake_at_ms > at_ms, "the run asks to be woken in the past"
                self.add(run, run.wake_at_ms)
            self._alarms[run] = run.wake_at_ms
        self._alarms = {run: at for run, at in self._alarms.items() if at is not None}
        return self

    def _act(self, run, action):
        if isinstance(action, Cancel):
            del self.live[action.attempt_id]
            return
        events = self._agents(action, self.now_ms)
        self.starts.append((self.now_ms, action))
        self.live[action.attempt_id] = action.agent_id
        self.peak |= Counter(self.live.values())
        for count, (delay_ms, event) in enumerate(events, 1):
            due = self.now_ms + delay_ms, next(self._order), run, event, count == len(events)
            heapq.heappush(self._due, due)

    @property
    def times(self):
        return [at_ms for at_ms, _ in self.starts]

    @property
    def agents(self):
        return [start.agent_id for _, start in self.starts]
