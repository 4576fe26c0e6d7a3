"""Soft limits, hard limits, pools, and telling what was billed from what was estimated."""

import copy
import itertools
import math
import unittest
from collections import Counter
from functools import partial

from sprix_sage import (
    Agent,
    BudgetPool,
    Cancel,
    Completed,
    Failed,
    InputError,
    Progress,
    Requirement,
    SAGERouter,
    Task,
    TaskRun,
    Waiting,
)

from .cases import coder, one_step
from .runs import Clock, agents_started, chain, fan, lone, many, pair, restored, started


def bills(cost):
    return lambda start, now_ms: [(1000, Completed(start.attempt_id, 0.9, cost))]


class SoftLimits(unittest.TestCase):
    def test_an_attempt_that_crawls_or_says_nothing_is_moved_in_time(self):
        for news in (lambda a, n: Progress(a, n / 1000), lambda a, n: Progress(a), None):

            def agents(start, now_ms, news=news):
                if start.agent_id == "b":
                    return bills(1)(start, now_ms)
                drip = [(500 * n, news(start.attempt_id, n)) for n in range(1, 99) if news]
                return [*drip, (999_000, Completed(start.attempt_id))]

            run = TaskRun(pair(second=0.88), one_step(deadline_ms=10_000))
            self.assertEqual(Clock(agents).play(run).agents, ["a", "b"])
            self.assertTrue(run.status == "done" and run.state.elapsed_ms <= 10_000)

    def test_a_runaway_bill_is_moved_while_the_budget_can_pay_for_another_try(self):
        run, attempt = started(pair(second=0.88), one_step(budget=5))
        for count in range(1, 9):
            run.report(Progress(attempt, count / 1000, cost=count / 2), count)
            if actions := run.advance(count):
                break
        self.assertEqual(agents_started(actions), ["b"])

    def test_work_that_keeps_to_its_forecast_is_left_alone_and_not_routed(self):
        router = pair()
        run, attempt = started(router, one_step(budget=5, deadline_ms=5000))
        for count in range(1, 100):
            run.report(Progress(attempt, count / 100, cost=count / 100, output=count), 10 * count)
            self.assertEqual(run.advance(10 * count), ())
        self.assertEqual(router.routes, 1)

    def test_with_nobody_else_a_soft_limit_stops_nothing_but_a_runaway(self):
        run, attempt = started(lone(), one_step(budget=1.5, deadline_ms=2000))
        run.report(Progress(attempt, 0.1, cost=1.9), 9000)
        self.assertEqual((run.advance(9000), run.status), ((), "running"))
        run.report(Progress(attempt, 0.5, cost=9), 9001)
        self.assertEqual([type(action) for action in run.advance(9001)], [Cancel])


class HardLimits(unittest.TestCase):
    def test_passing_the_budget_cancels_all_work_keeps_outputs_and_blames_nobody(self):
        router = lone(max_concurrent=3)
        run = TaskRun(router, fan(3, budget=2), stop_at_limits=True)
        first, second, third = (start.attempt_id for start in run.advance(0))
        run.report(Completed(first, cost=0.3, output="kept"), 10)
        run.report(Progress(second, cost=1.8), 20)
        cancels = run.advance(20)
        self.assertCountEqual(
            [(type(c), c.attempt_id) for c in cancels], [(Cancel, second), (Cancel, third)]
        )
        self.assertEqual((run.outputs, router.trust("a")), ({"s0": "kept"}, lone().trust("a")))
        self.assertIn("budget of 2", run.blocked_reason)
        run.retry()
        self.assertEqual((run.advance(30), run.status), ((), "blocked"))

    def test_the_deadline_wakes_and_stops_a_run_whatever_it_is_waiting_for(self):
        for event in (
            Progress("t#1"),
            Waiting("t#1", "which?"),
            Failed("t#1", "429", cause="busy", retry_after_ms=60_000),
        ):
            options = {"stop_at_limits": True, "needs_approval": lambda decision: False}
            run, _ = started(lone(), one_step(deadline_ms=3000), **options)
            run.report(event, 1)
            now_ms = 1
            while run.advance(now_ms) == () and run.wake_at_ms:
                now_ms = run.wake_at_ms
            self.assertEqual((now_ms, run.status, run.open_attempts), (3000, "blocked", ()))

    def test_a_budget_that_is_met_exactly_is_not_passed(self):
        options = {"stop_at_limits": True, "needs_approval": lambda decision: False}
        run = TaskRun(lone(cost=0.3), chain(3, budget=0.3), **options)

        def agents(start, now_ms):
            return [
                (300, Progress(start.attempt_id, 1, cost=0.1)),
                (333, Completed(start.attempt_id)),
            ]

        Clock(agents).play(run)
        self.assertEqual(run.status, "done")

    def test_work_that_was_delivered_is_kept_whatever_it_cost(self):
        run, attempt = started(lone(), one_step(budget=2), stop_at_limits=True)
        run.await_verdict(Completed(attempt, cost=9, output="dear"), 1)
        self.assertEqual(run.advance(1), ())
        run.report(Completed(attempt, 0.9), 2)
        self.assertEqual((run.status, run.outputs), ("done", {"code": "dear"}))

    def test_a_bill_passes_the_limit_by_at_most_one_report_of_each_live_attempt(self):
        def agents(start, now_ms):
            return [(10 * n, Progress(start.attempt_id, cost=n / 4)) for n in range(1, 99)]

        for limited in ({"stop_at_limits": True}, {"pool": BudgetPool(5)}):
            budget = math.inf if "pool" in limited else 5
            run = TaskRun(lone(max_concurrent=3), fan(3, budget=budget), **limited)
            Clock(agents).play(run)
            self.assertTrue(run.status == "blocked" and 4 < run.spent.billed <= 5.25, run.spent)


class Pools(unittest.TestCase):
    def test_bills_pass_it_by_no_more_than_the_manual_says(self):
        def agents(start, now_ms):
            return [(10 * n, Progress(start.attempt_id, cost=n / 4)) for n in range(1, 99)]

        for is_hard, excess in ((False, 3.75), (True, 0.75)):
            pool = BudgetPool(3)
            Clock(agents).play(*many(lone(), 3, pool=pool, stop_at_limits=is_hard))
            self.assertEqual(pool.spent - pool.estimated, 3 + excess)

    def test_a_start_reserves_its_forecast_and_its_end_settles_the_bill(self):
        pool = BudgetPool(10, spent=2)
        run, attempt = started(lone(), pool=pool)
        for event, expected in (
            (Progress(attempt), (2, 1)),
            (Progress(attempt, 0.25, cost=0.25), (2.25, 0.75)),
            (Completed(attempt), (3, 0)),
            (Completed(attempt, cost=0.5), (2.5, 0)),
            (Completed(attempt, cost=0.5), (2.5, 0)),
        ):
            run.report(event, 1)
            self.assertEqual((pool.spent, pool.reserved), expected)

    def test_runs_wait_for_what_is_reserved_and_block_on_what_is_spent(self):
        for cost, done in ((1.0, 3), (0.25, 9)):
            pool = BudgetPool(3)
            runs = many(lone(), 12, pool=pool)
            clock = Clock(bills(cost)).play(*runs)
            statuses = Counter(run.status for run in runs)
            self.assertEqual(statuses.keys() | {"blocked"}, {"done", "blocked"})
            self.assertTrue(statuses["done"] >= done and pool.spent <= 3 and not pool.reserved)
            self.assertEqual(clock.times.count(0), 3)

    def test_a_run_that_its_pool_blocked_goes_on_with_a_larger_one_whatever_it_hears_first(self):
        steps = [Requirement("x", skill="code"), Requirement("y", skill="code", depends_on=["x"])]
        run = TaskRun(router := lone(), Task("t", steps), pool=BudgetPool(1.5))
        Clock(bills(1)).play(run)
        self.assertIn("pool", run.blocked_reason)
        for limit, starts in ((1.5, 0), (100, 1)):
            again = TaskRun.from_dict(router, run.to_dict(), pool=BudgetPool(limit, spent=1))
            again.record_verdict("x", 1)
            self.assertEqual(len(again.advance(10_000)), starts)

    def test_no_approval_gets_past_a_pool(self):
        run = TaskRun(lone(), one_step(), pool=BudgetPool(0.5), needs_approval=lambda d: True)
        self.assertEqual((run.advance(0), run.pending), ((), None))
        self.assertIn("pool", run.blocked_reason)

    def test_what_is_left_goes_to_an_agent_that_it_can_pay(self):
        router = SAGERouter([coder("a", 0.95), coder("b", 0.3, cost=0.6)], "a")
        for limit, agents in ((1.0, ["a"]), (0.7, ["b"])):
            run = TaskRun(router, one_step(), pool=BudgetPool(limit))
            self.assertEqual(agents_started(run.advance(0)), agents)

    def test_work_of_unknown_cost_goes_one_at_a_time_until_it_has_a_bill(self):
        pool = BudgetPool(5)
        clock = Clock(bills(1)).play(*many(SAGERouter([Agent("a", ["code"])]), 9, pool=pool))
        self.assertEqual((clock.times.count(0), pool.spent), (1, 5))
        self.assertGreater(clock.peak["a"], 1)

    def test_an_attempt_that_overruns_stops_before_it_takes_what_others_have_reserved(self):
        pool = BudgetPool(2.5)
        greedy, modest = many(lone(), 2, pool=pool, stop_at_limits=True)
        greedy.advance(0), modest.advance(0)
        greedy.report(Progress("t0#1", cost=1.4), 1)
        self.assertEqual(greedy.advance(1), ())
        greedy.report(Progress("t0#1", cost=1.6), 1)
        self.assertEqual((modest.advance(1), len(greedy.advance(1))), ((), 1))
        self.assertEqual((greedy.status, modest.status), ("blocked", "running"))

    def test_a_queued_run_reserves_nothing_and_a_forgotten_one_is_charged_its_reservation(self):
        pool = BudgetPool(9)
        runs = many(lone(max_concurrent=1), 3, pool=pool)
        self.assertEqual(([len(run.advance(0)) for run in runs], pool.reserved), ([1, 0, 0], 1))
        runs.clear()
        self.assertEqual((pool.spent, pool.estimated, pool.reserved), (1, 1, 0))

    def test_a_restored_run_reserves_once_and_cannot_slip_its_pool(self):
        router, pool, elsewhere = lone(), BudgetPool(9), BudgetPool(9, spent=0.25)
        run, attempt = started(router, pool=pool)
        run.report(Progress(attempt, cost=0.25), 1)
        copies = [restored(router, run, pool=each) for each in (pool, elsewhere, None)]
        self.assertEqual((pool.spent, pool.reserved, elsewhere.reserved), (0.25, 0.75, 0.75))
        self.assertRaisesRegex(InputError, "pool=", copies[-1].advance, 2)
        self.assertRaisesRegex(InputError, "pool=", copies[-1].report, Completed(attempt), 2)

    def test_a_finished_run_takes_no_bill_that_its_pool_would_not_hear_of(self):
        router, pool = lone(), BudgetPool(9)
        run, attempt = started(router, pool=pool)
        run.report(Completed(attempt), 1)
        bill, without = Completed(attempt, cost=3), restored(router, run)
        self.assertTrue(without.record_verdict("code", 1))
        for call in (without.report, without.await_verdict):
            self.assertRaisesRegex(InputError, "pool=", call, bill, 2)
        restored(router, run, pool=pool).report(bill, 2)
        self.assertEqual((pool.spent, pool.estimated), (3, 0))

    def test_a_copy_that_is_behind_changes_no_charge_whenever_it_comes_and_goes(self):
        part = Progress("t#1", 0.25, cost=0.25)
        for last, expected in (
            (Progress("t#1", 0.5, cost=0.5), (0.5, 0.5)),
            (Completed("t#1", cost=0.25), (0.25, 0)),
            (Completed("t#1", cost=2), (2, 0)),
            (Completed("t#1"), (1, 0)),
        ):
            for is_early, repeats in itertools.product((True, False), repeat=2):
                with self.subTest(last, is_early=is_early, repeats=repeats):
                    router, pool = lone(), BudgetPool(9)
                    run, _ = started(router, pool=pool)
                    restore = partial(TaskRun.from_dict, router, run.to_dict(), pool=pool)
                    behind = restore() if is_early else None
                    run.report(part, 250)
                    run.report(last, 500)
                    behind = behind or restore()
                    if repeats:
                        behind.report(part, 250)
                    self.assertEqual((pool.spent, pool.reserved), expected)
                    del behind
                    self.assertEqual((pool.spent, pool.reserved), expected)

    def test_a_forgotten_run_that_is_restored_settles_its_own_charge(self):
        router, pool = lone(), BudgetPool(9)
        run, attempt = started(router, pool=pool)
        saved = run.to_dict()
        run.report(Progress(attempt, 0.25, cost=0.25), 250)
        del run
        self.assertEqual((pool.spent, pool.reserved), (1, 0))
        run = TaskRun.from_dict(router, saved, pool=pool)
        self.assertEqual((pool.spent, pool.reserved), (0.25, 0.75))
        run.report(Completed(attempt, cost=0.5), 900)
        self.assertEqual((pool.spent, pool.estimated, pool.reserved), (0.5, 0, 0))

    def test_wrong_use_is_refused(self):
        for limit in (-1, math.nan, "5"):
            self.assertRaisesRegex(InputError, "limit", BudgetPool, limit)
        self.assertRaisesRegex(InputError, "pool", TaskRun, lone(), one_step(), pool=5)
        self.assertRaisesRegex(TypeError, "double the budget", copy.deepcopy, BudgetPool(1))


class BilledAndEstimated(unittest.TestCase):
    def test_they_are_told_apart(self):
        run = TaskRun(lone(cost=2), chain(2))
        run.report(Completed(run.advance(0)[0].attempt_id, cost=1), 500)
        run.report(Completed(run.advance(500)[0].attempt_id), 1000)
        self.assertEqual(run.spent.billed, 1)
        self.assertAlmostEqual(run.spent.estimated, 1, delta=0.2)
        self.assertEqual(run.state.spent, run.spent.total)

    def test_an_early_cost_is_topped_up_at_the_forecast_and_learned(self):
        router = lone()
        run, attempt = started(router)
        run.report(Progress(attempt, 0.25, cost=1), 250)
        run.report(Completed(attempt), 1000)
        self.assertEqual(run.spent, (1, 0.75))
        self.assertGreater(router.route(one_step()).cost, 1.1)

    def test_a_report_that_comes_after_the_end_is_final_only_if_it_is_not_of_a_part(self):
        for fraction, spent in ((0.25, (0.5, 0.75)), (None, (0.5, 0))):
            run, attempt = started(lone())
            run.report(Completed(attempt), 1000)
            run.report(Progress(attempt, fraction, cost=0.5), 1001)
            self.assertEqual(run.spent, spent)


class Judging(unittest.TestCase):
    def test_a_draft_is_worth_judging_only_if_a_verdict_could_pay_for_itself(self):
        for router, fee, is_worth in (
            (pair(), 0.001, True),
            (pair(), 1000, False),
            (lone(), 0.001, False),  # nobody to move to
            (lone(), 0, True),
        ):
            run, attempt = started(router, judge_cost=fee)
            before = run.to_dict(), router.routes
            self.assertEqual(run.worth_judging(attempt, 0.3), is_worth)
            self.assertEqual((run.to_dict(), router.routes), before)
            run.report(Completed(attempt), 1)
            self.assertFalse(run.worth_judging(attempt))

    def test_each_verdict_is_billed_once_to_the_run_and_its_pool_and_never_to_the_agent(self):
        router, pool = lone(), BudgetPool(9)
        run, attempt = started(router, judge_cost=0.25, pool=pool)
        for event in (Progress(attempt, 0.5, 0.9), Completed(attempt, 0.9, cost=1)):
            run.report(event, 500)
            run.report(event, 500)
        self.assertEqual((run.spent, pool.spent), ((1.5, 0), 1.5))
        self.assertAlmostEqual(router.route(one_step()).cost, 1)
