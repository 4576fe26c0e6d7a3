import json
import random
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from sprix_sage import (
    Completed,
    InputError,
    JournalError,
    JournalWarning,
    Requirement,
    SAGERouter,
    StaleRunError,
    Task,
    TaskRun,
)
from sprix_sage.journal.database import Database
from sprix_sage.journal.repair import repair

from .stores import AGENTS, OnPostgres, OnSQLite
from .tiers import sized


def saved(task_id, revision, status="running", **rest):
    """As much of a run's `to_dict()` as the journal reads."""
    return {"task": {"task_id": task_id}, "revision": revision, "status": status, **rest}


def scramble(rng, data):
    """Change something, somewhere in this JSON data."""
    names = list(data) if isinstance(data, dict) else range(len(data))
    name, move = rng.choice(names or [None]), rng.random()
    new = rng.choice([0, 1, 1.0, True, None, "1", [], [1], {}, {"b": 1, "a": [True]}])
    if name is not None and isinstance(data[name], (dict, list)) and move < 0.7:
        scramble(rng, data[name])
    elif name is None or rng.random() < 0.5:
        data.update({rng.choice("abcdef"): new}) if isinstance(data, dict) else data.append(new)
    elif rng.random() < 0.3:
        moved = data.pop(name)
        if isinstance(data, dict) and rng.random() < 0.5:
            data[name] = moved
    else:
        data[name] = new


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

    def test_pruning_keeps_only_the_runs_that_may_go_on(self):
        journal = self.journal()
        journal.save_run(saved("old", 1, "done"))
        journal.save_run(saved("stuck", 1, "blocked"))
        journal.save_run(saved("live", 1))
        self.assertEqual((journal.prune(0), journal.prune(time.time() * 2000)), (0, 2))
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

    def test_a_task_id_serves_again_once_its_run_is_finished(self):
        one, other = self.journal(), self.journal()
        one.save_run(saved("t", 9, "blocked", run_id="first"))
        second = saved("t", 1, run_id="second")
        self.assertRaisesRegex(StaleRunError, "'t' is unfinished", other.save_run, second)
        one.take_run("t")
        one.save_run(saved("t", 10, "canceled", run_id="first"))
        other.save_run(second)
        self.assertEqual(one.unfinished_runs(), [second])
        other.save_run(done := saved("t", 2, "done", run_id="second"))
        late = saved("t", 11, run_id="first")
        self.assertRaisesRegex(StaleRunError, "saved under the task id", one.save_run, late)
        self.assertEqual(one.saved_run("t"), done)

    def test_a_worker_that_found_no_run_does_not_replace_one_that_ran_meanwhile(self):
        slow, quick = self.journal(), self.journal()
        self.assertEqual((slow.take_run("t"), quick.take_run("t")), (None, None))
        quick.save_run(saved("t", 5, "done", run_id="quick"))
        self.assertRaises(StaleRunError, slow.save_run, saved("t", 1, run_id="slow"))

    def test_each_save_of_a_long_run_is_read_back_exactly_whatever_changed(self):
        rng, writers, reader = random.Random(0), [self.journal(), self.journal()], self.journal()
        data, most_changes = {"bulk": "x" * 17_000, "items": []}, 0
        for revision in range(sized(120, 500)):
            scramble(rng, data)  # in place, as a caller may
            save = saved("t", revision, data=data, padding="y" * 17_000)
            writers[rng.random() < 0.05].save_run(save)
            self.assertEqual(json.dumps(reader.saved_run("t")), json.dumps(save))
            most_changes = max(most_changes, self.sql("SELECT changes FROM sprix_runs")[0][0])
        self.assertGreater(most_changes, 10)
        writers[0].save_run(save | {"revision": revision + 1, "status": "done"})
        self.assertEqual(self.sql("SELECT * FROM sprix_run_changes"), [])

    def test_a_step_of_a_long_run_writes_no_more_than_one_of_a_short_run(self):
        journal, transaction, written = self.journal(), Database.transaction, Counter()

        def counting(database, statements, *guards, **locks):
            written[count] += max(len(values.get("body", "")) for _, values in statements)
            return transaction(database, statements, *guards, **locks)

        for count in (40, 200):
            steps = [
                Requirement(f"s{n}", skill="code", depends_on=[f"s{n - 1}"][:n])
                for n in range(count)
            ]
            run = TaskRun(SAGERouter(AGENTS[:1]), Task(f"t{count}", steps))
            with mock.patch.object(Database, "transaction", counting):
                for now_ms in range(count):
                    (start,) = run.advance(now_ms)
                    journal.save_run(run)
                    if now_ms % 19 == 0:
                        stored = journal.saved_run(run.task.task_id)
                        self.assertEqual(json.dumps(stored), json.dumps(run.to_dict()))
                    run.report(Completed(start.attempt_id, 1, output="words"), now_ms)
        self.assertLess(written[200] / 200, 1.5 * written[40] / 40)

    def test_a_damaged_or_missing_change_spoils_its_own_run_alone(self):
        journal = self.journal()
        for damage in (
            "UPDATE sprix_run_changes SET body = '{' WHERE number = 1",
            """UPDATE sprix_run_changes SET body = '{"changes":[[["no",1],2]]}'""",
            "DELETE FROM sprix_run_changes WHERE number = 1",
        ):
            for revision in range(3):
                journal.save_run(saved("t", revision, bulk="x" * 17_000))
            self.sql(damage)
            self.assertRaisesRegex(JournalError, "repair", journal.saved_run, "t")
            self.assertEqual((repair(journal).records, journal.saved_run("t")), (1, None))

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
