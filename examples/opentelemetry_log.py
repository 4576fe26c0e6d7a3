"""A run's log as OpenTelemetry spans and metrics. It needs: pip install ".[frameworks]"

The task is that of run_in_process.py. A late cost or verdict revises an attempt that has ended.
"""

import asyncio
import time
from typing import Any

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode
from run_in_process import AGENTS, STEPS, execute, judge

from sprix_sage import Completed, SAGERouter, Task, TaskRun, drive

spans, metrics, traces = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
traces.add_span_processor(SimpleSpanProcessor(spans))
tracer, meter = traces.get_tracer("sprix"), MeterProvider([metrics]).get_meter("sprix")
spent = meter.create_up_down_counter("sprix.spent")  # an actual cost may be less than its estimate
# The conventions want durations in seconds. The SDK's own buckets suit milliseconds.
SECONDS = [0.01 * 2**power for power in range(18)]
took = meter.create_histogram(
    "sprix.attempt.duration", "s", explicit_bucket_boundaries_advisory=SECONDS
)
counted: dict[str, float] = {}  # by attempt; in a service, keep one for each run


def log(record: dict[str, Any]) -> None:
    """One span and one duration for each attempt that ends. A late cost changes only the spend."""
    if not record.get("ending"):
        return
    about = {f"sprix.{key}": record[key] for key in ("agent_id", "skill", "ending")}
    before = counted.get(record["attempt_id"])
    counted[record["attempt_id"]] = record["spent"]
    spent.add(record["spent"] - (before or 0.0), about)
    if before is not None:
        return
    if is_failure := record["kind"] == "failed" or record.get("accepted") is False:
        about = about | {"error.type": record["ending"]}  # it must have few values, so no reason
    took.record(record["took_ms"] / 1000, about)
    ids = {
        f"sprix.{key}": record[key] for key in ("task_id", "run_id", "attempt_id", "decision_id")
    }
    began_ns = int((record["at_ms"] - record["took_ms"]) * 1e6)
    span = tracer.start_span(record["requirement"], attributes=about | ids, start_time=began_ns)
    span.set_status(StatusCode.ERROR if is_failure else StatusCode.UNSET)
    span.end(int(record["at_ms"] * 1e6))


run = TaskRun(SAGERouter(AGENTS, "steady"), Task("sums", STEPS, budget=1.0), log=log)
with tracer.start_as_current_span("sums"):
    asyncio.run(drive(run, execute, judge, draft_judge=judge))
run.report(Completed(list(counted)[-1], cost=0.5), time.time() * 1000)
run.record_verdict("total", 1.0)

for each in spans.get_finished_spans():
    print(f"span {each.name}", *(each.attributes or {}).values())
collected: Any = metrics.get_metrics_data()
spend, durations = collected.resource_metrics[0].scope_metrics[0].metrics
errors = [p for p in durations.data.data_points if "error.type" in p.attributes]
print(f"failed attempts took {sum(p.sum for p in errors):.3f} {durations.unit}")
points = spend.data.data_points
print(f"sprix.spent adds up to {sum(p.value for p in points):.3f} of {run.state.spent:.3f}")
