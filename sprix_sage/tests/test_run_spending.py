"""The ways in which work might start past the budget, or go on without permission."""

import unittest

from sprix_sage import (
    Bid,
    Cancel,
    Completed,
    Failed,
    InputError,
    Progress,
    Requirement,
    SAGERouter,
    Task,
    TaskRun,
)

from .cases import coder, one_step


def chain(**fields):
    steps = [Requirement("x", skill="code"), Requirement("y", depends_on=["x"], skill="code")]
    return Task("t", steps, **fields)


class Money(unittest.TestCase):
    def test_a_move_does_not_change_what_has_been_spent(self):
        router = SAGERouter([coder("a", 0.5)], "a")
        run = TaskRun(router, one_step(budget=1.2))
        run.advance(0)
        run.advance(110)
        spent = run.state.spent
        router.upsert_agent(coder("b", 0.99, cost=0.9))
        _, start = run.advance(110)
        self.assertEqual((start.agent_id, run.state.spent), ("b", spent))
        self.assertAlmostEqual(spent, 0.11)

    def test_an_approval_covers_about_the_price_that_was_shown(self):
        for quote, starts in ((1.05, 1), (2.0, 0)):
            run = TaskRun(SAGERouter([coder("a", 0.9)], "a"), one_step(budget=0.9))
            run.advance(0)
            run.approve()
            self.assertEqual(len(run.advance(1, [Bid("a", "t", quote, 1000)])), starts)
            self.assertEqual(run.pending is None, bool(starts))

    def test_a_quote_of_zero_does_not_get_past_a_spent_budget(self):
        router = SAGERouter([coder("a", 0.9, cost=0)], "a")
        run = TaskRun(router, chain(budget=0), needs_approval=lambda decision: False)
        (start,) = run.advance(0)  # free, as far as anyone knows
        run.report(Completed(start.attempt_id, 0.9, cost=5), 1)
        self.assertEqual((run.advance(1), run.status), ((), "waiting"))

    def test_work_after_the_last_report_of_cost_is_charged_at_the_forecast(self):
        run = TaskRun(SAGERouter([coder("a", 0.9, cost=10)], "a"), one_step())
        run.advance(0)
        run.report(Progress("t#1", 0.1, cost=0.5), 1)
        run.report(Completed("t#1"), 2)
        self.assertAlmostEqual(run.state.spent, 0.5 + 0.9 * 10)

    def test_a_start_that_an_error_held_back_is_decided_again_after_news(self):
        def log(record):
            if record["kind"] == "start" and record["requirement"] == "y" and not errors:
                errors.append(OSError("the disk is full"))
                raise errors[0]

        errors = []
        run = TaskRun(SAGERouter([coder("a", 0.9)], "a"), chain(budget=2), log=log)
        run.advance(0)
        run.report(Completed("t#1", 0.9, cost=0.5), 1)
        self.assertRaises(OSError, run.advance, 1)
        run.report(Completed("t#1", 0.9, cost=50), 2)
        self.assertEqual((run.advance(2), run.status, run.open_attempts), ((), "waiting", ()))


class Access(unittest.TestCase):
    def test_an_agent_that_is_removed_holds_no_permission(self):
        for needed, actions in ((["prod"], (Cancel("t#1", "a", "permission revoked"),)), ([], ())):
            router = SAGERouter([coder("a", 0.9, permissions=["prod"])], "a")
            run = TaskRun(router, one_step(required_permissions=needed))
            run.advance(0)
            router.remove_agent("a")
            self.assertEqual(run.advance(1), actions)

    def test_an_agent_is_tried_again_if_only_it_meets_the_limits_and_they_are_strict(self):
        router = SAGERouter([coder("a", 0.95), coder("b", 0.1)], "a", allow_degraded=False)
        run = TaskRun(router, Task("t", [Requirement("code", minimum=0.9)]))
        run.advance(0)
        run.report(Failed("t#1", "crashed"), 1)
        self.assertEqual([start.agent_id for start in run.advance(1)], ["a"])

    def test_a_saved_run_whose_attempts_contradict_each_other_is_refused(self):
        router = SAGERouter([coder("a", 0.9)], "a")
        run = TaskRun(router, chain())
        run.advance(0)
        run.report(Completed("t#1"), 1)
        run.advance(1)
        saved = run.to_dict()
        saved["attempts"][0] |= {"phase": "working", "ending": None}
        with self.assertRaisesRegex(InputError, "'t#2' began before 'x' was done"):
            TaskRun.from_dict(router, saved)


class ForcedMoves(unittest.TestCase):
    def moves(self, at_ms, rival_ms):
        """Whether good work, half done with 550 ms to go, is moved to a poor but quicker agent."""
        router = SAGERouter([coder("a", 0.9), coder("b", 0.3, latency_ms=rival_ms)], "a")
        run = TaskRun(router, one_step(deadline_ms=1200), needs_approval=lambda decision: False)
        run.advance(0)
        run.report(Progress("t#1", 0.5, quality=0.9), at_ms)
        return bool(run.advance(at_ms))

    def test_a_deadline_moves_good_work_only_if_the_miss_is_clear_and_the_move_mends_it(self):
        self.assertTrue(self.moves(at_ms=800, rival_ms=300))
        self.assertFalse(self.moves(at_ms=660, rival_ms=300))
        self.assertFalse(self.moves(at_ms=1100, rival_ms=300))

    def test_retrying_in_place_keeps_an_agent_whose_work_was_good_and_no_other(self):
        for in_place, quality, next_agent in (
            (True, 0.9, "a"),
            (True, 0.1, "b"),
            (False, 0.9, "b"),
        ):
            router = SAGERouter([coder("a", 0.95), coder("b", 0.6)], "a")
            run = TaskRun(router, one_step(), retry_in_place=in_place)
            run.advance(0)
            run.report(Progress("t#1", 0.75, quality), 1)
            run.report(Failed("t#1", "connection reset"), 2)
            self.assertEqual([start.agent_id for start in run.advance(2)], [next_agent])
