import contextlib
import io
import json
import subprocess
import sys
import time
import unittest
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from unittest.mock import patch

import sprix_sage
from sprix_sage import (
    Agent,
    Completed,
    ExecutionOutcome,
    Failed,
    JournaledRouter,
    Progress,
    Requirement,
    SAGERouter,
    TaskRun,
)
from sprix_sage.cli.main import main

from .cases import coder, one_step
from .stores import OnPostgres, OnSQLite

HOSTILE = '"><script src="//evil.example"></script>\x1b[2J\n\u202e\ud800'
ROSTER = [
    coder("boaster", 0.95, permissions=["repo"]),
    coder("honest", 0.7, cost=2, permissions=["repo"]),
    coder("outsider", 0.99),
]


def command(*arguments):
    printed, complaints = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(complaints):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
    return code, printed.getvalue(), complaints.getvalue()


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text.append(data)


class AnyStore:
    def setUp(self):
        super().setUp()
        self.log = self.journal()
        self.routing = JournaledRouter(ROSTER, self.log, "boaster")
        task = one_step(budget=10, required_permissions=["repo"])
        run = TaskRun(self.routing, task, log=self.log.append)
        run.advance(1000)
        run.report(Progress("t#1", 0.3, quality=0.0, cost=0.25), 1300)
        run.advance(1300)
        run.report(Completed("t#2", 0.8, cost=3), 2000)

    def test_explain_tells_who_was_in_the_running_and_how_it_turned_out(self):
        code, printed, _ = command("explain", self.where, "t")
        self.assertEqual(code, 0)
        for expected in (
            r"0 ms  decision +SELF: boaster keeps",
            r"considered +boaster, honest",
            r"excluded +outsider \(missing_permissions:repo\)",
            r"runner-up +HANDOFF code=honest",
            r"decided by +utility \+",
            r"300 ms  cancel +code by boaster \(t#1\): moved to honest",
            r"forecast +success \d+%.*\n.*applied\n +outcome +score 80%, cost 3, 700 ms",
            r"1,000 ms  done +score 0.8, spent 3.25",
        ):
            self.assertRegex(printed, expected)
        entries = json.loads(command("explain", self.where, "t", "--json", "--brief")[1])["entries"]
        kinds = ["decision", "start", "decision", "cancel", "start", "completed", "done"]
        self.assertEqual([entry["kind"] for entry in entries], kinds)

    def test_replay_reproduces_and_lists_what_other_weights_would_change(self):
        self.assertEqual(
            command("replay", self.where), (0, "2 of 2 decisions were reproduced.\n", "")
        )
        code, printed, _ = command("replay", self.where, "--weight", "handoff=50")
        self.assertEqual(code, 0)
        self.assertIn("t at 300 ms: HANDOFF code=honest -> SELF code=boaster\n1 of 2", printed)

    def test_replay_fails_on_a_decision_that_does_not_follow_from_its_trace(self):
        self.unpack()
        self.sql("""UPDATE sprix_records SET body = replace(body, '"cost":0.18', '"cost":0.19')""")
        code, printed, _ = command("replay", self.where, "--json")
        self.assertEqual((code, len(json.loads(printed)["differences"])), (1, 2))

    def test_report_sets_claims_quotes_and_forecasts_beside_what_happened(self):
        decision = self.routing.route(one_step(required_permissions=["repo"]))
        self.routing.record_outcome(decision, ExecutionOutcome(0.0))
        forecasts = [r["example"] for r in self.log.records() if r.get("example")]
        found = json.loads(command("report", self.where, "--json")[1])
        self.assertEqual([row["claim"] for row in found["agents"]], [0.95, 0.7])
        for row in found["agents"]:
            self.assertEqual(row["trust"], self.routing.trust(row["agent_id"], "code").mean)
        self.assertGreater(found["agents"][1]["cost_ratio"], 1.5)
        brier = sum((each["forecast"] - each["success"]) ** 2 for each in forecasts) / 2
        self.assertAlmostEqual(found["brier_score"], brier)
        self.assertEqual((sum(found["modes"].values()), found["modes"]["collaborate"]), (3, 0))
        self.assertRegex(command("report", self.where)[1], r"honest +code .* 0\.70 ")


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    def test_a_bad_url_is_named_without_its_password(self):
        code, _, complaint = command("report", "postgresql://me:hunter2@[bad")
        self.assertEqual((code, complaint), (2, "sprix-sage: the PostgreSQL URL is malformed\n"))
        complaint = command("report", "postgresql+psycopg://me:hunter2@[bad")[2]
        self.assertTrue(complaint.endswith("begins postgresql://\n") and "hunter2" not in complaint)


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    def test_ids_and_reasons_stay_text(self):
        router = JournaledRouter([Agent(HOSTILE, {HOSTILE: 0.9}, 1, 1)], self.log)
        run = TaskRun(router, replace(one_step(HOSTILE), task_id=HOSTILE), log=self.log.append)
        run.report(Failed(run.advance(0)[0].attempt_id, HOSTILE), 1)
        self.log.append({"task_id": HOSTILE, "kind": HOSTILE, "at_ms": 2})
        path = Path(self.where).with_name("page.html")
        for arguments in (["explain", HOSTILE, "--html", path], ["report"]):
            code, printed, _ = command(arguments[0], self.where, *arguments[1:])
            self.assertEqual(code, 0)
            self.assertIn("<script", printed)
            self.assertTrue(printed.replace("\n", "").isprintable())
        page = Page(path)
        self.assertFalse(page.tags & {"script", "link", "img", "a"})
        self.assertNotIn("evil", str(page.attributes))
        self.assertGreater("".join(page.text).count('<script src="//evil.example">'), 5)

    def test_the_page_has_a_lane_for_each_agent_with_or_without_a_run(self):
        path = Path(self.where).with_name("page.html")
        self.routing.route(replace(one_step(), task_id="bare"))
        for task_id, bars in (("t", ["bar canceled", "bar completed"]), ("bare", ["bar planned"])):
            command("explain", self.where, task_id, "--html", path)
            classes = [value for name, value in Page(path).attributes if name == "class"]
            self.assertEqual([name for name in classes if name.startswith("bar")], bars)
            self.assertEqual(classes.count("lane"), len(bars))

    def test_a_run_on_a_plain_router_and_the_callers_own_records_are_explained_too(self):
        task = replace(one_step(), task_id="plain")
        TaskRun(SAGERouter(ROSTER), task, log=self.log.append).advance(0)
        self.log.append({"task_id": "plain", "kind": "start", "by": "cron"})
        printed = command("explain", self.where, "plain")[1]
        self.assertRegex(printed, r"(?s)decision +SELF.*start +code by.*note +kind=start, by=cron")

    def outcomes(self, task_id):
        entries = json.loads(command("explain", self.where, task_id, "--json")[1])["entries"]
        decisions = [entry["details"] for entry in entries if entry["kind"] == "decision"]
        return [(details.get("status"), "outcome" in details) for details in decisions]

    def test_an_outcome_stands_only_beside_the_plan_that_earned_it(self):
        for task_id, agent_id in (("followed", "outsider"), ("shadow", "honest")):
            task = replace(one_step(), task_id=task_id, required_permissions=())
            router = JournaledRouter(ROSTER, self.log, "outsider")
            routed = router.route(task)
            acted = router.evaluate(task, {"code": agent_id})
            router.record_outcome(acted, 0.5)
            self.assertEqual(routed.assignments, {"code": "outsider"})
            self.assertEqual(self.outcomes(task_id), [(None, task_id == "followed")])
            self.assertIn(f"score 50% for {agent_id}", command("explain", self.where, task_id)[1])

    def decisions(self, task_id):
        entries = json.loads(command("explain", self.where, task_id, "--json")[1])["entries"]
        return [entry for entry in entries if entry["kind"] == "decision"]

    def test_a_rescue_is_not_credited_to_the_decision_that_needed_it(self):
        moved, rescuing = self.decisions("t")
        self.assertEqual(moved["details"]["outcome"], "code by boaster canceled after 300 ms")
        task = replace(one_step(required_permissions=["repo"]), task_id="rescued")
        run = TaskRun(self.routing, task, accept_score=0.5, log=self.log.append)
        (first,) = run.advance(0)
        run.report(Completed(first.attempt_id, 0.1), 400)
        run.report(Completed(run.advance(400)[0].attempt_id, 1.0), 900)
        failed, rescuing = (each["details"]["outcome"] for each in self.decisions("rescued"))
        self.assertEqual(failed, f"code by {first.agent_id} failed after 400 ms, with score 10%")
        self.assertRegex(rescuing, "score 100%, .* 500 ms")

    def test_outside_a_run_each_outcome_finds_its_decision_and_times_are_the_journals(self):
        task, began = replace(one_step(), task_id="bare"), time.time()
        with patch("time.time", return_value=began):
            first = self.routing.route(task)
        with patch("time.time", return_value=began + 90):
            second = self.routing.route(replace(task, budget=1e6))
            self.routing.record_outcome(first, 0.25)
        self.assertEqual(first.agents, second.agents)
        shown = [(e["elapsed_ms"], e["details"].get("outcome")) for e in self.decisions("bare")]
        self.assertEqual(shown, [(0, "score 25%"), (90_000, None)])

    def test_a_damaged_trace_is_a_warning_until_it_is_repaired(self):
        self.sql(
            """UPDATE sprix_records SET body = '{"kind":"trace","task_id":"t"}' WHERE id = 1"""
        )
        for arguments in (["report"], ["explain", "t"], ["replay"]):
            code, _, complaint = command(arguments[0], self.where, *arguments[1:])
            self.assertEqual((code, complaint.count("sprix-sage: ")), (0, 1))
            self.assertIn("record 1", complaint)
        self.assertEqual(json.loads(command("repair", self.where, "--json")[1])["records"], 1)
        self.assertEqual(command("report", self.where)[::2], (0, ""))

    def test_every_kind_of_a_runs_record_is_told_as_itself(self):
        task = replace(one_step(), task_id="long")
        run = TaskRun(self.routing, task, max_attempts=1, log=self.log.append)
        run.report(Failed(run.advance(0)[0].attempt_id, "full", cause="busy"), 1)
        run.report(Failed(run.advance(9_000)[0].attempt_id, "wrong"), 9_001)
        run.advance(9_001)
        run.retry()
        run.report(Completed(run.advance(60_000)[0].attempt_id), 60_001)
        run.record_verdict("code", 0.5)
        run.add_steps([Requirement("more", skill="code")])
        run.advance(60_002)
        run.cancel("enough")
        run.advance(60_003)
        printed = command("explain", self.where, "long")[1]
        told = "'busy'.*blocked.*retry.*verdict +code: score 0.5.*added +more.*canceled +enough"
        self.assertRegex(printed, f"(?s){told}")
        self.assertNotIn(" note ", printed)

    def test_a_run_that_nobody_may_take_is_told_as_blocked(self):
        task = replace(one_step("juggle"), task_id="odd")
        TaskRun(self.routing, task, log=self.log.append).advance(5)
        self.log.append({"task_id": "odd", "kind": "blocked", "at_ms": "soon"})
        printed = command("explain", self.where, "odd")[1]
        self.assertRegex(printed, "(?s)no route .*0 ms  blocked .*note +kind=blocked, at_ms=soon")

    def test_a_rejected_plan_has_no_outcome(self):
        task = replace(one_step(), task_id="refused")
        run = TaskRun(
            self.routing,
            task,
            owner_id="honest",
            needs_approval=lambda decision: decision.agents != ("honest",),
            log=self.log.append,
        )
        run.advance(0)
        run.reject()
        run.report(Completed(run.advance(1)[0].attempt_id, 0.9), 2)
        self.assertEqual(self.outcomes("refused"), [("held", False), ("applied", True)])

    def test_report_counts_the_runs_that_are_still_blocked(self):
        task = replace(one_step(), task_id="stuck")
        run = TaskRun(self.routing, task, max_attempts=1, log=self.log.append)
        run.report(Failed(run.advance(0)[0].attempt_id, "out of memory"), 1)
        run.advance(1)
        self.assertIn("counted as failures: 1\n", command("report", self.where)[1])
        self.assertRegex(command("explain", self.where, "stuck")[1], "blocked.*'out of memory'")

    def test_a_mistake_gets_a_sentence_and_changes_nothing(self):
        missing = Path(self.where).with_name("missing.db")
        for arguments, cause in [
            (["report", missing], "there is no journal at"),
            (["report", __file__], "not a database"),
            (["explain", self.where, "nope"], "no record of the task 'nope'; its latest are t\n"),
            (["explain", self.where, "t", "--html", self.where], "would overwrite the journal"),
            (["explain", self.where, "t", "--html", missing / "page.html"], "No such file"),
            (["replay", self.where, "--task", "nope"], "no trace for the task 'nope'"),
            (["replay", self.where, "--weight", "price=1"], "'price' is none of cost"),
            (["replay", self.where, "--weight", "cost=-1"], "cost needs a number from 0"),
            ([], "required: COMMAND"),
        ]:
            code, printed, complaint = command(*arguments)
            self.assertEqual((code, printed), (2, ""))
            self.assertIn(cause, complaint)
        self.assertFalse(missing.exists())
        self.assertEqual(command("replay", self.where)[0], 0)

    def test_it_runs_as_a_module_and_the_library_alone_loads_no_database(self):
        root = Path(__file__).parents[2]
        printed = subprocess.check_output([sys.executable, "-m", "sprix_sage", "-h"], cwd=root)
        self.assertIn(b"Exit codes", printed)
        self.assertEqual(command("--version"), (0, f"sprix-sage {sprix_sage.__version__}\n", ""))
        loaded = "import sys, sprix_sage; print({'sqlite3', 'asyncio'} & {*sys.modules})"
        self.assertEqual(
            subprocess.check_output([sys.executable, "-c", loaded], cwd=root).strip(), b"set()"
        )
