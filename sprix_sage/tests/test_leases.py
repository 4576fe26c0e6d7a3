"""Workers that go quiet, die or freeze, and others that take their runs."""

import asyncio
import gc
import threading
import time
import unittest
from unittest import mock

from sprix_sage import (
    Completed,
    Failed,
    Journal,
    JournalError,
    Progress,
    StaleRunError,
    TaskRun,
    drive,
)

from .stores import OnPostgres, OnSQLite
from .test_saved_runs import saved
from .workers import ONE_SLOT, OPEN, SPARE, Workers, figures, finish


def renewing():
    return {thread for thread in threading.enumerate() if thread.name == "sprix-sage lease"}


class AnyStore(Workers):
    def begun(self, worker, **options):
        run = worker(**options)
        run.advance(0)
        worker.journal.save_run(run)
        return run

    def let_leases_run_out(self, ago_ms=1):
        self.sql(f"UPDATE sprix_workers SET expires_ms = {round(time.time() * 1000) - ago_ms}")

    def wait_until(self, holds):
        gives_up_s = time.monotonic() + 20
        while not holds():
            self.assertLess(time.monotonic(), gives_up_s)
            time.sleep(0.02)

    def test_a_quiet_worker_renews_its_lease_for_as_long_as_it_holds_anything(self):
        before, worker = renewing(), self.worker(ONE_SLOT, lease_ms=150)
        self.assertEqual(renewing() - before, set())
        (run := worker()).advance(0)
        worker.journal.save_run(run.to_dict())
        for settle in (lambda: finish(run), lambda: worker.journal.save_run(run)):
            ((first,),) = self.sql("SELECT expires_ms FROM sprix_workers")
            later = f"SELECT 1 FROM sprix_workers WHERE expires_ms > {first + 200}"
            self.wait_until(lambda: self.sql(later))  # noqa: B023
            settle()
        self.wait_until(lambda: renewing() <= before)

    def test_a_journal_that_is_dropped_stops_renewing(self):
        before, journal = renewing(), Journal(self.store(), lease_ms=150)
        journal.save_run(saved("t", 1))
        del journal
        self.wait_until(lambda: gc.collect() is None or renewing() <= before)

    def test_when_a_lease_runs_out_slots_are_freed_and_reservations_charged(self):
        dead, other = self.worker(ONE_SLOT, limit=5), self.worker(ONE_SLOT, limit=5)
        run, waiting = self.begun(dead), other("next")
        self.assertEqual(
            (waiting.advance(0), other.journal.unfinished_runs(abandoned=True)), ((), [])
        )
        self.let_leases_run_out()
        self.assertEqual(other.journal.unfinished_runs(abandoned=True), [run.to_dict()])
        self.assertEqual((figures(other.pool), len(waiting.advance(1))), ((1, 1, 0), 1))
        finish(waiting, cost=1)

        taken = other.take()
        self.assertEqual(other.journal.unfinished_runs(abandoned=True), [])
        self.assertEqual(figures(other.pool), (1, 0, 1))
        finish(taken, cost=0.25)
        self.assertEqual(figures(other.pool), (1.25, 0, 0))

    def test_a_dead_workers_lease_lasts_all_of_lease_ms_whenever_it_dies(self):
        self.begun(self.worker(ONE_SLOT, lease_ms=600))
        for _ in range(12):
            began_ms = time.time() * 1000
            ((expires_ms,),) = self.sql("SELECT expires_ms FROM sprix_workers")
            self.assertGreater(expires_ms - began_ms, 450)  # less a late wake of its thread
            time.sleep(0.03)

    def test_after_a_close_the_slot_of_work_that_goes_on_lasts_for_the_lease(self):
        one, other = self.worker(ONE_SLOT, limit=5), self.worker(ONE_SLOT, limit=5)
        run, waiting = self.begun(one), other("next")
        one.journal.close()
        self.assertEqual((waiting.advance(0), figures(other.pool)), ((), (0, 0, 1)))
        self.let_leases_run_out()
        self.assertEqual((len(waiting.advance(1)), figures(other.pool)), (1, (1, 1, 1)))
        self.assertEqual(run.status, "running")

    def test_closing_gives_up_its_runs_at_once(self):
        one, other = self.worker(ONE_SLOT, limit=5), self.worker(ONE_SLOT, limit=5)
        run = self.begun(one)
        one.journal.close()
        self.assertEqual(other.journal.unfinished_runs(abandoned=True), [run.to_dict()])
        taken = other.take()
        taken.advance(1)
        self.assertEqual((figures(other.pool), other("next").advance(1)), ((0, 0, 1), ()))

    def test_a_workers_own_clock_has_no_say(self):
        worker, other = self.worker(ONE_SLOT), self.worker(ONE_SLOT)
        with mock.patch("time.time", return_value=1e6):
            run = self.begun(worker)
        with mock.patch("time.time", return_value=1e10):
            self.assertEqual(other.journal.unfinished_runs(abandoned=True), [])
            self.assertEqual((other().advance(1e13), run.status), ((), "running"))

    def test_a_frozen_worker_whose_run_nobody_took_goes_on(self):
        worker, other = self.worker(ONE_SLOT, limit=5), self.worker(ONE_SLOT, limit=5)
        run = self.begun(worker)
        self.let_leases_run_out()
        run.report(Progress("t#1", 0.5), 1)
        worker.journal.save_run(run)
        self.assertEqual((figures(other.pool), other().advance(0)), ((0, 0, 1), ()))

    def test_an_earlier_holder_can_save_start_free_log_and_teach_nothing(self):
        one, other = (self.worker(ONE_SLOT, SPARE, limit=5) for _ in range(2))
        old = self.begun(one, log=one.journal.append)
        new, before = other.take(log=other.journal.append), other.journal.records()
        old.report(Failed("t#1", "stalled", cause="lost"), 900)
        self.assertEqual((figures(other.pool), other.journal.records()), ((0, 0, 1), before))
        self.assertRaisesRegex(StaleRunError, "taken", one.journal.save_run, old)
        self.assertRaisesRegex(StaleRunError, "taken", old.advance, 900)
        one.journal.close()
        self.assertEqual(figures(other.pool), (0, 0, 1))
        self.assertEqual(self.worker(ONE_SLOT)("next").advance(0), ())

        finish(new, 1000, cost=0.5)
        other.journal.save_run(new)
        lessons = [each for r in other.journal.records() for each in r.get("lessons", ())]
        self.assertEqual([(each["agent_id"], each["score"]) for each in lessons], [("a", 1)])
        self.assertEqual((figures(other.pool), other.journal.unfinished_runs()), ((0.5, 0, 0), []))

    def test_a_bill_that_only_the_earlier_holder_heard_still_counts(self):
        one, other = self.worker(OPEN, limit=5), self.worker(OPEN, limit=5)
        old, new = self.begun(one), other.take()
        old.report(Completed("t#1", 1, cost=2), 1)
        finish(new, 2)
        self.assertEqual(figures(other.pool), (2, 0, 0))

    def test_a_run_can_be_taken_back(self):
        one, other = self.worker(OPEN), self.worker(OPEN)
        self.begun(one)
        second, third = other.take(), one.take()
        finish(third)
        self.assertRaises(StaleRunError, second.advance, 1)
        self.assertRaises(StaleRunError, other.journal.save_run, second)
        one.journal.save_run(third)
        self.assertEqual(other.journal.saved_run("t")["status"], "done")

    def test_a_run_that_is_saved_elsewhere_without_being_taken_moves_with_its_revision(self):
        one, other = self.worker(ONE_SLOT), self.worker(ONE_SLOT)
        run = self.begun(one)
        copy = TaskRun.from_dict(other.router, run.to_dict())
        copy.advance(1)
        other.journal.save_run(copy)
        one.journal.close()
        self.assertEqual(other.journal.unfinished_runs(abandoned=True), [])
        self.assertEqual(self.worker(ONE_SLOT)("next").advance(0), ())

    def test_what_nobody_will_settle_is_tidied_away_and_stays_charged(self):
        gone, one = self.worker(SPARE, limit=5), self.worker(ONE_SLOT, limit=5)
        runs = [gone("gone")]
        runs[0].advance(0)
        runs.append(self.begun(one))
        self.let_leases_run_out(ago_ms=2 * 86_400_000)
        other = self.worker(ONE_SLOT, limit=5, lease_ms=150)
        other.journal.take_run("t")  # and does nothing with it
        self.wait_until(lambda: not self.sql("SELECT 1 FROM sprix_attempts WHERE is_live = 1"))
        self.assertEqual(figures(other.pool), (2.5, 2.5, 0))
        finish(runs[0], cost=0.5)
        self.assertEqual(figures(other.pool), (1.5, 1, 0))

    def test_an_attempt_under_drive_outlives_an_outage(self):
        worker = self.worker(ONE_SLOT, limit=5, timeout_ms=30)
        run = worker(log=worker.journal.append)

        def save():
            worker.journal.save_run(run)

        async def execute(start):
            with self.locked():
                for part in (0.1, 0.2, 0.3):
                    yield Progress(start.attempt_id, part, cost=part)
                await asyncio.sleep(0.1)
            yield Completed(start.attempt_id, 1, cost=0.5)

        asyncio.run(asyncio.wait_for(drive(run, execute, save=save), 30))
        self.assertEqual((run.status, figures(worker.pool)), ("done", (0.5, 0, 0)))
        kinds = [record["kind"] for record in worker.journal.records()]
        self.assertEqual((kinds.count("start"), kinds.count("progress")), (1, 3))

        with self.locked(), self.assertRaises(JournalError):  # with nothing at work, it tells
            asyncio.run(asyncio.wait_for(drive(worker("next"), execute), 30))


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    pass


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    pass
