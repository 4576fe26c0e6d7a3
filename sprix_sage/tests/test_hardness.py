"""A failure and its bill say how hard a step is, for the next choice and for what is learned."""

import itertools
import math
import random
import unittest
from statistics import NormalDist

from sprix_sage import Completed, ExecutionState, Observation, RouterWeights, SAGERouter, TaskRun

from .cases import coder, one_step
from .tiers import second_tier

RATES = {"cheap": 0.6, "dear": 0.8}  # on steps at large
PRICES = {"cheap": 0.1, "dear": 2}


def fleet():
    agents = [coder(name, rate, PRICES[name]) for name, rate in RATES.items()]
    return SAGERouter(agents, weights=RouterWeights.in_money())


def steps(count, correlation, seed=0):
    """For each step, what each agent would score and bill. Hard steps cost more."""
    rng = random.Random(seed)
    for number in range(count):
        shared, results = math.sqrt(correlation) * rng.gauss(0, 1), {}
        for name, rate in RATES.items():
            hardness = shared + math.sqrt(1 - correlation) * rng.gauss(0, 1)
            bill = PRICES[name] * math.exp(0.3 * shared + rng.gauss(0, 0.3))
            passed = hardness < NormalDist().inv_cdf(rate)
            results[name] = Observation(name, "code", passed, cost=bill, task_id=f"t{number}")
        yield results


def escalated(history):
    for results in history:
        yield results["cheap"]
        if not results["cheap"].score:
            yield results["dear"]


def observed(observations):
    router = fleet()
    router.observe(observations)
    return router


def in_full(correlation):
    return observed(each for results in steps(1500, correlation) for each in results.values())


def dear_after(router, score=None, bill=None):
    state = ExecutionState(
        past_attempts={} if score is None else {"code": {"cheap": score}},
        past_bills={} if bill is None else {"code": {"cheap": bill}},
    )
    return router.evaluate(one_step(), {"code": "dear"}, state=state).steps["code"]


def mean_score(observations, agent_id):
    scores = [each.score for each in observations if each.agent_id == agent_id]
    return sum(scores) / len(scores)


class NextChoice(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.alike = in_full(0.6)

    def test_the_chance_after_a_failure_is_what_such_steps_really_give(self):
        real = mean_score(escalated(steps(1500, 0.6)), "dear")
        self.assertAlmostEqual(dear_after(self.alike, 0).quality, real, delta=0.05)
        self.assertLess(real, RATES["dear"] - 0.1)

    def test_a_worse_score_or_a_larger_bill_says_that_it_is_harder_and_dearer(self):
        for tries in ([(0.4, None), (0, None)], [(0, 0.05), (0, 0.1), (0, 0.3)]):
            outlooks = [dear_after(self.alike, *each) for each in tries]
            for milder, worse in itertools.pairwise(outlooks):
                self.assertLess(worse.quality, milder.quality)
                self.assertGreater(worse.cost, milder.cost)


class Learning(unittest.TestCase):
    def test_an_agent_seen_only_on_escalated_work_is_not_marked_down(self):
        for seed in range(3):
            history = list(escalated(steps(1000, 0.6, seed)))
            self.assertLess(mean_score(history, "dear"), 0.68)
            self.assertAlmostEqual(observed(history).trust("dear").mean, 0.8, delta=0.07)

    @second_tier
    def test_nor_when_the_work_comes_through_runs(self):
        router, seen = fleet(), []
        for number, results in enumerate(steps(500, 0.6)):
            task = one_step(task_id=f"t{number}", value=8)
            run = TaskRun(router, task, accept_score=0.5, max_attempts=2)
            while starts := run.advance(0):
                seen.append(result := results[starts[0].agent_id])
                run.report(Completed(starts[0].attempt_id, result.score, cost=result.cost), 0)
        self.assertLess(mean_score(seen, "dear"), 0.7)
        self.assertAlmostEqual(router.trust("dear").mean, 0.8, delta=0.07)

    def test_later_tries_are_forecast_as_they_bill_though_failures_run_up_large_bills(self):
        history = []
        for number in range(300):
            passed = number % 2
            results = [("cheap", passed, 0.05 if passed else 0.2), ("dear", 1, 1 + number % 5)]
            for name, score, cost in results[: 2 - passed]:
                history.append(Observation(name, "code", score, cost=cost, task_id=f"t{number}"))
        self.assertAlmostEqual(dear_after(observed(history), 0, 0.2).cost, 3, delta=0.15)

    def test_tries_may_come_in_separate_calls_and_across_a_restore(self):
        history = list(steps(200, 0.6))
        first = [results["cheap"] for results in history]
        second = [results["dear"] for results in history if not results["cheap"].score]
        router = fleet()
        router.restore_state(observed(first).export_state())
        router.observe(second)
        at_once = observed(first + second).trust("dear").mean
        self.assertAlmostEqual(router.trust("dear").mean, at_once, delta=0.02)
        self.assertGreater(router.trust("dear").mean, mean_score(second, "dear") + 0.1)

    def test_a_history_of_everyone_on_everything_is_taken_as_it_stands(self):
        for correlation in (0, 0.6, 0.9):
            history = [each for results in steps(400, correlation) for each in results.values()]
            by_agent = sorted(history, key=lambda each: each.agent_id)
            for router in map(observed, (history, history[::-1], by_agent)):
                for name in RATES:
                    real = mean_score(history, name)
                    self.assertAlmostEqual(router.trust(name).mean, real, delta=0.015)

    def test_trials_teach_their_mean_when_agents_take_turns_and_each_is_observed_alone(self):
        for seed in range(3):
            rng, router = random.Random(seed), fleet()
            rows = [
                Observation(name, "code", rng.random() < chance, task_id=f"t{number}")
                for number, chance in enumerate(rng.choices((0.1, 0.9), k=120))
                for _ in range(6)
                for name in RATES
            ]
            for row in rows:
                router.observe(row)
            for name in RATES:
                self.assertAlmostEqual(router.trust(name).mean, mean_score(rows, name), delta=0.03)

    def test_a_suite_that_is_run_again_and_again_shows_an_agent_that_has_broken(self):
        router = fleet()
        for number in range(330):
            for name in RATES:
                passes = name != "cheap" or number < 300
                router.observe(Observation(name, "code", passes, task_id=f"t{number % 20}"))
        self.assertLess(router.trust("cheap").mean, 0.2)

    def test_trials_of_one_task_teach_their_mean_in_any_order_and_any_number_of_calls(self):
        for seed, odds in enumerate([(0.1, 0.9), (0.02, 0.2), (0.5, 1)]):
            rng = random.Random(seed)
            rows = [
                Observation("cheap", "code", rng.random() < chance, task_id=f"t{number}")
                for number, chance in enumerate(rng.choices(odds, k=150))
                for _ in range(6)
            ]
            one_by_one = fleet()
            for row in rows:
                one_by_one.observe(row)
            orders = rows, rng.sample(rows, len(rows)), sorted(rows, key=lambda r: r.task_id)
            for router in (one_by_one, *map(observed, orders)):
                real = mean_score(rows, "cheap")
                self.assertAlmostEqual(router.trust("cheap").mean, real, delta=0.02)
