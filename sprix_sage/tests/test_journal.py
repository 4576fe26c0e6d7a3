import json
import random
import threading
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from sprix_sage import (
    Agent,
    Completed,
    ExecutionOutcome,
    InputError,
    Journal,
    JournaledRouter,
    JournalError,
    NoRouteError,
    OnlineSuccessModel,
    Progress,
    SageError,
    SAGERouter,
    TaskRun,
    replay,
)
from sprix_sage.journal.journal import tables_of

from .cases import coder, one_step
from .stores import AGENTS, OnPostgres, OnSQLite, result, results_in

ODD_IDS = [
    "'; DROP TABLE sprix_records; --",
    "nul\x00",
    "\ud800",
    "%s ? \\",
    "x" * 9000,
    "x" * 9001,
]


class AnyStore:
    def test_records_come_back_in_order_and_by_task_whatever_their_ids(self):
        records = [{"task_id": name, "n": 1.0, name: [None]} for name in ODD_IDS] + [{"n": 2}]
        for record in records:
            self.journal().append(record)
        journal = self.journal()
        self.assertEqual(journal.records(), records)
        for name, record in zip(ODD_IDS, records):
            self.assertEqual(journal.records(name), [record])

    def test_a_bad_record_is_refused(self):
        journal = self.journal()
        for record, cause in [
            ("text", "mapping"),
            ({"n": float("nan")}, "finite"),
            ({"task_id": 7}, "task_id"),
            ({"kind": "evidence"}, "the router's to write"),
        ]:
            self.assertRaisesRegex(InputError, cause, journal.append, record)
        self.assertEqual(journal.records(), [])

    def test_workers_learn_what_one_plain_router_would(self):
        workers, plain, rng = [self.router(), self.router()], SAGERouter(AGENTS), random.Random(0)
        for number in range(60):
            decision = plain.route(one_step())
            for router in (rng.choice(workers), plain):
                router.observe(result(number))
                router.record_outcome(decision, ExecutionOutcome(number % 2, actual_cost=3))
        for router in (*workers, self.router()):
            router.sync()
            self.assertEqual(router.export_state(), plain.export_state())

    def test_threads_may_share_a_router_and_workers_may_start_together(self):
        barrier = threading.Barrier(4)

        def start(_):
            barrier.wait()
            return self.router()

        with ThreadPoolExecutor(4) as pool:
            routers = list(pool.map(start, range(4)))
            list(pool.map(lambda n: routers[n % 2].observe(result(n)), range(100)))
        for router in routers:
            router.sync()
            self.assertEqual(router.export_state(), routers[0].export_state())
        self.assertEqual(results_in(routers[0]), 100)

    def test_a_key_counts_once_for_everyone(self):
        first, second = self.router(), self.router()
        for router in (first, second, first):
            for key in ODD_IDS:
                router.observe(result(0), key=key)
            self.assertEqual(results_in(router), len(ODD_IDS))

    def test_a_restored_run_that_hears_an_event_again_teaches_nothing_twice(self):
        journal = self.journal()
        router = self.router(journal)
        run = TaskRun(router, one_step(), log=journal.append)
        run.advance(0)
        saved = run.to_dict()
        for each in (run, TaskRun.from_dict(self.router(), saved)):
            each.report(Progress("t#1", 0.5, output="SECRET"), 5)
            each.report(Completed("t#1", 0.9, output="SECRET"), 10)
        router.sync()
        self.assertEqual(results_in(router), 1)
        kinds = [record["kind"] for record in journal.records("t")]
        self.assertEqual(kinds[:5], ["trace", "decision", "start", "progress", "completed"])
        self.assertNotIn("SECRET", json.dumps(journal.records()))

    def test_the_first_workers_priors_and_a_restored_state_reach_everyone(self):
        first = self.router(success_model=OnlineSuccessModel(bias=-1))
        second, plain = self.router(), SAGERouter(AGENTS)
        self.assertEqual(second.export_state(), first.export_state())
        plain.observe(map(result, range(20)))
        first.restore_state(plain.export_state())
        second.sync()
        self.assertEqual(second.export_state(), plain.export_state())

    def test_a_new_worker_reads_a_snapshot_and_only_the_evidence_after_it(self):
        router = self.router()
        for batch in range(25):
            router.observe(map(result, range(batch * 100, batch * 100 + 100)))
        self.sql("UPDATE sprix_records SET body = 'unreadable' WHERE position <= 20")
        self.assertEqual(self.router().export_state(), router.export_state())
        self.assertEqual(sorted(self.sql("SELECT position FROM sprix_snapshots")), [(0,), (20,)])

    def test_pruning_loses_no_learning_and_no_key_even_for_a_worker_that_is_behind(self):
        journal = self.journal()
        router, behind = self.router(journal), self.router()
        for batch in range(15):
            router.observe(map(result, range(100)), key=str(batch) if batch % 2 else None)
            router.route(one_step())
        self.assertEqual(journal.prune(before_ms=0), 0)
        self.assertEqual(journal.prune(before_ms=time.time() * 1000 + 1000), 15 + 15)
        self.assertEqual([record["lessons"] for record in journal.records()], [[]])
        router.observe(result(0), key="1")
        behind.observe(result(1))
        for each in (router, behind, self.router()):
            each.sync()
            self.assertEqual((results_in(each), each.export_state()), (1501, router.export_state()))

    def test_a_locked_store_raises_and_teaches_nothing_and_then_goes_on(self):
        router = self.router(self.journal(timeout_ms=20))
        with self.locked():
            self.assertRaisesRegex(JournalError, "lock", router.observe, result(0), key="k")
            self.assertRaisesRegex(JournalError, "lock", router.route, one_step())
        self.assertEqual(results_in(router), 0)
        router.observe(result(0), key="k")
        self.assertEqual(results_in(router), 1)

    def test_damage_is_named_and_never_skipped(self):
        router = self.router()
        for number in range(3):
            router.observe(result(number))
        self.sql("UPDATE sprix_records SET body = '{' WHERE position = 2")
        self.assertRaisesRegex(JournalError, "evidence 2 of the journal is damaged", self.router)
        self.sql("DELETE FROM sprix_records WHERE position = 2")
        self.assertRaisesRegex(JournalError, "evidence 2 .* missing", self.router)

    def test_a_newer_journal_is_refused_untouched(self):
        self.journal().close()
        self.sql("UPDATE sprix_journal SET schema_version = 99")
        before = self.contents()
        self.assertRaisesRegex(JournalError, "schema_version 99, newer", self.journal)
        self.assertEqual(self.contents(), before)

    def test_a_foreign_database_is_refused_untouched(self):
        self.assertRaisesRegex(JournalError, "no journal", self.journal, create=False)
        self.sql("CREATE TABLE sprix_records (title TEXT)")
        before = self.contents()
        self.assertRaisesRegex(JournalError, "holds no journal", self.journal)
        self.assertEqual(self.contents(), before)


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    def test_a_file_that_is_no_database_is_refused_untouched(self):
        Path(self.where).write_text("task_id,score\n")
        self.assertRaisesRegex(JournalError, "not a database", self.journal)
        self.assertEqual(self.contents(), b"task_id,score\n")

    def test_a_full_disk_raises_and_teaches_nothing_and_then_goes_on(self):
        journal = self.journal()
        router, history = self.router(journal), [result(n) for n in range(500)]
        # SQLite's own quota, at the size that the file has now.
        tables_of(journal).database.read("PRAGMA max_page_count = 1")
        self.assertRaisesRegex(JournalError, "full", router.observe, history)
        self.assertEqual((results_in(router), journal.records()), (0, []))
        journal.reconnect(self.where)
        router.observe(history)
        self.assertEqual(results_in(router), 500)

    def test_mistakes_are_named(self):
        other = self.where + "2"
        Journal(other).close()
        for mistake, cause in [
            (lambda: Journal(self.where + "/no/such/folder"), "No such file"),
            (lambda: Journal("postgresql://sage"), "pass psycopg.connect"),
            (lambda: Journal(None), "a path or a psycopg 3 Connection"),
            (lambda: Journal(""), "non-empty"),
            (lambda: JournaledRouter(AGENTS, self.where), "must be a Journal"),
            (lambda: self.journal().reconnect(other), "not the one that was open"),
        ]:
            self.assertRaisesRegex(SageError, cause, mistake)

    def test_a_trace_counts_the_roster_and_names_those_that_a_reader_would_ask_after(self):
        journal, sizes = self.journal(), []
        for size in (100, 5000):
            crowd = [
                coder(f"crowd{n:04}", 0.5, permissions=["prod"] * (n % 2)) for n in range(size)
            ]
            agents = [*crowd, coder("star", 0.99), Agent("other", {"art": 0.9}, 1, 1)]
            router = JournaledRouter(agents, journal)
            task = one_step(required_permissions=["prod"])
            self.assertEqual(router.route(task), SAGERouter(agents).route(task))
            record = journal.records()[-1]
            counts, trace = record["counts"], record["trace"]
            others = counts["prefiltered"] + counts["excluded"] + counts["unexamined"]
            self.assertEqual(len(trace["eligible_agents"]) + others, len(agents))
            sizes.append(len(json.dumps(record)))
        self.assertEqual(trace["excluded_agents"]["star"], ["missing_permissions:prod"])
        self.assertLess(sizes[1], sizes[0] * 1.1)
        router.route_with_trace(task)
        self.assertEqual(journal.records()[-1]["counts"]["reasons"]["missing_permissions"], 2502)

    def test_a_checkpoint_with_no_news_stores_little_and_each_decision_still_replays(self):
        journal = self.journal()
        agents = [coder(f"agent{n}", 0.9 - n / 50) for n in range(20)]
        run = TaskRun(JournaledRouter(agents, journal), one_step(), log=journal.append)
        (start,) = run.advance(0)
        trace, decision, _ = journal.records()
        for tenth in range(1, 10):
            run.report(Progress(start.attempt_id, tenth / 10), tenth)
            run.advance(tenth)
        self.assertLess(len(json.dumps(journal.records()[3:])) / 9, 2000)
        self.assertEqual(replay(trace).decision_id, decision["decision_id"])

    def test_a_task_that_nobody_may_take_is_on_record(self):
        journal = self.journal()
        self.assertRaises(NoRouteError, self.router(journal).route, one_step("art"))
        (record,) = journal.records("t")
        self.assertEqual(record["counts"], {"excluded": 3, "reasons": {"missing_skills": 3}})


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    def test_a_lost_connection_raises_and_teaches_nothing_and_a_new_one_goes_on(self):
        journal = self.journal()
        router = self.router(journal)
        self.sql(f"SELECT pg_terminate_backend({self.connection.info.backend_pid}, 5000)")
        for _ in range(2):
            self.assertRaisesRegex(JournalError, "reconnect", router.observe, result(0))
        self.assertEqual(results_in(router), 0)
        self.router().observe(result(1))
        journal.reconnect(self.store())
        router.observe(result(0))
        self.assertEqual(results_in(router), 2)

    def test_a_full_disk_raises_and_teaches_nothing(self):
        router = self.router()
        self.sql(
            "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS "
            "$$ BEGIN RAISE disk_full; END $$;"
            "CREATE TRIGGER quota AFTER INSERT ON sprix_records EXECUTE FUNCTION no_room()"
        )
        self.assertRaisesRegex(JournalError, "disk_full", router.observe, result(0))
        self.sql("DROP TRIGGER quota ON sprix_records")
        router.observe(result(1))
        self.assertEqual((results_in(router), results_in(self.router())), (1, 1))

    def test_evidence_that_is_slow_to_commit_is_never_overtaken(self):
        hasty, reader = self.router(self.journal(timeout_ms=50)), self.router()
        reader.observe(result(0))
        slow = self.store()
        slow.execute("LOCK TABLE sprix_journal IN EXCLUSIVE MODE")  # as a writer does
        columns = "position, written_ms, body"
        slow.execute(f"INSERT INTO sprix_records ({columns}) SELECT 2, 0, body FROM sprix_records")
        self.assertRaisesRegex(JournalError, "lock", hasty.observe, result(1))
        reader.sync()
        slow.commit()
        hasty.observe(result(1))
        reader.sync()
        self.assertEqual((results_in(reader), reader.export_state()), (3, hasty.export_state()))

    def test_the_callers_own_transaction_is_neither_joined_nor_ended(self):
        router = self.router()
        self.assertFalse(self.connection.autocommit)
        self.connection.execute("CREATE TABLE mine (n INTEGER)")
        self.assertRaisesRegex(JournalError, "inside a transaction", router.observe, result(0))
        self.connection.rollback()
        router.observe(result(0))
        self.assertNotIn("mine", self.contents())

    def test_the_connections_own_kind_of_row_does_not_matter(self):
        connection = self.store()
        connection.row_factory, connection.autocommit = mock.Mock(), True
        self.router(Journal(connection)).observe(result(0))
        self.assertEqual(results_in(self.router()), 1)
