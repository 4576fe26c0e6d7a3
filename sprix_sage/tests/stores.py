"""A fresh journal in each kind of store, so that one suite can run against both."""

import importlib.util
import json
import os
import random
import sqlite3
import tempfile
import unittest
import uuid
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from sprix_sage import Agent, Journal, JournaledRouter, Observation

DSN = os.environ.get("SPRIX_TEST_POSTGRES_DSN")
AGENTS = [Agent(name, {"code": 0.9, "test": 0.6}, 1, 1000) for name in ("a", "b", "c")]


def connect(where):
    """What `Journal` takes, for a path or a URL."""
    return importlib.import_module("psycopg").connect(where) if "://" in where else where


def result(number):
    rng = random.Random(number)
    return Observation(rng.choice("abc"), rng.choice(["code", "test"]), rng.random(), cost=2.0)


def results_in(router):
    return sum(router.export_state()["results_seen"].values())


class Store:
    """`where` is the path or the URL of a journal that does not exist yet."""

    def journal(self, **options):
        journal = Journal(self.store(), **options)
        self.addCleanup(journal.close)
        return journal

    def router(self, journal=None, **options):
        return JournaledRouter(AGENTS, journal or self.journal(), **options)

    def unpack(self):
        """Spell every record out in its row, as earlier releases did, for a test to edit."""
        rows = self.sql("SELECT id FROM sprix_records WHERE body IS NOT NULL ORDER BY id")
        for (row_id,), record in zip(rows, self.journal().records()):
            body = json.dumps(record, separators=(",", ":")).replace("'", "''")
            self.sql(f"UPDATE sprix_records SET body = '{body}' WHERE id = {row_id}")

    def assert_agree(self, *routers, results):
        """They, and a new worker, have one state once they have caught up."""
        expected = self.router()
        self.assertEqual(results_in(expected), results)
        for router in routers:
            router.sync()
            self.assertEqual(router.export_state(), expected.export_state())


class OnSQLite(Store):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.where = str(Path(folder.name, "sage 100%?.db"))

    def store(self):
        return self.where

    def sql(self, statement):
        with closing(sqlite3.connect(self.where, isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    def contents(self):
        return Path(self.where).read_bytes()

    @contextmanager
    def locked(self):
        with closing(sqlite3.connect(self.where, isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield

    def assert_unlocked(self):
        with closing(sqlite3.connect(self.where, timeout=0)) as connection:
            connection.execute("BEGIN IMMEDIATE")


class OnPostgres(Store):
    def setUp(self):
        if not (DSN and importlib.util.find_spec("psycopg")):
            raise unittest.SkipTest("needs psycopg, and a server's URL in SPRIX_TEST_POSTGRES_DSN")
        schema = f"test_{uuid.uuid4().hex}"
        self.where = f"{DSN}{'&' if '?' in DSN else '?'}options={quote(f'-csearch_path={schema}')}"
        self.sql(f"CREATE SCHEMA {schema}")
        self.addCleanup(self.sql, f"DROP SCHEMA {schema} CASCADE")

    def store(self):
        self.connection = connect(self.where)
        self.addCleanup(self.connection.close)
        return self.connection

    def sql(self, statement):
        with connect(self.where) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def contents(self):
        tables = self.sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        return {name: self.sql(f"SELECT * FROM {name}") for (name,) in tables}

    @contextmanager
    def locked(self):
        with connect(self.where) as connection:
            connection.execute("LOCK TABLE sprix_records")
            yield

    def assert_unlocked(self):
        """And the newest connection is as its owner left it."""
        self.assertEqual(self.connection.info.transaction_status.name, "IDLE")
        self.assertFalse(self.connection.autocommit)
