"""What is learned of each kind of step within a skill, by tag and by size, and its limits."""

import json
import random
import unittest

from sprix_sage import (
    Agent,
    ExecutionOutcome,
    Observation,
    Requirement,
    RouterWeights,
    SAGERouter,
    Task,
)

from .tiers import second_tier


def work(**kind):
    return Task("t", [Requirement("code", **kind)], value=5)


def lone(observations):
    router = SAGERouter([Agent("a", ["code"])])
    router.observe(observations)
    return router


def result(score=1, **fields):
    return Observation("a", "code", score, **fields)


def quality(router, **kind):
    return router.route(work(**kind)).steps["code"].quality


class Learning(unittest.TestCase):
    @second_tier
    def test_from_a_cold_start_each_kind_finds_its_agent_and_its_price(self):
        kinds = ({"size": 1}, {"size": 200}), ({}, {"tags": ["scan"]})
        for seed, (easy, hard) in enumerate(kinds):
            rng, late = random.Random(seed), {False: [], True: []}
            agents = [Agent(name, ["code"]) for name in ("small", "large")]
            router = SAGERouter(agents, weights=RouterWeights.in_money())
            for number in range(500):
                is_hard = rng.random() < 0.5
                decision = router.route(work(**hard if is_hard else easy))
                is_small = decision.agents == ("small",)
                cost = (0.01 if is_small else 0.6) + 0.2 * is_hard
                passed = rng.random() < (0.25 if is_small and is_hard else 0.92)
                router.record_outcome(decision, ExecutionOutcome(passed, actual_cost=cost))
                if number >= 300:
                    late[is_hard].append(is_small != is_hard)
            for is_hard, was_right in late.items():
                with self.subTest(hard=hard, is_hard=is_hard):
                    self.assertGreater(sum(was_right) / len(was_right), 0.8)

    def test_a_tag_has_its_own_quality_cost_and_time(self):
        scan = result(0.2, cost=5, latency_ms=9000, tags=["scan"])
        router = lone([scan, result(cost=1, latency_ms=1000, tags=["text"])] * 60)
        for tag, score, cost, latency_ms in (("scan", 0.2, 5, 9000), ("text", 1, 1, 1000)):
            decision = router.route(work(tags=[tag]))
            self.assertAlmostEqual(decision.steps["code"].quality, score, delta=0.05)
            self.assertAlmostEqual(decision.cost, cost, delta=0.1)
            self.assertAlmostEqual(decision.latency_ms, latency_ms, delta=200)

    def test_an_unknown_tag_says_nothing_and_one_result_says_little(self):
        router = lone([result(0.9)] * 50 + [result(0, tags=["rare"])])
        self.assertAlmostEqual(quality(router, tags=["new"]), quality(router))
        self.assertTrue(0.6 < quality(router, tags=["rare"]) < quality(router))

    def test_cost_follows_size_between_and_beyond_the_sizes_seen(self):
        router = lone([result(cost=1 + size / 10, size=size) for size in (10, 100)] * 20)
        for size in (0, 10, 40, 100, 1000):
            self.assertAlmostEqual(router.route(work(size=size)).cost, 1 + size / 10)

    def test_beyond_them_it_neither_falls_nor_outruns_the_size(self):
        for at_100, at_1000 in ((0.5, 0.5), (90, 900)):
            router = lone([result(cost=1, size=10), result(cost=at_100, size=100)] * 20)
            self.assertAlmostEqual(router.route(work(size=1000)).cost, at_1000)


class Limits(unittest.TestCase):
    def assert_bounded(self, result_number, settled):
        router = lone(map(result_number, range(settled)))
        before = len(json.dumps(router.export_state()))
        router.observe(map(result_number, range(settled, 3 * settled)))
        self.assertLess(len(json.dumps(router.export_state())), 1.1 * before)

    def test_a_tag_for_each_task_does_not_grow_the_state(self):
        self.assert_bounded(lambda n: result(cost=1, tags=[f"a{n:04}", f"b{n:04}"]), 100)

    def test_nor_does_a_size_for_each(self):
        self.assert_bounded(lambda n: result(cost=1, size=2.0 ** (n - 45)), 30)

    def test_nor_does_an_id_for_each(self):
        self.assert_bounded(lambda n: result(task_id=f"t{n}"), 1000)

    def test_a_tag_in_real_use_outlasts_a_flood_of_single_ones(self):
        router = lone([result(0.1, tags=["scan"]), result(), result(), result()] * 20)
        router.observe(result(0.8, tags=[f"t{n}"]) for n in range(300))
        self.assertLess(quality(router, tags=["scan"]), 0.3)

    def test_a_new_tag_is_still_learned_when_the_limit_has_been_reached(self):
        router = lone(result(tags=[f"t{n}"]) for n in range(100))
        for n in range(100, 130):
            router.observe([result(0.1, tags=["scan"]), result(tags=[f"t{n}"]), result(), result()])
        self.assertLess(quality(router, tags=["scan"]), 0.3)
