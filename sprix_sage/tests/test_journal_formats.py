"""A journal that any release wrote must open, whole, in both stores. Never edit a fixture."""

import shutil
import unittest

from sprix_sage import JournaledRouter, Observation

from .stores import OnPostgres, OnSQLite
from .test_command_line import command
from .test_formats import AGENTS, FOLDER


class VersionOneJournal:
    def test_it_holds_its_learning_its_keys_and_its_story_and_takes_more(self):
        journal = self.journal()
        router, count = JournaledRouter(AGENTS, journal), len(journal.records())
        router.observe([Observation("ada", "draft", 0.5)], key="history")
        self.assertEqual(router.export_state()["results_seen"], {"draft": 2, "edit": 7})
        router.observe([Observation("ada", "draft", 0.5)])
        self.assertEqual((count, len(journal.records())), (16, 17))
        self.assertRegex(command("explain", self.where, "memo")[1], "(?s)out of memory.*held")
        self.assertIn("missing_skills", command("explain", self.where, "art")[1])
        self.assertIn("Brier score", command("report", self.where)[1])


class InSQLite(VersionOneJournal, OnSQLite, unittest.TestCase):
    def setUp(self):
        super().setUp()
        shutil.copy(FOLDER / "journal-1.sqlite", self.where)


class InPostgres(VersionOneJournal, OnPostgres, unittest.TestCase):
    def setUp(self):
        super().setUp()
        self.sql((FOLDER / "journal-1.postgres.sql").read_text("utf-8"))
