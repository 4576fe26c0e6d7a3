"""Little-known agents get tried, and proven ones come back after a bad spell."""

import itertools
import random
import unittest

from sprix_sage import (
    Completed,
    ExecutionState,
    Observation,
    Requirement,
    SAGERouter,
    Task,
    TaskRun,
)

from .cases import coder, one_step
from .tiers import second_tier, sized


class Market:
    """Agents at one price, whose real `rates` a test may change."""

    def __init__(self, rates, record, graded=True, tries=1, seed=0):
        self.rates, self._graded, self._tries = dict(rates), graded, tries
        self._rng, self._numbers = random.Random(seed), itertools.count()
        self.router = SAGERouter([coder(name, rate) for name, rate in rates.items()])
        self.router.observe(
            Observation(name, "code", self._score(name), cost=1, latency_ms=1000)
            for _ in range(record)
            for name in rates
        )

    def _score(self, name):
        if self._graded:
            return min(max(self._rng.gauss(self.rates[name], 0.05), 0), 1)
        return self._rng.random() < self.rates[name]

    def join(self, name, claim, rate):
        self.rates[name] = rate
        self.router.upsert_agent(coder(name, claim))

    def first_choice(self):
        task = one_step(task_id=f"t{next(self._numbers)}")
        if self._tries == 1:
            decision = self.router.route(task)
            self.router.record_outcome(decision, self._score(decision.agents[0]))
            return decision.agents[0]
        run, tried = TaskRun(self.router, task, accept_score=0.5, max_attempts=self._tries), []
        while starts := run.advance(1000 * len(tried)):
            tried.append(starts[0].agent_id)
            ending = Completed(starts[0].attempt_id, self._score(tried[-1]), cost=1)
            run.report(ending, 1000 * len(tried))
        return tried[0]

    def wins(self, name, count):
        return [self.first_choice() for _ in range(count)].count(name)

    def tasks_until_it_leads(self, name, most):
        """Until it has had 16 of the last 20, or else infinity."""
        won = []
        while sum(won[-20:]) < 16:
            if len(won) == most:
                return float("inf")
            won.append(self.first_choice() == name)
        return len(won)


class Newcomers(unittest.TestCase):
    def test_a_better_one_is_found_though_it_claims_no_more(self):
        for graded in (True, False):
            market = Market({"old": 0.75}, 500, graded)
            market.join("new", 0.75, 0.95)
            self.assertLess(market.tasks_until_it_leads("new", 300), 300)

    def test_also_in_a_roster_far_longer_than_the_shortlist(self):
        market = Market({f"old{n}": 0.8 for n in range(40)}, 30)
        market.join("new", 0.75, 0.95)
        self.assertLess(market.tasks_until_it_leads("new", 200), 200)

    def test_trying_an_over_claimer_costs_few_tasks(self):
        for graded in (True, False):
            market = Market({"old": 0.85}, 300, graded)
            market.join("liar", 1, 0.2)
            self.assertIn(market.wins("liar", 300), range(1, 16))

    def test_a_trial_is_named_and_its_forecast_is_not_inflated(self):
        market = Market({"old": 0.8}, 500)
        market.join("new", 0.8, 0.8)
        decision, trust = market.router.route(one_step()), market.router.trust("new").mean
        self.assertIn("On trial, as it may be better than is known: new.", decision.explanation)
        self.assertAlmostEqual(decision.success_probability, trust)
        self.assertGreater(decision.terms["optimism"], 0)
        self.assertEqual((decision.propensity, decision), (1, market.router.route(one_step())))

    def test_optimism_never_values_one_above_certain_success(self):
        for record, claim, retries in itertools.product((20, 2000), (0.5, 1), (0, 2)):
            market = Market({"perfect": 1}, record, graded=False)
            market.join("new", claim, 1)
            state = ExecutionState(retries_left=retries)
            trace = market.router.route_with_trace(one_step(value=100), state=state)
            self.assertLess(max(plan.utility for plan in trace.alternatives), 100)

    def test_results_that_nobody_scores_start_no_trial(self):
        router = SAGERouter([coder("able", 0.9), coder("weak", 0.7)])
        router.observe([Observation("able", "code", None, cost=1, latency_ms=1000)] * 1000)
        decision = router.route(one_step())
        self.assertEqual((decision.agents, decision.terms["optimism"]), (("able",), 0))

    def test_none_is_tried_against_a_permission(self):
        router = Market({"old": 0.5}, 500).router
        router.upsert_agent(coder("old", 0.5, permissions=["prod"]))
        router.upsert_agent(coder("new", 1))
        self.assertEqual(router.route(one_step(required_permissions=["prod"])).agents, ("old",))


class Return(unittest.TestCase):
    def markets(self, spell):
        """The best agent has just been repaired, after failing all it got of so many tasks."""
        for seed, (graded, tries) in enumerate(itertools.product((True, False), (1, 2))):
            market = Market({"best": 0.95, "other": 0.8}, 300, graded, tries, seed)
            market.rates["best"] = 0
            wasted = market.wins("best", spell)
            market.rates["best"] = 0.95
            yield market, wasted, {"graded": graded, "tries": tries, "spell": spell}

    def test_soon_after_a_short_spell(self):
        for spell in (3, 10, 30):
            for market, _, case in self.markets(spell):
                with self.subTest(**case):
                    self.assertLess(market.tasks_until_it_leads("best", 100), 100)

    @second_tier
    def test_within_500_tasks_of_a_long_one_in_which_it_was_seldom_tried(self):
        for market, wasted, case in self.markets(700):
            with self.subTest(**case):
                self.assertLess(wasted, 35)
                self.assertLess(market.tasks_until_it_leads("best", 500), 500)

    def test_even_if_it_was_given_every_task_of_the_spell(self):
        for graded, spell in itertools.product((True, False), (20, 2000)):
            with self.subTest(graded=graded, spell=spell):
                market = Market({"best": 0.95, "other": 0.8}, 300, graded)
                market.router.observe([Observation("best", "code", 0)] * spell)
                self.assertLess(market.tasks_until_it_leads("best", 500), 500)

    @second_tier
    def test_even_if_its_record_was_short_and_the_spell_too_short_to_prove_a_change(self):
        for passes, failures in itertools.product((11, 14, 30), range(4, 12)):
            with self.subTest(passes=passes, failures=failures):
                market = Market({"best": 1, "other": 0.8}, 0, graded=False)
                scores = {
                    "other": [1, 1, 0, 1, 1] * 40,
                    "best": [0] + [1] * passes + [0] * failures,
                }
                for name, own in scores.items():
                    market.router.observe([Observation(name, "code", score) for score in own])
                self.assertLess(market.tasks_until_it_leads("best", 500), 150)

    @second_tier
    def test_even_if_its_record_was_short_and_it_fell_only_part_of_the_way(self):
        for record, seed in itertools.product((12, 25), range(sized(2, 12))):
            with self.subTest(record=record, seed=seed):
                market = Market({"best": 0.95, "other": 0.8}, record, graded=False, seed=seed)
                market.wins("best", 10)
                market.rates["best"] = 0.4
                self.assertLess(market.wins("best", 700), 70)
                market.rates["best"] = 0.95
                self.assertLess(market.tasks_until_it_leads("best", 500), 500)

    def test_a_short_lapse_does_not_wipe_what_is_known_of_a_tag(self):
        task = Task("t", [Requirement("code", tags={"legacy"})])
        for failures in range(3, 8):
            router = SAGERouter([coder("a", 0.9)])
            for _ in range(6):
                router.observe(Observation("a", "code", 0, tags={"legacy"}))
                router.observe([Observation("a", "code", 1, tags={"new"})] * 4)
            scores = [0] * failures + [1] * 15
            router.observe([Observation("a", "code", score, tags={"new"}) for score in scores])
            self.assertLess(router.route(task).steps["code"].quality, 0.4, failures)

    def test_a_long_record_is_not_flattered_by_forgetting_its_bad_luck(self):
        router = SAGERouter([coder("a", 0.5)])
        scores = [0, 1] * 40 + ([0] * 14 + [1] * 14 + [0, 1] * 10) * 5
        router.observe([Observation("a", "code", score) for score in scores])
        self.assertAlmostEqual(router.route(one_step()).steps["code"].quality, 0.5, delta=0.03)
