"""What an attempt has used so far shapes the forecast of what is left."""

import itertools
import random
import unittest

from sprix_sage import (
    ExecutionState,
    Failed,
    Observation,
    RouterWeights,
    SAGERouter,
    StepProgress,
    TaskRun,
)

from .cases import coder, one_step


def pair(spread=None):
    """Two equal agents that quote 1 and 1,000 ms, with bills of this log deviation or none."""
    router, rng = SAGERouter([coder("a", 0.8), coder("b", 0.8)], "a"), random.Random(0)
    for name in "ab" * 100 * (spread is not None):
        cost, seconds = (rng.lognormvariate(-(spread**2) / 2, spread) for _ in range(2))
        router.observe(Observation(name, "code", 0.8, cost=cost, latency_ms=1000 * seconds))
    return router


def under_way(fraction, **used):
    progress = StepProgress(fraction, **used)
    return ExecutionState(active_assignments={"code": "a"}, inflight={"code": progress})


def staying(router, fraction, **used):
    return router.evaluate(one_step(), {"code": "a"}, state=under_way(fraction, **used))


class Forecast(unittest.TestCase):
    def test_an_attempt_on_pace_has_the_rest_of_its_forecast_left(self):
        for spread, fraction in itertools.product((None, 0, 0.7), (0.25, 0.5, 0.9)):
            decision = staying(pair(spread), fraction, spent=fraction, elapsed_ms=1000 * fraction)
            self.assertAlmostEqual(decision.cost / (1 - fraction), 1, delta=0.25)
            self.assertAlmostEqual(decision.latency_ms / (1 - fraction), 1000, delta=250)

    def test_the_more_it_has_used_the_more_is_left(self):
        router = pair(0.7)
        for fraction, (field, unit, figure) in itertools.product(
            (None, 0.05, 0.5), (("spent", 1, "cost"), ("elapsed_ms", 1000, "latency_ms"))
        ):
            outlooks = [staying(router, fraction, **{field: unit * x}) for x in (2, 5, 20, 500)]
            for sooner, later in itertools.pairwise(outlooks):
                self.assertGreater(getattr(later, figure), getattr(sooner, figure))

    def test_lateness_that_has_never_foretold_failure_leaves_the_chance_as_it_was(self):
        early, late = (staying(pair(0.7), None, elapsed_ms=ms) for ms in (100, 5000))
        self.assertAlmostEqual(late.success_probability, early.success_probability)

    def test_money_and_time_are_paced_apart(self):
        decision = staying(pair(), 0.5, spent=5, elapsed_ms=500)
        self.assertGreater(decision.cost, 3)
        self.assertLess(decision.latency_ms, 600)

    def test_an_overdue_attempt_is_not_presumed_nearly_done(self):
        self.assertGreater(staying(pair(0.7), None, elapsed_ms=3000).latency_ms, 500)

    def test_a_delay_moves_work_only_where_time_counts(self):
        for per_hour, limits, moves in ((0, {}, 0), (9, {}, 1), (0, {"deadline_ms": 9000}, 1)):
            agents = [coder("a", 0.8), coder("b", 0.7)]
            router = SAGERouter(agents, weights=RouterWeights.in_money(per_hour))
            run = TaskRun(router, one_step(value=50, **limits))
            self.assertEqual(run.advance(0)[0].agent_id, "a")
            router.observe([Observation("b", "code", 1, cost=1, latency_ms=1000)] * 50)
            self.assertEqual(len(run.advance(2000)), 2 * moves)

    def test_no_probe_of_a_crashing_agent_breaks_off_sound_work(self):
        router = SAGERouter([coder("crashing", 0.99, 0.1)], weights=RouterWeights.in_money())
        for _ in range(3):
            run = TaskRun(router, one_step(value=50))
            run.report(Failed(run.advance(0)[0].attempt_id, "boom", cause="lost"), 10)
        router.upsert_agent(coder("a", 0.8))
        router.observe([Observation("a", "code", score) for score in (1, 0) * 20])
        self.assertEqual(router.route(one_step(value=50)).agents, ("crashing",))  # a probe is due
        self.assertEqual(router.route(one_step(value=50), state=under_way(None)).agents, ("a",))

    def test_a_runs_state_can_be_read_however_overdue_its_attempt(self):
        for quoted_ms, now_ms in itertools.product((0, 1e-300, 1, 1e30), (0, 1, 1e30)):
            run = TaskRun(SAGERouter([coder("a", 0.8, 1, quoted_ms)]), one_step())
            run.advance(0)
            run.advance(now_ms)
            self.assertIsNone(run.state.inflight["code"].fraction)

    def test_a_finished_attempt_has_nothing_left_however_long_it_took(self):
        decision = staying(pair(0.7), 1, spent=50, elapsed_ms=50_000)
        self.assertEqual(decision.latency_ms, 0)
        self.assertLess(decision.cost, 0.1)


class Moving(unittest.TestCase):
    def who(self, router, elapsed_ms, fraction=None, **task):
        state = under_way(fraction, elapsed_ms=elapsed_ms)
        return router.route(one_step(**task), state=state).assignments["code"]

    def test_twice_a_wide_forecast_means_little_and_twenty_times_means_much(self):
        router = pair(0.7)
        self.assertEqual([self.who(router, ms) for ms in (2000, 20_000)], ["a", "b"])

    def test_an_overrun_says_more_of_an_agent_whose_bills_are_exact(self):
        exact, wide = (staying(pair(spread), None, elapsed_ms=2000) for spread in (0, 0.7))
        self.assertGreater(exact.latency_ms, wide.latency_ms)

    def test_passing_a_mere_guess_moves_work_only_if_it_threatens_a_limit(self):
        router = pair()
        for elapsed_ms, fraction in itertools.product((5000, 100_000), (None, 0.1)):
            self.assertEqual(self.who(router, elapsed_ms, fraction), "a")
            self.assertEqual(self.who(router, elapsed_ms, fraction, deadline_ms=2000), "b")
