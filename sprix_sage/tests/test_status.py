"""`status`, the off switch and the commands by task id, as a person on call gives them."""

import getpass
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import unittest
import uuid
from pathlib import Path

from sprix_sage import Agent, Completed, Observation, TaskRun

from .on_call import OnCall, Worker, now
from .stores import OnPostgres, OnSQLite
from .test_command_line import HOSTILE, command

WRITES = [
    ["disable", "main"],
    ["enable", "main"],
    ["approve", "held"],
    ["reject", "held"],
    ["answer", "asking", "x", "This one."],
    ["retry", "blocked"],
    ["cancel", "running"],
    ["erase", "done"],
    ["prune", "--before", "0s"],
]


class AnyStore(OnCall):
    def busy_worker(self):
        worker = self.worker()
        for name in ("done", "running", "asking", "held", "blocked"):
            getattr(worker, name)(name)
        return worker

    def runs(self, *fields):
        runs = self.found("status")["runs"]
        return {run["task_id"]: tuple(run[name] for name in fields) for run in runs}

    # Status

    def test_it_lists_each_unfinished_run_with_its_code(self):
        self.busy_worker()
        expected = {"running": ("running", None), "asking": ("waiting", "input")}
        expected |= {"held": ("waiting", "approval"), "blocked": ("blocked", "pool")}
        self.assertEqual(self.runs("status", "code"), expected)

    def test_only_a_running_run_is_abandoned_when_its_worker_dies(self):
        self.busy_worker()
        self.assertEqual(set(self.runs("worker_alive", "abandoned").values()), {(True, False)})
        self.let_leases_end()
        stopped = dict.fromkeys(("asking", "held", "blocked"), (False, False))
        self.assertEqual(
            self.runs("worker_alive", "abandoned"), stopped | {"running": (False, True)}
        )
        self.assertRegex(self.printed("status"), rf"Abandoned\n.*\n +running .*:{os.getpid()} ")

    def test_a_pool_shows_what_its_workers_see(self):
        worker = self.busy_worker()
        for has_died in (False, True):
            pool = self.found("status")["pools"][0]
            self.assertEqual((pool["name"], pool["limit"]), ("all", 1e6))
            seen = worker.pool.spent, worker.pool.reserved, 1e6 - 3
            self.assertEqual((pool["spent"], pool["reserved"], pool["left"]), seen)
            self.assertEqual(pool["spent"], 3 if has_died else 1)
            self.let_leases_end()

    def test_an_earlier_period_is_no_part_of_what_is_spent(self):
        self.worker().done("t")
        self.sql("UPDATE sprix_spend SET day = day - 31")
        self.assertEqual(self.found("status")["pools"][0]["spent"], 0)

    def test_a_run_that_was_never_saved_shows_while_it_has_an_attempt(self):
        run = self.worker().running("t", attach=False)
        attempt = {"step": "x", "agent_id": "main"}
        self.assertEqual(self.runs("saved", "attempts"), {"t": (False, [attempt])})
        self.assert_refused("only after journal.attach", "cancel", "t")
        run.report(Completed("t#1", 1), now())
        self.assertEqual(self.runs(), {})

    def test_names_stay_text_in_every_form(self):
        worker = Worker(self.journal(), [Agent(HOSTILE, {"x": 0.9}, 1, 1000)])
        worker.running(HOSTILE, pool=worker.journal.pool(HOSTILE, 5))
        worker.journal.disable_agent(HOSTILE, by=HOSTILE)
        worker.journal.cancel(HOSTILE, by=HOSTILE)
        with tempfile.TemporaryDirectory() as folder:
            text = self.printed("status", "--html", page := Path(folder, "status.html"))
            self.assertNotIn("<script", page.read_text("utf-8"))
        for printed in (text, self.printed("status", "--prometheus")):
            self.assertTrue(printed.replace("\n", "").isprintable())
        self.assertEqual(list(self.runs()), [HOSTILE])

    @unittest.skipUnless(importlib.util.find_spec("prometheus_client"), "needs prometheus_client")
    def test_prometheus_reads_its_metrics(self):
        from prometheus_client.parser import text_string_to_metric_families

        name, worker = 'a "b"\\n\nç{}', self.busy_worker()
        worker.done("odd", pool=worker.journal.pool(name, 5))
        families = text_string_to_metric_families(self.printed("status", "--prometheus"))
        samples = [sample for family in families for sample in family.samples]
        found = {(s.name, *sorted(s.labels.values())): s.value for s in samples}
        self.assertEqual(len(found), len(samples))
        self.assertEqual(found["sprix_pool_left", name], 4)
        self.assertEqual(found["sprix_runs", "blocked", "pool"], 1)
        self.assertEqual(found["sprix_runs", "abandoned"], 0)

    # The off switch

    def test_an_agent_is_off_for_old_and_new_workers_until_it_is_enabled(self):
        def first_agent(worker):
            return worker.running(uuid.uuid4().hex).open_attempts[0].agent_id

        old = self.worker()
        self.printed("disable", "main")
        self.assertEqual([first_agent(old), first_agent(self.worker())], ["spare"] * 2)
        self.printed("enable", "main")
        self.assertEqual(first_agent(old), "main")

    def test_status_says_who_disabled_an_agent(self):
        self.worker().running("t")
        self.assertIn("1 live attempt will finish", self.printed("disable", "main", "--by", "ana"))
        self.assertRegex(self.printed("status"), "main +disabled by ana at 2.* UTC +1")

    def test_any_workers_agent_can_be_disabled_before_its_first_attempt(self):
        self.worker()
        later = Worker(self.journal(), [Agent("new", {"x": 0.9}, 1, 1000)])
        self.assertTrue(self.found("disable", "new")["disabled"])
        later.router.upsert_agent(Agent("newer", {"y": 0.9}))
        later.router.observe(Observation("new", "x", 1))
        self.assertTrue(self.found("disable", "newer")["disabled"])

    # Commands

    def test_each_command_is_obeyed_and_explain_says_who_gave_it(self):
        worker = self.busy_worker()
        worker.held("refused")
        given = {
            "held": (["approve"], "approved", "running"),
            "refused": (["reject"], "rejected", "blocked"),
            "asking": (["answer", "x", "This one."], "answered", "waiting"),
            "blocked": (["retry"], "retry was asked for", "blocked"),
            "running": (["cancel", "--reason", "too dear"], "cancel was asked for", "canceled"),
        }
        for task_id, ((name, *more), words, status) in given.items():
            self.printed(name, task_id, *more, "--by", "ana")
            self.assertRegex(self.printed("status"), f"{task_id} .* {name} by ana")
            self.assertRegex(self.printed("explain", task_id), f"{words} by ana at .*yet to obey")
            run = self.taken(worker, task_id)
            self.assertEqual((task_id, run.status), (task_id, status))
            explained = self.printed("explain", task_id)
            self.assertEqual(explained.count(f"{words} by ana at 2"), 1)
            self.assertNotIn("yet to obey", explained)
        self.assertNotIn("by ana", self.printed("status"))

    def taken(self, worker, task_id):
        saved, journal = worker.journal.take_run(task_id), worker.journal
        hooks = {"pool": journal.pool("small", 0.5) if task_id == "blocked" else worker.pool}
        hooks["needs_approval"] = lambda decision: saved["options"]["has_approval"]
        run = TaskRun.from_dict(worker.router, saved, log=journal.append, **hooks)
        run.advance(now())
        worker.runs.append(run)
        return run

    def test_explain_names_who_commanded_a_run_that_keeps_no_log(self):
        run = self.worker().held("t", log=False)
        self.assertEqual(self.found("approve", "t")["by"], getpass.getuser())
        run.advance(now())
        self.assertEqual(run.status, "running")
        self.assertIn(f"approved by {getpass.getuser()} at 2", self.printed("explain", "t"))

    def test_explain_says_that_a_command_came_too_late(self):
        run = self.worker().asking("t")
        self.printed("answer", "t", "x", '{"choice": 2}', "--data", "--by", "ana")
        run.report(Completed("t#1", 1), now())
        run.advance(now())
        self.assertRegex(self.printed("explain", "t"), "answered by ana at .*, to no effect: ")

    def test_a_mistake_is_refused_with_its_cause_and_changes_nothing(self):
        self.busy_worker()
        self.printed("approve", "held", "--by", "ana")
        for why, *arguments in (
            ("never heard of the agent 'mian'; it knows 'main', 'spare'", "disable", "mian"),
            ("never heard of", "enable", "mian"),
            ("no saved run of the task 'nothing'", "approve", "nothing"),
            ("already been given 'approve' by 'ana'", "reject", "held"),
            ("is running, so it has no decision", "approve", "running"),
            ("unknown step", "answer", "asking", "y", "text"),
            ("awaits no answer", "answer", "running", "x", "text"),
            ("must be JSON", "answer", "asking", "x", "text", "--data"),
            ("only a blocked run", "retry", "asking"),
            ("nothing to cancel", "cancel", "done"),
            ("by must be", "cancel", "running", "--by", ""),
            ("not both", "status", "--json", "--prometheus"),
            ("no task 'nothing'", "erase", "nothing"),
            ("no task labelled 'tenant=acm'", "erase", "--label", "tenant=acm"),
            ("either a task id or", "erase"),
            ("not both", "erase", "done", "--label", "tenant=acme"),
            ("NAME=VALUE", "erase", "--label", "acme"),
            ("one value at a time", "erase", "--label", "tenant=a", "--label", "tenant=acme"),
            ("a time ago", "prune", "--before", "30"),
        ):
            with self.subTest(arguments):
                self.assert_refused(why, *arguments)

    def test_an_account_that_may_only_read_has_status_and_no_other_command(self):
        self.busy_worker()
        before, (status, *others) = self.rows(), self.as_reader([["status"], *WRITES])
        self.assertIn("2 waiting, 1 blocked, 1 running", status[1])
        for arguments, (code, text, complaint) in zip(WRITES, others):
            self.assertEqual((arguments, code, text), (arguments, 2, ""))
            self.assertRegex(complaint, "may not write|permission denied")
        self.assertEqual(self.rows(), before)


# Root may write anything. The program is loaded first, perhaps from where only root may read.
AS_NOBODY = """
import encodings.ascii, gettext, json, locale, os, pathlib, pwd, shutil, sys, urllib.parse
from sprix_sage.tests.test_command_line import command
if os.getuid() == 0:
    os.setuid(65534)
print(json.dumps([command(*arguments) for arguments in json.loads(sys.argv[1])]))
"""


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    def as_reader(self, commands):
        folder = Path(self.where).parent
        for path in folder.iterdir():
            path.chmod(0o444)
        folder.chmod(0o555)
        self.addCleanup(folder.chmod, 0o755)
        given = json.dumps([[name, self.where, *more] for name, *more in commands])
        program = [sys.executable, "-c", AS_NOBODY, given]
        return json.loads(subprocess.check_output(program, cwd=Path(__file__).parents[2]))


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    def as_reader(self, commands):
        ((schema,),), role = self.sql("SELECT current_schema()"), f"test_{uuid.uuid4().hex}"
        self.sql(f"CREATE ROLE {role}; GRANT USAGE ON SCHEMA {schema} TO {role}")
        self.addCleanup(self.sql, f"DROP OWNED BY {role}; DROP ROLE {role}")
        self.sql(f"GRANT SELECT ON ALL TABLES IN SCHEMA {schema} TO {role}")
        where = f"{self.where}%20-crole%3D{role}"
        return [command(name, where, *more) for name, *more in commands]
