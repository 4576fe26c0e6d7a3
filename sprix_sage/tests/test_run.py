import json
import unittest
from dataclasses import replace

from sprix_sage import (
    Agent,
    Bid,
    Cancel,
    Completed,
    Failed,
    InputError,
    Progress,
    Requirement,
    SAGERouter,
    Start,
    Task,
    TaskRun,
    Waiting,
)

from .cases import coder, one_step, through_json
from .runs import lone, pair, restored, started

CHAIN = Task(
    "t", [Requirement("x", skill="code"), Requirement("y", depends_on=["x"], skill="code")]
)


class Basics(unittest.TestCase):
    def test_a_chain_passes_each_output_to_the_next_step(self):
        run = TaskRun(pair(), CHAIN)
        self.assertEqual(run.advance(0), (Start("t#1", "t", "x", "code", "a", {}, None),))
        run.report(Completed("t#1", 0.9, 0.5, {"rows": [1]}), 400)
        second = Start("t#2", "t", "y", "code", "a", {"x": {"rows": [1]}}, None)
        self.assertEqual((run.advance(400), run.open_attempts), ((second,), (second,)))
        run.report(Completed("t#2", 0.8, 0.25, "done"), 900)
        self.assertEqual((run.status, run.advance(1000)), ("done", ()))
        self.assertEqual(run.outputs, {"x": {"rows": [1]}, "y": "done"})
        self.assertEqual((run.state.spent, run.state.elapsed_ms), (0.75, 900))

    def test_advance_with_nothing_new_does_not_route(self):
        router = pair()
        run, attempt = started(router)
        run.report(Progress(attempt, output="more text"), 10)
        router.upsert_agent(coder("b", 0.7))
        self.assertEqual((run.advance(20), run.advance(30, []), router.routes), ((), (), 1))
        for now_ms in (40, 50):
            run.advance(now_ms, [Bid("b", "t", 1, 1000)])
        self.assertEqual(router.routes, 2)

    def actions_when_judged_at(self, quality):
        """Ask at every tenth of the work, whoever holds the step."""
        run, actions, now_ms = TaskRun(pair(), one_step(), accept_score=0), [], 0
        while run.status != "done":
            actions += run.advance(now_ms)
            (start,) = run.open_attempts
            done, now_ms = (run.state.inflight["code"].fraction or 0) + 0.1, now_ms + 100
            if done < 1:
                run.report(Progress(start.attempt_id, done, quality, output=start.agent_id), now_ms)
            else:
                run.report(Completed(start.attempt_id, quality), now_ms)
        return actions

    def test_a_false_claim_costs_at_most_one_move(self):
        for tenths in range(11):
            self.assertIn(len(self.actions_when_judged_at(tenths / 10)), (1, 3))

    def test_poor_work_moves_and_what_was_made_goes_along(self):
        first, cancel, second = self.actions_when_judged_at(0.1)
        self.assertEqual(cancel, Cancel(first.attempt_id, "a", "moved to b"))
        self.assertEqual((second.agent_id, second.partial), ("b", "a"))

    def test_a_hard_step_stops_moving_however_many_agents_are_untried(self):
        run = TaskRun(SAGERouter([coder(f"a{i}", 0.95) for i in range(30)]), one_step())
        moves = 0
        for now_ms in range(20):
            moves += sum(isinstance(action, Cancel) for action in run.advance(now_ms))
            run.report(Progress(run.open_attempts[0].attempt_id, 0.2 + now_ms / 100, 0), now_ms)
        self.assertEqual(moves, 2)  # which makes three attempts

    def test_unknown_progress_is_charged_by_the_time_that_has_passed(self):
        run, _ = started()
        run.advance(550)
        progress = run.state.inflight["code"]
        self.assertEqual((progress.fraction, progress.elapsed_ms), (None, 550))
        self.assertAlmostEqual(run.state.spent, 0.55)


class Failures(unittest.TestCase):
    def test_each_kind_of_failure_moves_the_step_and_only_bad_work_counts_against_the_agent(self):
        for event in (
            Failed("t#1", "crash", output="half"),
            Completed("t#1", 0.2, output="half"),
            None,
        ):
            router = pair()
            before = router.trust("a").mean
            run, attempt = started(router, stall_after_ms=500, accept_score=0.5)
            run.report(event or Progress(attempt, output="half"), 100)
            self.assertEqual(run.wake_at_ms, None if event else 600)
            *cancels, start = run.advance(600)
            self.assertEqual(cancels, [] if event else [Cancel(attempt, "a", "stalled")])
            self.assertEqual((start.agent_id, start.partial), ("b", "half"))
            self.assertEqual(list(run.state.past_attempts.get("code", ())), ["a"] * bool(event))
            self.assertEqual(router.trust("a").mean < before, bool(event))

    def test_a_lone_agent_is_retried_up_to_the_limit(self):
        run = TaskRun(SAGERouter([coder("a", 0.9)]), one_step(), max_attempts=2)
        for now_ms in range(2):
            (start,) = run.advance(now_ms)
            run.report(Failed(start.attempt_id, "crash"), now_ms)
        self.assertEqual((run.advance(2), run.status), ((), "blocked"))
        self.assertIn("max_attempts", run.blocked_reason)

    def test_an_agent_that_failed_one_step_may_take_another(self):
        agents = [Agent("a", {"x": 0.9, "y": 0.9}, 1, 1), Agent("b", {"x": 0.5}, 1, 1)]
        task = Task("t", [Requirement("x"), Requirement("y", depends_on=["x"])])
        run, attempt = started(SAGERouter(agents, "a"), task)
        run.report(Failed(attempt, "crash"), 1)
        run.report(Completed(run.advance(1)[0].attempt_id), 2)
        self.assertEqual(run.advance(2)[0].agent_id, "a")

    def test_a_blocked_run_goes_on_when_the_roster_changes(self):
        router = pair()
        run = TaskRun(router, one_step(required_permissions=["prod"]))
        self.assertEqual((run.advance(0), run.status), ((), "blocked"))
        self.assertIn("missing_permissions:prod", run.blocked_reason)
        router.upsert_agent(coder("c", 0.5, permissions=["prod"]))
        self.assertEqual((run.advance(1)[0].agent_id, run.status), ("c", "running"))

    def test_a_revoked_permission_stops_work_at_once_and_blames_nobody(self):
        router = pair(permissions=["prod"])
        task = one_step(required_permissions=["prod"])
        run, attempt = started(router, task, needs_approval=lambda d: d.switch_recommended)
        before = router.trust("a")
        router.upsert_agent(coder("a", 0.95))
        self.assertEqual(run.advance(1), (Cancel(attempt, "a", "permission revoked"),))
        self.assertEqual((run.status, router.trust("a")), ("waiting", before))


class Events(unittest.TestCase):
    def test_a_repeated_or_overtaken_event_changes_nothing(self):
        router = pair()
        run, attempt = started(router, CHAIN)
        events = [
            Progress(attempt, 0.3, 0.9, 0.1),
            Progress(attempt, 0.6, 0.8),
            Completed(attempt, 1),
        ]
        for count, event in enumerate(events, 1):
            run.report(event, count)
            before = run.to_dict(), router.export_state()
            for again in events[:count]:
                run.report(again, 99)
            self.assertEqual((run.to_dict(), router.export_state()), before)

    def test_a_late_result_adds_only_its_cost(self):
        router = pair()
        run, first = started(router, stall_after_ms=10)
        _, second = run.advance(10)
        trust = router.trust("a")
        run.report(Completed(first, 1.0, 7, "late"), 10)
        self.assertEqual((run.open_attempts, run.outputs, run.state.spent), ((second,), {}, 7))
        self.assertEqual(router.trust("a"), trust)
        self.assertGreater(router.evaluate(one_step(), {"code": "a"}).cost, 2)
        pair().restore_state(through_json(router.export_state()))

    def test_waiting_is_no_stall_and_its_time_is_not_held_against_the_agent(self):
        router = pair()
        run, attempt = started(router, stall_after_ms=10)
        run.report(Waiting(attempt, "which region?"), 1)
        self.assertEqual((run.advance(9999), run.status, run.wake_at_ms), ((), "waiting", None))
        self.assertIn("which region?", run.waiting_reason)
        run.report(Progress(attempt), 10_000)
        self.assertEqual((run.status, run.wake_at_ms), ("running", 10_010))
        run.report(Completed(attempt), 10_005)
        self.assertAlmostEqual(router.evaluate(one_step(), {"code": "a"}).latency_ms, 1000)

    def test_no_score_teaches_cost_and_time_only(self):
        router = pair()
        before = router.trust("a")
        run, attempt = started(router)
        run.report(Completed(attempt, cost=3), 3000)
        after = router.evaluate(one_step(), {"code": "a"})
        self.assertEqual(router.trust("a"), before)
        self.assertTrue(after.cost > 2.5 and after.latency_ms > 2500)

    def test_bad_calls_name_their_cause_and_change_nothing(self):
        run, attempt = started()
        saved = run.to_dict()
        for message, call in [
            ("'t#9' is no attempt", lambda: run.report(Progress("t#9"), 1)),
            ("event .* 'done'", lambda: run.report("done", 1)),
            ("now_ms .* nan", lambda: run.advance(float("nan"))),
            ("task_id .* 'other'", lambda: run.advance(1, [Bid("a", "other", 1, 1)])),
            ("output must be JSON data", lambda: Completed(attempt, output={"set": {1}})),
            ("is pending", run.approve),
            ("max_attempts .* 0", lambda: TaskRun(pair(), CHAIN, max_attempts=0)),
            ("log must be a function", lambda: TaskRun(pair(), CHAIN, log=[])),
            ("newer", lambda: TaskRun.from_dict(pair(), saved | {"schema_version": 99})),
            ("unknown step", lambda: TaskRun.from_dict(pair(), saved | {"task": CHAIN.to_dict()})),
        ]:
            with self.subTest(message), self.assertRaisesRegex(InputError, message):
                call()
        self.assertEqual(run.to_dict(), saved)


class Approvals(unittest.TestCase):
    def poorly_begun(self, task=None):
        run, attempt = started(task=task, needs_approval=lambda d: d.switch_recommended)
        run.report(Progress(attempt, 0.2, 0.0), 100)
        self.assertEqual((run.advance(100), run.status), ((), "waiting"))
        return run, attempt

    def test_an_infeasible_plan_starts_only_once_approved(self):
        run = TaskRun(pair(), one_step(budget=0.5))
        self.assertEqual((run.advance(0), run.pending.feasible), ((), False))
        run.approve()
        self.assertEqual((len(run.advance(1)), run.pending), (1, None))

    def test_a_rejected_plan_blocks_until_the_roster_changes(self):
        router = pair()
        run = TaskRun(router, one_step(budget=0.5))
        run.advance(0)
        run.reject()
        self.assertEqual((run.advance(1), run.advance(2), run.status), ((), (), "blocked"))
        router.upsert_agent(coder("cheap", 0.5, cost=0.1))
        self.assertEqual(run.advance(3)[0].agent_id, "cheap")

    def test_a_spent_budget_needs_approval_whatever_the_policy_says(self):
        run, attempt = started(task=replace(CHAIN, budget=2), needs_approval=lambda decision: False)
        run.report(Completed(attempt, cost=2), 1)
        self.assertEqual((run.advance(1), run.status), ((), "waiting"))

    def test_after_a_rejected_move_the_work_carries_on_and_is_not_asked_about_again(self):
        run, attempt = self.poorly_begun()
        run.reject()
        run.report(Progress(attempt, 0.3, 0.0), 200)
        self.assertEqual((run.advance(200), run.status), ((), "running"))
        run.report(Failed(attempt, "crash"), 300)
        run.advance(300)
        self.assertEqual(run.pending.assignments, {"code": "b"})

    def test_an_approval_survives_news_but_not_a_change_of_plan(self):
        for fraction, quality, actions in ((0.25, 0.0, 2), (0.95, 0.9, 0)):
            run, attempt = self.poorly_begun()
            run.approve()
            run.report(Progress(attempt, fraction, quality), 200)
            self.assertEqual((len(run.advance(200)), run.status), (actions, "running"))

    def test_an_approval_does_not_survive_a_limit_that_is_newly_broken(self):
        for quote, starts in ((1.0, 1), (1.08, 0)):  # both within a tenth of the price shown
            run = TaskRun(lone(), one_step(budget=1.05, deadline_ms=500))
            run.advance(0)
            self.assertEqual([broken.limit for broken in run.pending.violations], ["deadline_ms"])
            run.approve()
            self.assertEqual(len(run.advance(1, [Bid("a", "t", quote, 1000)])), starts)
        self.assertCountEqual([b.limit for b in run.pending.violations], ["budget", "deadline_ms"])

    def test_an_approval_outlasts_a_refusal_and_a_restore_but_not_bad_work(self):
        for cause, is_asked_again in (("busy", False), ("unreachable", False), ("work", True)):
            router = lone()
            run = TaskRun(router, one_step(budget=0.5))
            run.advance(0)
            run.approve()
            run.advance(0)
            for now_ms in (1000, 2000):
                run = restored(router, run)
                run.report(Failed(run.open_attempts[0].attempt_id, "no", 0, cause=cause), now_ms)
                run.advance(now_ms)
                self.assertEqual(run.pending is not None, is_asked_again)
                if is_asked_again:
                    break
                self.assertEqual(len(run.advance(run.wake_at_ms)), 1)

    def test_an_approval_that_was_acted_on_does_not_cover_the_next_step(self):
        run = TaskRun(pair(), CHAIN, needs_approval=lambda decision: True)
        run.advance(0)
        run.approve()
        run.report(Completed(run.advance(0)[0].attempt_id, 0.9), 500)
        self.assertEqual((run.advance(500), run.status), ((), "waiting"))


class Log(unittest.TestCase):
    def test_it_holds_every_decision_action_and_event_and_no_output(self):
        records = []
        run, attempt = started(task=CHAIN, log=records.append, stall_after_ms=50)
        run.report(Completed(attempt, 0.9, output="SECRET"), 10)
        run.advance(10)
        run.report(Completed(run.advance(60)[-1].attempt_id, 0.7, output="SECRET"), 70)
        kinds = "decision start completed decision start cancel decision start completed done"
        self.assertEqual(" ".join(record["kind"] for record in records), kinds)
        self.assertEqual(through_json(records), records)
        self.assertNotIn("SECRET", json.dumps(records))
        self.assertAlmostEqual(records[-1]["score"], 0.8)

    def test_an_error_in_it_loses_no_action_and_no_record(self):
        records, outages = [], [OSError("disk full")]

        def log(record):
            if outages:
                raise outages.pop()
            records.append(record["kind"])

        run = TaskRun(pair(), one_step(), log=log)
        with self.assertRaisesRegex(OSError, "disk full"):
            run.advance(0)
        run = TaskRun.from_dict(pair(), through_json(run.to_dict()), log=log)
        self.assertEqual([start.attempt_id for start in run.advance(1)], ["t#1"])
        self.assertEqual(records, ["decision", "start"])
