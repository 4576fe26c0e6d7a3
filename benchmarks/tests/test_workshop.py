"""The worlds of whole runs, worked by hand with no router."""

import math
import unittest
from statistics import fmean, stdev
from unittest.mock import patch

from benchmarks.worlds.accounts import settle
from benchmarks.worlds.fleets import Fleet, Scene, Spell, draw_scene
from benchmarks.worlds.jobs import Attempt, Job
from benchmarks.worlds.luck import Luck, draw_luck, on_hard_step
from benchmarks.worlds.workers import Worker, as_roster
from benchmarks.worlds.workshop import Workshop
from sprix_sage import Agent, Requirement, Task


def job_of(*steps, deadline_ms=1000):
    """Either agent makes 0.8 of any step, for 0.4 and in 400 ms. Reading in is free of charge."""
    roster = as_roster(*(Worker(Agent(name, {"a": 0.9}, 0, 800), {}) for name in ("ada", "bo")))
    task = Task("t", steps, budget=1, deadline_ms=deadline_ms, context_transferability=0.5)
    by_name = {step.name: step for step in steps}
    attempts = {name: dict.fromkeys(roster, Attempt(0.8, 0.4, 400)) for name in by_name}
    return Job(task, roster, by_name, dict.fromkeys(by_name, 1 / len(steps)), attempts, {}, 0)


def shop_of(*steps, deadline_ms=1000, fleet=None, **troubles):
    job = job_of(*steps, deadline_ms=deadline_ms)
    fleet = fleet or Fleet(Scene("test", job.roster, "ada", **troubles))
    shop = Workshop(job, fleet)
    shop.fleet = fleet
    return shop


def start(shop, attempt_id, agent_id, step="a", **luck):
    with patch.object(Scene, "luck", return_value=Luck(**luck)):
        shop.start(attempt_id, step, agent_id)


def hear(shop, count):
    kinds = []
    for _ in range(count):
        shop.fleet.now_ms = shop.next_news_ms
        kinds.append(shop.news().kind)
    return kinds


class WorkshopTest(unittest.TestCase):
    def setUp(self):
        self.shop = shop_of(Requirement("a"))

    def test_a_clean_run_is_worth_its_quality_less_money_and_time(self):
        start(self.shop, "1", "ada")
        self.assertEqual(hear(self.shop, 4), ["progress"] * 3 + ["delivery"])
        account = settle(self.shop, finished=True)
        self.assertAlmostEqual(account.net_value, 0.8 - 0.2 * 0.4 - 0.1 * 0.4)
        self.assertEqual((account.moves, account.discarded, account.late), (0, 0, False))

    def test_a_late_result_is_worth_less_and_one_given_up_is_only_a_cost(self):
        shop = shop_of(Requirement("a"), deadline_ms=200)
        start(shop, "1", "ada")
        hear(shop, 4)
        self.assertAlmostEqual(settle(shop, finished=True).net_value, 0.8 * 0.7 - 0.08 - 0.2)
        self.assertAlmostEqual(settle(shop, finished=False).net_value, -0.08 - 0.2)

    def test_a_move_keeps_part_of_the_reported_work_and_pays_for_all_of_it(self):
        start(self.shop, "1", "ada")
        hear(self.shop, 2)
        self.shop.fleet.now_ms = 240
        self.shop.cancel("1")
        start(self.shop, "2", "bo")
        hear(self.shop, 4)
        account = settle(self.shop, finished=True)
        self.assertAlmostEqual(account.discarded, 0.6 - 0.25)
        self.assertAlmostEqual(account.spend, 0.4 * (0.6 + 0.75))
        self.assertEqual(account.moves, 1)

    def test_an_agent_resumes_its_own_draft_after_a_crash(self):
        start(self.shop, "1", "ada", crash_at=0.6)
        self.assertEqual(hear(self.shop, 3), ["progress", "progress", "crash"])
        start(self.shop, "2", "ada")
        hear(self.shop, 4)
        account = settle(self.shop, finished=True)
        self.assertAlmostEqual(account.discarded, 0.1)
        self.assertEqual(account.moves, 0)

    def test_a_stalled_agent_bills_no_more_and_times_out(self):
        start(self.shop, "1", "ada", stall_at=0.3, crash_at=0.4)
        self.assertEqual(hear(self.shop, 2), ["progress", "timeout"])
        self.assertEqual(self.shop.now_ms, 100 + 2 * 800 / 4)
        self.assertAlmostEqual(self.shop.cancel("1"), 0.4 * 0.3)

    def test_a_newcomer_cannot_skip_reading_in_by_starting_again(self):
        start(self.shop, "1", "bo")
        hear(self.shop, 1)
        self.shop.cancel("1")
        start(self.shop, "2", "bo")
        hear(self.shop, 4)
        self.assertAlmostEqual(self.shop.now_ms, 400 + 0.06 * 800)

    def test_a_rejected_delivery_is_paid_for_and_redone_whole(self):
        start(self.shop, "1", "ada", rejected=True)
        self.assertEqual(hear(self.shop, 4)[-1], "rejected")
        start(self.shop, "2", "ada")
        self.assertEqual(hear(self.shop, 4)[-1], "delivery")
        self.assertAlmostEqual(settle(self.shop, finished=True).spend, 0.8)

    def test_a_botch_shows_only_once_made_and_taints_whoever_builds_on_it(self):
        start(self.shop, "1", "ada", botch_at=0.3, botch_keeps=0.5)
        for expected in (0.8, 0.4):
            hear(self.shop, 1)
            self.assertAlmostEqual(self.shop.judge("1"), expected)
        self.shop.cancel("1")
        start(self.shop, "2", "bo")
        hear(self.shop, 4)
        self.assertAlmostEqual(settle(self.shop, finished=True).quality, 0.8 * 0.5**0.125)

    def test_drafts_are_judged_worse_than_deliveries_and_each_look_is_billed(self):
        start(self.shop, "1", "ada", judge_errors=(-1, -1, -1, -1))
        hear(self.shop, 3)
        self.assertAlmostEqual(self.shop.judge("1"), 0.8 - 0.1)
        hear(self.shop, 1)
        self.assertAlmostEqual(self.shop.judge("1"), 0.8 - 0.08)
        self.assertAlmostEqual(settle(self.shop, finished=True).spend, 0.4 + 2 * 0.002)

    def test_a_step_waits_for_its_inputs_and_inherits_their_flaws(self):
        shop = shop_of(Requirement("a"), Requirement("b", depends_on=["a"]))
        start(shop, "1", "ada")
        with self.assertRaisesRegex(RuntimeError, "b needs a"):
            start(shop, "2", "bo", "b")
        with self.assertRaisesRegex(RuntimeError, "still at work"):
            start(shop, "2", "bo", "a")
        hear(shop, 4)
        start(shop, "2", "bo", "b")
        hear(shop, 4)
        self.assertAlmostEqual(shop.judge("2"), 0.8 * (1 - 0.2 * 0.2))


class TroubleTest(unittest.TestCase):
    def test_an_outage_crashes_work_and_then_refuses_it_for_nothing_until_it_ends(self):
        shop = shop_of(Requirement("a"), spells={"ada": [Spell(150, 190, math.inf)]})
        start(shop, "1", "ada")
        self.assertEqual((hear(shop, 2), shop.now_ms), (["progress", "crash"], 150))
        start(shop, "2", "ada")
        self.assertEqual((hear(shop, 1), shop.cancel("2")), (["unreachable"], 0))
        start(shop, "3", "ada")
        self.assertEqual(hear(shop, 4)[-1], "delivery")

    def test_a_slowdown_takes_time_and_no_more_money(self):
        shop = shop_of(Requirement("a"), spells={"ada": [Spell(0, 1, 1.5)]})
        start(shop, "1", "ada")
        hear(shop, 4)
        self.assertEqual((shop.now_ms, shop.cancel("1")), (600, 0.4))

    def test_jobs_share_an_agents_seats(self):
        first = shop_of(Requirement("a"), seats={"ada": 1})
        second = shop_of(Requirement("a"), fleet=first.fleet)
        start(first, "1", "ada")
        start(second, "1", "ada")
        self.assertEqual(hear(second, 1), ["busy"])
        settle(first, finished=False)
        start(second, "2", "ada")
        self.assertEqual(hear(second, 1), ["progress"])

    def test_agents_are_in_trouble_about_a_fifth_of_the_time(self):
        fleets = [Fleet(draw_scene("outages", seed, 1)) for seed in range(200)]
        troubled = [fleet.slowness(a) > 1 for fleet in fleets for a in fleet.scene.roster]
        self.assertAlmostEqual(fmean(troubled), 0.2, delta=0.04)


class LuckTest(unittest.TestCase):
    def test_luck_follows_the_agent_and_its_try_but_not_who_went_before(self):
        direct, roundabout = (shop_of(Requirement("a")) for _ in range(2))
        direct.start("x", "a", "bo")
        for attempt_id, agent_id in enumerate(("ada", "bo", "bo")):
            roundabout.start(attempt_id, "a", agent_id)
            roundabout.cancel(attempt_id)
        same = [stint.luck == direct.stints["x"].luck for stint in roundabout.stints.values()]
        self.assertEqual(same, [False, True, False])

    def test_botches_and_errors_come_at_their_stated_rates(self):
        draws = [draw_luck("0", f"t{number}", "a", "ada", 0) for number in range(4000)]
        self.assertAlmostEqual(fmean(luck.botch_at < 1 for luck in draws), 0.15, delta=0.02)
        self.assertAlmostEqual(stdev(luck.judge_errors[0] for luck in draws), 1, delta=0.05)

    def test_failures_on_a_hard_step_are_recovered_at_their_stated_rates(self):
        def passes(step, agent_id, tries):
            return not on_hard_step(Luck(), f"{step} {agent_id}", tries, 0.7).rejected

        failed = [step for step in range(4000) if not passes(step, "ada", 0)]
        self.assertAlmostEqual(fmean(passes(s, "ada", 1) for s in failed), 0.15, delta=0.02)
        self.assertAlmostEqual(fmean(passes(s, "bo", 0) for s in failed), 0.28, delta=0.02)
