import random
import unittest
from itertools import pairwise

from sprix_sage import Agent, Observation, SAGERouter

from .cases import coder, one_step
from .tiers import second_tier, sized


def results(agent_id, scores, skill="code", **fields):
    return [Observation(agent_id, skill, score, **fields) for score in scores]


def passes(rng, rate, count):
    return [rng.random() < rate for _ in range(count)]


def play(router, rng, rates, count):
    """Route tasks one by one to agents with these true rates, and list who got each."""
    winners = []
    for _ in range(count):
        (winner,) = router.route(one_step()).agents
        router.observe(results(winner, passes(rng, rates[winner], 1)))
        winners.append(winner)
    return winners


class Trust(unittest.TestCase):
    def test_it_starts_at_the_claim_less_a_discount_for_high_ones(self):
        router = SAGERouter([coder("bold", 1.0), coder("modest", 0.3)])
        self.assertAlmostEqual(router.trust("bold", "code").mean, 0.9)
        self.assertAlmostEqual(router.trust("modest").mean, 0.3)

    def test_evidence_overrules_any_claim_and_narrows_the_belief(self):
        for claim, truth in ((1.0, 0.2), (0.0, 0.9)):
            router = SAGERouter([coder("a", claim)])
            before = router.trust("a", "code")
            router.observe(results("a", [truth] * 60))
            self.assertAlmostEqual(router.trust("a", "code").mean, truth, delta=0.04)
            self.assertLess(router.trust("a").uncertainty, max(before.uncertainty / 2, 0.05))

    def test_other_skills_move_an_untried_one_part_of_the_way(self):
        router = SAGERouter([Agent("a", {"code": 0.5, "test": 0.5}, 1, 1)])
        router.observe(results("a", [0.1] * 30))
        self.assertTrue(0.15 < router.trust("a", "test").mean < 0.4)

    def test_skills_are_kept_apart_once_an_agent_proves_specialised(self):
        def on_another(gap):
            router = SAGERouter([Agent("a", dict.fromkeys("uvwxyz", 0.5))])
            for skill, lean in zip("uvwx", (gap, -gap) * 2):
                router.observe(results("a", [0.5 + lean] * 20, skill))
            return router.trust("a", "z").uncertainty

        self.assertGreater(on_another(0.4), 1.5 * on_another(0.0))

    def test_the_order_of_results_is_no_matter(self):
        rng = random.Random(5)
        agents = [Agent(f"a{i}", {"x": rng.random(), "y": 0.8}, 2.0**i) for i in range(5)]
        rows = [
            Observation(agent.agent_id, rng.choice("xy"), rng.random(), cost=agent.cost)
            for agent in rng.choices(agents, k=60)
        ]
        in_order, shuffled = SAGERouter(agents), SAGERouter(agents)
        in_order.observe(rows)
        for row in rng.sample(rows, len(rows)):
            shuffled.observe(row)
        for agent_id in in_order.agents:
            self.assertAlmostEqual(in_order.trust(agent_id).mean, shuffled.trust(agent_id).mean)

    def test_a_dear_stranger_starts_ahead_of_a_cheap_one_until_the_fleet_shows_otherwise(self):
        def lead_of_the_dear(known):
            strangers = [coder("cheap", 0.7, 0.3), coder("dear", 0.7, 3)]
            router = SAGERouter([*strangers, *(coder(f"a{i}", 0.7, p) for i, (p, _) in known)])
            for i, (price, score) in known:
                router.observe(results(f"a{i}", [score] * 30, cost=price))
            return router.trust("dear").mean - router.trust("cheap").mean

        self.assertEqual(lead_of_the_dear([]), 0)
        self.assertGreater(lead_of_the_dear([(0, (1, 0.66))]), 0.1)
        self.assertLess(lead_of_the_dear([*enumerate([(0.1, 0.9), (10, 0.3)] * 4)]), -0.1)

    def test_a_clean_record_has_no_ceiling_and_a_hopeless_one_no_floor(self):
        router = SAGERouter([coder(name, 0.9) for name in ("clean", "good", "hopeless")])
        for name, scores in (("clean", [1]), ("good", [0] + [1] * 49), ("hopeless", [0])):
            router.observe(results(name, scores * (1500 // len(scores))))
        for name, real in (("clean", 1), ("good", 0.98), ("hopeless", 0)):
            decision = router.evaluate(one_step(), {"code": name})
            self.assertAlmostEqual(decision.success_probability, real, delta=0.004)

    def test_a_fleet_of_liars_leaves_a_newcomer_some_trust_and_each_agent_counts_once(self):
        def newcomer(agents, each):
            router = SAGERouter([coder("new", 0.5), *(coder(f"a{i}", 1) for i in range(agents))])
            router.observe([o for i in range(agents) for o in results(f"a{i}", [0.1] * each)])
            return router.trust("new", "code").mean

        self.assertTrue(0.15 < newcomer(20, 10) < newcomer(1, 200) < 0.5)

    def test_a_failed_retry_counts_for_less_and_a_good_one_is_still_good(self):
        def after(scores, retry):
            router = SAGERouter([coder("a", 0.5)])
            router.observe(results("a", scores, retry=retry))
            return router.trust("a", "code").mean

        self.assertTrue(after([0], retry=False) < after([0], retry=True) < 0.5)
        self.assertGreater(after([0.5] * 20, retry=True), 0.55)
        self.assertLess(after([1] * 500, retry=True), 1)


class Change(unittest.TestCase):
    def test_a_fall_is_noticed_however_long_the_good_record(self):
        for seed in range(10):
            rng, router = random.Random(seed), SAGERouter([coder("a", 0.95)])
            router.observe(results("a", passes(rng, 0.95, 500) + passes(rng, 0.2, 15)))
            self.assertLess(router.trust("a", "code").mean, 0.55)

    def test_so_is_a_rise(self):
        router = SAGERouter([coder("a", 0.5)])
        router.observe(results("a", [0.1] * 300 + [0.95] * 15))
        self.assertGreater(router.trust("a", "code").mean, 0.8)

    def test_a_steady_agent_keeps_its_evidence(self):
        kept = 0
        for seed in range(20):
            router = SAGERouter([coder("a", 0.7)])
            router.observe(results("a", passes(random.Random(seed), 0.7, 300)))
            kept += router.trust("a", "code").uncertainty < 0.03
        self.assertGreaterEqual(kept, 16)

    def test_a_steady_agent_raises_no_alarm(self):
        for seed in range(sized(1, 10)):
            router = SAGERouter([coder("a", 0.8)])
            for number, score in enumerate(passes(random.Random(seed), 0.8, 2000)):
                router.observe(Observation("a", "code", score))
                self.assertTrue(number < 200 or router.trust("a").mean > 0.6, (seed, number))

    def test_a_slow_drift_shows_however_long_the_record(self):
        rng, router = random.Random(0), SAGERouter([coder("a", 0.9)])
        router.observe(results("a", passes(rng, 0.9, 10_000) + passes(rng, 0.78, 2_000)))
        self.assertAlmostEqual(router.trust("a").mean, 0.78, delta=0.04)

    def test_a_repaired_agent_returns(self):
        rng, router = random.Random(0), SAGERouter([coder("a", 0.95), coder("b", 0.7)])
        self.assertLess(play(router, rng, {"a": 0.1, "b": 0.7}, 60).count("a"), 15)
        self.assertGreater(play(router, rng, {"a": 0.98, "b": 0.7}, 500)[-100:].count("a"), 90)

    @second_tier
    def test_an_agent_that_keeps_failing_waits_longer_each_time(self):
        router = SAGERouter([coder("a", 0.95), coder("b", 0.7)])
        turns = []
        for turn in range(1500):
            (winner,) = router.route(one_step()).agents
            router.observe(results(winner, [0.0 if winner == "a" else 0.7]))
            turns += [turn] * (winner == "a")
        waits = [later - turn for turn, later in pairwise(turns) if later - turn > 1]
        self.assertGreaterEqual(len(waits), 3)
        self.assertTrue(all(later > 0.95 * wait for wait, later in pairwise(waits)))
        self.assertGreater(waits[-1], 3 * waits[0])

    def test_a_history_sorted_by_agent_does_not_fade_while_it_loads(self):
        router = SAGERouter([coder("a", 0.9), coder("b", 0.9)])
        router.observe(results("a", [0.1] * 20) + results("b", [0.9] * 1000))
        self.assertLess(router.trust("a", "code").mean, 0.2)


class Roster(unittest.TestCase):
    def test_neither_a_new_claim_nor_leaving_wipes_a_record(self):
        router = SAGERouter([coder("a", 0.9), coder("b", 0.5)])
        router.observe(results("a", [0.1] * 30))
        router.upsert_agent(coder("a", 1.0))
        before = router.trust("a", "code")
        self.assertLess(before.mean, 0.2)
        router.remove_agent("a")
        self.assertEqual(router.route_with_trace(one_step()).eligible_agents, ("b",))
        router.upsert_agent(coder("a", 1.0))
        self.assertEqual(router.trust("a", "code"), before)

    @second_tier
    def test_churn_does_not_grow_the_state_without_bound(self):
        router = SAGERouter([])
        for index in range(10_020):
            router.upsert_agent(coder(f"a{index}", 0.5))
            router.observe(results(f"a{index}", [1]))
            router.remove_agent(f"a{index}")
        self.assertEqual(len(router.export_state()["records"]), 10_000)
