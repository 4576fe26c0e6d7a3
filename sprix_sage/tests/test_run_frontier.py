"""A long task is planned a few steps at a time, and every promise holds there too."""

import json
import unittest
from dataclasses import replace

from sprix_sage import Agent, Bid, Completed, Failed, Quote, SAGERouter, Task, TaskRun

from .cases import coder
from .runs import Clock, agents_started, anonymous, chain, fan, lone, pair, restored, step
from .tiers import second_tier

LONG = 60


def by_the_step(agent_id, claim, cost=1.0, **fields):
    return Agent(agent_id, {"code": claim}, quotes={"code": Quote(cost, 1000)}, **fields)


def finish(run, count, cost=None, bids=None):
    """Complete up to this many steps of a chain, and say who did them."""
    agents = []
    while len(agents) < count and (actions := run.advance(0, bids)):
        (start,) = actions
        run.report(Completed(start.attempt_id, 0.9, cost, start.requirement), 0)
        agents.append(start.agent_id)
    return agents


class Scale(unittest.TestCase):
    def logged(self, task, grows_to=0):
        records = []
        run = TaskRun(pair(max_concurrent=2), task, log=records.append)
        for number in range(grows_to):
            finish(run, 1)
            run.add_steps([step(f"s{number + 1}", f"s{number}")])
        Clock().play(run)
        self.assertEqual(run.status, "done")
        return len(json.dumps(records))

    @second_tier
    def test_the_log_grows_in_step_with_the_task(self):
        for shape in (chain, fan):
            self.assertLess(self.logged(shape(240)), 6 * self.logged(shape(60)))
        self.assertLess(self.logged(chain(1), 240), 6 * self.logged(chain(1), 60))

    def test_steps_that_go_as_forecast_need_few_decisions(self):
        router = pair()
        self.assertEqual(len(finish(TaskRun(router, chain(200)), 200)), 200)
        self.assertLess(router.routes, 40)

    def test_a_restored_run_goes_on_as_the_original(self):
        original, copy = (TaskRun(pair(), chain(LONG, budget=9)) for _ in range(2))
        router = pair()
        finish(original, LONG)
        for _ in range(LONG // 5):
            finish(copy := restored(router, copy), 5)
        saves = [anonymous(run.to_dict() | {"revision": 0}, run) for run in (copy, original)]
        self.assertEqual(*saves)


class Promises(unittest.TestCase):
    def test_a_dearer_bill_is_weighed_against_all_that_is_left(self):
        run = TaskRun(SAGERouter([by_the_step("a", 0.9)]), chain(LONG, budget=1.2 * LONG))
        finish(run, 10, cost=1)
        finish(run, 1, cost=20)
        self.assertEqual(run.advance(0), ())
        self.assertEqual([violation.limit for violation in run.pending.violations], ["budget"])

    def test_no_routine_start_gets_past_a_spent_budget(self):
        for options in ({"needs_approval": lambda decision: False}, {"stop_at_limits": True}):
            run = TaskRun(
                SAGERouter([by_the_step("a", 0.9)]), chain(LONG, budget=1.1 * LONG), **options
            )
            finish(run, 10, cost=1)
            run.report(Completed("t#1", cost=LONG), 0)
            self.assertEqual(finish(run, 1), [])

    def two_chains(self, **options):
        """Agent b is between two steps of its chain, and a is at work on the other."""
        agents = [Agent(name, {name: 0.9}, 1, 1000, ["prod"]) for name in "ab"]
        steps = [
            step(f"{name}{n}", *[f"{name}{n - 1}"][:n], skill=name, permissions=["prod"])
            for n in range(LONG)
            for name in "ab"
        ]
        router = SAGERouter(agents, "a")
        run = TaskRun(router, Task("t", steps), **options)
        for _ in range(3):
            starts = {start.agent_id: start.attempt_id for start in run.advance(0)}
            for attempt in starts.values():
                run.report(Completed(attempt, 0.9), 0)
        starts = {start.agent_id: start.attempt_id for start in run.advance(0)}
        return router, run, starts

    def test_an_old_plan_does_not_outlive_a_permission(self):
        router, run, starts = self.two_chains()
        run.report(Completed(starts["b"], 0.9), 0)
        router.upsert_agent(replace(router.agents["b"], permissions=()))
        self.assertEqual(run.advance(0), ())
        run.report(Completed(starts["a"], 0.9), 0)
        self.assertEqual((run.advance(0), run.status), ((), "blocked"))

    def test_an_old_plan_does_not_outlive_a_rejection(self):
        asks = []
        _, run, starts = self.two_chains(needs_approval=lambda decision: asks)
        asks.append(True)
        run.report(Failed(starts["b"], "wrong"), 0)
        run.advance(0)
        run.reject()
        self.assertEqual(run.advance(0), ())
        run.report(Completed(starts["a"], 0.9), 0)
        self.assertEqual(run.advance(0), ())

    def test_a_failed_step_goes_to_another_agent(self):
        run = TaskRun(pair(), chain(LONG))
        finish(run, 20)
        run.report(Failed(run.advance(0)[0].attempt_id, "wrong"), 0)
        (start,) = run.advance(0)
        self.assertEqual((start.agent_id, start.inputs), ("b", {"s19": "s19"}))

    def test_bids_count_for_steps_behind_at_and_beyond_the_frontier(self):
        router = SAGERouter([by_the_step("a", 0.9), by_the_step("b", 0.9, cost=50)], "a")
        run = TaskRun(router, chain(LONG))
        finish(run, 5)
        bids = [
            Bid(agent_id, "t", cost, 1000, requirement=f"s{number}")
            for number in (0, 6, 50)
            for agent_id, cost in (("a", 500), ("b", 1))
        ]
        agents = finish(run, LONG, bids=bids)
        self.assertEqual([n for n, agent in enumerate(agents, 5) if agent == "b"], [6, 50])

    def test_a_new_agent_is_used_at_once_and_an_approval_is_asked_for_it(self):
        router = lone()
        run = TaskRun(router, chain(LONG), needs_approval=lambda decision: "c" in decision.agents)
        finish(run, 5)
        router.upsert_agent(coder("c", 1.0, cost=0.01, latency_ms=10))
        self.assertEqual((run.advance(0), run.status), ((), "waiting"))
        run.approve()
        self.assertEqual(agents_started(run.advance(0)), ["c"])

    def test_steps_that_are_added_count_against_the_budget(self):
        for size in (2, LONG):
            run = TaskRun(SAGERouter([by_the_step("a", 0.9)]), chain(size, budget=1.5 * LONG))
            finish(run, 1, cost=1)
            run.add_steps([step(f"more{n}", f"s{size - 1}") for n in range(2 * LONG)])
            self.assertEqual(run.advance(0), ())
            self.assertEqual([violation.limit for violation in run.pending.violations], ["budget"])
