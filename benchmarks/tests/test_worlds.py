"""The evaluator on cases worked by hand, and the promises that the worlds make."""

import unittest
from dataclasses import replace
from random import Random

from benchmarks import baselines
from benchmarks.worlds import markets
from benchmarks.worlds.checkpoints import aware_state, draw_checkpoint, masked_state, with_fraction
from benchmarks.worlds.evaluator import Checkpoint, Draft, carry_out, feedback, oracle
from benchmarks.worlds.jobs import Attempt, Job
from benchmarks.worlds.plans import MAX_PEERS, every_plan
from benchmarks.worlds.workers import Worker, as_roster, draw_roster
from sprix_sage import Agent, Requirement, Task


def two_step_job(depends_on=(), **limits):
    """Two equal steps, each costing 1 and taking 100 ms. Ann scores 0.5 and Bob 0.8."""
    steps = {"a": Requirement("a"), "b": Requirement("b", depends_on=depends_on)}
    task = Task("t", list(steps.values()), **{"budget": 4.0, "deadline_ms": 400.0, **limits})
    roster = as_roster(*(Worker(Agent(name, {"a": 1}, 2.0, 200.0), {}) for name in ("ann", "bob")))
    attempts = {"ann": Attempt(0.5, 1.0, 100.0), "bob": Attempt(0.8, 1.0, 100.0)}
    return Job(
        task,
        roster,
        steps,
        shares=dict.fromkeys(steps, 0.5),
        attempts=dict.fromkeys(steps, attempts),
        judge_errors={"a": 0.1, "b": -0.1},
        verdict_error=0.05,
    )


ANN = {"a": "ann", "b": "ann"}
BOTH = {"a": "ann", "b": "bob"}


class EvaluatorTest(unittest.TestCase):
    def test_utility_is_quality_less_the_price_of_cost_and_time(self):
        result = carry_out(Checkpoint(two_step_job(), "ann"), ANN)
        self.assertAlmostEqual(result.utility, 0.5 - 0.2 * 2 / 4 - 0.1 * 200 / 400)
        self.assertFalse(result.switched or result.late or result.over_budget)

    def test_a_peer_reads_in_and_then_works_alongside(self):
        work = carry_out(Checkpoint(two_step_job(), "ann"), BOTH).work
        self.assertAlmostEqual(work.cost, 2.12)
        self.assertAlmostEqual(work.latency_ms, 112)

    def test_a_step_waits_for_its_input_and_inherits_its_flaws(self):
        work = carry_out(Checkpoint(two_step_job(depends_on=["a"]), "ann"), BOTH).work
        self.assertAlmostEqual(work.latency_ms, 200)
        self.assertAlmostEqual(work.qualities["b"], 0.8 * 0.9)

    def test_limits_count_what_was_spent_before(self):
        checkpoint = Checkpoint(two_step_job(), "ann", spent=2.5, elapsed_ms=250)
        result = carry_out(checkpoint, ANN)
        self.assertTrue(result.late and result.over_budget)
        self.assertAlmostEqual(result.utility, 0.5 * 0.7 * 0.7 - 0.15)

    def test_moving_a_draft_wastes_the_part_that_is_not_portable(self):
        draft = Draft("b", fraction=0.8, portability=0.25, declared_portability=1.0)
        checkpoint = Checkpoint(two_step_job(), "ann", ANN, {"a": 0.5}, draft)
        kept, moved = (carry_out(checkpoint, {"b": agent}).work for agent in ("ann", "bob"))
        self.assertEqual(kept.wasted, 0)
        self.assertAlmostEqual(kept.cost, 0.2)
        self.assertAlmostEqual(moved.wasted, 0.6 * 0.5)
        self.assertAlmostEqual(moved.cost, 0.8 + 0.12)

    def test_feedback_carries_the_judges_errors(self):
        job = two_step_job()
        outcome = feedback(job, carry_out(Checkpoint(job, "ann"), ANN))
        self.assertAlmostEqual(outcome.success, 0.55)
        self.assertEqual(dict(outcome.requirement_scores), {"a": 0.6, "b": 0.4})


class WorldTest(unittest.TestCase):
    def test_a_seed_fixes_the_roster_and_claims_differ_from_the_truth(self):
        roster = draw_roster(Random(1))
        self.assertEqual(roster, draw_roster(Random(1)))
        self.assertNotEqual(roster, draw_roster(Random(2)))
        for worker in roster.values():
            self.assertNotEqual(dict(worker.agent.skills), worker.ability)

    def test_every_plan_within_the_team_limit_comes_once(self):
        plans = [tuple(plan.values()) for plan in every_plan("abc", "o", "opqr")]
        self.assertEqual(len(plans), len(set(plans)))
        # Of all 4 ** 3 plans, the 3! that use all three peers are over the limit.
        self.assertEqual(len(plans), 64 - 6)

    def test_baselines_keep_the_team_limit_and_never_beat_the_oracle(self):
        rng = Random(3)
        for _ in range(10):
            checkpoint = draw_checkpoint(rng)
            ceiling = carry_out(checkpoint, oracle(checkpoint)).utility
            for plan in (
                baselines.stay_put(checkpoint),
                baselines.best_solo(checkpoint),
                baselines.hand_off(checkpoint),
                baselines.greedy_team(checkpoint),
                baselines.static_coalition(checkpoint),
                baselines.random_team(checkpoint, rng),
            ):
                self.assertCountEqual(plan, checkpoint.open_steps)
                self.assertLessEqual(len(set(plan.values()) - {checkpoint.owner}), MAX_PEERS)
                self.assertLessEqual(carry_out(checkpoint, plan).utility, ceiling + 1e-12)

    def test_the_intervention_moves_the_fraction_alone(self):
        start = draw_checkpoint(Random(4), fraction=0.0)
        state = aware_state(with_fraction(start, 0.9), judged=False)
        self.assertEqual([step.fraction for step in state.inflight.values()], [0.9])
        self.assertEqual(replace(state, inflight={}), masked_state(start))

    def test_the_star_falls_and_recovers_behind_the_same_claims(self):
        stars = [turn.job.roster["star"] for turn in markets.decay(Random(5), 2)]
        self.assertEqual([star.ability["code"] for star in stars], [0.95, 0.2, 0.95])
        self.assertEqual(stars[0].agent, stars[1].agent)

    def test_churn_replaces_agents_and_keeps_the_size(self):
        rosters = [turn.job.roster for turn in markets.churn(Random(6), 60)]
        self.assertEqual([len(roster) for roster in rosters], [5] * 60)
        self.assertEqual(len({tuple(roster) for roster in rosters}), 3)
