"""Adding a long history to a journal at once."""

import unittest

from sprix_sage import JournalError
from sprix_sage.journal.evidence import Bundle, KeyTakenError
from sprix_sage.journal.journal import tables_of
from sprix_sage.learning.update import StoredObservation, Update

from .stores import OnPostgres, OnSQLite, result, results_in


def rows(numbers):
    for number in numbers:
        observation = StoredObservation("abc"[number % 3], "code", 0.9, number % 7 / 6)
        yield Bundle(Update([observation]), f"row {number}", [f"and {number}"])


class AnyStore:
    def add_all(self, *arguments):
        return tables_of(self.journal()).evidence.add_all(*arguments)

    def test_a_key_that_is_taken_stores_nothing(self):
        router = self.router()
        for number, key in ((5, "row 5"), (15, "and 15")):
            router.observe(result(0), key=key)
            self.assertRaises(KeyTakenError, self.add_all, rows(range(number - 3, number + 3)))
        self.add_all(rows(range(20, 30)))
        self.assertFalse(any(router.observe(result(0), key=key) for key in ("row 27", "and 27")))
        self.assert_agree(router, results=12)

    def test_a_failure_while_reading_or_while_storing_leaves_nothing(self):
        def fail(_):
            raise JournalError("stopped")

        self.assertRaises(TypeError, self.add_all, rows([*range(400), None]))
        self.assertRaisesRegex(JournalError, "stopped", self.add_all, rows(range(400)), fail)
        self.assert_unlocked()
        self.assertEqual(self.journal().records(), [])

    def test_workers_may_write_while_the_rows_are_being_made(self):
        router = self.router(self.journal(timeout_ms=50))
        self.add_all(
            row for row in rows(range(1000)) if row.key[4] > "0" or router.observe(result(0))
        )
        self.assert_agree(router, results=1001)

    def test_a_new_worker_starts_from_a_snapshot_of_it_and_progress_is_shown(self):
        progress = []
        self.add_all(rows(range(2000)), progress.append)
        self.assertEqual((progress, progress[-1]), (sorted(progress), 2000))
        self.sql("UPDATE sprix_records SET body = 'unread'")
        self.assertEqual(results_in(self.router()), 2000)


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    pass


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    pass
