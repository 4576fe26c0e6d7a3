"""Many runs on one router: its agents' slots, their queues, and changes to its roster."""

import random
import sys
import threading
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from sprix_sage import (
    Agent,
    BudgetPool,
    Completed,
    Failed,
    Progress,
    SAGERouter,
    Task,
    TaskRun,
    Waiting,
)

from .cases import coder, one_step
from .runs import Clock, agents_started, chain, fan, lone, many, pair, restored, started, step
from .tiers import second_tier


class Slots(unittest.TestCase):
    def test_a_burst_fills_every_slot_and_no_more(self):
        runs = many(pair(second=0.93, max_concurrent=2), 24)
        clock = Clock().play(*runs)
        self.assertEqual(({run.status for run in runs}, clock.peak), ({"done"}, {"a": 2, "b": 2}))
        self.assertLess(clock.now_ms, 9000)  # 6 s if no slot is ever idle

    def test_slots_that_were_not_declared_are_found_from_refusals(self):
        def agents(start, now_ms):
            if len(clock.live) >= 3:
                return [(0, Failed(start.attempt_id, "429", cause="busy"))]
            return [(1000, Completed(start.attempt_id, 0.9))]

        runs, clock = many(lone(), 30), Clock(agents)
        clock.play(*runs)
        self.assertEqual({run.status for run in runs}, {"done"})
        self.assertTrue(clock.now_ms < 16_000 and len(clock.starts) < 75, clock.times)

    def test_a_wait_with_no_forecast_or_a_wrong_one_is_no_tight_loop(self):
        for latency_ms in (None, 20):
            router = SAGERouter([Agent("a", {"code": 0.9}, 1, latency_ms, max_concurrent=1)])
            holder, waiter = many(router, 2)
            (start,), looks, now_ms = holder.advance(0), 0, 0.0
            while now_ms < 60_000:
                self.assertEqual(waiter.advance(now_ms), ())
                looks, now_ms = looks + 1, waiter.wake_at_ms
            self.assertLess(looks, 200)
            holder.report(Completed(start.attempt_id), now_ms)
            self.assertEqual(len(waiter.advance(now_ms)), 1)

    def test_equal_agents_share_the_work(self):
        runs = many(SAGERouter([coder(f"a{n}", 0.8) for n in range(4)]), 40)
        shares = Counter(run.advance(0)[0].agent_id for run in runs)
        self.assertEqual(set(shares.values()), {10})

    def test_an_agent_with_few_slots_left_is_spared_if_another_is_nearly_as_good(self):
        for slots, last in ((4, "b"), (400, "a")):
            runs = many(SAGERouter([coder("a", 0.83, max_concurrent=slots), coder("b", 0.8)]), 4)
            self.assertEqual([run.advance(0)[0].agent_id for run in runs][::3], ["a", last])

    def test_one_run_takes_one_slot_of_an_agent_unless_it_declares_more(self):
        for slots, at_once in ((None, 1), (1, 1), (3, 3)):
            self.assertEqual(
                Clock().play(TaskRun(lone(max_concurrent=slots), fan(7))).peak["a"], at_once
            )

    def test_an_attempt_that_waits_for_a_person_keeps_its_slot(self):
        for slots in (None, 1):
            run, attempt = started(lone(max_concurrent=slots), fan(2))
            run.report(Waiting(attempt, "which?"), 1)
            self.assertEqual((run.advance(1), run.status), ((), "waiting"))
            run.report(Completed(attempt), 2)
            self.assertEqual(len(run.advance(2)), 1)

    def test_runs_that_queue_behind_each_others_questions_come_to_ask_them(self):
        router = SAGERouter([Agent(name, {name: 0.9}, 1, 1000, max_concurrent=1) for name in "ab"])
        runs = [TaskRun(router, Task(name, [step("first", skill=name)])) for name in "ab"]
        for run in runs:
            run.report(Waiting(run.advance(0)[0].attempt_id, "which?"), 0)
        for run, other in zip(runs, "ba"):
            run.add_steps([step("second", skill=other)])
            self.assertEqual((run.advance(0), run.status), ((), "running"))
        Clock().play(*runs, until_ms=12_000)
        self.assertEqual([run.status for run in runs], ["waiting"] * 2)

    def test_a_wait_is_priced_as_time(self):
        for second, deadline_ms, agents in (
            (0.3, None, []),
            (0.94, None, ["b"]),
            (0.3, 1200, ["b"]),
        ):
            router = pair(second=second, max_concurrent=1)
            holder, _ = started(router)
            run = TaskRun(router, one_step(task_id="u", deadline_ms=deadline_ms))
            self.assertEqual((agents_started(run.advance(0)), run.status), (agents, "running"))
            self.assertTrue(holder.open_attempts and run.wake_at_ms > 0)

    def test_a_run_gives_up_on_a_queue_that_does_not_move(self):
        router = pair(second=0.6, max_concurrent=1)
        holder, attempt = started(router)
        holder.report(Waiting(attempt, "which?"), 0)
        clock = Clock().play(TaskRun(router, one_step(task_id="u")))
        self.assertTrue(clock.agents == ["b"] and clock.times[0] > 0, clock.starts)

    def test_waiting_costs_few_decisions(self):
        router = lone(max_concurrent=1)
        holder, _ = started(router)
        Clock().play(TaskRun(router, one_step(task_id="u")), until_ms=600_000)
        self.assertTrue(holder.open_attempts and router.routes < 15, router.routes)


class NoLeaks(unittest.TestCase):
    def is_free(self, router, now_ms=0):
        return bool(TaskRun(router, one_step(task_id="probe")).advance(now_ms))

    def test_every_ending_frees_the_slot(self):
        endings = [
            lambda run, attempt: run.report(Completed(attempt), 1),
            lambda run, attempt: run.await_verdict(Completed(attempt), 1),
            lambda run, attempt: run.abandon(attempt),
            lambda run, attempt: (run.cancel(), run.advance(1)),
            lambda run, attempt: run.advance(500),  # a stall
            lambda run, attempt: (run.report(Progress(attempt, cost=9), 1), run.advance(1)),
            *[
                lambda run, attempt, cause=cause: run.report(Failed(attempt, "", cause=cause), 1)
                for cause in ("work", "busy", "unreachable", "lost", "caller")
            ],
        ]
        for ending in endings:
            router = lone(max_concurrent=1)
            options = {"stall_after_ms": 500, "max_attempts": 1, "stop_at_limits": True}
            run, attempt = started(router, one_step(budget=5), **options)
            self.assertFalse(self.is_free(router))
            ending(run, attempt)
            self.assertTrue(self.is_free(router, 1000))

    def test_a_forgotten_run_frees_its_slot_and_its_place_at_once(self):
        router = lone(max_concurrent=1)
        runs = many(router, 2)
        self.assertEqual([len(run.advance(0)) for run in runs], [1, 0])
        runs.clear()
        self.assertTrue(self.is_free(router))

    def test_a_restored_run_holds_its_slot_once(self):
        router = lone(max_concurrent=2)
        first, attempt = started(router)
        copy = restored(router, first)
        other, _ = started(router, one_step(task_id="u"))
        del first
        self.assertFalse(self.is_free(router))
        copy.report(Completed(attempt), 1)
        self.assertTrue(self.is_free(router))

        elsewhere = lone(max_concurrent=1)
        other = restored(elsewhere, other)
        self.assertFalse(self.is_free(elsewhere))

    def test_a_run_that_nobody_advances_holds_up_the_queue_only_briefly(self):
        router = lone(max_concurrent=1)
        first, asleep, last = many(router, 3)
        (start,) = first.advance(0)
        asleep.advance(0)
        first.report(Completed(start.attempt_id), 0)
        self.assertTrue(0 < Clock().play(last).times[0] < 2500)


class NoStarvation(unittest.TestCase):
    def test_a_queue_is_served_in_order(self):
        clock, runs = Clock(), many(lone(max_concurrent=1), 12)
        for number, run in enumerate(runs):
            clock.add(run, 333 * number)
        served = [start.task_id for _, start in clock.play().starts]
        self.assertEqual(served, [run.task.task_id for run in runs])

    def test_a_run_with_many_steps_does_not_keep_the_slot(self):
        router = lone(max_concurrent=1)
        clock = Clock().play(TaskRun(router, chain(5)), TaskRun(router, one_step(task_id="u")))
        self.assertEqual([start.task_id for _, start in clock.starts].index("u"), 1)

    @second_tier
    def test_nobody_is_overtaken_for_ever_when_forecasts_are_far_too_short(self):
        rng = random.Random(1)
        router = SAGERouter(
            [coder(f"a{n}", 0.9, latency_ms=20, max_concurrent=1) for n in range(3)]
        )
        # Only a delivery teaches time, so these forecasts stay wrong.
        clock = Clock(
            lambda s, _: [(rng.uniform(500, 1500), Failed(s.attempt_id, "", cause="caller"))]
        )
        runs = many(router, 90, max_attempts=1)
        for number, run in enumerate(runs):
            clock.add(run, 250 * number)
        served = [int(start.task_id[1:]) for _, start in clock.play().starts]
        self.assertEqual(len(served), len(runs))
        self.assertLess(max(place - number for place, number in enumerate(served)), 10)


class Threads(unittest.TestCase):
    def test_slots_and_a_pool_hold_across_threads(self):
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1e-5)
        router, pool = pair(second=0.93, latency_ms=5, max_concurrent=2), BudgetPool(60.5)
        lock, held, peak = threading.Lock(), Counter(), Counter()

        def hold(agent_id, change):
            with lock:
                held[agent_id] += change
                peak[agent_id] = max(peak[agent_id], held[agent_id])

        def work(run):
            began = time.monotonic()
            while run.status == "running" and time.monotonic() < began + 60:
                for start in run.advance(time.monotonic() * 1000):
                    hold(start.agent_id, +1)
                    time.sleep(0.002)
                    hold(start.agent_id, -1)
                    run.report(Completed(start.attempt_id, 0.9, cost=1), time.monotonic() * 1000)
                time.sleep(0.001)
            return run.status

        with ThreadPoolExecutor(8) as threads:
            statuses = Counter(threads.map(work, many(router, 80, pool=pool)))
        self.assertEqual((statuses, max(peak.values())), ({"done": 60, "blocked": 20}, 2))
        self.assertEqual((pool.spent, pool.reserved), (60, 0))


class RosterChanges(unittest.TestCase):
    def test_only_a_change_that_could_affect_a_run_makes_it_route(self):
        prod = {"permissions": ["prod"]}
        for change, matters in (
            (Agent("c", {"paint": 0.9}, 1, 1000, **prod), False),
            (coder("c", 0.99), False),  # without the permission
            (coder("c", 0.99, availability=0, **prod), False),
            (coder("b", 0.7, **prod), False),  # as it was
            (coder("c", 0.1, **prod), True),
            (coder("b", 0.7), True),
            (coder("a", 0.95, cost=2, **prod), True),
        ):
            with self.subTest(change):
                router = pair(**prod)
                run, _ = started(router, one_step(required_permissions=["prod"]))
                router.upsert_agent(change)
                run.advance(1)
                self.assertEqual(router.routes > 1, matters)

    def test_a_run_that_missed_very_many_changes_still_sees_the_one_that_matters(self):
        router = lone(permissions=["prod"])
        run, _ = started(router, one_step(required_permissions=["prod"]))
        router.upsert_agent(coder("a", 0.9))
        for number in range(300):
            router.upsert_agent(Agent(f"other{number}", {"paint": 0.5}))
        self.assertEqual([cancel.reason for cancel in run.advance(1)], ["permission revoked"])

    def test_a_queued_run_follows_a_change_to_its_agent(self):
        for change, agents in (
            (coder("a", 0.9, max_concurrent=2, permissions=["prod"]), ["a"]),
            (coder("a", 0.9, max_concurrent=2), []),
            (coder("b", 0.9, permissions=["prod"]), ["b"]),
        ):
            router = lone(max_concurrent=1, permissions=["prod"])
            holder, _ = started(router)
            run = TaskRun(router, one_step(task_id="u", required_permissions=["prod"]))
            self.assertEqual(run.advance(0), ())
            router.upsert_agent(change)
            self.assertEqual(agents_started(run.advance(1)), agents)
            self.assertEqual(run.status, "running" if agents else "blocked")
            self.assertTrue(holder.open_attempts)
