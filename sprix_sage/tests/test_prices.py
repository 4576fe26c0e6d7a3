"""Forecasts of cost and time from quotes by the call and by size, changed quotes, and none."""

import itertools
import random
import unittest

from sprix_sage import (
    Agent,
    Completed,
    ExecutionOutcome,
    Observation,
    Quote,
    Requirement,
    SAGERouter,
    Task,
    TaskRun,
)

from .cases import coder, one_step
from .runs import chain


def by_the_call(cost, latency_ms=1000, **per_unit):
    return Agent("a", {"code": 0.9}, quotes={"code": Quote(cost, latency_ms, **per_unit)})


def by_the_task(cost, latency_ms=1000):
    return coder("a", 0.9, cost, latency_ms)


def sized(size):
    return Task("t", [Requirement("code", size=size)])


def billed(agent, cost, latency_ms=None, count=40, **kind):
    router = SAGERouter([agent])
    router.observe([Observation("a", "code", 1, cost=cost, latency_ms=latency_ms, **kind)] * count)
    return router


def run_through(router, task, cost):
    run = TaskRun(router, task)
    while starts := run.advance(0):
        for start in starts:
            run.report(Completed(start.attempt_id, 1, cost=cost), 0)


class PriceCase(unittest.TestCase):
    def assert_near(self, forecast, bill, within=0.05):
        self.assertAlmostEqual(forecast, bill, delta=within * bill)


class Quotes(PriceCase):
    def test_one_by_the_call_counts_every_call_and_one_by_the_task_does_not(self):
        for calls in (1, 5, 20):
            decision = SAGERouter([by_the_call(0.1)]).route(chain(calls))
            self.assertAlmostEqual(decision.cost, 0.1 * calls)
            self.assertAlmostEqual(decision.latency_ms, 1000 * calls)
            self.assertAlmostEqual(SAGERouter([by_the_task(0.1)]).route(chain(calls)).cost, 0.1)

    def test_bills_for_a_long_task_give_the_price_of_one_call(self):
        for agent in (by_the_call(0.1), by_the_call(0.01), Agent("a", ["code"])):
            stepwise, at_once = SAGERouter([agent]), SAGERouter([agent])
            run_through(stepwise, chain(20), 0.1)
            for _ in range(10):
                at_once.record_outcome(at_once.route(chain(20)), ExecutionOutcome(1, actual_cost=2))
            self.assert_near(stepwise.route(one_step()).cost, 0.1)
            self.assert_near(at_once.route(one_step()).cost, 0.1)

    def test_one_by_size_is_a_fixed_part_and_a_part_for_each_unit(self):
        router = SAGERouter([by_the_call(0.5, 100, cost_per_unit=0.01, ms_per_unit=20)])
        for size in (None, 0, 1, 200):
            decision = router.route(sized(size))
            self.assertAlmostEqual(decision.cost, 0.5 + 0.01 * (size or 0))
            self.assertAlmostEqual(decision.latency_ms, 100 + 20 * (size or 0))

    def test_overcharging_at_one_size_is_expected_at_others(self):
        router = billed(by_the_call(0.5, cost_per_unit=0.01), 3, size=100)
        self.assert_near(router.route(sized(1000)).cost, 21)

    def test_a_plan_that_fits_at_its_quote_is_feasible(self):
        for make, count in itertools.product((by_the_call, by_the_task), (0, 1, 100)):
            router = billed(make(0.3), 0.3, 1000, count)
            self.assertTrue(router.route(one_step(budget=0.3, deadline_ms=1000)).feasible)

    def test_doubt_about_a_quote_does_not_pick_a_poor_agent(self):
        router = SAGERouter([coder("good", 0.95), coder("poor", 0.05, 0.5)])
        for budget in (1, 1.05, 1.5):
            self.assertEqual(router.route(one_step(budget=budget)).agents, ("good",))


class ChangedQuotes(PriceCase):
    def test_correcting_a_guess_leaves_a_correct_forecast(self):
        forms = by_the_call, by_the_task
        for old, new, error in itertools.product(forms, forms, (0.01, 0.5, 3, 100)):
            with self.subTest(old=old.__name__, new=new.__name__, error=error):
                router = billed(old(0.5 * error, 2000 * error), 0.5, 2000)
                router.upsert_agent(new(0.5, 2000))
                for _ in range(2):  # before the next bill, and after it
                    decision = router.route(one_step())
                    self.assert_near(decision.cost, 0.5)
                    self.assert_near(decision.latency_ms, 2000)
                    router.observe(Observation("a", "code", 1, cost=0.5, latency_ms=2000))

    def test_so_does_quoting_by_the_call_what_was_quoted_by_the_task(self):
        for calls, guess, tags in itertools.product((2, 20), (0.01, 0.1, 5), ((), ["scan"])):
            with self.subTest(calls=calls, guess=guess, tags=tags):
                steps = [Requirement(f"s{n}", skill="code", tags=tags) for n in range(calls)]
                router = SAGERouter([by_the_task(guess)])
                run_through(router, Task("long", steps), 0.1)
                router.upsert_agent(by_the_call(0.1))
                for number in range(3):
                    self.assert_near(router.route(Task("t", steps[:1])).cost, 0.1)
                    run_through(router, Task(f"t{number}", steps[:1]), 0.1)

    def test_an_honest_agents_new_price_is_believed(self):
        for make, price in itertools.product((by_the_call, by_the_task), (0.1, 10)):
            router = billed(make(1), 1)
            router.upsert_agent(make(price))
            self.assert_near(router.route(one_step()).cost, price)

    def test_an_under_quoter_cannot_wipe_its_record_with_a_slightly_new_quote(self):
        for make, price in itertools.product((by_the_call, by_the_task), (0.99, 1.01)):
            router = billed(make(1), 5)
            router.upsert_agent(make(price))
            self.assert_near(router.route(one_step()).cost, 5, within=0.1)


class NoQuotes(PriceCase):
    def test_an_agent_with_only_skill_names_is_priced_by_its_bills(self):
        agent = Agent("a", ["code"])
        self.assertTrue(SAGERouter([agent]).route(one_step(budget=0.01)).feasible)
        decision = billed(agent, 0.5, 2000).route(one_step(budget=0.01))
        self.assertEqual((decision.cost, decision.latency_ms), (0.5, 2000))
        self.assertFalse(decision.feasible)

    def test_until_then_by_the_median_of_its_peers(self):
        peers = [coder(f"p{price}", 0.9, price, 100 * price) for price in (1, 2, 50)]
        router = SAGERouter([Agent("a", ["code"]), *peers])
        decision = router.evaluate(one_step(), {"code": "a"})
        self.assertAlmostEqual(decision.cost, 2)
        self.assertEqual(decision.latency_ms, 200)

    def test_the_forecast_of_wide_bills_is_their_mean(self):
        rng, router = random.Random(1), SAGERouter([Agent("a", ["code"])])
        bills, forecasts = [rng.lognormvariate(0, 0.7) for _ in range(500)], []
        for bill in bills:
            router.observe(Observation("a", "code", 1, cost=bill))
            forecasts.append(router.route(one_step()).cost)
        self.assert_near(sum(forecasts), sum(bills), within=0.1)


class Versions(unittest.TestCase):
    def with_a_bad_record(self, version):
        router = SAGERouter([coder("a", 0.9, version=version), coder("b", 0.7)])
        router.observe([Observation("a", "code", 0.3), Observation("b", "code", 0.7)] * 100)
        return router

    def test_a_new_one_keeps_the_old_record_as_a_weak_prior(self):
        router = self.with_a_bad_record("1")
        old = router.trust("a")
        router.upsert_agent(coder("a", 0.9, version="2"))
        unheard_of = SAGERouter([coder("a", 0.9)]).trust("a")
        self.assertTrue(old.mean + 0.3 < router.trust("a").mean < unheard_of.mean)
        self.assertEqual(router.route(one_step()).agents, ("a",))

    def test_the_same_one_keeps_it_whole_and_so_does_gaining_or_losing_a_name(self):
        for old, new in (("1", "1"), (None, "1"), ("1", None)):
            router = self.with_a_bad_record(old)
            before = router.trust("a")
            router.upsert_agent(coder("a", 0.9, version=new))
            self.assertEqual(router.trust("a"), before)

    def test_a_late_result_of_the_old_one_leaves_the_new_ones_record_alone(self):
        router = SAGERouter([coder("a", 0.9, version="1")])
        decision, run = router.route(one_step()), TaskRun(router, one_step())
        (start,) = run.advance(0)
        router.upsert_agent(coder("a", 0.9, version="2"))
        router.observe([Observation("a", "code", 0.3, cost=2)] * 200)
        trust, cost = router.trust("a").mean, router.route(one_step()).cost
        router.record_outcome(decision, ExecutionOutcome(1, actual_cost=9))
        run.report(Completed(start.attempt_id, 1, cost=9), 1000)
        self.assertAlmostEqual(router.trust("a").mean, trust)
        self.assertAlmostEqual(router.route(one_step()).cost, cost)

    def test_results_that_interleave_in_a_rolling_deploy_all_count_even_after_a_restore(self):
        router = SAGERouter([])
        for version, score in [("1", 0), ("2", 1)] * 40:
            router.upsert_agent(coder("a", 0.7, version=version))
            router.observe(Observation("a", "code", score))
            router.restore_state(router.export_state())
        self.assertGreater(router.trust("a").mean, 0.9)
        router.upsert_agent(coder("a", 0.7, version="1"))
        self.assertLess(router.trust("a").mean, 0.1)

    def test_only_the_latest_few_are_kept(self):
        router = SAGERouter([])
        for version in range(50):
            router.upsert_agent(coder("a", 0.7, version=str(version)))
            router.observe(Observation("a", "code", 1))
        kept = router.export_state()["records"]["a"]["other_versions"]
        self.assertEqual([each["version"] for each in kept], ["45", "46", "47", "48"])

    def test_going_back_to_an_old_one_is_learned(self):
        router = SAGERouter([coder("a", 0.9, version="2")])
        router.observe([Observation("a", "code", 0.3)] * 100)
        router.upsert_agent(coder("a", 0.9, version="1"))
        router.observe([Observation("a", "code", 1)] * 50)
        self.assertGreater(router.trust("a").mean, 0.95)
