"""Many runs on one router and one pool, with every cause, cancels, growth and restores."""

import heapq
import itertools
import random
import unittest
from collections import Counter
from dataclasses import replace

from sprix_sage import (
    BudgetPool,
    Cancel,
    Completed,
    Failed,
    Progress,
    SAGERouter,
    Task,
    TaskRun,
    Waiting,
)

from .cases import PERMISSIONS, SKILLS, random_agent, random_task, some_of
from .runs import restored, step
from .tiers import second_tier

FLEETS, RUNS_EACH = 20, 8
MOST_TURNS = 20_000  # far more than any fleet here needs, so reaching it means a loop
DEAREST = 0.06  # the most that one attempt bills
ACCEPTABLE = 0.25
CAUSES = ["work", "refused", "busy", "unreachable", "lost", "caller"]


class Fleet:
    """Plays the agents and the operator, waking a run only for an event or when it asks."""

    def __init__(self, test, seed):
        self.test, self.rng = test, (rng := random.Random(seed))
        self.slots = {f"a{n}": rng.choice([None, 1, 1, 2]) for n in range(4)}
        self.router = SAGERouter(map(self.new_agent, self.slots), "a0")
        self.pool = rng.choice([None, BudgetPool(rng.uniform(0.2, 1.5))])
        self.now, self.due, self.order, self.seen = 0.0, [], itertools.count(), Counter()
        self.runs, self.live, self.outputs, self.alarms, self.is_hard = {}, {}, {}, {}, {}
        self.reserved, self.billed = {}, Counter()
        for name in (f"t{n}" for n in range(RUNS_EACH)):
            task = replace(random_task(rng, rng.randint(1, 3)), task_id=name)
            task = replace(task, deadline_ms=4 * task.deadline_ms)
            if seed % 12 == 0 and name == "t0":  # long enough to be planned at its frontier
                task = replace(task, requirements=[self.new_step(f"s{n}") for n in range(40)])
            if name == "t1":  # which its first report may well pass
                task = replace(task, budget=DEAREST / 4)
            if name == "t2":  # likewise
                task = replace(task, deadline_ms=task.deadline_ms / 6)
            self.is_hard[name], self.outputs[name] = rng.random() < 0.4, {}
            options = {"stall_after_ms": 900, "accept_score": ACCEPTABLE, "pool": self.pool}
            self.runs[name] = TaskRun(
                self.router, task, stop_at_limits=self.is_hard[name], log=self.log, **options
            )
            self.later(rng.uniform(0, 1000), name, "begin")

    def log(self, record):
        if record["kind"] == "start":
            self.reserved[record["attempt_id"]] = record["reserved"]

    def new_agent(self, agent_id):
        return replace(random_agent(self.rng, agent_id), max_concurrent=self.slots[agent_id])

    def new_step(self, name, *needs):
        permissions = some_of(self.rng, PERMISSIONS, 0.1)
        return step(name, *needs, skill=self.rng.choice(SKILLS), permissions=permissions)

    def later(self, delay_ms, name, event):
        heapq.heappush(self.due, (self.now + delay_ms, next(self.order), name, event))

    def play(self):
        for _ in range(MOST_TURNS):
            if not self.due:
                return self
            self.now, number, name, event = heapq.heappop(self.due)
            if event is None and self.alarms[name] != self.now:
                continue
            if event not in (None, "begin"):
                self.report(name, event)
            if event and number < 400:
                self.meddle(name)
            self.advance(name)
            while (run := self.runs[name]).pending:
                run.approve() if self.rng.random() < 0.85 else run.reject()
                self.advance(name)
            if run.wake_at_ms not in (None, self.alarms.get(name)):
                self.test.assertGreater(run.wake_at_ms, self.now)
                heapq.heappush(self.due, (run.wake_at_ms, next(self.order), name, None))
            self.alarms[name] = run.wake_at_ms
        raise AssertionError("the fleet did not come to rest")

    def meddle(self, name):
        run, rng, roll = self.runs[name], self.rng, self.rng.random()
        if roll < 0.01:
            run.cancel()
        elif roll < 0.05 and run.status != "canceled":
            names = [step.name for step in run.task.requirements]
            run.add_steps([self.new_step(f"added{len(names)}", *some_of(rng, names, 0.3))])
            self.seen["grown"] += 1
        elif roll < 0.08:
            self.router.upsert_agent(self.new_agent(rng.choice(sorted(self.slots))))
        elif roll < 0.3 and run.status == "blocked":
            run.retry()
            self.seen["retried"] += 1
        if rng.random() < 0.06:
            self.runs[name] = restored(self.router, run, pool=self.pool, log=self.log)

    def is_permitted(self, start):
        task = self.runs[start.task_id].task
        (needs,) = (
            step.permissions for step in task.requirements if step.name == start.requirement
        )
        return needs | task.required_permissions <= self.router.agents[start.agent_id].permissions

    def advance(self, name):
        test, run, pool = self.test, self.runs[name], self.pool
        for action in run.advance(self.now):
            if isinstance(action, Cancel):
                del self.live[action.attempt_id]
                self.seen[" ".join(action.reason.split()[:2])] += 1
                continue
            self.live[action.attempt_id] = action
            test.assertTrue(not self.is_hard[name] or run.spent.total <= run.task.budget + 1e-6)
            test.assertNotIn(action.requirement, self.outputs[name])
            test.assertLessEqual(action.inputs.items(), self.outputs[name].items())
            test.assertTrue(pool is None or pool.spent + pool.reserved <= pool.limit + 1e-6)
            for delay_ms, event in self.script(action.attempt_id):
                self.later(delay_ms, name, event)
        own = [start for start in self.live.values() if start.task_id == name]
        test.assertCountEqual(run.open_attempts, own)
        test.assertTrue(all(map(self.is_permitted, own)))
        for agent_id, held in Counter(start.agent_id for start in self.live.values()).items():
            test.assertLessEqual(held, self.slots[agent_id] or RUNS_EACH)
        if own and self.is_hard[name]:
            test.assertLessEqual(run.spent.billed, run.task.budget + 1e-6)
            test.assertLess(run.state.elapsed_ms, run.task.deadline_ms)
        if pool and pool.spent + pool.reserved > pool.limit + 1e-6:
            for start in own:  # only work that has not run away may go on
                allowed = self.reserved[start.attempt_id] * (1 if self.is_hard[name] else 2)
                test.assertLessEqual(self.billed[start.attempt_id], allowed + 1e-6)
        self.seen["queued"] += run.status == "running" and not own

    def script(self, attempt_id):
        rng, cost, fate = self.rng, self.rng.uniform(0, DEAREST), self.rng.random()
        cause = rng.choice(CAUSES) if fate < 0.3 else None
        self.seen[cause] += 1
        if cause in ("refused", "busy", "unreachable"):
            yield 5, Failed(attempt_id, "no", cause=cause, retry_after_ms=rng.choice([None, 300]))
            return
        yield 200, Progress(attempt_id, 0.4, rng.choice([None, rng.random()]), 0.4 * cost, "draft")
        if cause:
            yield 400, Failed(attempt_id, "no", cause=cause)
        elif fate < 0.95:
            if fate < 0.36:
                yield 300, Waiting(attempt_id, "a password")
            result = Completed(
                attempt_id, rng.random() ** 0.5, rng.choice([None, cost]), attempt_id
            )
            yield from [(2000 if fate < 0.36 else 500, result)] * rng.choice([1, 1, 2])

    def report(self, name, event):
        self.runs[name].report(event, self.now)
        if isinstance(event, Progress):
            self.billed[event.attempt_id] = event.cost
        if isinstance(event, (Completed, Failed)):
            start = self.live.pop(event.attempt_id, None)
            if start and isinstance(event, Completed) and event.score >= ACCEPTABLE:
                self.outputs[name][start.requirement] = event.output
        self.test.assertEqual(self.runs[name].outputs, self.outputs[name])

    def check_the_end(self):
        for name, run in self.runs.items():
            self.test.assertIn(run.status, ("done", "blocked", "canceled"))
            is_whole = len(self.outputs[name]) == len(run.task.requirements)
            self.test.assertEqual(run.status == "done", is_whole)
            self.seen[run.status] += 1
        self.test.assertEqual(self.live, {})
        if self.pool:
            self.test.assertEqual(self.pool.reserved, 0)
            self.test.assertAlmostEqual(
                self.pool.spent, sum(r.spent.total for r in self.runs.values())
            )
        for agent_id, slots in self.slots.items():  # no slot has leaked
            self.router.upsert_agent(
                replace(
                    self.new_agent(agent_id), skills={agent_id: 1}, availability=1, input_modes={}
                )
            )
            task = Task("last", [step(f"s{n}", skill=agent_id) for n in range(slots or 1)])
            starts = TaskRun(self.router, task).advance(self.now + 1e6)
            self.test.assertIn(len(starts), (1, slots))  # one alone probes an agent that was down


class SeededFleets(unittest.TestCase):
    @second_tier
    def test_no_slot_or_limit_is_passed_no_permission_relaxed_no_output_lost_and_all_runs_end(self):
        seen = Counter()
        for seed in range(FLEETS):
            with self.subTest(seed=seed):
                fleet = Fleet(self, seed).play()
                fleet.check_the_end()
                seen += fleet.seen
        stops = ["stalled", "moved to", "permission revoked", "the budget", "the deadline"]
        for trouble in (*CAUSES, *stops, "queued", "grown", "retried", "blocked", "canceled"):
            self.assertGreater(seen[trouble], 0, trouble)
        self.assertGreater(seen["done"], FLEETS * RUNS_EACH / 4)
