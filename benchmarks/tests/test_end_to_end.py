"""The policies of whole runs, the test of load, and their study at a small size."""

import unittest
from random import Random
from unittest.mock import patch

from benchmarks import end_to_end
from benchmarks.harness.estimates import Estimate
from benchmarks.runs import load
from benchmarks.runs.routers import NeverReroute, OnFailure
from benchmarks.runs.scheduler import Policy, play
from benchmarks.tests.test_studies import command, means, tables
from benchmarks.tests.test_workshop import job_of
from benchmarks.worlds import workshop
from benchmarks.worlds.jobs import Attempt, Job, draw_job
from benchmarks.worlds.luck import Luck
from benchmarks.worlds.workers import Worker, as_roster, declared, draw_roster
from benchmarks.worlds.workshop import Workshop
from sprix_sage import Agent, Requirement, SAGERouter


def takers(policy, *lucks):
    """Who tries one step, and its account. Ada is the first choice, and meets these lucks."""
    agents = [Agent("ada", {"a": 0.9}, 0.1, 400), Agent("bo", {"a": 0.85}, 0.1, 400)]
    plain = job_of(Requirement("a"), deadline_ms=10_000)
    attempts = {"a": dict.fromkeys(("ada", "bo"), Attempt(0.8, 0.1, 400))}
    roster = as_roster(*(Worker(agent, {}) for agent in agents))
    shop = Workshop(
        Job(plain.task, roster, plain.steps, plain.shares, attempts, {}, 0), "ada", 0, 0
    )

    def luck(seed, task_id, step, agent_id, tries):
        return lucks[tries] if agent_id == "ada" and tries < len(lucks) else Luck()

    with patch.object(workshop, "draw_luck", luck):
        account = play(policy, policy.router(agents, "ada"), shop)
    return [stint.agent_id for stint in shop.stints.values()], account


BOTCH = Luck(botch_at=0.1, botch_keeps=0.1)


class PolicyTest(unittest.TestCase):
    def test_a_crash_or_a_stall_is_retried_in_place_or_rerouted(self):
        for luck in (Luck(crash_at=0.1), Luck(stall_at=0.1)):
            with self.subTest(luck):
                self.assertEqual(takers(Policy(NeverReroute), luck)[0], ["ada", "ada"])
                self.assertEqual(
                    takers(Policy(OnFailure, retry_in_place=True), luck)[0], ["ada", "bo"]
                )
                self.assertEqual(takers(Policy(OnFailure), luck)[0], ["ada", "bo"])

    def test_only_a_policy_that_judges_drafts_escapes_a_botch(self):
        for router in (NeverReroute, OnFailure, SAGERouter):
            self.assertEqual(takers(Policy(router), BOTCH)[0], ["ada"])
        who, account = takers(Policy(SAGERouter, drafts_judged=3), BOTCH)
        self.assertEqual((who, account.interruptions), (["ada", "bo"], 1))
        self.assertGreater(account.quality, 0.7)

    def test_a_poor_draft_is_restarted_only_once(self):
        policy = Policy(NeverReroute, drafts_judged=3, restart_below=0.4)
        self.assertEqual(takers(policy, BOTCH, BOTCH)[0], ["ada", "ada"])

    def test_a_delivery_below_the_pass_mark_is_a_failure(self):
        self.assertEqual(takers(Policy(OnFailure, pass_mark=0.4), BOTCH)[0], ["ada", "bo"])

    def test_a_step_that_keeps_failing_is_given_up_at_a_loss(self):
        who, account = takers(Policy(NeverReroute), *[Luck(crash_at=0.1)] * 9)
        self.assertEqual((len(who), account.quality), (5, 0))
        self.assertLess(account.net_value, 0)

    def test_with_no_failure_rerouting_on_failure_is_never_rerouting(self):
        accounts = []
        for router_type in (NeverReroute, OnFailure):
            rng = Random(0)
            roster = draw_roster(rng)
            router = router_type(declared(roster), "agent-0")
            shops = [Workshop(draw_job(rng, roster), "agent-0", 0, 0) for _ in range(10)]
            with patch.object(workshop, "draw_luck", return_value=Luck()):
                accounts.append([play(Policy(router_type), router, shop) for shop in shops])
        self.assertEqual(*accounts)


class LoadTest(unittest.TestCase):
    def test_polling_routes_only_after_news(self):
        calls = [figures["Calls to route"] for figures in load.polling(0).values()]
        self.assertEqual(calls, [1, 0, 1])

    def test_a_wave_finishes_and_gives_its_memory_back(self):
        *_, last = load.waves(0, 60).values()
        self.assertEqual(last["Runs done"], 60)
        held = last["KiB at peak"] - last["KiB before"]
        self.assertLess(last["KiB after"] - last["KiB before"], held / 5)


class StudyTest(unittest.TestCase):
    def test_the_tables_agree_and_noise_reaches_the_judge(self):
        rows, leads, _, sweep, _, _ = tables(command(end_to_end), "--seeds", 2, "--tasks", 3)
        self.assertEqual(means(rows, "Moves")["Never reroute"], 0)
        by_noise = means(sweep, "On failure")
        self.assertEqual(by_noise["0.1"], means(leads, "Net value")["On failure"])
        self.assertNotEqual(by_noise["0"], by_noise["0.4"])

    def test_the_verdict_names_the_first_noise_whose_interval_reaches_zero(self):
        def verdict(*leads, margin=0.1):
            cells = (Estimate(lead, margin, ()) for lead in leads)
            return end_to_end.verdict(dict(zip((0, 0.2, 0.4), cells)))

        self.assertIn("fails even at noise 0:", verdict(0.05, 0.3, 0.3))
        self.assertIn("up to noise 0.2 but not at 0.4", verdict(0.3, 0.2, -0.3))
        self.assertIn("every noise", verdict(0.3, 0.3, 0.2))
        self.assertIn("One seed", verdict(0.3, margin=None))
