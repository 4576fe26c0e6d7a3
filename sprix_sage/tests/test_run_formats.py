"""Versions 3 and 4 of a saved run, and what becomes of the endings that only version 2 had."""

import json
import unittest
from pathlib import Path

from sprix_sage import (
    BudgetPool,
    Completed,
    Failed,
    InputError,
    Progress,
    Requirement,
    Task,
    TaskRun,
    Waiting,
)

from .cases import through_json
from .runs import HOUR_MS, lone, step

FOLDER = Path(__file__).with_name("formats")
ASKS = Requirement("asks", skill="code", text="Fix the login.")
AGENT = {"cost": 1, "max_concurrent": 4}


def stored(name):
    return json.loads((FOLDER / name).read_bytes())


def never(decision):
    return False


def save_in_mid_flight():
    """What `run-3.json` was made from: a run that uses all that version 3 added."""

    def log(record):
        if record["kind"] == "verdict":
            raise OSError("the disk is full")

    task = Task("memo", [step(name) for name in ("done", "drafted", "refused")])
    hooks = {"pool": BudgetPool(9), "needs_approval": never, "log": log}
    run = TaskRun(lone(**AGENT), task, judge_cost=0.125, **hooks)
    done, drafted, refused = (start.attempt_id for start in run.advance(0))
    run.report(Progress(drafted, 0.5, 0.75, 0.25, "a draft"), 100)
    run.report(Failed(refused, "401", cause="refused"), 200)
    run.report(Completed(done, 1, 0.5, "kept"), 300)
    run.report(Progress(drafted), 600)
    try:
        run.record_verdict("done", 0.25)
    except OSError:
        return through_json(run.to_dict())
    raise AssertionError("the verdict was not logged")


def save_with_an_answer():
    """What `run-4.json` was made from."""
    task = Task("memo", [step("done"), ASKS])
    run = TaskRun(lone(**AGENT), task)
    done, asks = sorted(run.advance(0), key=lambda start: start.requirement != "done")
    run.request = "a digest"
    run.report(Completed(done.attempt_id, 1, 0.5, "kept"), 100)
    run.record_verdict("done", 0.25, audit=True)
    run.set_checkpoint(asks.attempt_id, {"ticket": 7})
    run.report(Waiting(asks.attempt_id, "Which branch?"), 200)
    run.advance(200)
    run.answer("asks", "main")
    return through_json(run.to_dict())


class VersionFour(unittest.TestCase):
    def test_it_goes_on_with_its_request_its_checkpoint_its_answer_and_its_audit(self):
        for saved in (stored("run-4.json"), save_with_an_answer()):
            run = TaskRun.from_dict(lone(**AGENT), saved)
            ((attempt_id, answer),) = run.answers.items()
            self.assertEqual((run.request, run.blocked_code, answer), ("a digest", "input", "main"))
            self.assertEqual(run.checkpoints, {attempt_id: {"ticket": 7}})
            self.assertEqual(run.task.requirements[1], ASKS)
            self.assertEqual(sum(each["is_audit"] for each in run.to_dict()["attempts"]), 1)
            self.assertFalse(run.record_verdict("done", 1))
            run.report(Completed(attempt_id, 1, 0.25, "fixed"), 300)
            self.assertEqual((run.status, run.spent.billed), ("done", 0.75))


class VersionThree(unittest.TestCase):
    def test_it_goes_on_with_its_id_its_gate_its_verdicts_and_a_revision_that_is_owed(self):
        for saved in (stored("run-3.json"), save_in_mid_flight()):
            router, pool, records = lone(**AGENT), BudgetPool(9), []
            self.assertRaisesRegex(InputError, "needs_approval", TaskRun.from_dict, router, saved)
            hooks = {"pool": pool, "needs_approval": never, "log": records.append}
            run, trust = TaskRun.from_dict(router, saved, **hooks), router.trust("a").mean
            (start,) = run.open_attempts
            self.assertEqual((start.run_id, run.spent.billed), (saved["run_id"], 1))
            self.assertEqual(run.verdict_on(start.attempt_id, "a draft"), 0.75)
            self.assertFalse(run.record_verdict("done", 1))
            self.assertEqual((records[0]["score"], records[0]["run_id"]), (0.25, run.run_id))
            self.assertLess(router.trust("a").mean, trust)

            (cancel,) = run.advance(HOUR_MS + 100)  # the sign of life at 600 put nothing off
            self.assertEqual((cancel.reason, run.outputs), ("stalled", {"done": "kept"}))
            self.assertIn("'401'", run.blocked_reason)
            run.retry()
            partials = {each.requirement: each.partial for each in run.advance(HOUR_MS + 100)}
            self.assertEqual(partials, {"drafted": "a draft", "refused": None})


class VersionTwo(unittest.TestCase):
    def test_an_ending_that_has_gone_costs_and_counts_as_it_did(self):
        for ending, now, failures in (("lagging", "lost", 1), ("restarted", "dropped", 0)):
            saved = stored("run-2.json")
            (attempt,) = (each for each in saved["attempts"] if each["ending"] == "lost")
            attempt |= {"ending": ending, "lags_after_ms": 900}
            run = TaskRun.from_dict(lone(), saved)
            self.assertIn(now, [each["ending"] for each in run.to_dict()["attempts"]])
            self.assertEqual((run.spent, run.state.failure_count), ((0.5725, 0), failures))
            self.assertEqual(run.run_id, "")  # so its evidence keys and messages stay as sent
