"""Adding a long history to a journal at once."""

import unittest

from sprix_sage import JournalError
from sprix_sage.audit.journal import tables_of
from sprix_sage.learning.update import Lesson, Update

from .stores import OnPostgres, OnSQLite, result, results_in


def rows(numbers):
    for number in numbers:
        yield f"row {number}", Update([Lesson("abc"[number % 3], "code", 0.9, number % 7 / 6)])


class AnyStore:
    def add_all(self, *arguments):
        return tables_of(self.journal()).evidence.add_all(*arguments)

    def test_each_key_counts_once_within_a_call_and_across_calls(self):
        router = self.router()
        router.observe(result(0), key="row 5")
        self.assertEqual(self.add_all(rows([1, 1, *range(400), *range(400)])), 399)
        self.assertEqual(self.add_all(rows(range(450))), 50)
        self.assertFalse(router.observe(result(0), key="row 7"))
        self.assert_agree(router, results=450)

    def test_a_failure_while_reading_or_while_storing_leaves_nothing(self):
        def fail(_):
            raise JournalError("stopped")

        self.assertRaises(TypeError, self.add_all, rows([*range(400), None]))
        self.assertRaisesRegex(JournalError, "stopped", self.add_all, rows(range(400)), fail)
        self.assert_unlocked()
        self.assertEqual(self.journal().records(), [])

    def test_workers_may_write_while_the_rows_are_being_made(self):
        router = self.router(self.journal(timeout_ms=50))
        self.add_all(row for row in rows(range(3)) if router.observe(result(0)))
        self.assert_agree(router, results=6)

    def test_a_new_worker_starts_from_a_snapshot_of_it_and_progress_covers_both_stages(self):
        progress = []
        self.add_all(rows(range(2000)), progress.append)
        self.assertEqual((progress, progress[-1]), (sorted(progress), 2000))
        self.sql("UPDATE sprix_records SET body = 'unread'")
        self.assertEqual(results_in(self.router()), 2000)


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    pass


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    pass
