"""A timeline as one HTML page, with a lane for each agent."""

from collections.abc import Iterator

from ...model.text import some
from ..overview import Overview
from ..timeline import AttemptSpan, Timeline, TimelineEntry
from .markup import Markup, element, page

_STYLE = """
.lane, .axis { display: grid; grid-template-columns: 15rem 1fr; gap: 1rem; padding: .4rem 0; }
.lane { border-top: 1px solid var(--line); }
.axis div { display: flex; justify-content: space-between; }
.bar { height: .6rem; min-width: 3px; border-radius: 3px; margin-bottom: .3rem; background: #888; }
.label { font-size: 13px; }
.completed { background: #1b9e77; } .failed { background: #d7301f; }
.canceled { background: #e6a100; } .planned { background: #4a7fc1; }
.entry { display: grid; grid-template-columns: 7.5rem 6.5rem 1fr; gap: 1rem; padding: .35rem 0;
  border-top: 1px solid var(--line); }
.entry > :first-child { text-align: right; font-variant-numeric: tabular-nums; }
.routine, dt, .axis { opacity: .7; }
summary { cursor: pointer; }
dl { display: grid; grid-template-columns: 8rem 1fr; margin: .3rem 0 0; font-size: 14px; }
dd { margin: 0; }
.overview { grid-template-columns: 6rem 1fr; font-size: 1.1rem; margin-top: 1rem; }
.overview dd { margin-bottom: .5rem; }
@media (max-width: 40rem) { .entry, .lane, .axis { grid-template-columns: 1fr; gap: 0; }
  .entry > :first-child { text-align: left; } dl { grid-template-columns: 5.5rem 1fr; }
  .overview { grid-template-columns: 1fr; } }
"""
# A label starts where its bar does, unless the bar starts so late that it would have no room.
_LAST_LABEL_AT = 0.7


def task_page(timeline: Timeline, overview: Overview) -> str:
    said = ((element("dt", name), element("dd", s)) for name, s in overview.sentences().items())
    body = [
        element("dl", said, class_="overview"),
        *_lanes(timeline),
        element("h2", "Timeline"),
        *map(_event, timeline.events),
    ]
    return page(timeline.title, _STYLE, body)


def _lanes(timeline: Timeline) -> Iterator[Markup]:
    end = timeline.events[-1].elapsed_ms
    spans = timeline.attempts.values() or _plans(timeline, end)
    lanes: dict[str, list[Markup]] = {}
    for span in spans:
        lanes.setdefault(span.agent_id, []).extend(_bar(span, end or 1.0))
    if lanes:
        yield element("h2", "Agents")
        ends = element("div", element("span", "0 ms"), element("span", f"{end:,.0f} ms"))
        yield element("div", element("span"), ends, class_="axis")
    for agent_id, bars in lanes.items():
        yield element("div", element("b", agent_id), element("div", bars), class_="lane")


def _plans(timeline: Timeline, end: float) -> Iterator[AttemptSpan]:
    """With no run there are no attempts, so each plan lasts until the next."""
    ends = [*(start for start, _ in timeline.plans[1:]), end]
    for (start, decision), until in zip(timeline.plans, ends):
        for agent_id in decision.agents:
            steps = [step for step, agent in decision.assignments.items() if agent == agent_id]
            yield AttemptSpan(agent_id, some(steps) or "owner", start, until, "planned")


def _bar(span: AttemptSpan, end: float) -> Iterator[Markup]:
    start, width = span.start_ms / end, (span.end_ms - span.start_ms) / end
    label = place = f"margin-left:{start:.2%}"
    if start > _LAST_LABEL_AT:
        label = f"text-align:right;margin-right:{1 - start - width:.2%}"
    yield element("div", f"{span.step}: {span.fate}", class_="label", style=label)
    yield element("div", class_=f"bar {span.fate}", style=f"{place};width:{width:.2%}")


def _event(event: TimelineEntry) -> Markup:
    body = event.summary
    if event.details:
        rows = ((element("dt", name), element("dd", said)) for name, said in event.details.items())
        state = "" if event.is_routine else "open"
        body = element("details", element("summary", body), element("dl", rows), open=state)
    cells = (
        element("div", f"{event.elapsed_ms:,.0f} ms"),
        element("b", event.kind.replace("_", " ")),
    )
    kind = "entry routine" if event.is_routine else "entry"
    return element("div", cells, element("div", body), class_=kind)
