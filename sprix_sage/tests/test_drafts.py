"""What an attempt leaves behind when it is broken off counts for whoever goes on with it."""

import unittest

from sprix_sage import Completed, ExecutionState, Failed, InputError, Progress, StepProgress

from .cases import one_step
from .runs import lone, pair, started

DRAFT = {"agent_id": "a", "fraction": 0.5}


class Forecasts(unittest.TestCase):
    def test_its_author_and_a_peer_alike_reuse_what_transfers(self):
        state, task = ExecutionState(drafts={"code": DRAFT}), one_step(context_transferability=0.4)
        times = [pair().evaluate(task, {"code": a}, state=state).latency_ms for a in "ab"]
        self.assertEqual(times, [800, 800])

    def test_its_judged_quality_is_part_of_the_result(self):
        state = ExecutionState(drafts={"code": DRAFT | {"quality": 0.2}})
        fresh, resumed = (lone().route(one_step(), [], s).steps["code"] for s in (None, state))
        self.assertAlmostEqual(resumed.quality, 0.65 * fresh.quality + 0.35 * 0.2)

    def test_a_draft_of_an_unknown_or_running_step_is_refused(self):
        with self.assertRaisesRegex(InputError, "drafts.*'other'"):
            lone().route(one_step(), [], ExecutionState(drafts={"other": DRAFT}))
        with self.assertRaisesRegex(InputError, "'code' is both in flight and in drafts"):
            ExecutionState(inflight={"code": StepProgress(0.1)}, drafts={"code": DRAFT})


class Runs(unittest.TestCase):
    def test_only_an_output_that_was_not_found_bad_is_a_draft(self):
        for output, cause, left in (("x", "lost", 0.475), (None, "lost", 1), ("x", "work", 1)):
            records = []
            run, attempt = started(lone(), log=records.append)
            run.report(Progress(attempt, 0.75, output=output), 750)
            run.report(Failed(attempt, "gone", cause=cause), 750)
            run.advance(750)
            self.assertAlmostEqual(records[-1]["estimate"]["remaining"], left, msg=(output, cause))

    def test_finishing_a_draft_does_not_make_an_agent_look_cheap(self):
        run, attempt = started(router := lone())
        run.report(Progress(attempt, 0.75, cost=0.75, output="x"), 750)
        run.report(Failed(attempt, "gone", cause="lost"), 750)
        (start,) = run.advance(750)
        run.report(Completed(start.attempt_id, 0.9, cost=0.475), 1225)
        run.advance(1225)
        after = router.route(one_step())
        self.assertAlmostEqual(after.cost, 1)
        self.assertAlmostEqual(after.latency_ms, 1000)

    def test_the_bill_for_finishing_a_draft_counts_for_a_tenth(self):
        run, attempt = started(router := lone())
        run.report(Progress(attempt, 0.75, output="x"), 750)
        run.report(Failed(attempt, "gone", cause="lost"), 750)
        (start,) = run.advance(750)
        run.report(Completed(start.attempt_id, 0.9, cost=2 * 0.475), 1225)
        run.advance(1225)
        self.assertAlmostEqual(router.route(one_step()).cost, (0.3 + 0.1 * 2) / (0.3 + 0.1))
