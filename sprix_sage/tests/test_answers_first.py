"""`explain` and `report` open with what their reader came for."""

import json
import unittest
from pathlib import Path

from sprix_sage import (
    Agent,
    Completed,
    JournaledRouter,
    Observation,
    Requirement,
    RouterWeights,
    SAGERouter,
    Task,
    TaskRun,
    Waiting,
)

from .stores import OnSQLite
from .test_command_line import HOSTILE, Page, command

COSTS = {"cheap": 1, "dear": 10}


class Fleet(OnSQLite):
    def setUp(self):
        super().setUp()
        self.log = self.journal()
        agents = [Agent(name, {"code": 0.8}, cost, 1000) for name, cost in COSTS.items()]
        self.routing = JournaledRouter(agents, self.log, weights=RouterWeights.in_money())

    def play(self, *scores, task_id="t", labels=None, **options):
        task = Task(task_id, [Requirement("code")], value=30, labels=labels or {})
        options = {"accept_score": 0.5, "max_attempts": 2, "log": self.log.append} | options
        run = TaskRun(self.routing, task, **options)
        for turn, score in enumerate(scores):
            for start in run.advance(1000 * turn):
                cost = COSTS.get(start.agent_id)
                run.report(Completed(start.attempt_id, score, cost), 1000 * (turn + 1))
        run.advance(1000 * len(scores))
        return run

    def printed(self, name, *options):
        code, printed, complaint = command(name, self.where, *options)
        self.assertEqual(code, 0, complaint)
        return json.loads(printed) if "--json" in options else printed


class Explain(Fleet, unittest.TestCase):
    def overview(self, *names):
        found = self.printed("explain", "t", "--json")
        return [found[name] for name in names]

    def test_every_form_opens_with_the_outcome_the_cost_and_the_reason(self):
        self.play(1)
        opening = [
            "Done in 1,000 ms, with a score of 100%.",
            "1.00 in all, for 1 attempt.",
            "cheap was chosen over dear because of a lower expected cost (1.00 against 10.0)",
        ]
        path = Path(self.where).with_name("page.html")
        lines = self.printed("explain", "t", "--html", path).splitlines()[1:4]
        for shown in (lines, self.overview("outcome", "cost", "why")):
            for said, expected in zip(shown, opening, strict=True):
                self.assertIn(expected, said)
        self.assertRegex("".join(Page(path).text), "(?s)Done in.*in all.*was chosen.*utility")

    def test_a_rescue_is_paid_for_and_says_what_failed(self):
        self.play(0, 1)
        spend, why = self.overview("spend", "why")
        self.assertEqual(spend, 11)
        self.assertRegex(why, "^dear was chosen.* Before that, code by cheap failed")

    def test_a_dearer_agent_is_chosen_despite_its_cost(self):
        self.routing.observe([Observation("cheap", "code", 0), Observation("dear", "code", 1)] * 20)
        self.play(1, max_attempts=1)
        self.assertRegex(
            self.overview("why")[0],
            r"^dear .* a better chance of success \(\d+% against \d+%\), despite a higher",
        )

    def test_with_no_trace_it_gives_the_forecast(self):
        self.routing = SAGERouter(self.routing.agents.values())
        self.play(1)
        self.assertRegex(self.overview("why")[0], "^cheap was chosen, on a forecast of")

    def test_in_shadow_mode_it_says_who_did_the_work(self):
        task = Task("t", [Requirement("code")], value=30)
        self.routing.route(task)
        self.routing.record_outcome(self.routing.evaluate(task, {"code": "dear"}), 1)
        self.assertRegex(self.overview("why")[0], "^cheap was chosen.* dear did the work.$")

    def test_a_blocked_task_says_why(self):
        self.play(1, pool=self.log.pool("acme", 0.5))
        status, code, outcome = self.overview("status", "code", "outcome")
        self.assertEqual((status, code), ("blocked", "pool"))
        self.assertIn("the pool acme ran out of money", outcome)

    def test_a_task_that_is_retried_is_no_longer_blocked(self):
        self.play(0, 0).retry()
        self.assertEqual(self.overview("status", "code"), ["open", None])

    def test_a_task_waits_until_it_is_approved_and_then_until_it_is_answered(self):
        run = self.play(needs_approval=lambda decision: True)
        self.assertEqual(self.overview("status", "code"), ["waiting", "approval"])
        run.approve()
        (start,) = run.advance(1)
        run.report(Waiting(start.attempt_id, "input-required"), 2)
        self.assertEqual(self.overview("status", "code"), ["waiting", "input"])
        run.report(Completed(start.attempt_id, 1), 3)
        status, why = self.overview("status", "why")
        self.assertEqual((status, "over dear" in why), ("done", True))

    def test_a_command_is_shown_with_who_gave_it_and_when(self):
        about = {"task_id": "t", "run_id": self.play().run_id, "at_ms": 5, "asked_ms": 86_401_000}
        for fields, words in (
            ({"kind": "approval", "approved": False}, "rejected"),
            ({"kind": "retry"}, "a retry was asked for"),
            ({"kind": "answer", "requirement": "code"}, "the question at code was answered"),
            ({"kind": "cancel_requested"}, "a cancel was asked for"),
        ):
            for by, who in (("on-call", " by on-call"), (None, "")):
                self.log.append(about | fields | {"by": by})
                told = f"{words}{who} at 1970-01-02 00:00:01 UTC"
                self.assertIn(told, self.printed("explain", "t"))


class Report(Fleet, unittest.TestCase):
    def test_each_pool_has_its_spend_and_its_blocked_tasks(self):
        pools = {"acme": self.log.pool("acme", 2.5), "beta": self.log.pool("beta", 100)}
        for n, name in enumerate(["acme"] * 4 + ["beta"]):
            self.play(1, task_id=f"t{n}", pool=pools[name])
        rows = self.printed("report", "--json")["by_pool"]
        self.assertEqual(
            [(row["value"], row["tasks"], row["spend"], row["blocked_by"]) for row in rows],
            [("acme", 4, 2, {"pool": 2}), ("beta", 1, 1, {})],
        )

    def test_a_tenant_that_ran_out_of_money_is_named_with_the_cause(self):
        self.play(1, labels={"tenant": "poor"}, pool=self.log.pool("p", 0.5))
        self.assertRegex(
            self.printed("report", "--by", "tenant"),
            "(?s)^Tasks.*because the pool ran out.*poor +the pool ran out of money +pool +1",
        )

    def test_a_record_with_no_code_is_counted_as_unknown(self):
        self.log.append({"kind": "blocked", "task_id": "t", "at_ms": 1, "reason": "no funds"})
        self.assertEqual(self.printed("report", "--json")["blocked_by"], {"unknown": 1})
        self.assertIn("Blocked: no funds.", self.printed("explain", "t"))

    def test_a_pools_name_stays_text(self):
        about = {"task_id": "t", "at_ms": 1, "reason": "", "code": "pool", "pool": HOSTILE}
        self.log.append({"kind": "blocked"} | about)
        path = Path(self.where).with_name("page.html")
        for arguments in (["report"], ["explain", "t"]):
            printed = self.printed(*arguments, "--html", path)
            self.assertTrue("<script" in printed and printed.replace("\n", "").isprintable())
            self.assertNotIn("script", Page(path).tags)
