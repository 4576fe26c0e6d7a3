"""Replan a task at a checkpoint, restart the scheduler, and learn from the saved decision."""

import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare clone runs it

from sprix_sage import (
    Agent,
    ExecutionOutcome,
    ExecutionState,
    Observation,
    Requirement,
    RouteDecision,
    SAGERouter,
    StepProgress,
    Task,
)

agents = [
    Agent("analyst", {"query": 0.9, "chart": 0.8}, cost=0.10, latency_ms=2000),
    Agent("designer", {"chart": 0.8}, cost=0.14, latency_ms=1500),
]
steps = [Requirement("query"), Requirement("chart", depends_on=["query"])]
task = Task("q3-report", steps, budget=0.40)

router = SAGERouter(agents, incumbent_id="analyst")
router.observe([Observation("designer", "chart", score) for score in (0.8, 0.9, 0.7)])
first = router.route(task)
print(first.explanation)

# The query is done, and the judge finds the first part of the chart poor.
checkpoint = ExecutionState(
    active_assignments=first.assignments,
    completed_requirements=["query"],
    scores={"query": 0.9},
    inflight={"chart": StepProgress(0.3, quality=0.2)},
    spent=0.07,
)
second = router.route(task, state=checkpoint)
print(second.explanation)

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "scheduler.json")
    path.write_text(json.dumps({"learned": router.export_state(), "decision": second.to_dict()}))
    saved = json.loads(path.read_bytes())

restarted = SAGERouter(agents, incumbent_id="analyst")
restarted.restore_state(saved["learned"])
before = restarted.trust("designer", "chart").mean
outcome = ExecutionOutcome(0.9, requirement_scores={"chart": 0.95}, actual_cost=0.08)
restarted.record_outcome(RouteDecision.from_dict(saved["decision"]), outcome)
after = restarted.trust("designer", "chart").mean
print(f"After a restart, the outcome moves trust in the designer from {before:.2f} to {after:.2f}.")
