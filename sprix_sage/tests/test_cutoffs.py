"""A run learns when to leave an attempt, from whole attempts and from those that it cut short."""

import random
import unittest
from dataclasses import replace

from sprix_sage import (
    Agent,
    Cancel,
    Completed,
    ExecutionState,
    Failed,
    Observation,
    Progress,
    Requirement,
    RouterWeights,
    RoutingTrace,
    SAGERouter,
    StepProgress,
    Task,
    TaskRun,
    replay,
)

from .cases import through_json

SLOW_MS = 12_000


def fleet(late_score=0.0, history=300, per_hour=540, ms=1.0, spare=True):
    """`main` is cheap and takes a second, but twelve in one case of five. `spare` takes two."""
    agents = [Agent("main", ["x"], 0.01, 1000 * ms), Agent("spare", ["x"], 1.2, 2000 * ms)]
    router = SAGERouter(agents[: 1 + spare], weights=RouterWeights.in_money(per_hour / ms))
    for number in range(history):
        score, took = (late_score, SLOW_MS) if number % 5 == 4 else (1, 1000)
        router.observe(Observation("main", "x", score, cost=0.01, latency_ms=took * ms))
    if spare:
        scores = [number % 10 > 0 for number in range(100)]
        router.observe(Observation("spare", "x", s, cost=1.2, latency_ms=2000 * ms) for s in scores)
    return router


def job():
    return Task("t", [Requirement("x")], value=10, context_transferability=0)


def begun(router, **options):
    run = TaskRun(router, job(), accept_score=0.5, **options)
    return run, run.advance(0)[0]


def play(router, is_slow, late_score):
    """One task, woken only when it asks. Returns whether `main` was cut short."""
    (run, start), ends_ms = begun(router), SLOW_MS if is_slow else 1000
    while start.agent_id == "main" and (now := run.wake_at_ms) < ends_ms:
        if actions := run.advance(now):
            run.report(Completed(actions[-1].attempt_id, 1, 1.2), now + 2000)
            return True
    if start.agent_id == "main":
        run.report(Completed(start.attempt_id, late_score if is_slow else 1, 0.01), ends_ms)
    else:
        run.report(Completed(start.attempt_id, 1, 1.2), 2000)
    return False


class Leaving(unittest.TestCase):
    def test_the_run_asks_to_be_woken_at_the_cut_off_and_moves_then(self):
        run, _ = begun(fleet())
        self.assertEqual(run.wake_at_ms, 1000)
        cancel, start = run.advance(1000)
        self.assertEqual((cancel.agent_id, start.agent_id), ("main", "spare"))

    def test_a_cut_off_is_kept_in_a_task_of_several_steps(self):
        router, dice = fleet(history=0), random.Random(0)
        for passes in (dice.random() < 0.8 for _ in range(300)):
            took = (1000 if passes else SLOW_MS) * dice.lognormvariate(0, 0.3)
            router.observe(Observation("main", "x", passes, cost=0.01, latency_ms=took))
        steps = [Requirement("x"), Requirement("y", skill="x", depends_on=["x"])]
        run = TaskRun(router, Task("t", steps, value=20), accept_score=0.5)
        run.advance(0)
        cancel, start = run.advance(run.wake_at_ms)
        self.assertEqual((cancel.agent_id, start.agent_id), ("main", "spare"))

    def test_the_unit_of_time_changes_nothing(self):
        self.assertAlmostEqual(begun(fleet(ms=1e-3))[0].wake_at_ms, 1)

    def test_the_explanation_counts_the_attempts_that_got_so_far(self):
        records = []
        run, _ = begun(fleet(), log=records.append)
        run.advance(4000)
        said = [r["decision"]["explanation"] for r in records if r["kind"] == "decision"]
        self.assertIn("Cut-off, as later results seldom pay: main after 1 s.", said[0])
        self.assertIn("After 4 s, 0 of 60 attempts like this one have passed.", said[1])

    def test_an_agent_whose_slow_attempts_pass_is_left_to_finish(self):
        self.assertFalse(play(fleet(late_score=1), True, 1))

    def test_a_flat_price_and_free_time_leave_nothing_to_save(self):
        run, _ = begun(fleet(per_hour=0))
        self.assertGreater(run.wake_at_ms, SLOW_MS)

    def test_a_last_attempt_is_given_up_when_waiting_would_lose_money(self):
        run, _ = begun(fleet(spare=False), max_attempts=1)
        (cancel,) = run.advance(run.wake_at_ms)
        self.assertIsInstance(cancel, Cancel)
        self.assertEqual(run.status, "blocked")

    def test_spending_foretells_as_time_does(self):
        router = SAGERouter(
            [Agent("main", ["x"], 0.3), Agent("spare", {"x": 0.9}, 3)],
            weights=RouterWeights.in_money(),
        )
        results = [(0, 5) if number % 10 == 9 else (1, 0.1) for number in range(300)]
        router.observe(Observation("main", "x", score, cost=cost) for score, cost in results)
        run, start = begun(router)
        run.report(Progress(start.attempt_id, cost=1), 10)
        self.assertEqual([action.agent_id for action in run.advance(10)], ["main", "spare"])

    def test_a_longer_step_has_a_later_cut_off(self):
        agents = [Agent("main", ["x"], 0.01), Agent("spare", {"x": 0.9}, 3, 2000)]
        router = SAGERouter(agents, weights=RouterWeights.in_money(100))
        for number in range(600):
            size, is_slow = (1, 20)[number % 2], number % 10 > 7
            took = size * (3000 if is_slow else 1000)
            router.observe(Observation("main", "x", not is_slow, latency_ms=took, size=size))
        task = Task("t", [Requirement("x", size=20)], value=10)
        run = TaskRun(router, task, accept_score=0.5)
        run.advance(0)
        self.assertTrue(20_000 <= run.wake_at_ms < 50_000, run.wake_at_ms)

    def test_lengths_that_foretell_nothing_set_no_cut_off(self):
        found = 0
        for seed in range(20):
            dice, router = random.Random(seed), fleet(history=0)
            results = [(dice.random() < 0.8, dice.expovariate(1e-3)) for _ in range(100)]
            router.observe(Observation("main", "x", s, latency_ms=took) for s, took in results)
            step = router.route(job(), state=ExecutionState(max_attempts=3)).steps["x"]
            found += step.cutoff_ms is not None
        self.assertLessEqual(found, 1)

    def test_a_trace_of_a_cut_off_replays(self):
        late = {"x": StepProgress(None, elapsed_ms=4000)}
        state = ExecutionState(
            active_assignments={"x": "main"}, inflight=late, retries_left=1, max_attempts=2
        )
        trace = fleet().route_with_trace(job(), state=state)
        self.assertEqual(trace.selected.assignments["x"], "spare")
        self.assertEqual(
            replay(RoutingTrace.from_dict(through_json(trace.to_dict()))), trace.selected
        )


class Learning(unittest.TestCase):
    def played(self, router, late_score, tasks):
        """Whether each slow attempt was cut short, where one attempt in five is slow."""
        return [play(router, n % 5 == 4, late_score) for n in range(5 * tasks)][4::5]

    def test_cut_offs_leave_trust_and_the_time_of_a_whole_attempt_as_they_were(self):
        router = fleet()
        self.played(router, 0, 60)
        self.assertAlmostEqual(router.trust("main").mean, 0.8, delta=0.03)
        self.assertAlmostEqual(router.evaluate(job(), {"x": "main"}).latency_ms, 3200, delta=400)

    def test_a_few_attempts_run_on(self):
        self.assertTrue(1 <= self.played(fleet(), 0, 60).count(False) <= 6)

    def test_a_cut_off_is_found_wrong_once_slow_attempts_pass(self):
        self.assertNotIn(True, self.played(fleet(), 1, 60)[25:])

    def test_with_no_history_a_cut_off_is_learned_while_running(self):
        self.assertGreater(self.played(fleet(history=0), 0, 50)[30:].count(True), 15)

    def test_with_no_history_slow_attempts_that_pass_are_soon_left_alone(self):
        self.assertNotIn(True, self.played(fleet(history=0), 1, 40)[15:])

    def test_a_snapshot_keeps_the_table(self):
        router, restored = fleet(), fleet(history=0)
        self.played(router, 0, 5)
        restored.restore_state(through_json(router.export_state()))
        self.assertEqual(self.played(restored, 0, 25), self.played(router, 0, 25))


class Losses(unittest.TestCase):
    def first_choices(self, flaky, is_lost, tasks=120, value=10, **options):
        router = SAGERouter([flaky, Agent("sound", ["x"], 1)], weights=RouterWeights.in_money())
        router.observe(Observation(a, "x", 0.9) for a in ("flaky", "sound") for _ in range(100))
        firsts, calls = [], 0
        for _ in range(tasks):
            run, tried = TaskRun(router, replace(job(), value=value), **options), []
            while actions := run.advance(0):
                (start,) = actions
                tried.append(start.agent_id)
                calls += start.agent_id == "flaky"
                if start.agent_id == "flaky" and is_lost(calls):
                    run.report(Failed(start.attempt_id, "crashed", cause="lost"), 0)
                else:
                    run.report(Completed(start.attempt_id, 0.9), 0)
            firsts.append(tried[0])
        return firsts

    def test_a_cheap_agent_that_now_and_then_crashes_stays_first(self):
        firsts = self.first_choices(Agent("flaky", ["x"], 0.1), lambda call: call % 5 == 0)
        self.assertGreater(firsts.count("flaky"), 110)

    def test_an_agent_that_always_crashes_is_not_first_though_it_is_free(self):
        for value, tries in ((10, 3), (1.3, 3), (2, 4), (3, 5)):
            with self.subTest(value=value, tries=tries):
                flaky = Agent("flaky", ["x"], 0)
                firsts = self.first_choices(flaky, lambda _: True, value=value, max_attempts=tries)
                self.assertLess(firsts[20:].count("flaky"), 8)
