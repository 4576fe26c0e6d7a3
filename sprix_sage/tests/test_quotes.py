import itertools
import unittest

from sprix_sage import Agent, Bid, Completed, ExecutionOutcome, Observation, SAGERouter, TaskRun

from .cases import coder, one_step


def billed(*costs, quote=1.0):
    router = SAGERouter([coder("a", 0.8, cost=quote)])
    router.observe([Observation("a", "code", None, cost=cost) for cost in costs])
    return router.route(one_step()).cost


class Bills(unittest.TestCase):
    def test_a_quote_is_forecast_as_it_stands_and_its_risk_shrinks_as_it_is_proven(self):
        risks = []
        for count in (0, 5, 100):
            router = SAGERouter([coder("a", 0.8)])
            router.observe([Observation("a", "code", None, cost=1)] * count)
            decision = router.route(one_step(budget=1.15))
            self.assertAlmostEqual(decision.cost, 1)
            risks.append(-decision.terms["overrun"])
        self.assertTrue(risks[0] > risks[1] > risks[2] == 0)

    def test_ratios_have_no_cap_in_either_direction(self):
        for ratio in (0.2, 5, 1000):
            self.assertAlmostEqual(billed(*[ratio] * 30) / ratio, 1, delta=0.06)

    def test_one_wild_bill_among_honest_ones_is_cut_down_but_two_are_believed(self):
        self.assertLess(billed(*[1] * 10, 1e6), 1.5)
        self.assertLess(billed(1e6, *[1] * 10), 1.5)
        self.assertGreater(billed(*[1] * 10, 1e6, 1e6), 1e4)

    def test_a_lone_wild_bill_does_not_bar_an_agent_for_good(self):
        router, task = SAGERouter([coder("a", 0.9), coder("b", 0.5)]), one_step(budget=2)
        router.observe(Observation("a", "code", 0.9, cost=1e6))
        self.assertEqual(router.route(task).agents, ("b",))
        for _ in range(200):
            router.observe(Observation("b", "code", 0.5))
        self.assertEqual(router.route(task).agents, ("a",))

    def test_a_zero_quote_teaches_no_ratio(self):
        router = SAGERouter([coder("a", 0.8, cost=0)])
        router.observe(Observation("a", "code", None, cost=5))
        router.record_outcome(router.route(one_step()), ExecutionOutcome(1, actual_cost=5))
        self.assertAlmostEqual(router.route(one_step(), [Bid("a", "t", 1, 1)]).cost, 1)

    def test_a_result_with_no_score_teaches_time_by_skill_and_leaves_trust_alone(self):
        router = SAGERouter([Agent("a", {"code": 0.5, "test": 0.5}, 1, 1000)])
        before = router.trust("a")
        router.observe([Observation("a", "code", None, latency_ms=30, quoted_latency_ms=10)] * 30)
        router.observe([Observation("a", "test", None, latency_ms=1000)] * 30)
        self.assertAlmostEqual(router.route(one_step("code")).latency_ms, 3000, delta=100)
        self.assertAlmostEqual(router.route(one_step("test")).latency_ms, 1000, delta=50)
        self.assertEqual(router.trust("a"), before)

    def test_one_odd_bill_is_weighed_against_the_agents_bills_for_other_skills(self):
        skills, forecasts = ["code", "test", "docs", "lint"], []
        for others in ([], skills[1:]):
            router = SAGERouter([Agent("a", dict.fromkeys(skills, 0.5), 1, 1000)])
            router.observe([Observation("a", skill, None, cost=1) for skill in others * 12])
            router.observe([Observation("a", "code", None, cost=2)])
            forecasts.append(router.route(one_step()).cost)
        self.assertAlmostEqual(forecasts[0], 2.3 / 1.3)
        self.assertAlmostEqual(forecasts[1], 5.3 / 4.3)

    def test_a_bill_moves_the_price_of_other_skills_a_little_unless_it_is_wild(self):
        for bill, forecast in ((3, 6 / 4), (0.5, 3.5 / 4), (10, 10.3 / 1.3)):
            router = SAGERouter([Agent("a", ["code", "test"], 1)])
            router.observe([Observation("a", "test", None, cost=bill)])
            self.assertAlmostEqual(router.route(one_step()).cost, forecast)

    def test_many_bills_move_the_price_of_other_skills_most_of_the_way(self):
        router = SAGERouter([Agent("a", ["code", "test"], 1)])
        router.observe([Observation("a", "test", None, cost=3)] * 20)
        self.assertAlmostEqual(router.route(one_step()).cost, 3.3 / 1.3)

    def test_bills_that_are_revised_teach_their_final_price_however_late(self):
        for quote, first, lag in itertools.product((None, 1), (0, 1), (0, 5, 200)):
            router, unbilled = SAGERouter([Agent("a", ["code"], quote)]), []
            for n in range(100 + lag):
                if n < 100:
                    run = TaskRun(router, one_step())
                    run.report(Completed(run.advance(0)[0].attempt_id, cost=first), 900)
                    unbilled.append(run)
                if n >= lag:
                    unbilled[n - lag].report(Completed("t#1", cost=2), 999)
            # The last five revisions count as if of the latest bills, up to 5 / 30 too much.
            self.assertAlmostEqual(router.route(one_step()).cost, 2, delta=2 * 5 / 30)

    def test_so_do_bills_that_are_revised_twice(self):
        router = SAGERouter([coder("a", 0.8)])
        for _ in range(100):
            run = TaskRun(router, one_step())
            run.advance(0)
            for cost in (0, 1, 2):
                run.report(Completed("t#1", cost=cost), 900)
        self.assertAlmostEqual(router.route(one_step()).cost, 2, delta=0.05)

    def test_an_under_quoter_is_caught_by_its_first_bill(self):
        router = SAGERouter([coder("sly", 0.9, cost=0.5), coder("honest", 0.8)])
        decision = router.route(task := one_step(budget=1.5))
        router.record_outcome(decision, ExecutionOutcome(0.9, actual_cost=2.5))
        self.assertEqual((decision.agents, router.route(task).agents), (("sly",), ("honest",)))


class Confidence(unittest.TestCase):
    def lift(self, result_of, rounds=60):
        """How much more a bid at 0.9 is believed than one at 0.1, after some bids and results."""
        router = SAGERouter([coder("a", 0.5)])

        def route(confidence):
            return router.route(one_step(), [Bid("a", "t", 1, 1, confidence)])

        for confidence in (0.1, 0.9) * (rounds // 2):
            router.record_outcome(route(confidence), result_of(confidence))
        return route(0.9).coverage - route(0.1).coverage

    def test_it_counts_only_as_far_as_it_has_foretold_results(self):
        self.assertEqual(self.lift(lambda confidence: confidence, rounds=0), 0)
        self.assertGreater(self.lift(lambda confidence: confidence), 0.7)
        self.assertLess(self.lift(lambda confidence: 0.5), 0.05)
        self.assertEqual(self.lift(lambda confidence: 1 - confidence), 0)


class WildBills(unittest.TestCase):
    def test_one_fades_from_an_agents_other_skills_though_its_own_is_never_used_again(self):
        router = SAGERouter([Agent("a", {"code": 0.9, "rare": 0.9}, 1, 1000), coder("b", 0.5)])
        router.observe([Observation("a", "rare", 0.9, cost=1000)])
        self.assertEqual(router.route(one_step(budget=5)).agents, ("b",))
        for _ in range(2500):
            router.observe([Observation("b", "code", 0.5)])
        self.assertEqual(router.route(one_step(budget=5)).agents, ("a",))
