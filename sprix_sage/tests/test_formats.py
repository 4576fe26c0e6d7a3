"""What each release stored must open, whole, in every later one. Add fixtures; never edit them."""

import json
import unittest
from pathlib import Path

from sprix_sage import (
    Agent,
    BudgetPool,
    Completed,
    RoutingTrace,
    SAGERouter,
    TaskRun,
    replay,
)

FOLDER = Path(__file__).with_name("formats")
AGENTS = [
    Agent("ada", {"draft": 0.9, "edit": 0.8}, 1, 900),
    Agent("bo", {"edit": 0.8}, 1, 900),
    Agent("cy", {"draft": 0.99}, 1, 900, availability=0),
]


def stored(name):
    return json.loads((FOLDER / name).read_bytes())


class VersionOne(unittest.TestCase):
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

    def test_a_snapshot(self):
        router = SAGERouter(AGENTS)
        router.restore_state(stored("snapshot-1.json"))
        now = router.export_state()
        for record in now["records"].values():
            for skill in record["skills"].values():
                skill |= {measure: skill[measure]["ratios"] for measure in ("cost", "latency")}
        self.assert_keeps(now, stored("snapshot-1.json"))
        self.assertLess(router.trust("ada", "edit").mean, 0.7)

    def test_a_trace(self):
        trace = RoutingTrace.from_dict(stored("trace-1.json"))
        self.assert_keeps(trace.to_dict(), stored("trace-1.json"))
        self.assertEqual(trace.excluded_agents["cy"], ("unavailable", "missing_skills"))
        self.assertEqual(replay(trace).assignments.keys(), {"edit", "check"})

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
