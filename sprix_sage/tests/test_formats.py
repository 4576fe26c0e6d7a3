"""What each release stored must open, whole, in every later one. Add fixtures; never edit them."""

import json
import unittest
from dataclasses import replace
from pathlib import Path

from sprix_sage import (
    Agent,
    BudgetPool,
    Completed,
    ExecutionState,
    Failed,
    Observation,
    Quote,
    Requirement,
    RouterWeights,
    RoutingTrace,
    SAGERouter,
    StepProgress,
    Task,
    TaskRun,
    replay,
)

from .cases import one_step, through_json

FOLDER = Path(__file__).with_name("formats")
AGENTS = [
    Agent("ada", {"draft": 0.9, "edit": 0.8}, 1, 900),
    Agent("bo", {"edit": 0.8}, 1, 900),
    Agent("cy", {"draft": 0.99}, 1, 900, availability=0),
]


def stored(name):
    return json.loads((FOLDER / name).read_bytes())


class StoredCase(unittest.TestCase):
    def assert_replays(self, trace):
        then, now = trace.selected, replay(trace)
        for name in ("mode", "agents", "assignments", "fallbacks", "feasible"):
            self.assertEqual(getattr(now, name), getattr(then, name))
        for name in ("utility", "success_probability", "cost", "latency_ms", "propensity"):
            self.assertAlmostEqual(getattr(now, name), getattr(then, name), msg=name)
        for name, term in now.terms.items():
            self.assertAlmostEqual(term, then.terms.get(name, 0), msg=name)

    def assert_keeps_evidence(self, now, then):
        """Every score and bill of a snapshot from before scores were kept as sums."""
        for name in ("roster", "departed", "results_seen", "success_model"):
            self.assertEqual(now[name], then[name])
        for agent_id, record in then["records"].items():
            for name, old in record["skills"].items():
                new = now["records"][agent_id]["skills"][name]
                self.assert_keeps(new, {key: old[key] for key in ("claim", "cost", "latency")})
                results, tally = old["results"], new["scores"]["tally"]
                parts = [results[key] for key in ("tally", "former") if key in results]
                self.assertAlmostEqual(tally["weight"], sum(t["weight"] for t in parts))
                self.assertAlmostEqual(tally["total"], sum(t["weight"] * t["mean"] for t in parts))
                self.assertEqual(len(new["kinds"]), len(old.get("kinds", ())))
            self.assertEqual(now["records"][agent_id]["partners"].keys(), record["partners"].keys())

    def assert_keeps(self, now, then):
        """All that was stored then is still there, beside whatever has been added."""
        if isinstance(then, dict):
            for name in then.keys() - {"schema_version"}:
                self.assert_keeps(now[name], then[name])
        elif isinstance(then, list):
            for pair in zip(now, then, strict=True):
                self.assert_keeps(*pair)
        else:
            self.assertEqual(now, then)


class VersionOne(StoredCase):
    def test_a_snapshot(self):
        router = SAGERouter(AGENTS)
        router.restore_state(stored("snapshot-1.json"))
        now = router.export_state()
        for record in now["records"].values():
            for skill in record["skills"].values():
                skill |= {measure: skill[measure]["ratios"] for measure in ("cost", "latency")}
        self.assert_keeps_evidence(now, stored("snapshot-1.json"))
        self.assertLess(router.trust("ada", "edit").mean, 0.7)

    def test_a_trace(self):
        trace = RoutingTrace.from_dict(stored("trace-1.json"))
        self.assert_keeps(trace.to_dict(), stored("trace-1.json"))
        self.assertEqual(trace.excluded_agents["cy"], ("unavailable", "missing_skills"))
        self.assert_replays(trace)

    def test_a_snapshots_trust_and_bills_still_decide(self):
        router = SAGERouter(AGENTS)
        router.restore_state(stored("snapshot-1.json"))
        # The first release's figures, which had other priors and a margin of up to 10% on quotes.
        for agent_id, skill, trust, cost, latency_ms in (
            ("ada", "draft", 0.80, 1.16, 1225),
            ("ada", "edit", 0.64, 1.02, 975),  # it has no bills, and those for drafts are few
            ("bo", "edit", 0.68, 1.95, 860),
        ):
            step = router.evaluate(one_step(skill), {skill: agent_id}).steps[skill]
            self.assertAlmostEqual(step.trust, trust, delta=0.05)
            self.assertAlmostEqual(step.cost, cost, delta=0.1 * cost)
            self.assertAlmostEqual(step.latency_ms, latency_ms, delta=0.1 * latency_ms)

    def test_a_run_goes_on_from_its_held_decision_to_its_end(self):
        run = TaskRun.from_dict(SAGERouter(AGENTS, "ada"), stored("run-1.json"))
        self.assert_keeps(run.pending.to_dict(), stored("run-1.json")["held"])
        self.assertEqual((run.spent.billed, run.state.failure_count), (0.75, 1))
        run.approve()
        starts = {}
        while actions := run.advance(500):
            for start in actions:
                starts[start.requirement] = start
                run.report(Completed(start.attempt_id), 500)
        self.assertEqual(run.status, "done")
        self.assertEqual(starts["edit"].inputs, {"draft": {"words": 120}})
        self.assertEqual(starts["check"].partial, "half checked")

    def test_one_bill_mends_a_ratio_to_a_guess_that_has_since_been_corrected(self):
        snapshot, router = stored("snapshot-1.json"), SAGERouter(AGENTS)
        snapshot["records"]["bo"]["skills"]["edit"]["cost"] = {"weight": 30, "mean": 50, "last": 50}
        router.restore_state(snapshot)
        router.observe(Observation("bo", "edit", 1, cost=1))
        self.assertAlmostEqual(router.evaluate(one_step("edit"), {"edit": "bo"}).cost, 1)


class VersionTwo(StoredCase):
    def test_a_snapshot(self):
        quote = Quote(0.1, 200, cost_per_unit=0.01, ms_per_unit=5)
        ada, bo = replace(AGENTS[0], version="2.1"), Agent("bo", ["edit"], quotes={"edit": quote})
        router = SAGERouter([ada, bo, Agent("cy", ["draft", "edit"])])
        router.restore_state(stored("snapshot-2.json"))
        self.assert_keeps_evidence(router.export_state(), stored("snapshot-2.json"))

        def edit(agent_id, **kind):
            task = Task("t", [Requirement("edit", **kind)])
            return router.evaluate(task, {"edit": agent_id}).steps["edit"]

        self.assertGreater(edit("bo", size=10).quality, edit("bo", tags=["scan"]).quality + 0.3)
        self.assertAlmostEqual(edit("bo", size=200).cost, 4.2, delta=0.1)
        self.assertAlmostEqual(edit("cy").cost, 3)
        lapsed = router.trust("ada", "draft").mean
        router.upsert_agent(replace(ada, version="3"))
        self.assertGreater(router.trust("ada", "draft").mean, lapsed + 0.25)

    def test_a_trace(self):
        trace = RoutingTrace.from_dict(stored("trace-2.json"))
        then = stored("trace-2.json")
        self.assertFalse(then["estimates"].pop("lagging", None))
        self.assert_keeps(trace.to_dict(), then)
        self.assertEqual(trace.selected.fallbacks.keys(), {"draft", "edit"})
        self.assertEqual(trace.selected.steps["edit"].tags, {"scan"})
        self.assert_replays(trace)


def seasoned():
    """What the third snapshot was made from: two versions, a lost attempt and overturned passes."""
    ada = replace(AGENTS[0], version="1")
    router = SAGERouter([ada, *AGENTS[1:]], weights=RouterWeights.in_money())
    router.observe([Observation("ada", "draft", 0, cost=2)] * 20)
    router.upsert_agent(replace(ada, version="2"))
    for number in range(12):
        run = TaskRun(router, Task(f"t{number}", [Requirement("draft")], 50), accept_score=0.5)
        (start,) = run.advance(0)
        if number == 11:
            run.report(Failed(start.attempt_id, "cut", cause="lost"), 500)
        else:
            run.report(Completed(start.attempt_id, float(number != 5), 1), 900)
        if run.status == "done" and number < 3:
            run.record_verdict("draft", float(number != 0))
    return router


def chained():
    """What the third trace was made from: a pass mark, a chain of tries, and a pool's funds."""
    steps = [Requirement("draft"), Requirement("edit", depends_on=["draft"])]
    state = ExecutionState(retries_left=2, accept_score=0.8, funds=30)
    return seasoned().route_with_trace(Task("memo", steps, 50), state=state)


class VersionThree(StoredCase):
    def test_a_snapshot(self):
        for snapshot in (stored("snapshot-3.json"), through_json(seasoned().export_state())):
            ada = replace(AGENTS[0], version="2")
            router = SAGERouter([ada, *AGENTS[1:]])
            router.restore_state(snapshot)
            self.assert_keeps(router.export_state(), snapshot)
            step = router.evaluate(one_step("draft"), {"draft": "ada"}).steps["draft"]
            self.assertGreater(step.trust, 0.65)
            self.assertLess(step.quality, step.trust)  # it lost its latest attempt
            router.upsert_agent(replace(ada, version="1"))
            self.assertLess(router.trust("ada", "draft").mean, 0.2)

    def test_a_trace(self):
        for then in (stored("trace-3.json"), through_json(chained().to_dict())):
            trace = RoutingTrace.from_dict(then)
            self.assert_keeps(trace.to_dict(), then)
            self.assertEqual((trace.state.accept_score, trace.state.funds), (0.8, 30))
            self.assertIn("edit", trace.selected.fallbacks)
            self.assert_replays(trace)


def well_read():
    """What the fourth snapshot was made from: topics, a tag, and a life table with a cut-off."""
    router = SAGERouter(AGENTS, weights=RouterWeights.in_money(per_hour=3600))
    for number in range(100):
        text, is_slow = ("trim the memo", "translate a poem")[number % 2], number % 4 == 1
        took = 9000 if is_slow else 900
        router.observe(
            Observation("ada", "edit", not is_slow, cost=0.1, latency_ms=took, text=text)
        )
    router.observe([Observation("bo", "edit", 1, cost=8, tags=["verse"])] * 5)
    run = TaskRun(router, Task("t", [Requirement("edit")], 50), accept_score=0.5)
    run.advance(0)
    run.advance(run.wake_at_ms)
    return router


def late():
    """What the fourth trace was made from: a text, and an attempt that is past its cut-off."""
    task = Task("t", [Requirement("edit", text="translate a poem")], 50)
    progress = {"edit": StepProgress(None, elapsed_ms=4000)}
    state = ExecutionState(
        active_assignments={"edit": "ada"}, inflight=progress, retries_left=2, max_attempts=3
    )
    return well_read().route_with_trace(task, state=state)


class VersionFour(StoredCase):
    def test_a_snapshot(self):
        for snapshot in (stored("snapshot-4.json"), through_json(well_read().export_state())):
            router = SAGERouter(AGENTS)
            router.restore_state(snapshot)
            self.assert_keeps(router.export_state(), snapshot)
            easy, hard = (
                router.evaluate(Task("t", [Requirement("edit", text=text)]), {"edit": "ada"})
                for text in ("trim the memo", "translate a poem")
            )
            self.assertGreater(easy.success_probability, hard.success_probability + 0.15)

    def test_a_trace(self):
        for then in (stored("trace-4.json"), through_json(late().to_dict())):
            trace = RoutingTrace.from_dict(then)
            self.assert_keeps(trace.to_dict(), then)
            self.assertIn("After 4 s, 0 of 25 attempts", trace.selected.explanation)
            self.assert_replays(trace)


class RunVersionTwo(unittest.TestCase):
    def test_it_goes_on_from_a_held_decision_a_delivery_and_a_record_that_is_owed(self):
        router, pool, records = SAGERouter(AGENTS, "ada"), BudgetPool(9), []
        run = TaskRun.from_dict(router, stored("run-2.json"), pool=pool, log=records.append)
        self.assertEqual((run.status, run.spent), ("waiting", (0.5725, 0)))
        ((delivered, output),) = run.unjudged
        self.assertEqual((delivered.inputs, output), ({"draft": {"words": 120}}, "edited"))
        self.assertFalse(run.record_verdict("draft", 0.1))
        run.approve()
        (start,) = run.advance(600)
        self.assertEqual((start.partial, start.previous), ("half checked", ("lost", "cut", 0.5)))
        for each in (delivered, start):
            run.report(Completed(each.attempt_id, 0.9), 700)
        run.report(Completed(run.advance(700)[0].attempt_id, 0.9), 800)
        self.assertEqual((run.status, run.outputs["edit"]), ("done", "edited"))
        self.assertEqual((records[0]["cost"], records[-1]["labels"]), (0.0625, {"tenant": "acme"}))
