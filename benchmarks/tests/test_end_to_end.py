"""The policies of whole runs, the test of load, and their study at a small size."""

import math
import tempfile
import unittest
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks import end_to_end
from benchmarks.harness.estimates import Estimate
from benchmarks.runs import load, tuning
from benchmarks.runs.by_hand import Scheduler
from benchmarks.runs.loop import play
from benchmarks.runs.rivals import RIVALS
from benchmarks.runs.routed import routed
from benchmarks.runs.rules import Rules
from benchmarks.tests.test_studies import means, tables
from benchmarks.tests.test_workshop import job_of
from benchmarks.worlds.fleets import WORLDS, Scene, Spell, draw_scene
from benchmarks.worlds.jobs import Attempt
from benchmarks.worlds.luck import Luck
from benchmarks.worlds.workers import Worker, as_roster
from benchmarks.worlds.workshop import Workshop
from sprix_sage import Agent, Requirement
from sprix_sage.tests.tiers import second_tier

BOTCH, CRASH = Luck(botch_at=0.1, botch_keeps=0.1), Luck(crash_at=0.1)
DOWN = {"ada": [Spell(0, math.inf, math.inf)]}


def takers(policy, *lucks, arrivals=(0,), declared_seats=None, **troubles):
    """Who is sent one-step tasks, and the last account. Ada is best, and meets these lucks."""
    claims = {"ada": 0.9, "bo": 0.85}
    agents = [
        Agent(a, {"a": c}, 0.1, 400, max_concurrent=declared_seats) for a, c in claims.items()
    ]
    roster = as_roster(*(Worker(agent, {}) for agent in agents))
    attempts = {"a": dict.fromkeys(claims, Attempt(0.8, 0.1, 400))}
    job = replace(job_of(Requirement("a"), deadline_ms=5000), roster=roster, attempts=attempts)
    jobs = [
        (at_ms, replace(job, task=replace(job.task, task_id=f"t{number}")))
        for number, at_ms in enumerate(arrivals)
    ]

    def luck(scene, job, step, agent_id, tries):
        return lucks[tries] if agent_id == "ada" and tries < len(lucks) else Luck()

    if isinstance(policy, Rules):
        policy = partial(Scheduler, policy)
    with (
        patch.object(Scene, "luck", luck),
        patch.object(Workshop, "start", autospec=True, side_effect=Workshop.start) as start,
    ):
        accounts = play(policy, Scene("test", roster, "ada", jobs, **troubles))
    return [call.args[-1] for call in start.call_args_list], accounts[-1]


class RivalTest(unittest.TestCase):
    def test_a_lost_attempt_is_retried_and_then_falls_back(self):
        for luck in (CRASH, Luck(stall_at=0.1)):
            with self.subTest(luck):
                self.assertEqual(takers(Rules(), luck, luck)[0], ["ada", "ada", "bo"])
                self.assertEqual(takers(Rules(retries_if_lost=0), luck)[0], ["ada", "bo"])

    def test_never_rerouting_gives_up_after_three_tries(self):
        for planned in (False, True):
            who, account = takers(Rules(reroutes=False, planned=planned), *[CRASH] * 9)
            self.assertEqual((who, account.finished), (["ada"] * 3, False))
            self.assertLess(account.net_value, 0)

    def test_a_task_that_waits_for_a_dead_agent_is_abandoned_after_four_deadlines(self):
        _, account = takers(Rules(reroutes=False), spells=DOWN)
        self.assertAlmostEqual(account.net_value, -0.1 * 4)

    def test_an_unreachable_agent_is_left_alone_until_its_cooldown_ends(self):
        who, _ = takers(Rules(cooldown_ms=1500), arrivals=(0, 1000, 2000), spells=DOWN)
        self.assertEqual(who, ["ada", "bo", "bo", "ada", "bo"])

    def test_a_step_waits_for_a_seat_or_spills_over(self):
        for spill, second in ((0.01, "ada"), (0.1, "bo")):
            who, _ = takers(Rules(spill=spill), arrivals=(0, 0), declared_seats=1)
            self.assertEqual(who, ["ada", second])

    def test_the_least_busy_of_near_equals_gets_the_work(self):
        self.assertEqual(takers(Rules(crowding=0.1), arrivals=(0, 0))[0], ["ada", "bo"])

    def test_only_a_judge_gets_a_botch_redone(self):
        self.assertEqual(takers(Rules(), BOTCH)[0], ["ada"])
        for rules in (Rules(drafts_judged=1), Rules(pass_mark=0.4)):
            who, account = takers(rules, BOTCH)
            self.assertEqual(who, ["ada", "bo"])
            self.assertGreater(account.quality, 0.7)

    def test_a_crawling_attempt_is_moved(self):
        slow = {"ada": [Spell(0, 1, 1.9)]}
        self.assertEqual(takers(Rules(), spells=slow)[0], ["ada"])
        self.assertEqual(takers(Rules(crawl=1.5), spells=slow)[0], ["ada", "bo"])

    def test_only_a_learner_leaves_an_agent_that_did_badly(self):
        for learns, second in ((False, "ada"), (True, "bo")):
            who, _ = takers(Rules(learns=learns), BOTCH, arrivals=(0, 1000))
            self.assertEqual(who, ["ada", second])

    @second_tier
    def test_tuning_keeps_only_gains(self):
        scenes = [draw_scene("outages", 0, 6)]
        earned = [value for _, value in tuning.tune(Rules(cooldown_ms=0.0), scenes)]
        self.assertGreater(len(earned), 1)
        self.assertEqual(earned, sorted(set(earned)))


class RoutedTest(unittest.TestCase):
    def test_the_router_gets_past_each_kind_of_failure(self):
        for lucks, troubles in (
            ([CRASH], {}),
            ([Luck(stall_at=0.1)], {}),
            ([Luck(rejected=True)], {}),
            ([], {"spells": DOWN}),
            ([], {"seats": {"ada": 0}}),
        ):
            with self.subTest(lucks=lucks, **troubles):
                who, account = takers(routed, *lucks, **troubles)
                self.assertEqual((who[0], account.finished), ("ada", True))
                self.assertGreater(len(who), 1)


class LoadTest(unittest.TestCase):
    def test_polling_with_no_news_decides_nothing(self):
        first, quiet, _ = (figures["Decisions"] for figures in load.polling(0).values())
        self.assertEqual((first, quiet), (1, 0))

    @second_tier
    def test_a_wave_finishes_and_gives_its_memory_back(self):
        *_, last = load.waves(0, 60).values()
        self.assertEqual(last["Runs done"], 60)
        held = last["KiB at peak"] - last["KiB before"]
        self.assertLess(last["KiB after"] - last["KiB before"], held / 5)


class StudyTest(unittest.TestCase):
    @second_tier
    def test_the_tables_agree_and_a_world_is_the_same_alone(self):
        *worlds, overall, leads = tables(end_to_end.main, "--seeds", 1, "--tasks", 3)
        earned = [means(rows, "Net value") for rows in worlds]
        self.assertEqual(len(earned), len(WORLDS))
        for rival in RIVALS:
            lead = sum(net["Router"] - net[rival] for net in earned) / len(earned)
            self.assertAlmostEqual(means(leads, "All worlds")[rival], lead)
        self.assertEqual(means(overall, "Moves")["Router's first plan, never changed"], 0)
        with tempfile.TemporaryDirectory() as folder:
            options = ["--seeds", 1, "--tasks", 3, "--world", "burst", "--charts", folder]
            self.assertEqual(tables(end_to_end.main, *options)[0], worlds[-1])
            self.assertIn(WORLDS["burst"], Path(folder, "end-to-end.svg").read_text("utf-8"))

    def test_the_verdict_names_the_best_rival_and_every_clear_loss(self):
        def verdict(**leads):
            return end_to_end.verdict("Here", {k: Estimate(*v, ()) for k, v in leads.items()})

        self.assertIn('beats its best rival, "b"', verdict(a=(0.3, 0.1), b=(0.2, 0.1)))
        self.assertIn('loses to its best rival, "a"', verdict(a=(-0.3, 0.1), b=(0.2, 0.1)))
        mixed = verdict(a=(-0.3, 0.4), b=(-0.2, 0.1))
        self.assertRegex(mixed, 'ties with its best rival, "a".* It loses to "b"')
        self.assertIn("no verdict", verdict(a=(0.3, None)))
