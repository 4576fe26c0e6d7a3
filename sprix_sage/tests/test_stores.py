"""What each database needs beyond its tables: access, copies, schemas, settings and encodings."""

import os
import sqlite3
import subprocess
import sys
import time
import unittest
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib import import_module
from pathlib import Path
from unittest import mock

from sprix_sage import InputError, Journal, JournalError
from sprix_sage.journal import schema
from sprix_sage.journal.repair import repair

from .cases import one_step
from .stores import DSN, OnPostgres, OnSQLite, connect, result, results_in
from .test_command_line import command

# Root may write anything, so the reader first becomes the user that most systems call nobody.
READER = """
import os, pathlib, sys
from sprix_sage import Journal, JournaledRouter, JournalError
if os.getuid() == 0:
    pathlib.Path.cwd().as_uri()  # it imports more, perhaps from where only root may read
    os.setuid(65534)
with Journal(sys.argv[1]) as journal:
    while sys.stdin.readline():
        JournaledRouter([], journal)
        print(len(journal.records()), journal.unfinished_runs(), flush=True)
    try:
        journal.append({})
    except JournalError as error:
        print(error)
"""


def start_reader(test, path, folder_mode=0o555):
    """A process that may read the file and not write it. It counts records for each line sent."""
    os.chmod(path, 0o444)
    os.chmod(Path(path).parent, folder_mode)
    test.addCleanup(os.chmod, Path(path).parent, 0o755)
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    command = [sys.executable, "-c", READER, path]
    reader = subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, **pipes)
    test.addCleanup(lambda: reader.poll() is None and reader.communicate())
    return reader


def ask(reader):
    print(file=reader.stdin, flush=True)
    return reader.stdout.readline().strip()


class InSQLite(OnSQLite, unittest.TestCase):
    def test_a_reader_needs_no_write_access_and_sees_writers_come_and_go(self):
        with self.journal() as journal:
            self.router(journal).observe(result(0))
        reader, folder = start_reader(self, self.where, 0o755), Path(self.where).parent
        self.assertEqual(ask(reader), "1 []")
        self.assertEqual(list(folder.iterdir()), [Path(self.where)])
        os.chmod(self.where, 0o644)
        with self.journal() as journal:
            journal.append({})
            self.assertEqual(ask(reader), "2 []")
        self.assertEqual(ask(reader), "2 []")
        self.assertIn("may not write", reader.communicate()[0])

    def test_a_copy_by_vacuum_into_gets_wal_again_but_not_from_being_read(self):
        self.router().observe(result(0))
        self.sql(f"VACUUM INTO '{self.where}2'")
        self.where += "2"
        reading = self.journal(create=False)
        self.assertEqual(len(reading.records()), 1)
        self.assertEqual(self.sql("PRAGMA journal_mode"), [("delete",)])
        self.journal()
        self.assertEqual(self.sql("PRAGMA journal_mode"), [("wal",)])

    def test_the_log_is_cut_back_after_a_long_reader(self):
        journal, log = self.journal(), Path(f"{self.where}-wal")
        with closing(sqlite3.connect(self.where, isolation_level=None)) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM sprix_records").fetchall()
            for _ in range(12):
                journal.append({"text": "x" * 1_000_000})
            self.assertGreater(log.stat().st_size, 12_000_000)
        for _ in range(2):
            journal.append({})
        self.assertLess(log.stat().st_size, 5_000_000)

    def test_a_connection_string_is_no_file_and_its_password_is_not_shown(self):
        for store in (
            "host=db password=s3cret",
            "sslmode=require  password = 's3cret x' dbname=sage",
            "Server=db;Password=s3cret",
            "postgresql+psycopg://me:s3cret@db/sage",
        ):
            with self.assertRaises(InputError) as raised:
                Journal(store)
            self.assertNotIn("s3cret", str(raised.exception))
        Journal(f"{self.where} day=1").close()

    def test_options_that_cannot_hold_are_refused(self):
        self.assertRaisesRegex(InputError, "schema.*PostgreSQL", self.journal, schema="sage")
        for lease_ms in (0, 99, None, float("inf")):
            self.assertRaisesRegex(InputError, "lease_ms", self.journal, lease_ms=lease_ms)
        self.assertRaisesRegex(InputError, "returns.*psycopg", Journal, lambda: self.where)
        self.assertFalse(os.path.exists(self.where))

    def test_a_foreign_file_keeps_its_own_mode(self):
        self.sql("CREATE TABLE mine (n INTEGER)")
        self.assertRaises(JournalError, self.journal)
        self.assertEqual(self.sql("PRAGMA journal_mode"), [("delete",)])


class InPostgres(OnPostgres, unittest.TestCase):
    def name(self):
        return f"test_{uuid.uuid4().hex}"

    def test_a_journal_further_along_the_search_path_is_never_touched(self):
        self.router().observe(result(0))
        before, staging, connection = self.contents(), f'"Sta\'ging {self.name()}"', self.store()
        self.sql(f"CREATE SCHEMA {staging}")
        self.addCleanup(self.sql, f"DROP SCHEMA {staging} CASCADE")
        connection.autocommit = True
        ((live,),) = self.sql("SELECT current_schema()")
        connection.execute(f"SET search_path = {staging}, {live}")
        self.assertRaisesRegex(JournalError, "no journal", Journal, connection, create=False)
        router = self.router(Journal(connection))
        connection.execute(f"SET search_path = {live}")  # as another server behind a pooler has it
        router.observe([result(1), result(2)])
        self.assertEqual((results_in(router), self.contents()), (2, before))
        connection.execute("SET search_path = nowhere")
        self.assertRaisesRegex(JournalError, "search_path", Journal, connection)

    def test_a_named_schema_is_used_whatever_the_search_path(self):
        name, connection = f"Sta\"'g\\ng, {self.name()}", self.store()
        self.assertRaisesRegex(JournalError, "CREATE SCHEMA", Journal, connection, schema=name)
        quoted = '"' + name.replace('"', '""') + '"'
        self.sql(f"CREATE SCHEMA {quoted}")
        self.addCleanup(self.sql, f"DROP SCHEMA {quoted} CASCADE")
        journal = Journal(connection, schema=name)
        journal.reconnect(self.store())
        journal.append({})
        self.assertEqual(self.contents(), {})
        self.assertEqual(command("repair", self.where, "--schema", name)[0], 0)
        self.assertEqual(self.sql(f"SELECT body FROM {quoted}.sprix_records"), [("{}",)])

    def test_making_a_journal_holds_up_none_in_another_schema(self):
        name, create = self.name(), schema.create
        self.sql(f"CREATE SCHEMA {name}")
        self.addCleanup(self.sql, f"DROP SCHEMA {name} CASCADE")

        def meanwhile(store):
            with mock.patch.object(schema, "create", create):
                self.journal(schema=name, timeout_ms=2_000).append({})
            create(store)

        with mock.patch.object(schema, "create", meanwhile):
            self.assertEqual(self.journal().records(), [])
        self.assertEqual(self.journal(schema=name).records(), [{}])

    def test_given_a_function_it_connects_again_and_closes_what_it_made(self):
        made, is_up = [], True

        def store():
            if not is_up:
                raise OSError("password=s3cret")
            made.append(connect(self.where))
            return made[-1]

        with Journal(store) as journal:
            self.sql(f"SELECT pg_terminate_backend({made[0].info.backend_pid}, 5000)")
            is_up = False
            self.assertRaises(JournalError, journal.append, {"n": 0})
            with self.assertLogs("sprix_sage"), self.assertRaisesRegex(JournalError, ": OSError$"):
                journal.append({"n": 0})
            is_up = True
            journal.append({"n": 1})
            self.assertEqual(journal.records(), [{"n": 1}])
        self.assertEqual([connection.closed for connection in made], [True, True])

    def test_the_command_line_takes_a_connection_string(self):
        self.router().route(one_step())
        keywords = import_module("psycopg.conninfo").make_conninfo(self.where, application_name="x")
        self.assertEqual((command("replay", keywords)[0], "://" in keywords), (0, False))
        for badly_quoted in ("host=127.0.0.1 port=1;password=s3cret", "port=x password=a s3cret"):
            code, _, complaint = command("report", badly_quoted)
            self.assertEqual((code, "s3cret" in complaint), (2, False))

    def test_a_write_is_durable_and_sees_others_whatever_the_sessions_settings(self):
        journal, connection = self.journal(), self.connection
        self.sql(
            "CREATE TABLE seen (commits TEXT, isolation TEXT);"
            "CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN "
            "INSERT INTO seen SELECT current_setting('synchronous_commit'), "
            "current_setting('transaction_isolation'); RETURN NULL; END $$;"
            "CREATE CONSTRAINT TRIGGER noting AFTER INSERT ON sprix_records "
            "INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()"
        )
        connection.autocommit = True
        connection.execute("SET default_transaction_isolation = serializable")
        connection.execute("SET standard_conforming_strings = off")
        for asked, used in [("off", "on"), ("remote_apply", "remote_apply")]:
            connection.execute(f"SET synchronous_commit = {asked}")
            self.router(journal).observe(result(0))
            journal.append({"text": "\\' {} ?"})
            seen = self.sql("DELETE FROM seen RETURNING *")
            self.assertEqual(seen, [(used, "read committed")] * 2)
        self.assertEqual(journal.records()[-1], {"text": "\\' {} ?"})

    def test_nothing_stays_in_the_session_to_leak_through_a_pooler(self):
        connection = self.store()
        connection.autocommit = True
        session = (
            "SELECT name, setting FROM pg_settings"
            " UNION SELECT name, '' FROM pg_prepared_statements"
            " UNION SELECT locktype, '' FROM pg_locks"
            " WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
        )
        before = set(connection.execute(session))
        journal = Journal(connection)
        router = self.router(journal)
        for number in range(10):
            router.observe(result(number))
            router.route(one_step())
        repair(journal)
        self.assertEqual(set(connection.execute(session)), before)

    def test_two_locks_in_a_row_share_one_timeout(self):
        router, first, second = (
            self.router(self.journal(timeout_ms=1000)),
            self.store(),
            self.store(),
        )
        first.execute("LOCK TABLE sprix_journal IN EXCLUSIVE MODE")
        second.execute("LOCK TABLE sprix_records IN SHARE MODE")
        with ThreadPoolExecutor(1) as pool:
            began, call = time.monotonic(), pool.submit(router.observe, result(0))
            time.sleep(0.9)
            first.rollback()
            self.assertRaisesRegex(JournalError, "lock", call.result)
        self.assertLess(time.monotonic() - began, 1.8)

    def test_a_sql_ascii_database_serves(self):
        name, admin = self.name(), connect(DSN)
        admin.autocommit = True
        self.addCleanup(admin.close)
        admin.execute(f"CREATE DATABASE {name} ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0")
        self.addCleanup(admin.execute, f"DROP DATABASE {name}")
        self.addCleanup(setattr, self, "where", self.where)
        self.where = f"{DSN}{'&' if '?' in DSN else '?'}dbname={name}"
        journal = self.journal()
        self.router(journal).observe(result(0), key="é")
        journal.append({"task_id": "漢"})
        self.assertEqual(journal.records("漢"), [{"task_id": "漢"}])
        self.assert_agree(results=1)

    def test_the_documented_grants_are_enough(self):
        self.router().observe(result(0))
        ((schema,),) = self.sql("SELECT current_schema()")
        page = (Path(__file__).parents[2] / "docs/journal.md").read_text("utf-8")
        grants = (
            page.partition("```sql")[2].partition("```")[0].replace("SCHEMA sage", "SCHEMA {0}")
        )
        worker, reader = self.name(), self.name()
        for role in (worker, reader):
            self.sql(f"CREATE ROLE {role}")
            self.addCleanup(self.sql, f"DROP OWNED BY {role}; DROP ROLE {role}")
        self.sql(grants.format(schema).replace("worker", worker).replace("reader", reader))

        def journal_of(role):
            connection = self.store()
            connection.autocommit = True
            connection.execute(f"SET ROLE {role}")
            return Journal(connection)

        journal = journal_of(worker)
        for _ in range(2):
            self.router(journal).observe(map(result, range(1000)))
        self.assertEqual((journal.prune(time.time() * 2000), any(repair(journal))), (3, False))
        journal = journal_of(reader)
        self.assertEqual((results_in(self.router(journal)), journal.unfinished_runs()), (2001, []))
        self.assertRaisesRegex(JournalError, "permission denied", journal.append, {})
