"""A worker with runs in every state, for the tests of the commands that look after a journal."""

import json
import sqlite3
import time
from contextlib import closing

from sprix_sage import (
    Agent,
    Completed,
    JournaledRouter,
    Requirement,
    RouterWeights,
    Task,
    TaskRun,
    Waiting,
)

from .stores import connect
from .test_command_line import command

SQLITE_TABLES = "SELECT name FROM sqlite_master WHERE type = 'table'"
POSTGRES_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
ROSTER = [Agent("main", {"x": 0.9}, 1, 1000), Agent("spare", {"x": 0.9}, 6, 1000)]


def now():
    return time.time() * 1000


class Worker:
    """It keeps its runs, so that none of them counts as dropped."""

    def __init__(self, journal, agents=ROSTER):
        self.journal, self.runs = journal, []
        self.router = JournaledRouter(agents, journal, weights=RouterWeights.in_money())
        self.pool = journal.pool("all", 1e6, period="month")

    def running(self, task_id, tenant="acme", *, attach=True, log=True, **options):
        task = Task(task_id, [Requirement("x")], value=10, labels={"tenant": tenant})
        run = TaskRun(self.router, task, **{"pool": self.pool} | options)
        if attach:
            self.journal.attach(run, log=log)
        run.advance(now())
        self.runs.append(run)
        return run

    def done(self, task_id, tenant="acme", **options):
        run = self.running(task_id, tenant, **options)
        run.report(Completed(f"{task_id}#1", 0.9, cost=1, output=f"for {tenant}"), now())
        run.advance(now())
        return run

    def asking(self, task_id, tenant="acme"):
        run = self.running(task_id, tenant)
        run.report(Waiting(f"{task_id}#1", f"Which one, {tenant}?"), now())
        run.advance(now())
        return run

    def held(self, task_id, tenant="acme", **options):
        return self.running(task_id, tenant, needs_approval=lambda decision: True, **options)

    def blocked(self, task_id, tenant="acme"):
        return self.running(task_id, tenant, pool=self.journal.pool("small", 0.5))


class OnCall:
    """For a test that is also one of the `stores`."""

    def worker(self, **options):
        return Worker(self.journal(**options))

    def printed(self, name, *arguments):
        code, text, complaint = command(name, self.where, *arguments)
        self.assertEqual((code, complaint), (0, ""))
        return text

    def found(self, name, *arguments):
        return json.loads(self.printed(name, *arguments, "--json"))

    def rows(self):
        """All but the leases, which workers renew."""
        is_postgres = "://" in self.where
        with closing((connect if is_postgres else sqlite3.connect)(self.where)) as connection:
            listed = connection.execute(POSTGRES_TABLES if is_postgres else SQLITE_TABLES)
            tables = sorted({name for (name,) in listed} - {"sprix_workers"})
            return {t: sorted(connection.execute(f"SELECT * FROM {t}"), key=repr) for t in tables}

    def assert_refused(self, why, name, *arguments):
        before = self.rows()
        code, text, complaint = command(name, self.where, *arguments)
        self.assertEqual((code, text, self.rows()), (2, "", before))
        self.assertRegex(complaint, why)

    def let_leases_end(self):
        self.sql("UPDATE sprix_workers SET expires_ms = expires_ms - 600000")
