"""Slots and pools that hold across workers. Each `Journal` here stands for one worker."""

import asyncio
import gc
import time
import unittest
from dataclasses import replace
from unittest import mock

from sprix_sage import (
    Agent,
    BudgetPool,
    Cancel,
    Completed,
    Failed,
    InputError,
    Journal,
    JournalError,
    Progress,
    Requirement,
    RouterWeights,
    SAGERouter,
    Start,
    Task,
    TaskRun,
    drive,
)
from sprix_sage.journal.database import Database
from sprix_sage.journal.store import StoreError

from .stores import OnPostgres, OnSQLite
from .workers import ONE_SLOT, OPEN, SPARE, Workers, figures, finish, router_on, task

TRANSACTION = Database.transaction
DAY = 86_400_000
NEW_YEAR = 20_089 * DAY  # of 2025


class Periods:
    """They are the same in one process and in a journal."""

    def run_on(self, pool, task_id="t"):
        return TaskRun(SAGERouter([OPEN]), task(task_id), pool=pool)

    def test_a_run_that_the_pool_blocked_goes_on_in_the_next_period(self):
        for period, ends_ms in (("day", NEW_YEAR + 32 * DAY), ("month", NEW_YEAR + 59 * DAY)):
            with self.subTest(period):
                pool, now_ms = self.pool(1.5, period), NEW_YEAR + 31 * DAY
                first, second = self.run_on(pool), self.run_on(pool)
                first.advance(now_ms)
                finish(first, now_ms, cost=1.4)
                self.assertEqual(second.advance(now_ms), ())
                self.assertEqual((second.status, second.wake_at_ms), ("blocked", ends_ms))
                second = TaskRun.from_dict(SAGERouter([OPEN]), second.to_dict(), pool=pool)
                self.assertEqual((second.advance(ends_ms - 1), figures(pool)), ((), (1.4, 0, 0)))
                self.assertEqual((len(second.advance(ends_ms)), figures(pool)), (1, (0, 0, 1)))

    def test_a_run_that_no_period_could_pay_for_sets_no_alarm(self):
        for limit, period in ((0.5, "day"), (0.5, None)):
            run = self.run_on(self.pool(limit, period))
            self.assertEqual((run.advance(0), run.status, run.wake_at_ms), ((), "blocked", None))

    def test_an_attempt_is_charged_to_the_period_in_which_it_began(self):
        pool = self.pool(5, "day")
        run = self.run_on(pool)
        run.advance(NEW_YEAR - 1)
        run.reset_silence("t#1", NEW_YEAR + 5, 5)
        finish(run, NEW_YEAR + 10)
        run.report(Completed("t#1", cost=3), NEW_YEAR + 9 * DAY)
        self.assertEqual((pool.spent_at(NEW_YEAR - DAY), pool.spent), (3, 0))

    def test_an_overrun_is_held_to_its_own_period(self):
        run = self.run_on(self.pool(5, "day"))
        run.advance(NEW_YEAR - 1)
        run.report(Progress("t#1", cost=6), NEW_YEAR + 1)
        self.assertIsInstance(run.advance(NEW_YEAR + 1)[0], Cancel)

    def test_any_clock_serves(self):
        for now_ms in (-1e29, -1, 1e29):
            self.assertEqual(len(self.run_on(self.pool(1, "month")).advance(now_ms)), 1)

    def test_a_bad_period_or_limit_is_named(self):
        for period in ("week", "Day", "", 1, ["day"]):
            self.assertRaisesRegex(InputError, "period.*'day', 'month'", self.pool, 1, period)
        for limit in (-1, float("nan"), "3", None):
            self.assertRaisesRegex(InputError, "limit", self.pool, limit, None)


class InOneProcess(Periods, unittest.TestCase):
    def pool(self, limit, period):
        return BudgetPool(limit, period=period)

    def test_what_was_spent_before_counts_in_the_first_period_alone(self):
        pool = BudgetPool(2, spent=1.5, period="day")
        run = self.run_on(pool)
        self.assertEqual((pool.spent, run.advance(NEW_YEAR), pool.spent), (1.5, (), 1.5))
        self.assertEqual(len(run.advance(NEW_YEAR + DAY)), 1)


class AnyStore(Periods, Workers):
    def pool(self, limit, period):
        self.pools = getattr(self, "pools", 0) + 1
        return self.journal().pool(f"pool {self.pools}", limit, period=period)

    # Slots

    def test_a_run_waits_for_a_slot_that_another_worker_has(self):
        first, second = self.worker(ONE_SLOT)(), self.worker(ONE_SLOT)()
        self.assertEqual((len(first.advance(0)), second.advance(0)), (1, ()))
        self.assertEqual((second.status, second.advance(second.wake_at_ms)), ("running", ()))
        finish(first)
        self.assertEqual([start.attempt_id for start in second.advance(500)], ["t#1"])

    def test_it_goes_elsewhere_at_once_when_that_is_better_and_comes_back(self):
        slow = replace(ONE_SLOT, latency_ms=DAY)
        one, other = self.worker(slow, SPARE), self.worker(slow, SPARE)
        runs = [one(), other(), other()]
        self.assertEqual([run.advance(0)[0].agent_id for run in runs], ["a", "spare", "spare"])
        finish(runs[0], cost=1)
        self.assertEqual(other().advance(0)[0].agent_id, "a")

    def test_two_routers_of_one_worker_share_them_too(self):
        journal = self.journal()
        runs = [TaskRun(router_on(journal, ONE_SLOT), task()) for _ in range(2)]
        self.assertEqual([len(run.advance(0)) for run in runs], [1, 0])

    def test_a_wait_writes_only_its_few_decisions(self):
        holder, waiter = self.worker(ONE_SLOT)(), self.worker(ONE_SLOT)
        holder.advance(0)
        run, now_ms, looks = waiter(), 0, 0
        run.advance(0)
        with mock.patch.object(Database, "transaction", autospec=True) as commits:
            commits.side_effect = TRANSACTION
            while now_ms < 1000:
                now_ms, looks = run.wake_at_ms, looks + 1
                self.assertEqual(run.advance(now_ms), ())
        self.assertLess(looks, 20)
        self.assertLess(len(waiter.journal.records()), 6)
        traces = [record for record in waiter.journal.records() if record["kind"] == "trace"]
        self.assertLess(commits.call_count, len(traces))

    def test_a_busy_worker_cannot_keep_a_slot_from_one_that_has_waited(self):
        busy, waiting = self.worker(ONE_SLOT), self.worker(ONE_SLOT)()
        first = busy()
        first.advance(0)
        with mock.patch("sprix_sage.journal.limits._QUEUE_AFTER_S", 0):
            waiting.advance(0), waiting.advance(100)
        finish(first)
        second = busy()
        self.assertEqual((second.advance(200), len(waiting.advance(200))), ((), 1))
        finish(waiting)
        self.assertEqual(len(second.advance(300)), 1)

    def test_a_worker_that_has_stopped_waiting_loses_its_place(self):
        busy, waiting = self.worker(ONE_SLOT), self.worker(ONE_SLOT)()
        first = busy()
        first.advance(0)
        with mock.patch("sprix_sage.journal.limits._QUEUE_AFTER_S", 0):
            waiting.advance(0), waiting.advance(100)
        finish(first)
        self.sql("UPDATE sprix_waiters SET written_ms = written_ms - 3000")
        self.assertEqual(len(busy().advance(200)), 1)

    def test_any_id_is_a_name(self):
        for name in ("'; --", "nul\x00\ud800", ":me ? {} %s", "x" * 9000):
            agent = replace(ONE_SLOT, agent_id=name)
            workers = [self.worker(agent) for _ in range(2)]
            pools = [each.journal.pool(name[:200], 9) for each in workers]
            runs = [TaskRun(w.router, task(name), pool=pool) for w, pool in zip(workers, pools)]
            self.assertEqual([len(run.advance(0)) for run in runs], [1, 0])
            self.assertEqual(figures(pools[1]), (0, 0, 1))

    # Money

    def test_a_cap_holds_and_every_worker_reads_one_spend(self):
        workers = [self.worker(OPEN, limit=5) for _ in range(3)]
        runs = [workers[n % 3](f"t{n}") for n in range(12)]
        begun = [run for run in runs if run.advance(0)]
        self.assertEqual({figures(each.pool) for each in workers}, {(0, 0, 5)})
        for run in begun:
            finish(run, cost=1)
        self.assertEqual({figures(each.pool) for each in workers}, {(5, 0, 0)})
        self.assertEqual([run.advance(9) for run in runs], [()] * 12)
        self.assertEqual([run.status for run in runs].count("blocked"), 7)
        self.assertEqual(workers[0].journal.pool("another", 5).spent, 0)

    def test_later_news_revises_the_charge(self):
        run, reader = self.worker(OPEN, limit=5)(), self.journal().pool("acme", 5)
        run.advance(0)
        for event, expected in (
            (Progress("t#1", 0.25, cost=0.25), (0.25, 0, 0.75)),
            (Completed("t#1", 1), (1, 0.75, 0)),
            (Completed("t#1", cost=0.4), (0.4, 0, 0)),
        ):
            run.report(event, 500)
            self.assertEqual(figures(reader), expected)

    def test_a_start_that_lacks_either_takes_neither(self):
        holder = self.worker(ONE_SLOT)()
        holder.advance(0)
        paying = self.worker(ONE_SLOT, limit=5)
        run = paying()
        self.assertEqual((run.advance(0), figures(paying.pool)), ((), (0, 0, 0)))
        finish(holder)
        self.assertEqual(self.worker(ONE_SLOT, limit=0.5)().advance(0), ())
        self.assertEqual(len(run.advance(100)), 1)

    def test_work_of_unknown_cost_goes_one_attempt_at_a_time(self):
        runs = [self.worker(Agent("a", ["x"]), limit=5)() for _ in range(2)]
        self.assertEqual([len(run.advance(0)) for run in runs], [1, 0])

    def test_each_worker_holds_its_own_limit_and_period_against_the_one_spend(self):
        journals = [self.journal() for _ in range(2)]
        pools = journals[0].pool("acme", 2, period="day"), journals[1].pool("acme", 3)
        runs = [TaskRun(SAGERouter([OPEN]), task(), pool=pools[n]) for n in (1, 0, 0, 1, 1)]
        self.assertEqual([len(run.advance(NEW_YEAR)) for run in runs], [1, 1, 0, 1, 0])

    def test_a_pool_of_one_process_goes_with_shared_slots(self):
        holder, pool = self.worker(ONE_SLOT)(), BudgetPool(5)
        holder.advance(0)
        run = TaskRun(self.worker(ONE_SLOT).router, task(), pool=pool)
        self.assertEqual((run.advance(0), pool.reserved), ((), 0))
        finish(holder)
        self.assertEqual((len(run.advance(100)), pool.reserved), (1, 1))

    def test_a_pool_of_another_journal_is_refused(self):
        with Journal(":memory:") as other, self.assertRaisesRegex(InputError, "another journal"):
            TaskRun(self.router(), task(), pool=other.pool("acme", 1))
        self.assertRaisesRegex(InputError, "name", self.journal().pool, "x" * 201, 1)
        self.assertRaisesRegex(InputError, "name", self.journal().pool, "", 1)

    def test_pruning_keeps_the_spend_and_a_late_bill_still_revises_it(self):
        worker = self.worker(OPEN, limit=5)
        done, live = worker("done"), worker("live")
        done.advance(0), live.advance(0), finish(done)
        live.report(Progress("live#1", cost=0.5), 1)
        worker.journal.prune(time.time() * 2000)
        self.assertEqual(self.sql("SELECT COUNT(*) FROM sprix_attempts"), [(1,)])
        done.report(Completed("done#1", cost=2), 2)
        finish(live, 2, cost=0.75)
        self.assertEqual(figures(worker.pool), (2.75, 0, 0))

    # Runs that are dropped or copied

    def test_a_forgotten_run_frees_its_slot_and_is_charged_until_it_is_restored(self):
        worker = self.worker(ONE_SLOT, limit=5)
        run = worker()
        run.advance(0)
        saved = run.to_dict()
        del run
        gc.collect()
        self.assertEqual(figures(worker.pool), (1, 1, 0))
        run = TaskRun.from_dict(worker.router, saved, pool=worker.pool)
        run.advance(1)
        self.assertEqual(figures(worker.pool), (0, 0, 1))
        self.assertEqual(self.worker(ONE_SLOT)().advance(0), ())
        finish(run, cost=0.5)
        self.assertEqual(figures(worker.pool), (0.5, 0, 0))

    def test_a_copy_that_is_only_read_takes_nothing(self):
        run, reader = self.worker(ONE_SLOT, limit=5)(), self.worker(ONE_SLOT, limit=5)
        run.advance(0)
        TaskRun.from_dict(reader.router, run.to_dict(), pool=reader.pool)
        gc.collect()
        reader.journal.close()
        other = self.worker(ONE_SLOT, limit=5)
        self.assertEqual((figures(other.pool), other().advance(0)), ((0, 0, 1), ()))

    def test_a_copy_that_is_behind_undoes_no_bill_and_no_end(self):
        one, other = self.worker(OPEN, limit=5), self.worker(OPEN, limit=5)
        run = one()
        run.advance(0)
        behind = TaskRun.from_dict(other.router, run.to_dict(), pool=other.pool)
        run.report(Progress("t#1", 0.5, cost=0.6), 1)
        behind.advance(1)
        self.assertEqual(figures(one.pool), (0.6, 0, 0.4))
        finish(run, cost=0.7)
        behind.report(Progress("t#1", 0.25, cost=0.2), 2)
        self.assertEqual(figures(one.pool), (0.7, 0, 0))
        other.journal.close()
        self.assertEqual(figures(one.pool), (0.7, 0, 0))

    def test_a_start_that_the_save_missed_is_charged_besides_the_next(self):
        one, other = self.worker(ONE_SLOT, limit=5), self.worker(ONE_SLOT, limit=5)
        run = one()
        one.journal.save_run(run.to_dict())
        run.advance(0)
        saved = other.journal.take_run("t")
        again = TaskRun.from_dict(other.router, saved, pool=other.pool)
        self.assertEqual((len(again.advance(1)), figures(other.pool)), (1, (1, 1, 1)))
        finish(again, cost=0.5)
        self.assertEqual(figures(other.pool), (1.5, 1, 0))

    # Faults

    def test_nothing_starts_while_the_database_is_down_and_nothing_is_lost(self):
        worker = self.worker(replace(OPEN, max_concurrent=2), limit=5, timeout_ms=50)
        live, new = worker("live"), worker("new")
        live.advance(0)
        with self.locked():
            self.assertRaises(JournalError, live.report, Completed("live#1", 1, cost=2), 1)
            self.assertRaises(JournalError, new.advance, 1)
            self.assertEqual(new.open_attempts, ())
        self.assertEqual((live.advance(2), len(new.advance(2))), ((), 1))
        self.assertEqual((worker.pool.spent, worker.pool.reserved > 0), (2, True))

    def test_a_write_that_committed_and_then_raised_counts_once(self):
        worker, transaction = self.worker(ONE_SLOT, limit=5), Database.transaction

        def cut_off(*arguments, **options):
            transaction(*arguments, **options)
            raise StoreError("the connection broke")

        run = worker()
        with mock.patch.object(Database, "transaction", cut_off):
            self.assertRaises(JournalError, run.advance, 0)
        self.assertEqual((len(run.advance(1)), figures(worker.pool)), (1, (0, 0, 1)))
        with mock.patch.object(Database, "transaction", cut_off):
            self.assertRaises(JournalError, run.report, Completed("t#1", 1, cost=2), 2)
        self.assertEqual((run.advance(3), figures(worker.pool)), ((), (2, 0, 0)))

    def test_news_between_a_grant_and_its_start_is_heeded(self):
        cheap = replace(ONE_SLOT, permissions=["pii"])
        for news in ("revoked", "canceled"):
            with self.subTest(news):
                worker = self.worker(cheap, limit=5)
                run = TaskRun(worker.router, task(required_permissions=["pii"]), pool=worker.pool)
                with run.attended(lambda: None) as next_write:
                    while not worker.pool.reserved:
                        self.assertEqual(run.advance(0), ())
                        next_write()()
                    run.cancel() if news == "canceled" else worker.router.upsert_agent(ONE_SLOT)
                self.assertEqual((run.advance(1), figures(worker.pool)), ((), (0, 0, 0)))

    def test_runs_on_event_loops_keep_to_the_slots_and_decide_once_when_unopposed(self):
        agent, at_work, most = replace(OPEN, latency_ms=20, max_concurrent=2), set(), 0
        workers = [self.worker(agent, limit=10) for _ in range(3)]

        async def execute(start):
            nonlocal most
            at_work.add(start.attempt_id)
            most = max(most, len(at_work))
            await asyncio.sleep(0.02)
            at_work.remove(start.attempt_id)
            yield Completed(start.attempt_id, 1, cost=1)

        async def main():
            await drive(workers[0]("alone"), execute)
            await asyncio.gather(*(drive(run, execute) for run in runs))

        runs = [workers[n % 3](f"t{n}") for n in range(12)]
        asyncio.run(asyncio.wait_for(main(), 60))
        self.assertEqual(([run.status for run in runs].count("done"), most), (9, 2))
        self.assertEqual(figures(workers[0].pool), (10, 0, 0))
        kinds = [record["kind"] for record in workers[0].journal.records("alone")]
        self.assertEqual(kinds.count("trace"), 1)


class InSQLite(AnyStore, OnSQLite, unittest.TestCase):
    pass


class InPostgres(AnyStore, OnPostgres, unittest.TestCase):
    pass


class Draining(unittest.TestCase):
    def test_an_agent_finishes_what_it_has_and_gets_no_more(self):
        old, new = Agent("old", ["x"], 0.1, 1000), Agent("new", ["x"], 2, 1000)
        router = SAGERouter([old, new], weights=RouterWeights.in_money())
        steps = [Requirement("one", skill="x"), Requirement("two", skill="x", depends_on=["one"])]
        run = TaskRun(router, Task("t", steps, value=20))
        self.assertEqual(run.advance(0)[0].agent_id, "old")
        run.report(Progress("t#1", 0.95), 400)
        router.upsert_agent(replace(old, max_concurrent=0))
        self.assertEqual(run.advance(450), ())
        self.assertEqual(router.route_with_trace(task()).excluded_agents, {"old": ("draining",)})
        run.report(Completed("t#1", 1), 500)
        self.assertEqual([(type(a), a.agent_id) for a in run.advance(500)], [(Start, "new")])

    def test_a_step_that_waits_for_it_or_failed_at_it_goes_elsewhere_or_blocks(self):
        router = SAGERouter([ONE_SLOT])
        first, second = TaskRun(router, task("first")), TaskRun(router, task("second"))
        first.advance(0), second.advance(0)
        router.upsert_agent(replace(ONE_SLOT, max_concurrent=0))
        first.report(Failed("first#1", "crashed", cause="lost"), 1)
        for run in (first, second):
            self.assertEqual(run.advance(2), ())
            self.assertIn("draining", run.blocked_reason)
        router.upsert_agent(SPARE)
        self.assertEqual(second.advance(3)[0].agent_id, "spare")
