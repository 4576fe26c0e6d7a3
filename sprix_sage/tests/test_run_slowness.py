"""An agent that slows down loses work for a while, in every run of its router."""

import unittest

from sprix_sage import Completed, Failed, Observation, Progress, SAGERouter, TaskRun, Waiting

from .cases import coder, one_step


def fleet(usual_ms=(1000,)):
    """The better agent is worth a little more time, but not four times as much."""
    router = SAGERouter([coder("a", 0.9), coder("b", 0.8)])
    router.observe([Observation("a", "code", None, latency_ms=ms) for ms in usual_ms * 10])
    return router


def at_work(router, name):
    run = TaskRun(router, one_step(task_id=name))
    run.advance(0)
    return run


def choice(router, now_ms):
    (start,) = TaskRun(router, one_step(task_id="next", deadline_ms=5000)).advance(now_ms)
    return start.agent_id


class SlowSpells(unittest.TestCase):
    def test_one_crawling_attempt_turns_other_runs_away_until_the_spell_fades(self):
        router = fleet()
        trust = router.trust("a")
        at_work(router, "slow").report(Progress("slow#1", 0.25), 1000)
        self.assertEqual([choice(router, ms) for ms in (1000, 5000, 21_000)], ["b", "b", "a"])
        self.assertEqual(router.trust("a"), trust)

    def test_an_attempt_at_the_usual_pace_ends_the_spell(self):
        router = fleet()
        slow, quick = at_work(router, "slow"), at_work(router, "quick")
        slow.report(Progress("slow#1", 0.2), 900)
        self.assertEqual(choice(router, 900), "b")
        quick.report(Progress("quick#1", 0.9), 901)
        self.assertEqual(choice(router, 901), "a")

    def test_an_agent_whose_times_always_vary_is_not_taken_to_be_slow(self):
        router = fleet(usual_ms=(100, 100, 2800))
        at_work(router, "slow").report(Progress("slow#1", 0.25), 1000)
        self.assertEqual(choice(router, 1000), "a")

    def test_starting_up_and_waiting_for_a_person_show_nothing(self):
        for events in ([Progress("t#1", 0.05)], [Waiting("t#1", "which?"), Progress("t#1", 0.25)]):
            router = fleet()
            run = at_work(router, "t")
            for event in events:
                run.report(event, 1000)
            self.assertEqual(choice(router, 1000), "a")

    def test_an_agent_that_starts_over_when_handed_a_draft_is_not_taken_to_be_slow(self):
        router = fleet()
        run = TaskRun(router, one_step(context_transferability=1), retry_in_place=True)
        run.advance(0)
        run.report(Progress("t#1", 0.8, output="x"), 800)
        run.report(Failed("t#1", "gone", cause="caller"), 800)
        self.assertEqual(run.advance(800)[0].agent_id, "a")
        run.report(Completed("t#2"), 1800)
        self.assertEqual(choice(router, 1800), "a")
