"""A timeline as one HTML page, with a lane for each agent. It has no script and loads nothing."""

import html
from collections.abc import Iterator

from ..model.text import printable, some
from .timeline import Entry, Span, Timeline

_STYLE = """
:root { color-scheme: light dark; --line: #8884; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere; }
.lane, .axis { display: grid; grid-template-columns: 9rem 1fr; gap: 1rem; padding: .4rem 0; }
.lane { border-top: 1px solid var(--line); }
.axis div { display: flex; justify-content: space-between; }
.bar { height: .6rem; min-width: 3px; border-radius: 3px; margin-bottom: .3rem; background: #888; }
.label { font-size: 13px; }
.completed { background: #1b9e77; } .failed { background: #d7301f; }
.canceled { background: #e6a100; } .planned { background: #4a7fc1; }
.entry { display: grid; grid-template-columns: 6rem 6rem 1fr; gap: 1rem; padding: .35rem 0;
  border-top: 1px solid var(--line); }
.entry > :first-child { text-align: right; font-variant-numeric: tabular-nums; }
.routine, dt, .axis { opacity: .7; }
summary { cursor: pointer; }
dl { display: grid; grid-template-columns: 8rem 1fr; margin: .3rem 0 0; font-size: 14px; }
dd { margin: 0; }
@media (max-width: 40rem) { .entry, .lane, .axis { grid-template-columns: 1fr; gap: 0; }
  .entry > :first-child { text-align: left; } }
"""
# Should an id ever get past the escaping, the browser would still run and fetch nothing.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
# A label starts where its bar does, unless the bar starts so late that it would have no room.
_LAST_LABEL_AT = 0.7


def as_page(timeline: Timeline) -> str:
    title = _text(f"Task {timeline.task_id}")
    return "\n".join(
        [
            '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title>\n<style>{_STYLE}</style>\n<h1>{title}</h1>",
            *_lanes(timeline),
            "<h2>Timeline</h2>",
            *map(_entry, timeline.entries),
            "</html>\n",
        ]
    )


def _lanes(timeline: Timeline) -> Iterator[str]:
    if timeline.attempts:
        spans, end = list(timeline.attempts.values()), timeline.entries[-1].elapsed_ms
        axis = "0 ms", f"{end:,.0f} ms"
    else:
        spans, end = list(_plans(timeline)), len(timeline.decisions)
        axis = "first decision", "last decision"
    lanes: dict[str, list[str]] = {}
    for span in spans:
        lanes.setdefault(span.agent_id, []).append(_bar(span, end or 1.0))
    if lanes:
        yield "<h2>Agents</h2>"
        ends = "".join(f"<span>{label}</span>" for label in axis)
        yield f'<div class="axis"><span></span><div>{ends}</div></div>'
    for agent_id, bars in lanes.items():
        yield f'<div class="lane"><b>{_text(agent_id)}</b><div>{"".join(bars)}</div></div>'


def _plans(timeline: Timeline) -> Iterator[Span]:
    """With no run there are no attempts and no clock, so each decision gets an equal stretch."""
    for turn, decision in enumerate(timeline.decisions):
        for agent_id in decision.agents:
            steps = [step for step, agent in decision.assignments.items() if agent == agent_id]
            yield Span(agent_id, some(steps) or "owner", turn, turn + 1, "planned")


def _bar(span: Span, end: float) -> str:
    start, width = span.start_ms / end, (span.end_ms - span.start_ms) / end
    label = place = f"margin-left:{start:.2%}"
    if start > _LAST_LABEL_AT:
        label = f"text-align:right;margin-right:{1 - start - width:.2%}"
    return (
        f'<div class="label" style="{label}">{_text(span.step)}: {span.fate}</div>'
        f'<div class="bar {span.fate}" style="{place};width:{width:.2%}"></div>'
    )


def _entry(entry: Entry) -> str:
    body = _text(entry.summary)
    if entry.details:
        rows = "".join(f"<dt>{k}</dt><dd>{_text(text)}</dd>" for k, text in entry.details.items())
        state = "" if entry.is_routine else " open"
        body = f"<details{state}><summary>{body}</summary><dl>{rows}</dl></details>"
    return (
        f'<div class="entry{" routine" if entry.is_routine else ""}">'
        f"<div>{entry.elapsed_ms:,.0f} ms</div><b>{_text(entry.kind)}</b><div>{body}</div></div>"
    )


def _text(text: str) -> str:
    return html.escape(printable(text))
