"""Damaged rows: what goes on without them, what stops, and what `repair` makes of it."""

import random
import time
import unittest
import warnings

from sprix_sage import JournalError, JournalWarning, OnlineSuccessModel, replay
from sprix_sage.journal.journal import tables_of
from sprix_sage.journal.repair import Repair, repair

from .cases import one_step
from .stores import OnPostgres, OnSQLite, result, results_in
from .tiers import second_tier

DAMAGE = ["'{'", "'[]'", "''", """'{"kind":"evidence","lessons":7}'""", "substr(body, 1, 30)"]
FAR_FUTURE_MS = (time.time() + 1e6) * 1000


class AnyStore:
    def taught(self, batches, **options):
        """A worker with so many batches of 400 results. A snapshot holds the first three."""
        router = self.router(**options)
        for batch in range(batches):
            router.observe(map(result, range(batch, batch + 400)), key=str(batch))
        return router

    def test_a_sound_journal_is_left_alone(self):
        self.taught(4).route(one_step())
        journal = self.journal()
        journal.prune(FAR_FUTURE_MS)
        before = journal.records()
        self.assertEqual(repair(journal).lines(), ["Nothing is damaged."])
        self.assertEqual(journal.records(), before)

    def test_a_damaged_trace_is_skipped_with_a_warning_until_it_is_set_aside(self):
        journal = self.journal()
        router = self.router(journal)
        decisions = [router.route(one_step()) for _ in range(3)]
        self.sql("UPDATE sprix_records SET body = '{' WHERE id = 1")
        self.sql("""UPDATE sprix_records SET body = '{"kind":"trace"}' WHERE id = 2""")
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            traces = [entry.trace() for entry in tables_of(journal).records.scan()]
        self.assertEqual([trace.selected for trace in traces if trace], decisions[2:])
        self.assertEqual([str(each.message)[:8] for each in heard], ["record 1", "record 2"])
        self.assertEqual(repair(journal), Repair(records=2, evidence=0, snapshots=0, lost=0))
        self.assertEqual(list(map(replay, journal.records())), decisions[2:])
        kept = self.sql("SELECT what, body FROM sprix_damaged ORDER BY what")
        self.assertEqual(kept, [("record 1", "{"), ("record 2", '{"kind":"trace"}')])

    def test_the_counts_beside_a_trace_are_part_of_it(self):
        self.router().route(one_step())
        self.unpack()
        self.sql("UPDATE sprix_records SET body = replace(body, 'unexamined', 'unexamimed')")
        self.assertEqual(repair(self.journal()).records, 1)

    def test_any_change_to_a_packed_trace_is_found(self):
        router = self.router()
        for _ in range(4):
            router.route(one_step())
        ((body,),) = self.sql("SELECT body FROM sprix_records WHERE id = 1")
        head, packed = body[:-2].split('"packed":')
        flipped = packed[:200] + "AB"[packed[200] == "A"] + packed[201:] + '"'
        for row_id, damage in enumerate((flipped, packed[:-8] + '"', "7"), 1):
            spoiled = f'{head}"packed":{damage}}}'
            self.sql(f"UPDATE sprix_records SET body = '{spoiled}' WHERE id = {row_id}")
        self.assertEqual((repair(self.journal()).records, len(self.journal().records())), (3, 1))

    def test_a_damaged_snapshot_is_rebuilt_with_the_first_priors_and_then_replaced(self):
        router = self.taught(4, success_model=OnlineSuccessModel(bias=-1))
        self.sql("UPDATE sprix_snapshots SET body = '{}' WHERE position > 0")
        with self.assertWarnsRegex(JournalWarning, "snapshot 3"):
            rebuilt = self.router()
        self.assertEqual(rebuilt.export_state(), router.export_state())
        rebuilt.observe(result(0))
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            self.assert_agree(router, rebuilt, results=1601)

    def test_a_damaged_snapshot_whose_evidence_was_pruned_needs_repair_which_counts_the_loss(self):
        router = self.taught(4)
        self.journal().prune(FAR_FUTURE_MS)
        self.sql("UPDATE sprix_snapshots SET body = '{' WHERE position > 0")
        with self.assertWarns(JournalWarning):
            self.assertRaisesRegex(JournalError, "missing.*sprix-sage repair", self.router)
        self.assertEqual(repair(self.journal()), Repair(0, evidence=0, snapshots=1, lost=4))
        self.assert_agree(router, results=0)

    def test_damaged_evidence_stops_recording_until_repair_gives_every_worker_one_state(self):
        ahead, behind = self.router(), self.router()
        for kept, damage in enumerate([*DAMAGE, "NULL"]):
            ahead.observe(result(0), key=damage)
            ahead.observe(result(1))
            last = "(SELECT MAX(position) FROM sprix_records)"
            self.sql(f"UPDATE sprix_records SET body = {damage} WHERE position = {last} - 1")
            before = self.sql("SELECT * FROM sprix_records ORDER BY id")
            self.assertRaisesRegex(JournalError, "sprix-sage repair", behind.observe, result(2))
            self.assertEqual(self.sql("SELECT * FROM sprix_records ORDER BY id"), before)
            self.assertEqual(repair(self.journal()), Repair(0, evidence=1, snapshots=0, lost=1))
            self.assertFalse(behind.observe(result(0), key=damage))
            self.assert_agree(ahead, behind, results=kept + 1)

    def test_damaged_evidence_that_a_snapshot_holds_stops_nobody_and_loses_nothing(self):
        behind, router = self.router(), self.taught(4)
        self.sql("UPDATE sprix_records SET body = '{' WHERE position = 2")
        behind.observe(result(0))
        self.assertEqual(repair(self.journal()), Repair(0, evidence=1, snapshots=0, lost=0))
        self.assert_agree(router, behind, results=1601)

    @second_tier
    def test_after_any_mix_of_damage_one_repair_is_enough(self):
        rng, workers = random.Random(0), [self.router() for _ in range(3)]
        self.addCleanup(warnings.resetwarnings)
        warnings.simplefilter("ignore", JournalWarning)
        for _ in range(8):
            for _ in range(4):
                rng.choice(workers).observe(map(result, range(rng.choice([1, 1, 1, 400]))))
            for table in rng.choices(["sprix_records", "sprix_snapshots"], k=2):
                rows = self.sql(f"SELECT position FROM {table} WHERE position >= 0 ORDER BY 1")
                spoil = f"UPDATE {table} SET body = {rng.choice(DAMAGE)}"
                change = rng.choice([spoil, f"DELETE FROM {table}"])
                self.sql(f"{change} WHERE position = {rng.choice(rows[-4:] or [(0,)])[0]}")
            repair(self.journal())
            self.assertFalse(any(repair(self.journal())))
            self.assert_agree(*workers, results=results_in(self.router()))


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    def test_bytes_that_are_no_text_spoil_only_their_own_row(self):
        journal = self.journal()
        for number in range(3):
            journal.append({"n": number})
        spoiled = b'{"n":"\xff"}'.hex()
        self.sql(f"UPDATE sprix_records SET body = CAST(x'{spoiled}' AS TEXT) WHERE id = 2")
        with self.assertWarns(JournalWarning):
            self.assertEqual(journal.records(), [{"n": 0}, {"n": 2}])
        repair(journal)
        self.assertEqual(self.sql("SELECT lower(hex(body)) FROM sprix_damaged"), [(spoiled,)])


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    pass
