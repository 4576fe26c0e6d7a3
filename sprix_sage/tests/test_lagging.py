"""An attempt that has outlasted its agent's good results is not waited for, if time has a price."""

import random
import unittest
from itertools import pairwise

from sprix_sage import (
    Agent,
    Completed,
    ExecutionState,
    InputError,
    Observation,
    RouterWeights,
    RoutingTrace,
    SAGERouter,
    StepProgress,
    TaskRun,
    replay,
)

from .cases import one_step, through_json
from .runs import Clock, agents_started, restored

AGENTS = [Agent("cheap", {"code": 0.7}, 0.01, 6500), Agent("dear", {"code": 0.9}, 3, 2000)]
TASK = one_step(value=20)


def in_turns(rng):
    """Half of its tries succeed within five seconds, and the rest give up after ten."""
    return (1, rng.uniform(1000, 5000)) if rng.random() < 0.5 else (0, 10_000)


def at_random(rng):
    return in_turns(rng)[0], in_turns(rng)[1]


def fleet(tries=in_turns, per_hour=1000, seed=0):
    router = SAGERouter(AGENTS, weights=RouterWeights.in_money(per_hour))
    rng = random.Random(seed)
    for _ in range(200):
        score, took_ms = tries(rng)
        router.observe(Observation("cheap", "code", score, cost=0.01, latency_ms=took_ms))
        router.observe(Observation("dear", "code", rng.random() < 0.9, cost=3, latency_ms=2000))
    return router


def after(elapsed_ms, fraction=None):
    return ExecutionState(
        active_assignments={"code": "cheap"},
        inflight={"code": StepProgress(fraction, elapsed_ms=elapsed_ms)},
        retries_left=1,
    )


def staying(router, *progress):
    return router.evaluate(TASK, {"code": "cheap"}, state=after(*progress))


def play(router, count, **options):
    rng, runs = random.Random(1), []

    def agents(start, now_ms):
        score, took_ms = in_turns(rng) if start.agent_id == "cheap" else (rng.random() < 0.9, 2000)
        return [(took_ms, Completed(start.attempt_id, score))]

    clock = Clock(agents)
    for number in range(count):
        runs.append(TaskRun(router, one_step(task_id=f"t{number}", value=20), **options))
        clock.play(runs[-1], until_ms=clock.now_ms + 60_000)
    return runs


class Forecast(unittest.TestCase):
    def test_it_is_what_became_of_attempts_that_ran_as_long(self):
        early, late = staying(fleet(), 500), staying(fleet(), 7000)
        self.assertAlmostEqual(early.success_probability, 0.5, delta=0.1)
        self.assertLess(late.success_probability, 0.05)
        self.assertAlmostEqual(late.latency_ms, 3000, delta=1000)
        self.assertIn(
            "Lagging, as attempts this long have mostly gone badly: cheap", late.explanation
        )
        self.assertNotIn("Lagging", early.explanation)

    def test_nothing_lags_where_time_says_nothing_of_the_score(self):
        for seed in range(10):
            router = fleet(at_random, seed=seed)
            for elapsed_ms in range(1000, 9000, 1000):
                self.assertNotIn("Lagging", staying(router, elapsed_ms).explanation)

    def test_an_attempt_that_reports_progress_is_judged_by_that(self):
        self.assertNotIn("Lagging", staying(fleet(), 7000, 0.9).explanation)

    def test_large_steps_that_fail_do_not_make_small_ones_lag(self):
        router, rng = SAGERouter(AGENTS), random.Random(0)
        for _ in range(200):
            for size, score in ((1, 1), (10, 0)):
                took_ms = size * rng.uniform(500, 1500)
                router.observe(Observation("cheap", "code", score, latency_ms=took_ms, size=size))
        small = TASK.from_dict(TASK.to_dict() | {"requirements": [{"name": "code", "size": 1}]})
        decision = router.evaluate(small, {"code": "cheap"}, state=after(1200))
        self.assertGreater(decision.success_probability, 0.8)

    def test_it_survives_a_snapshot_and_a_trace(self):
        router, again = fleet(), SAGERouter(AGENTS, weights=RouterWeights.in_money(1000))
        again.restore_state(through_json(router.export_state()))
        trace = again.route_with_trace(TASK, state=after(7000))
        self.assertEqual(trace.selected, router.route(TASK, state=after(7000)))
        self.assertEqual(
            replay(RoutingTrace.from_dict(through_json(trace.to_dict()))), trace.selected
        )

    def test_timings_are_bounded_however_times_vary(self):
        router, rng = SAGERouter(AGENTS), random.Random(0)
        times = [10 ** rng.uniform(-20, 20) * (n % 50 > 0) for n in range(3000)]
        router.observe([Observation("cheap", "code", 0.5, latency_ms=ms) for ms in times])
        snapshot = through_json(router.export_state())
        rungs = snapshot["records"]["cheap"]["skills"]["code"]["timings"]["rungs"]
        self.assertLessEqual(len(rungs), 49)
        self.assertLess(sum(rung["weight"] for rung in rungs), 1002)
        self.assertTrue(all(a["height"] > b["height"] for a, b in pairwise(rungs)))
        rungs[0]["height"] = 1e9
        self.assertRaisesRegex(InputError, "height", router.restore_state, snapshot)


class Moving(unittest.TestCase):
    def test_it_is_moved_only_if_waiting_costs_something(self):
        for per_hour, agent_id in ((1000, "dear"), (0, "cheap")):
            decision = fleet(per_hour=per_hour).route(TASK, state=after(7000))
            self.assertEqual(decision.assignments["code"], agent_id)

    def test_a_run_looks_before_the_forecast_is_up_and_the_move_uses_the_retry(self):
        router, records = fleet(), []
        run = TaskRun(router, TASK, accept_score=0.5, max_attempts=2)
        self.assertEqual(agents_started(run.advance(0)), ["cheap"])
        run = restored(router, run, log=records.append)
        while not (actions := run.advance(now_ms := run.wake_at_ms)):
            pass
        self.assertEqual(agents_started(actions), ["dear"])
        self.assertLess(now_ms, 6500)
        self.assertEqual([r["ending"] for r in records if r["kind"] == "cancel"], ["lagging"])
        run.report(Completed(actions[-1].attempt_id, 0), now_ms + 2000)
        self.assertEqual((run.advance(now_ms + 2000), run.status), ((), "blocked"))

    def test_ending_its_failures_early_does_not_flatter_an_agent(self):
        router = fleet()
        runs = play(router, 400, accept_score=0.5, max_attempts=2)
        self.assertLess(sum(run.state.elapsed_ms > 10_000 for run in runs), 40)
        step = router.evaluate(TASK, {"code": "cheap"}).steps["code"]
        self.assertAlmostEqual(step.quality, 0.5, delta=0.07)
        self.assertAlmostEqual(step.latency_ms, 6500, delta=1200)
