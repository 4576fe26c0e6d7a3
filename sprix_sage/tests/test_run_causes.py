"""What each way of ending teaches, costs and bars, and how a run backs off."""

import unittest
from dataclasses import replace
from itertools import pairwise, product

from sprix_sage import (
    Agent,
    Completed,
    Failed,
    InputError,
    Progress,
    RouterWeights,
    SAGERouter,
    Task,
    TaskRun,
    Waiting,
)

from .cases import coder, one_step
from .runs import (
    DAY_MS,
    HOUR_MS,
    Clock,
    agents_started,
    lone,
    many,
    pair,
    restored,
    started,
    step,
    takes_a_second,
)
from .tiers import second_tier

CLAIMS = {"a": 0.95, "b": 0.85}


def refuses(cause, after_ms=0, until_ms=float("inf"), only=None, **fields):
    def agents(start, now_ms):
        if now_ms >= until_ms or only not in (None, start.agent_id):
            return takes_a_second(start, now_ms)
        return [(after_ms, Failed(start.attempt_id, "no", cause=cause, **fields))]

    return agents


def first_choice(router, now_ms):
    return agents_started(TaskRun(router, one_step(task_id="probe")).advance(now_ms))


class Endings(unittest.TestCase):
    def test_each_cause_teaches_costs_and_bars_as_its_row_says(self):
        for cause, teaches_skill, cost, uses_attempt, next_agent in (
            ("work", True, 1.0, True, "b"),
            ("refused", False, 0.0, False, "b"),
            ("busy", False, 0.0, False, None),
            ("unreachable", False, 0.0, False, None),
            ("lost", False, 0.25, True, "b"),
            ("caller", False, 0.25, True, "a"),
        ):
            for max_attempts in (1, 2):
                with self.subTest(cause, max_attempts=max_attempts):
                    router = pair()
                    before = router.trust("a")
                    run, attempt = started(router, max_attempts=max_attempts)
                    run.report(Failed(attempt, "why", cause=cause), 250)
                    self.assertEqual(router.trust("a").mean < before.mean, teaches_skill)
                    self.assertAlmostEqual(run.spent.estimated, cost)
                    actions = run.advance(250)
                    self.assertEqual(run.status == "blocked", uses_attempt and max_attempts == 1)
                    if next_agent and max_attempts == 2:
                        self.assertEqual(agents_started(actions), [next_agent])
                        previous = (cause, "why", None) if uses_attempt else None
                        self.assertEqual(actions[0].previous, previous)

    def test_a_cost_that_is_reported_counts_whatever_the_cause(self):
        for cause in ("work", "refused", "busy", "unreachable", "lost", "caller"):
            run, attempt = started()
            run.report(Failed(attempt, "why", 0.3, cause=cause), 250)
            self.assertEqual(run.spent, (0.3, 0.0))

    def test_a_cause_that_is_only_the_runs_to_give_is_refused(self):
        for cause in ("moved", "completed", "Busy", None, ["work"]):
            self.assertRaisesRegex(InputError, "cause", Failed, "t#1", "why", cause=cause)

    def test_a_plain_failure_is_tried_again_at_once(self):
        run, attempt = started(lone())
        run.report(Failed(attempt, "wrong", retry_after_ms=5000), 10)
        self.assertEqual(agents_started(run.advance(10)), ["a"])

    def test_a_refusal_hides_neither_the_draft_nor_the_ending_before_it(self):
        run, attempt = started(lone())
        run.report(Progress(attempt, 0.4, output="draft"), 5)
        run.report(Failed(attempt, "cut", cause="lost"), 10)
        run.report(Failed(run.advance(10)[0].attempt_id, "429", cause="busy"), 10)
        run.advance(10)
        (start,) = run.advance(run.wake_at_ms)
        self.assertEqual((start.partial, start.previous), ("draft", ("lost", "cut", 0.4)))

    def test_a_lower_fraction_counts_unless_its_cost_shows_it_to_be_old(self):
        for cost, kept in ((None, "second"), (0.6, "second"), (0.4, "first")):
            run, attempt = started(lone(), stall_after_ms=100)
            run.report(Progress(attempt, 0.5, cost=0.5, output="first"), 10)
            run.report(Progress(attempt, 0.2, cost=cost, output="second"), 50)
            self.assertEqual(run.wake_at_ms, 150 if kept == "second" else 110)
            run.report(Completed(attempt), 60)
            self.assertEqual(run.outputs, {"code": kept})


class Backoff(unittest.TestCase):
    def test_it_doubles_up_to_a_cap_and_costs_nothing(self):
        run = TaskRun(lone(), one_step())
        clock = Clock(refuses("busy", until_ms=300_000)).play(run)
        for count, (before, after) in enumerate(pairwise(clock.times)):
            least = min(100 * 2**count, 60_000)
            self.assertTrue(least <= after - before <= 1.5 * least + 10, (count, after - before))
        self.assertEqual((run.status, run.state.failure_count), ("done", 0))
        self.assertAlmostEqual(run.spent.total, 1.0)

    def test_agents_that_stay_busy_are_left_in_turn_even_where_time_has_no_price(self):
        def all_but_the_dearest_refuse(start, now_ms):
            agents = takes_a_second if start.agent_id == "c" else refuses("busy")
            return agents(start, now_ms)

        roster = [coder(name, 0.9, cost) for name, cost in (("a", 1), ("b", 2), ("c", 3))]
        router = SAGERouter(roster, weights=RouterWeights.in_money())
        run = TaskRun(router, Task("t", [step("code")], value=100))
        clock = Clock(all_but_the_dearest_refuse).play(run)
        self.assertRegex("".join(clock.agents), "^a+b[ab]*c$")
        self.assertTrue(run.status == "done" and clock.now_ms < 300_000, clock.now_ms)

    def test_runs_that_were_refused_together_come_back_apart(self):
        runs = many(lone(), 20)
        for run, (start,) in [(run, run.advance(0)) for run in runs]:
            run.report(Failed(start.attempt_id, "429", cause="busy", retry_after_ms=1000), 0)
            run.advance(0)
        wakes = {run.wake_at_ms for run in runs}
        self.assertTrue(len(wakes) == 20 and min(wakes) >= 1000 and max(wakes) <= 1500, wakes)

    def test_retry_after_is_honoured_in_full_even_by_another_process(self):
        for cause in ("busy", "unreachable"):
            run, attempt = started(lone())
            run.report(Failed(attempt, "no", cause=cause, retry_after_ms=45_000), 0)
            run.advance(0)
            run = restored(lone(), run)
            self.assertGreaterEqual(Clock().play(run).times[0], 45_000)
            self.assertEqual(run.status, "done")

    def test_a_short_wait_for_the_best_agent_is_taken_and_a_long_one_is_not(self):
        for retry_after_ms, agents in ((20, ["a", "a"]), (600_000, ["a", "b"])):
            clock = Clock(refuses("busy", until_ms=1, only="a", retry_after_ms=retry_after_ms))
            self.assertEqual(clock.play(TaskRun(pair(), one_step())).agents, agents)

    def test_a_later_refusal_does_not_cut_short_the_wait_that_an_agent_asked_for(self):
        router = lone()
        runs = many(router, 2)
        for run, (start,), wait_ms in zip(runs, [r.advance(0) for r in runs], (5000, None)):
            run.report(Failed(start.attempt_id, "429", cause="busy", retry_after_ms=wait_ms), 0)
        self.assertEqual((first_choice(router, 4000), first_choice(router, 5000)), ([], ["a"]))

    def test_what_a_refusal_showed_of_capacity_is_forgotten(self):
        router = lone()
        run, attempt = started(router)
        run.report(Failed(attempt, "429", cause="busy"), 0)
        for now_ms, at_once in ((1000, 1), (61_000, 10)):
            runs = many(router, 10, f"at{now_ms}-")
            self.assertEqual(sum(len(run.advance(now_ms)) for run in runs), at_once)


class Outages(unittest.TestCase):
    @second_tier
    def test_an_hour_with_nobody_reachable_blocks_however_slowly_each_try_fails(self):
        for count, after_ms in ((1, 0), (3, 0), (1, 20_000), (2, 30_000), (3, 70_000)):
            with self.subTest(agents=count, after_ms=after_ms):
                run = TaskRun(SAGERouter([coder(f"a{n}", 0.9) for n in range(count)]), one_step())
                clock = Clock(refuses("unreachable", after_ms)).play(run, until_ms=DAY_MS)
                self.assertIn("nobody has accepted", run.blocked_reason)
                self.assertTrue(0 <= clock.now_ms - HOUR_MS <= 80_000 + after_ms, clock.now_ms)
                self.assertEqual(run.spent.total, 0.0)
                run.retry()
                later = Clock()
                later.add(run, clock.now_ms)
                later.play(until_ms=DAY_MS)
                self.assertEqual(run.status, "done")

    def test_one_slow_timeout_does_not_block_a_run_that_has_another_agent(self):
        run = TaskRun(pair(), one_step())
        clock = Clock(refuses("unreachable", 90_000, only="a")).play(run)
        self.assertEqual((run.status, clock.agents[-1]), ("done", "b"))

    @second_tier
    def test_many_runs_share_their_probes_and_all_block_in_the_end(self):
        runs = many(lone(), 6)
        clock = Clock(refuses("unreachable")).play(*runs, until_ms=DAY_MS)
        self.assertEqual({run.status for run in runs}, {"blocked"})
        self.assertLess(sum(at_ms > 0 for at_ms in clock.times), 75)  # one a minute in all
        self.assertLess(clock.now_ms, HOUR_MS + 130_000)

    def test_a_probe_that_gets_through_lets_the_others_start_while_it_works(self):
        def agents(start, now_ms):
            if now_ms < 300:
                return refuses("unreachable")(start, now_ms)
            return [(600_000, Completed(start.attempt_id))]

        runs = many(lone(latency_ms=600_000), 10)
        clock = Clock(agents).play(*runs)
        self.assertEqual({run.status for run in runs}, {"done"})
        self.assertLess(clock.times[-1], 5000)

    def test_a_blip_does_not_block_those_who_had_long_been_in_the_queue(self):
        def agents(start, now_ms):
            if 100_000 <= now_ms < 102_000:
                return refuses("unreachable")(start, now_ms)
            return [(100_000, Completed(start.attempt_id))]

        runs = many(lone(latency_ms=100_000, max_concurrent=1), 4)
        Clock(agents).play(*runs)
        self.assertEqual({run.status for run in runs}, {"done"})


class Health(unittest.TestCase):
    def after_losses(self, count, **options):
        router = pair(second=0.85)
        runs = [TaskRun(router, one_step(task_id=f"t{n}"), **options) for n in range(count)]
        for run in runs:
            (start,) = run.advance(0)
            if not options:
                run.report(Failed(start.attempt_id, "cut", cause="lost"), 0)
            run.advance(options.get("stall_after_ms", 0))
            run.cancel()
            run.advance(0)
        return router

    def test_an_agent_that_keeps_dropping_work_is_passed_over_and_keeps_its_skill(self):
        self.assertEqual(first_choice(self.after_losses(1), 0), ["a"])
        router = self.after_losses(3)
        self.assertEqual(first_choice(router, 0), ["b"])
        self.assertEqual(router.trust("a"), pair().trust("a"))

    def test_time_alone_forgives_nothing_and_good_probes_bring_it_back(self):
        router = self.after_losses(3)
        self.assertEqual(first_choice(router, DAY_MS), ["b"])
        clock = Clock(
            lambda start, _: [(1000, Completed(start.attempt_id, CLAIMS[start.agent_id]))]
        )
        for number, run in enumerate(many(router, 60, "later")):
            clock.add(run, 2000 * number)
        self.assertGreaterEqual(clock.play().agents[-10:].count("a"), 8)

    def test_a_bench_ends_after_fifty_starts_if_every_clock_stands_at_zero(self):
        router = pair(second=0.85)
        run, attempt = started(router)
        run.report(Failed(attempt, "no", cause="unreachable", retry_after_ms=10_000), 0)
        choices = [first_choice(router, 0)[0] for _ in range(51)]
        self.assertEqual(choices, ["b"] * 50 + ["a"])

    def test_an_agent_that_has_ever_delivered_may_have_a_step_again_after_losing_it_once(self):
        for deliveries, agents in ((0, ["a", "b"]), (1, ["a", "a", "b"])):
            router = pair(second=0.3)
            for run in many(router, deliveries, "earlier"):
                Clock().play(run)
            clock = Clock(refuses("lost", only="a")).play(TaskRun(router, one_step()))
            self.assertEqual(clock.agents, agents)

    def test_an_agent_that_has_just_lost_a_step_does_not_get_its_last_try(self):
        router = pair(second=0.3)
        for run in many(router, 20, "earlier"):
            Clock().play(run)
        run = TaskRun(router, one_step(), max_attempts=2)
        clock = Clock(refuses("lost", only="a")).play(run)
        self.assertEqual((clock.agents, run.status), (["a", "b"], "done"))

    def test_a_hang_is_not_learned_as_the_agents_usual_time(self):
        router = pair()
        usual_ms = router.route(one_step()).latency_ms
        run = TaskRun(router, one_step(deadline_ms=600_000), stop_at_limits=True)
        run.advance(0)
        run.advance(600_000)
        self.assertEqual(router.evaluate(one_step(), {"code": "a"}).latency_ms, usual_ms)

    def test_an_agent_with_no_forecast_loses_its_place_unless_it_is_given_up_at_once(self):
        for patience_ms, first in ((1_000, "a"), (60_000, "b")):
            router = SAGERouter([Agent("a", {"code": 0.9}, 1), Agent("b", {"code": 0.8}, 1)])
            for run in many(router, 3):
                run.advance(0)
                run.cancel()
                run.advance(patience_ms)
            self.assertEqual(first_choice(router, 0), [first])

    def test_a_refusal_that_bills_uses_an_attempt_also_if_the_bill_comes_later(self):
        for cause, is_late in product(("busy", "unreachable"), (False, True)):
            run = TaskRun(lone(), one_step(), max_attempts=1)
            failure = Failed(run.advance(0)[0].attempt_id, "no", cause=cause, cost=1)
            if is_late:
                run.report(replace(failure, cost=None), 10)
            run.report(failure, 20)
            self.assertEqual((run.advance(120_000), run.status), ((), "blocked"))

    def test_a_stall_counts_only_if_the_agent_was_given_a_fair_time(self):
        self.assertEqual(first_choice(self.after_losses(5, stall_after_ms=10), 10), ["a"])
        self.assertEqual(first_choice(self.after_losses(3, stall_after_ms=2000), 2000), ["b"])

    def test_no_fault_of_a_callers_changes_what_others_see(self):
        def bug(run, attempt):
            run.report(Failed(attempt, "KeyError", cause="caller"), 5)

        def after_a_question(run, attempt):
            run.report(Waiting(attempt, "which?"), 1)
            run.report(Failed(attempt, "nobody answered", cause="caller"), 9_000_000)

        for fault in (bug, after_a_question, TaskRun.abandon, lambda run, _: run.cancel()):
            router = pair(second=0.85)
            before = router.route(one_step())
            for _ in range(5):
                run, attempt = started(router, max_attempts=1)
                fault(run, attempt)
                run.advance(5)
            del run
            self.assertEqual(router.route(one_step()).steps, before.steps)
            self.assertEqual(first_choice(router, 5), ["a"])
