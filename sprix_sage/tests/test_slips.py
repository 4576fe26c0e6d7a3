"""A steady agent's poor draft is a wrong turn: no plan counts on it, and it may be redone."""

import random
import unittest

from sprix_sage import (
    BudgetPool,
    Cancel,
    Completed,
    ExecutionState,
    Observation,
    Progress,
    Start,
    StepProgress,
    TaskRun,
)

from .cases import coder, one_step
from .runs import Clock, lone, pair, restored, started

STEADY, PASS_OR_FAIL = (0.85, 0.9, 0.95), (0, *[1] * 9)


def known(router, scores=STEADY):
    for score in scores * (60 // len(scores)):
        router.observe(Observation("a", "code", score, cost=1, latency_ms=1000))
    return router


def after_draft(run, attempt, quality=0.2, at_ms=250):
    run.report(Progress(attempt, 0.25, quality=quality, cost=0.25, output="a draft"), at_ms)
    return run.advance(at_ms)


class Forecasts(unittest.TestCase):
    def test_a_peer_builds_on_any_draft_but_a_slip(self):
        task = one_step(context_transferability=0.8)
        for scores, quality, left_ms in (
            (STEADY, 0.2, 1000),
            (STEADY, 0.85, 600),
            (PASS_OR_FAIL, 0.2, 600),
        ):
            state = ExecutionState(
                active_assignments={"code": "a"}, inflight={"code": StepProgress(0.5, quality)}
            )
            moved = known(pair(), scores).evaluate(task, {"code": "b"}, state=state)
            self.assertAlmostEqual(moved.steps["code"].latency_ms, left_ms, msg=(scores, quality))


class Restarts(unittest.TestCase):
    def test_the_same_agent_begins_again_and_is_told_why(self):
        records = []
        run, attempt = started(known(lone()), log=records.append, max_attempts=1)
        cancel, start = after_draft(run, attempt)
        self.assertEqual((type(cancel), cancel.attempt_id), (Cancel, attempt))
        self.assertEqual(
            (type(start), start.agent_id, start.previous.cause), (Start, "a", "restarted")
        )
        self.assertEqual(records[-1]["estimate"]["remaining"], 1)
        self.assertIn("restarted", [record.get("ending") for record in records])
        run.report(Completed(start.attempt_id, 0.9, cost=1), 1250)
        run.advance(1250)
        self.assertEqual((run.status, run.spent.total), ("done", 1.25))

    def test_only_once_for_a_step_even_across_a_save(self):
        run, attempt = started(router := known(lone()))
        _, start = after_draft(run, attempt)
        self.assertFalse(after_draft(restored(router, run), start.attempt_id, at_ms=500))

    def test_a_draft_that_is_no_surprise_goes_on(self):
        for router, quality in (
            (known(lone()), 0.85),
            (known(lone(), PASS_OR_FAIL), 0.0),
            (lone(), 0.2),
        ):
            self.assertFalse(after_draft(*started(router), quality))

    def test_a_far_better_peer_gets_the_step_instead(self):
        run, attempt = started(router := known(lone(), (0.45, 0.5, 0.55)))
        router.upsert_agent(coder("b", 0.95))
        for _ in range(60):
            router.observe(Observation("b", "code", 0.95))
        self.assertEqual(after_draft(run, attempt, 0.05)[-1].agent_id, "b")

    def test_it_never_takes_a_task_past_a_limit(self):
        for limit in ({"budget": 1.2}, {"deadline_ms": 1200}):
            run, attempt = started(known(lone()), one_step(**limit))
            self.assertFalse(after_draft(run, attempt), limit)

    def test_it_needs_a_pool_that_can_pay(self):
        for amount, actions in ((1.2, 0), (5, 2)):
            run, attempt = started(known(lone()), pool=BudgetPool(amount))
            self.assertEqual(len(after_draft(run, attempt)), actions, amount)

    def test_it_never_goes_round_an_approval(self):
        is_asking = []
        run, attempt = started(known(lone()), needs_approval=lambda decision: bool(is_asking))
        is_asking.append(True)
        self.assertFalse(after_draft(run, attempt))
        self.assertEqual(run.status, "running")

    def test_the_chance_of_one_makes_a_lone_agent_s_draft_worth_judging(self):
        for scores, is_worth in ((STEADY, True), (PASS_OR_FAIL, False)):
            run, attempt = started(known(lone(), scores), one_step(value=100), judge_cost=0.01)
            self.assertEqual(run.worth_judging(attempt, 0.25), is_worth, scores)

    def test_any_drafts_end_in_a_finished_task_with_at_most_one_restart(self):
        restarts = []
        for seed in range(40):
            rng, records = random.Random(seed), []

            def agents(start, now_ms, rng=rng):
                name = start.attempt_id
                drafts = [(250 * n, Progress(name, n / 4, rng.random())) for n in (1, 2, 3)]
                return [*drafts, (1000, Completed(name, 0.9))]

            run = TaskRun(known(pair()), one_step(), log=records.append)
            Clock(agents).play(run)
            self.assertEqual(run.status, "done", seed)
            restarts.append(sum(record.get("ending") == "restarted" for record in records))
        self.assertEqual(max(restarts), 1)
