"""Interrupts, long waits and restores from a backup, in both stores."""

import gc
import itertools
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from sprix_sage import JournalError, JournalWarning, SAGERouter
from sprix_sage.journal.repair import repair

from .cases import one_step
from .stores import AGENTS, OnPostgres, OnSQLite, result, results_in


class InterruptError(Exception):
    """As a signal's handler raises, for a soft time limit."""


def is_interrupted(action, moment):
    """Interrupt the action at the nth of the moments at which Python would run a handler."""
    moments = itertools.count()

    def watch(frame, event, _):
        is_closing = frame.f_code.co_flags & 0x20  # a generator, whose close() would swallow it
        if event in ("call", "c_return") and not is_closing and next(moments) == moment:
            raise InterruptError

    gc.disable()
    try:
        sys.setprofile(watch)
        action()
    except InterruptError:
        return True
    finally:
        sys.setprofile(None)
        gc.enable()
    return next(moments) > moment


def in_another_thread(action):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(action).result(timeout=30)


class AnyStore:
    def test_an_interrupt_anywhere_leaves_no_lock_and_teaches_all_or_nothing_once(self):
        router, plain = self.router(self.journal(timeout_ms=1000)), SAGERouter(AGENTS)
        for moment in itertools.count(0, self.stride):
            history = [result(moment), result(moment + 1)]
            teach = partial(router.observe, history, key=str(moment))
            before, was_interrupted = plain.export_state(), is_interrupted(teach, moment)
            self.assert_unlocked()
            plain.observe(history)
            self.assertIn(router.export_state(), (before, plain.export_state()), moment)
            in_another_thread(teach)
            self.assertEqual(router.export_state(), plain.export_state(), moment)
            if not was_interrupted:
                break
        self.assertGreater(moment, 300)

    def test_an_interrupt_in_a_transaction_undoes_it(self):
        journal = self.journal(timeout_ms=1000)
        for moment in itertools.count(0, 2 * self.stride):
            self.sql("INSERT INTO sprix_records (written_ms, body) VALUES (0, '{'), (0, '[')")
            was_interrupted = is_interrupted(partial(repair, journal), moment)
            self.assert_unlocked()
            self.assertIn(in_another_thread(partial(repair, journal)).records, (0, 2))
            if not was_interrupted:
                break
        rounds = moment // (2 * self.stride) + 1
        self.assertEqual(self.sql("SELECT COUNT(*) FROM sprix_damaged"), [(2 * rounds,)])

    def test_threads_wait_for_a_lock_together_and_not_one_after_another(self):
        journal = self.journal(timeout_ms=200)
        router, other = self.router(journal), self.router(journal)
        calls = [
            lambda: router.route(one_step()),
            lambda: router.observe(result(0)),
            lambda: other.observe(result(0)),
            lambda: journal.append({}),
        ]

        def wait(call):
            began = time.monotonic()
            self.assertRaisesRegex(JournalError, "lock", call)
            return time.monotonic() - began

        with self.locked(), ThreadPoolExecutor(60) as pool:
            waits = list(pool.map(wait, calls * 15))
        self.assertGreater(min(waits), 0.15)
        self.assertLess(max(waits), 2.5)  # one after another, they would take 12 s

    def test_a_worker_whose_journal_went_back_learns_again_from_what_it_holds(self):
        for written_since in (0, 2, 3, 6):  # short of where the worker was, level with it, past it
            router = self.router()
            router.observe(result(0))
            ((backup,),) = self.sql("SELECT MAX(position) FROM sprix_records")
            for number in range(3):
                router.observe(result(number), key=f"{written_since} {number}")
            self.sql(f"DELETE FROM sprix_records WHERE position > {backup}")
            time.sleep(0.002)
            other = self.router()
            for number in range(written_since):
                other.observe(result(10 + number))
            with self.assertWarnsRegex(JournalWarning, "backup"):
                self.assertTrue(router.observe(result(0), key=f"{written_since} 0"))
            self.assert_agree(router, other, results=backup + written_since + 1)

    def test_a_worker_that_cannot_catch_up_keeps_refusing_and_stores_nothing(self):
        router = self.router()
        for _ in range(2):
            router.observe(map(result, range(1000)))
        self.sql("DELETE FROM sprix_records")  # the snapshot is now ahead of all evidence
        for _ in range(2):
            self.assertRaisesRegex(JournalError, "repair", router.observe, result(0))
        self.assertEqual((self.journal().records(), results_in(router)), ([], 2000))
        repair(self.journal())
        with self.assertWarns(JournalWarning):
            router.observe(result(0))
        self.assert_agree(router, results=1001)


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    stride = 17  # between the moments tried, to keep it quick


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    stride = 31
