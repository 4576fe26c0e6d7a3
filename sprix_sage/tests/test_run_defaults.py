"""With default settings no paid work is thrown away, nothing false is learned, and waits end."""

import asyncio
import copy
import itertools
import json
import unittest
from collections import Counter
from functools import partial

from sprix_sage import (
    BudgetPool,
    Cancel,
    Completed,
    Failed,
    InputError,
    Progress,
    RouterWeights,
    SAGERouter,
    TaskRun,
    drive,
)

from .cases import coder, one_step
from .runs import DAY_MS, HOUR_MS, Clock, chain, fan, lone, many, restored, started
from .stores import OnSQLite


def in_money(latency_ms=1000, **costs):
    agents = [coder(name, 0.9, cost, latency_ms) for name, cost in costs.items()]
    return SAGERouter(agents, weights=RouterWeights.in_money())


def job(task_id="t", **fields):
    return one_step(task_id=task_id, value=20, **fields)


def one_after_another(router, count, agents, apart_ms=10_000, **options):
    """Who was asked first for each of so many tasks."""
    firsts = []
    for number in range(count):
        clock = Clock(agents)
        clock.add(TaskRun(router, job(f"t{number}"), **options), number * apart_ms)
        firsts += clock.play(until_ms=(number + 1) * apart_ms + DAY_MS).agents[:1]
    return firsts


def cancels(actions):
    return [action for action in actions if isinstance(action, Cancel)]


class Money(unittest.TestCase):
    def test_one_runs_overrun_cancels_no_other_however_large_and_however_told(self):
        ways = (lambda a, cost: Completed(a, 1, cost), lambda a, cost: Progress(a, 0.5, cost=cost))
        for way, cost, is_hard in itertools.product(ways, (0.11, 0.2, 50), (False, True)):
            pool = BudgetPool(1)
            runs = many(lone(cost=0.1), 10, pool=pool, stop_at_limits=is_hard)
            attempts = [run.advance(0)[0].attempt_id for run in runs]
            runs[0].report(way(attempts[0], cost), 500)
            for run, attempt in zip(runs[1:], attempts[1:]):
                self.assertEqual(run.advance(500), ())
                run.report(Completed(attempt, 1, 0.1), 900)
                self.assertEqual(run.status, "done")
            self.assertAlmostEqual(pool.spent, 0.9 + cost)

    def test_an_attempt_is_canceled_only_for_its_own_overrun_with_no_room_left(self):
        for cost, room, is_hard, in_a_pool in itertools.product(
            (1, 1.5, 2, 2.1, 1000), (1, 5000), (False, True), (False, True)
        ):
            with self.subTest(cost=cost, room=room, is_hard=is_hard, in_a_pool=in_a_pool):
                task, pool = (job(), BudgetPool(room)) if in_a_pool else (job(budget=room), None)
                run, attempt = started(lone(), task, pool=pool, stop_at_limits=is_hard)
                run.report(Progress(attempt, 0.01, cost=cost), 500)
                must_stop = room == 1 and cost > (1 if is_hard else 2)
                self.assertEqual(len(cancels(run.advance(500))), must_stop)

    def test_a_late_bill_teaches_what_it_would_have_on_time(self):
        def forecast_after(*events):
            router = lone(cost=0.1)
            for _ in range(3):
                run, _ = started(router)
                for event in events:
                    run.report(event, 900)
            return router.route(one_step()).cost

        bill, part = Completed("t#1", 0.9, 10), Progress("t#1", 0.5, cost=4)
        result = Completed("t#1", 0.9)
        for events in ([result, bill], [part, result, bill, bill], [result, part, bill, part]):
            on_time = forecast_after(bill)
            self.assertAlmostEqual(forecast_after(*events), on_time, delta=0.1 * on_time)

    def test_an_agent_that_bills_late_and_high_loses_its_place(self):
        router, tried = in_money(liar=0.1, fair=1), Counter()
        for number in range(100):
            run = TaskRun(router, job(f"t{number}"))
            (start,) = run.advance(0)
            run.report(Completed(start.attempt_id, 0.9), 900)
            run.report(
                Completed(start.attempt_id, cost={"liar": 10, "fair": 1}[start.agent_id]), 950
            )
            tried[start.agent_id] += 1
        self.assertIn(tried["liar"], range(1, 6))

    def test_a_cost_on_the_way_is_only_a_floor(self):
        for fraction, cost in ((None, 0), (0.9, 0), (1, 0), (None, 0.1), (0.1, 0.1)):

            def agents(start, now_ms, fraction=fraction, cost=cost):
                early = Progress(start.attempt_id, fraction, cost=cost)
                return [(100, early), (1000, Completed(start.attempt_id, 1))]

            pool = BudgetPool(3.5)
            self.assertEqual(len(one_after_another(in_money(a=1), 12, agents, pool=pool)), 3)
            self.assertAlmostEqual(pool.spent, 3)

    def test_a_final_bill_stands_whatever_it_overtook(self):
        events = Progress("t#1", 0.25, cost=0.5), Completed("t#1"), Completed("t#1", cost=0.25)
        for order in itertools.permutations(events):
            run, _ = started(lone())
            for event in order:
                run.report(event, 500)
            self.assertEqual(run.spent, (0.5, 0), order)

    def test_a_number_too_long_to_print_is_refused_like_any_other(self):
        huge = 10**5000
        for call in (
            lambda: Progress("t#1", cost=huge),
            lambda: Completed("t#1", huge),
            lambda: Completed("t#1", output={"n": [huge]}),
            lambda: Failed("t#1", "no", -huge, retry_after_ms=huge),
            lambda: Failed(huge, "no"),
            lambda: BudgetPool(huge),
            lambda: TaskRun(lone(), job(), max_attempts=huge),
            lambda: TaskRun(lone(), job()).advance(huge),
        ):
            self.assertRaises(InputError, call)


class Verdicts(OnSQLite, unittest.TestCase):
    def test_a_zero_fails_its_step_unless_everything_is_accepted(self):
        for score, accept_score, is_done in (
            (False, None, False),
            (0, None, False),
            (0.01, None, True),
            (None, None, True),
            (False, 0, True),
        ):
            run, attempt = started(accept_score=accept_score)
            run.report(Completed(attempt, score), 1)
            self.assertEqual((run.status == "done", not run.advance(1)), (is_done, is_done))

    def test_a_later_verdict_teaches_what_it_would_have_as_the_judges(self):
        def trust_after(judged, later):
            router = lone()
            for number in range(50):
                run, attempt = started(router, job(f"t{number}"), accept_score=0)
                run.report(Completed(attempt, judged), 900)
                if later is not None:
                    run.record_verdict("code", later)
            return router.trust("a").mean

        for judged, later in ((1, 0), (0, 1), (None, 0), (1, 0.5)):
            self.assertAlmostEqual(trust_after(judged, later), trust_after(later, None), delta=0.1)

    def test_each_verdict_revises_the_tasks_score_even_to_one_that_it_had_before(self):
        journal = self.journal()
        router = self.router(journal)
        router.upsert_agent(coder("a", 0.9, max_concurrent=4))
        run = TaskRun(router, fan(4), accept_score=0)
        while run.status != "done":
            for start in run.advance(0):
                run.report(Completed(start.attempt_id, start.requirement in ("s0", "s2")), 0)
        for number in range(4):
            run.record_verdict(f"s{number}", number % 2)
        examples = [record["example"] for record in journal.records() if record.get("example")]
        self.assertEqual([seen["success"] for seen in examples], [0.5, 0.25, 0.5, 0.25, 0.5])

    def test_every_run_of_one_task_id_teaches_and_a_copy_of_one_does_not(self):
        journal = self.journal()
        router, ids = self.router(journal), set()
        router.upsert_agent(coder("a", 0.9))
        for _ in range(5):
            run = TaskRun(router, job("nightly"))
            (start,) = run.advance(0)
            for each in (restored(router, run), run):
                each.report(Completed(start.attempt_id, 1), 900)
                each.report(Completed(start.attempt_id, cost=2), 950)
                ids.add((each.run_id, start.run_id))
        lessons = [
            observation for record in journal.records() for observation in record.get("lessons", ())
        ]
        self.assertEqual(Counter(each["is_revision"] for each in lessons), {False: 5, True: 5})
        self.assertEqual([saved == sent for saved, sent in ids], [True] * 5)


class Waits(unittest.TestCase):
    def test_an_agent_that_never_delivers_loses_its_place_however_far_apart_tasks_come(self):
        crashes, hangs = lambda a: [(900, Failed(a, "500", 1, cause="lost"))], lambda a: []
        for fault, apart_ms in itertools.product((crashes, hangs), (120_000, 7 * DAY_MS)):

            def agents(start, now_ms, fault=fault):
                result = [(1000, Completed(start.attempt_id, 0.85, 1))]
                return fault(start.attempt_id) if start.agent_id == "bad" else result

            roster = [coder("bad", 0.95), coder("sound", 0.85)]
            router = SAGERouter(roster, weights=RouterWeights.in_money())
            self.assertIn(
                one_after_another(router, 100, agents, apart_ms).count("bad"), range(1, 21)
            )

    def test_an_attempt_that_is_given_up_far_past_its_forecast_did_not_deliver(self):
        for at_ms, then in ((4000, "a"), (6000, "b")):
            router = SAGERouter([coder("a", 0.95), coder("b", 0.85)])
            for run in many(router, 3):
                run.advance(0)
                run.cancel()
                run.advance(at_ms)
            self.assertEqual(router.route(one_step()).assignments, {"code": then})

    def test_an_attempt_in_which_nothing_changes_is_lost(self):
        polls = (None, lambda a: Progress(a), lambda a: Progress(a, 0.5, cost=0.1, output="same"))
        forecasts = (1000, HOUR_MS), (HOUR_MS, 20 * HOUR_MS), (None, DAY_MS)
        for poll, (forecast_ms, limit_ms) in itertools.product(polls, forecasts):

            def agents(start, now_ms, poll=poll, limit_ms=limit_ms):
                times = [1 + n * limit_ms / 7.5 for n in range(20) if poll]
                return [(at_ms, poll(start.attempt_id)) for at_ms in times]

            records = []
            run = TaskRun(lone(latency_ms=forecast_ms), job(), max_attempts=1, log=records.append)
            Clock(agents).play(run, until_ms=9 * DAY_MS)
            (end,) = (record for record in records if record["kind"] == "cancel")
            self.assertEqual((run.status, end["ending"]), ("blocked", "lost"))
            self.assertAlmostEqual(end["at_ms"], limit_ms, delta=0.01 * limit_ms)

    def test_work_that_goes_on_changing_is_never_lost(self):
        def agents(start, now_ms):
            drafts = [(n * HOUR_MS / 2, Progress(start.attempt_id, output=n)) for n in range(1, 9)]
            return [*drafts, (4.5 * HOUR_MS, Completed(start.attempt_id))]

        run = TaskRun(lone(), job())
        self.assertEqual(len(Clock(agents).play(run, until_ms=DAY_MS).starts), 1)
        self.assertEqual(run.status, "done")

    def test_an_agent_that_is_busy_for_ever_blocks_the_run_after_an_hour_or_the_time_it_names(self):
        for retry_after_ms, least_ms in ((None, HOUR_MS), (30_000, HOUR_MS), (DAY_MS, DAY_MS)):

            def agents(start, now_ms, wait_ms=retry_after_ms):
                return [(0, Failed(start.attempt_id, "429", cause="busy", retry_after_ms=wait_ms))]

            run = TaskRun(in_money(a=1), job())
            clock = Clock(agents).play(run, until_ms=9 * DAY_MS)
            self.assertIn("'429'", run.blocked_reason)
            self.assertTrue(least_ms <= clock.now_ms <= least_ms + 130_000, clock.now_ms)
            self.assertLess(len(clock.starts), 125)

    def test_a_long_wait_is_not_free(self):
        for cause, wait_ms, last in (
            ("busy", DAY_MS, "spare"),
            ("unreachable", DAY_MS, "spare"),
            ("busy", HOUR_MS, "spare"),
            ("busy", 1000, "main"),
        ):

            def agents(start, now_ms, cause=cause, wait_ms=wait_ms):
                refusal = Failed(start.attempt_id, "no", cause=cause, retry_after_ms=wait_ms)
                is_first = start.attempt_id == "t#1"
                return [(1, refusal if is_first else Completed(start.attempt_id))]

            clock = Clock(agents).play(TaskRun(in_money(main=0.1, spare=0.2), job()))
            self.assertEqual(clock.agents, ["main", last])
            self.assertLess(clock.now_ms, 2000)


class Access(unittest.TestCase):
    def test_a_refused_request_goes_once_to_each_agent_and_harms_no_other(self):
        def agents(start, now_ms):
            return [(1, Failed(start.attempt_id, f"413 at {start.agent_id}", cause="refused"))]

        router = in_money(main=0.1, spare=2)
        run, before = TaskRun(router, job("odd"), max_attempts=1), router.export_state()
        for _ in range(2):
            self.assertEqual(Clock(agents).play(run).agents, ["main", "spare"])
            self.assertRegex(run.blocked_reason, "413 at main.*413 at spare")
            run.retry()
        self.assertEqual((run.spent.total, router.export_state()), (0, before))
        self.assertEqual(Clock().play(TaskRun(router, job())).starts[0][0], 0)

    def test_a_run_with_an_approval_gate_is_never_restored_without_one(self):
        router, gate = lone(), {"needs_approval": lambda decision: True}
        fresh, held = (TaskRun(router, chain(), **gate) for _ in range(2))
        held.advance(0)
        gated_later = restored(router, TaskRun(router, chain()), **gate)
        for run in (fresh, held, gated_later, copy.copy(held)):
            self.assertRaisesRegex(InputError, "needs_approval", restored, router, run)
            run = restored(router, run, **gate)
            self.assertEqual((run.advance(1), run.status), ((), "waiting"))


class Driven(unittest.IsolatedAsyncioTestCase):
    async def test_drives_that_time_out_and_are_dropped_still_count_against_their_pool(self):
        async def execute(start):
            starts.append(start)
            await asyncio.Event().wait()
            yield

        router, pool, starts = in_money(a=1), BudgetPool(3), []
        for number in range(8):
            driving = asyncio.create_task(
                drive(TaskRun(router, job(f"t{number}"), pool=pool), execute)
            )
            for _ in range(20):  # turns of the loop, and not time, so that a slow machine agrees
                await asyncio.sleep(0)
            driving.cancel()
            await asyncio.wait([driving])
        self.assertEqual((len(starts), pool.spent + pool.reserved), (3, 3))

    async def test_a_judge_that_says_no_gets_another_agent_or_blocks_the_run(self):
        async def execute(start):
            yield Completed(start.attempt_id, output=start.agent_id)

        for wanted, outputs in (("b", {"code": "b"}), ("nobody", {})):
            run = TaskRun(in_money(a=0.1, b=2), job())
            await drive(run, execute, lambda start, output, wanted=wanted: output == wanted)
            self.assertEqual((run.status, run.outputs), ("done" if outputs else "blocked", outputs))

    async def test_an_output_is_judged_and_paid_for_once(self):
        async def execute(start):
            for fraction in (0.2, 0.3):
                yield Progress(start.attempt_id, fraction, output="the answer")
            yield Completed(start.attempt_id, cost=1, output=last)

        for last, fee in itertools.product(("the answer", None, "another"), (0, 1 / 1024)):
            router, judged = SAGERouter([coder("a", 0.95), coder("b", 0.7)]), []
            run = TaskRun(router, one_step(), judge_cost=fee, max_attempts=2, accept_score=0)

            def judge(start, output, to=judged):
                return to.append(output) or 1

            await drive(run, execute, judge, draft_judge=judge)
            self.assertEqual(judged, ["the answer", "another"][: 1 + (last == "another")])
            self.assertEqual(run.spent, (1 + fee * len(judged), 0))

    async def test_the_text_of_an_exception_goes_to_the_logger_alone(self):
        async def execute(kind, has_begun, start):
            sent.append(repr(start))
            if start.agent_id == "main":
                if has_begun:
                    yield Progress(start.attempt_id, 0.5)
                raise kind("Bearer s3cret")
            yield Completed(start.attempt_id)

        for kind, has_begun in itertools.product((ValueError, ConnectionError, InputError), (0, 1)):
            sent, records = [], []
            run = TaskRun(in_money(main=0.1, spare=0.2), job(), log=records.append)
            with self.assertLogs("sprix_sage") as logged:
                await drive(run, partial(execute, kind, has_begun))
            kept = json.dumps([sent, records, run.to_dict()])
            self.assertEqual((run.status, kind.__name__ in kept), ("done", True))
            self.assertNotIn("s3cret", kept)
            self.assertIn("s3cret", logged.output[0])
