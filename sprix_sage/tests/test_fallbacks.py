"""A choice is valued together with who would be next if it failed."""

import random
import unittest
from dataclasses import replace

from sprix_sage import (
    Completed,
    Condition,
    ExecutionState,
    Observation,
    RouterWeights,
    RoutingTrace,
    SAGERouter,
    TaskRun,
    replay,
)

from .cases import WIDE, coder, one_step, routable_cases, through_json
from .runs import chain
from .tiers import second_tier

RETRY = ExecutionState(retries_left=1)


def market(*others, **dear):
    """A cheap agent that passes 75% of its work, and a dear one that passes 95%."""
    agents = [coder("cheap", 0.75, 0.1, permissions=["prod"]), coder("dear", 0.95, 2, **dear)]
    agents += others
    router, rng = SAGERouter(agents, weights=RouterWeights.in_money()), random.Random(3)
    router.observe(
        Observation(a.agent_id, "code", rng.random() < a.skills["code"], cost=a.cost)
        for _ in range(300)
        for a in agents
    )
    return router


def tried(run, score_of):
    """Who gets the run's one step, in turn, until it can go no further."""
    agents = []
    while starts := run.advance(0):
        agents.append(starts[0].agent_id)
        run.report(Completed(starts[0].attempt_id, score_of(agents[-1])), 0)
    return agents


def behind_cheap(router, state=RETRY, **task):
    decision = router.evaluate(one_step(value=15, **task), {"code": "cheap"}, state=state)
    return decision.fallbacks.get("code")


class Choice(unittest.TestCase):
    def test_the_cheap_agent_goes_first_only_if_there_is_a_second_try(self):
        router, task = market(), one_step(value=15)
        alone, backed = router.route(task), router.route(task, state=RETRY)
        self.assertEqual((alone.agents, alone.fallbacks), (("dear",), {}))
        self.assertEqual(alone.terms["fallback"], 0)
        self.assertEqual((backed.agents, backed.fallbacks), (("cheap",), {"code": "dear"}))
        self.assertGreater(backed.utility, alone.utility)

    def test_the_forecast_is_still_that_of_the_first_try(self):
        router, plan = market(), {"code": "cheap"}
        alone, backed = (router.evaluate(one_step(), plan, state=s) for s in (None, RETRY))
        self.assertEqual(backed.cost, alone.cost)
        self.assertAlmostEqual(backed.success_probability, alone.success_probability)

    def test_the_explanation_is_plain_and_its_figures_are_the_decisions(self):
        router = market()
        decision = router.route(one_step(value=15), state=RETRY)
        step, expected = decision.steps["code"], decision.diagnostics["cost_with_fallbacks"]
        second = step.rescue / (1 - step.quality)
        self.assertIn(
            f"cheap first ({step.quality:.0%}, for 0.1); in {1 - step.quality:.0%} of cases "
            f"dear next ({second:.0%}, for {(expected - 0.1) / (1 - step.quality):.3g}): "
            f"{step.quality + step.rescue:.0%} in all, and {expected:.3g} expected.",
            decision.explanation,
        )
        self.assertAlmostEqual(expected, 0.1 + (1 - step.quality) * 2, delta=0.02)
        self.assertLess(second, router.trust("dear").mean)

    def test_three_tries_are_one_chain_which_a_run_then_follows(self):
        agents = [coder("cheap", 0.55, 0.02), coder("mid", 0.85, 0.15), coder("top", 1, 1.2)]
        router, task = SAGERouter(agents, weights=RouterWeights.in_money()), one_step(value=20)
        two, three = (router.route(task, state=ExecutionState(retries_left=n)) for n in (1, 2))
        self.assertRegex(three.explanation, "cheap first .* mid next .* top next")
        self.assertGreater(three.utility, two.utility)
        run = TaskRun(router, task, accept_score=0.5)
        self.assertEqual(tried(run, lambda _: 0), ["cheap", "mid", "top"])

    def test_each_step_has_its_own_tries(self):
        state = ExecutionState(retries_left=1, retries_by_step={"s0": 0})
        decision = market().route(chain(2, value=15), state=state)
        self.assertEqual(decision.fallbacks.keys(), {"s1"})
        self.assertIn(f"If a step fails: s1 by {decision.fallbacks['s1']}", decision.explanation)


class WhoMayBeNext(unittest.TestCase):
    def test_nobody_whom_the_filter_bars_or_who_has_failed_the_step(self):
        router = market()
        self.assertIsNone(behind_cheap(router, required_permissions=["prod"]))
        self.assertIsNone(behind_cheap(market(availability=0)))
        for change in (
            {"failed_agents": ["dear"]},
            {"barred_agents": {"code": ["dear"]}},
            {"past_attempts": {"code": {"dear": 0}}},
        ):
            self.assertIsNone(behind_cheap(router, replace(RETRY, **change)), change)

    def test_only_one_that_fits_the_budget_that_would_remain(self):
        router = market(coder("middling", 0.8, 1))
        for budget, who in ((3.11, "dear"), (3.09, "middling"), (2.09, None)):
            self.assertEqual(behind_cheap(router, replace(RETRY, spent=1), budget=budget), who)

    def test_only_one_that_fits_the_time_that_would_remain(self):
        router, queued = market(latency_ms=3000), {"cheap": Condition(wait_ms=500)}
        for state in (replace(RETRY, elapsed_ms=500), replace(RETRY, conditions=queued)):
            self.assertEqual(behind_cheap(router, state, deadline_ms=4510), "dear")
            self.assertIsNone(behind_cheap(router, state, deadline_ms=4490))


class PassMark(unittest.TestCase):
    def test_the_agent_that_meets_it_gets_the_work_though_the_other_is_better_value(self):
        scores = {"cheap": 0.7, "dear": 0.9}
        for mark, best in ((0.8, "dear"), (0.6, "cheap"), (0, "cheap")):
            agents = [coder("cheap", 0.7, 0.1), coder("dear", 0.9, 1)]
            router, options = (
                SAGERouter(agents, weights=RouterWeights.in_money()),
                {"accept_score": mark},
            )
            runs = (
                TaskRun(router, one_step(value=3), max_attempts=1, **options) for _ in range(60)
            )
            firsts = [tried(run, scores.get)[0] for run in runs]
            self.assertGreater(firsts.count(best), 50, mark)

    def test_the_chance_of_meeting_it_follows_the_spread_of_the_scores(self):
        rng = random.Random(1)
        scores = [min(max(rng.gauss(0.7, 0.12), 0), 1) for _ in range(400)]
        router = SAGERouter([coder("a", 0.7)])
        router.observe([Observation("a", "code", score) for score in scores])
        for mark in (0.3, 0.6, 0.7, 0.8, 0.95):
            real = sum(score for score in scores if score >= mark) / len(scores)
            decision = router.route(one_step(), state=ExecutionState(accept_score=mark))
            self.assertAlmostEqual(decision.steps["code"].quality, real, delta=0.06, msg=mark)


class Stopping(unittest.TestCase):
    def run_of(self, value, weights):
        router = SAGERouter([coder("cheap", 0.9, 0.1), coder("dear", 0.9, 5)], weights=weights)
        return TaskRun(router, one_step(value=value), accept_score=0.5, max_attempts=2)

    def test_a_try_that_would_lose_money_is_not_made_until_retry(self):
        run = self.run_of(1, RouterWeights.in_money())
        self.assertEqual((tried(run, lambda _: 0), run.status), (["cheap"], "blocked"))
        self.assertRegex(run.blocked_reason, "'code' would not pay.* expected to lose 4")
        run.retry()
        self.assertEqual(tried(run, lambda _: 1), ["dear"])

    def test_it_is_made_if_it_pays_or_if_value_is_not_money(self):
        for run in (self.run_of(50, RouterWeights.in_money()), self.run_of(1, RouterWeights())):
            self.assertEqual(tried(run, lambda _: 0), ["cheap", "dear"])

    def test_a_first_try_is_made_at_any_price_and_counts_on_no_futile_fallback(self):
        self.assertEqual(tried(self.run_of(0, RouterWeights.in_money()), lambda _: 1), ["cheap"])
        decision = market().route(one_step(value=1), state=RETRY)
        self.assertEqual((decision.fallbacks, decision.stop_recommended), ({}, False))


class Judge(unittest.TestCase):
    def trust_after(self, has_verdict, audit=False):
        """An agent passes 60% of its work, and the judge passes 30% of the rest as well."""
        rng, router = random.Random(2), SAGERouter([coder("a", 0.7)])
        for _ in range(800):
            run, is_good = TaskRun(router, one_step(), accept_score=0), rng.random() < 0.6
            tried(run, {"a": is_good or rng.random() < 0.3}.get)
            if has_verdict(rng, is_good):
                run.record_verdict("code", is_good, audit=audit)
        return router.trust("a").mean

    @second_tier
    def test_a_sample_of_later_verdicts_corrects_what_it_passes(self):
        self.assertAlmostEqual(self.trust_after(lambda *_: False), 0.72, delta=0.04)
        audited = self.trust_after(lambda rng, _: rng.random() < 0.2, audit=True)
        self.assertAlmostEqual(audited, 0.6, delta=0.05)

    def test_a_heap_of_complaints_is_no_sudden_fall(self):
        router = SAGERouter([coder("a", 0.9)])
        runs = [TaskRun(router, one_step(), accept_score=0) for _ in range(200)]
        for run in runs:
            tried(run, lambda _: 1)
        for run in runs[::10]:
            run.record_verdict("code", 0)
        self.assertAlmostEqual(router.trust("a").mean, 0.9, delta=0.02)

    def test_complaints_alone_count_for_themselves_and_no_more(self):
        self.assertAlmostEqual(self.trust_after(lambda _, is_good: not is_good), 0.6, delta=0.04)


class Properties(unittest.TestCase):
    def cases(self, count, **size):
        for number, case in enumerate(routable_cases(count, **size)):
            yield replace(case, state=replace(case.state, retries_left=1 + number % 3))

    def test_fallbacks_are_allowed_terms_sum_and_traces_replay(self):
        named = 0
        for case in self.cases(60):
            trace = case.router().route_with_trace(*case.inputs)
            for decision in trace.alternatives:
                self.assertAlmostEqual(sum(decision.terms.values()), decision.utility)
                for step in case.open_steps:
                    if who := decision.fallbacks.get(step.name):
                        named += 1
                        self.assertIn(who, case.allowed(step))
                        self.assertNotEqual(who, decision.assignments[step.name])
                        claims = next(a.skills for a in case.agents if a.agent_id == who)
                        self.assertGreaterEqual(claims[step.skill], step.minimum)
            read = RoutingTrace.from_dict(through_json(trace.to_dict()))
            self.assertEqual(replay(read), trace.selected)
        self.assertGreater(named, 100)

    def test_evaluate_scores_a_plan_as_route_does(self):
        for case in self.cases(20, agent_count=20):
            router = case.router()
            routed = router.route(*case.inputs)
            scored = router.evaluate(case.task, routed.assignments, case.bids, case.state)
            self.assertEqual((scored.fallbacks, scored.terms), (routed.fallbacks, routed.terms))

    def test_a_wide_search_finds_the_best_plan_with_its_fallbacks(self):
        for case in self.cases(40, step_count=3):
            router = case.router(**WIDE)
            if feasible := [plan.utility for plan in case.every_plan(router) if plan.feasible]:
                self.assertGreater(router.route(*case.inputs).utility, max(feasible) - 1e-9)


class Runs(unittest.TestCase):
    def test_a_run_counts_on_a_fallback_only_if_a_poor_result_would_get_one(self):
        for options, first in (
            ({"accept_score": 0.5}, "cheap"),
            ({"accept_score": 0.5, "max_attempts": 2}, "cheap"),
            ({"accept_score": 0.5, "max_attempts": 1}, "dear"),
            ({"accept_score": 0, "max_attempts": 3}, "dear"),
        ):
            (start,) = TaskRun(market(), one_step(value=15), **options).advance(0)
            self.assertEqual(start.agent_id, first, options)

    def test_the_named_agent_is_next_and_the_last_try_has_no_fallback(self):
        router, records = market(coder("poor", 0.3, 1)), []
        options = {"accept_score": 0.5, "max_attempts": 2, "log": records.append}
        run = TaskRun(router, one_step(value=15), **options)
        (first,) = run.advance(0)
        run.report(Completed(first.attempt_id, 0, cost=0.1), 1000)
        (second,) = run.advance(1000)
        self.assertEqual((first.agent_id, second.agent_id), ("cheap", "dear"))
        named = [each["decision"]["fallbacks"] for each in records if each["kind"] == "decision"]
        self.assertEqual(named, [{"code": "dear"}, {}])
        self.assertEqual(run.state.retries_by_step, {"code": 0})
        self.assertEqual(run.state.past_bills, {"code": {"cheap": 0.1}})
