import time
import unittest
from concurrent.futures import ThreadPoolExecutor

from sprix_sage import InputError, JournalError, JournalWarning, StaleRunError
from sprix_sage.audit.repair import repair

from .stores import OnPostgres, OnSQLite


def saved(task_id, revision, status="running", **rest):
    """As much of a run's `to_dict()` as the journal reads."""
    return {"task": {"task_id": task_id}, "revision": revision, "status": status, **rest}


class AnyStore:
    def test_the_latest_save_of_each_unfinished_run_is_listed_and_is_no_record(self):
        journal, names = self.journal(), ["nul\x00", "x" * 9000, "x" * 9001, "'; --"]
        for name, status in zip(names, ["blocked", "done", "running", "canceled"]):
            journal.save_run(saved(name, 0))
            journal.save_run(saved(name, 3, status, output="\ud800"))
            time.sleep(0.002)
        latest = list(map(self.journal().saved_run, names))
        self.assertEqual(latest[1], saved(names[1], 3, "done", output="\ud800"))
        self.assertEqual(journal.unfinished_runs(), latest[::2])
        self.assertEqual((journal.saved_run("other"), journal.records()), (None, []))

    def test_a_stale_save_is_refused_and_a_repeated_one_is_not(self):
        journal = self.journal()
        for _ in range(2):
            journal.save_run(saved("t", 5, "done"))
        for stale in (saved("t", 4), saved("t", 5)):
            self.assertRaisesRegex(StaleRunError, "'t'", journal.save_run, stale)
        self.assertEqual(journal.saved_run("t"), saved("t", 5, "done"))

    def test_of_workers_that_go_on_from_one_save_only_one_succeeds(self):
        journals = [self.journal() for _ in range(4)]
        with ThreadPoolExecutor(4) as pool:
            for revision in range(10):
                saves = [saved("t", revision, by=number) for number in range(4)]
                calls = [pool.submit(j.save_run, save) for j, save in zip(journals, saves)]
                errors = [type(call.exception()) for call in calls]
                self.assertEqual(errors.count(StaleRunError), 3)
                self.assertEqual(journals[0].saved_run("t"), saves[errors.index(type(None))])

    def test_a_wrappers_own_revision_counts(self):
        journal = self.journal()
        for revision in (1, 2):
            wrapper = {"revision": revision, "run": saved("t", 9), "exchanges": [revision]}
            journal.save_run(wrapper)
        self.assertEqual(journal.unfinished_runs(), [wrapper])

    def test_pruning_drops_only_finished_runs(self):
        journal = self.journal()
        journal.save_run(saved("old", 1, "done"))
        journal.save_run(saved("stuck", 1, "blocked"))
        self.assertEqual((journal.prune(0), journal.prune(time.time() * 2000)), (0, 1))
        self.assertEqual((journal.saved_run("old"), len(journal.unfinished_runs())), (None, 1))

    def test_a_damaged_save_does_not_hide_the_others(self):
        journal = self.journal()
        journal.save_run(saved("bad", 1))
        journal.save_run(saved("good", 2))
        self.sql("UPDATE sprix_runs SET body = '{' WHERE revision = 1")
        with self.assertWarns(JournalWarning):
            self.assertEqual(journal.unfinished_runs(), [saved("good", 2)])
        self.assertRaisesRegex(JournalError, "repair", journal.saved_run, "bad")
        self.assertEqual((repair(journal).records, journal.saved_run("bad")), (1, None))

    def test_what_is_no_saved_run_is_refused(self):
        journal = self.journal()
        for mistake, cause in [
            (object(), "to_dict"),
            ({"run": None}, "to_dict"),
            (saved("t", "1"), "revision"),
            (saved("t", 2**63), "revision"),
            (saved(7, 1), "task_id"),
            (saved("t", 1, output=float("nan")), "not JSON"),
        ]:
            self.assertRaisesRegex(InputError, cause, journal.save_run, mistake)
        self.assertEqual(journal.unfinished_runs(), [])


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    pass


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    pass
