"""A report as one page for a manager. Its charts are plain boxes, so they fit any screen."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ..figures import UNKNOWN, amount, duration, moment, share
from ..summary import Json, baseline_table, period, task_notes, task_table, verdict
from .frame import page, text

_STYLE = """
body { max-width: 56rem; print-color-adjust: exact; --blue: #2f81f7; --orange: #d9730d; }
h1 { margin-bottom: 0; } h2 { margin: 2.2rem 0 .4rem; }
.quiet, small { opacity: .75; } p { margin: .4rem 0; } .lead { font-size: 1.2rem; }
.cards { display: grid; grid-template-columns: repeat(auto-fit, minmax(8.5rem, 1fr)); gap: .75rem;
  margin-top: 1.2rem; }
.cards div { border: 1px solid var(--line); border-radius: 8px; padding: .6rem .9rem; }
.cards b { display: block; font-size: 1.6rem; }
.scroll { overflow-x: auto; margin: .6rem 0; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums;
  overflow-wrap: normal; }
th, td { padding: .35rem .5rem; border-bottom: 1px solid var(--line); text-align: right; }
td { white-space: nowrap; } th:first-child { text-align: left; padding-left: 0; }
tbody th { font-weight: normal; }
.columns { display: flex; align-items: end; justify-content: center; gap: 2px; height: 10rem;
  border-top: 1px dashed var(--line); border-bottom: 1px solid #888; }
.columns > div { flex: 1; max-width: 6rem; }
.ends { display: flex; justify-content: space-between; gap: 1rem; }
.blue { background: var(--blue); } .orange { background: var(--orange); }
.grey { background: #999; }
.key { display: inline-block; width: .7rem; height: .7rem; border-radius: 2px; }
.bar { height: .5rem; margin: 2px 0; border-radius: 2px; min-width: 1px; }
.bars { width: 12rem; max-width: 22vw; margin-left: auto; }
.shade { margin: -.35rem -.5rem; padding: .35rem .5rem; }
@media (max-width: 40rem) { table { font-size: 13px; } th, td { padding: .35rem .3rem; }
  .shade { margin: -.35rem -.3rem; } }
"""
# As many as a reader can take in. Those with the most results are shown.
_MOST_AGENTS, _MOST_SKILLS = 25, 8
# The deepest shade on which text still reads, in a light theme and in a dark one.
_DEEPEST_SHADE = 0.55


def fleet_page(found: Json) -> str:
    body = [
        f'<p class="quiet">Tasks {period(found)}. Amounts are in the currency of the bills.</p>',
        *_cards(found),
        *_savings(found),
        *_over_time(found["over_time"]),
        *_tasks(found),
        *_skills(found["agents"]),
        *_calibration(found["calibration"]),
    ]
    return page("Routing report", _STYLE, body)


def _cards(found: Json) -> Iterator[str]:
    cards = {
        "tasks": f"{found['tasks']:,}",
        "success": share(found["success"]),
        "spent": amount(found["spend"]),
        "median time": duration(found["time_ms"]),
    }
    listed = "".join(f"<div><b>{figure}</b>{name}</div>" for name, figure in cards.items())
    yield f'<div class="cards">{listed}</div>'


def _savings(found: Json) -> Iterator[str]:
    yield "<h2>Savings</h2>"
    if not (compared := found.get("baseline")):
        yield "<p>To compare with using one agent for everything, add --baseline AGENT.</p>"
        return
    yield f"<p>Against giving every task to <b>{text(compared['agent_id'])}</b>, for one try.</p>"
    yield f'<p class="lead">{" ".join(verdict(compared))}</p>'
    if compared["tasks"]:
        yield _text_table(*baseline_table(compared))
    yield _note("What that agent would have done on tasks that it did not run is an estimate.")
    yield from map(_note, compared["caveats"])


def _over_time(stretches: Sequence[Json]) -> Iterator[str]:
    yield "<h2>Spend over time</h2>"
    most = max((each["spend"] or 0.0 for each in stretches), default=0.0)
    if not most:
        yield "<p>No spend is on record.</p>"
        return
    length = duration(stretches[0]["to_ms"] - stretches[0]["from_ms"]).replace(".0", "")
    yield (
        f'<p>Each column covers {length}: <span class="key blue"></span> work that was kept, and '
        '<span class="key orange"></span> work that failed or was moved.</p>'
        f'<small>{amount(most)}</small><div class="columns">'
    )
    for each in stretches:
        spend, waste = each["spend"] or 0.0, each["waste"] or 0.0
        tip = f"{moment(each['from_ms'])}: {amount(spend)} on {each['tasks']:,} tasks"
        yield (
            f'<div class="blue" title="{tip}" style="height:{spend / most:.1%}">'
            f'<div class="orange" style="height:{waste / (spend or 1):.1%}"></div></div>'
        )
    first, last = moment(stretches[0]["from_ms"]), moment(stretches[-1]["to_ms"])
    yield f'</div><div class="ends"><small>{first}</small><small>{last} UTC</small></div>'


def _tasks(found: Json) -> Iterator[str]:
    if found["tasks"]:
        yield f"<h2>Tasks{' by ' + text(found['by']['label']) if 'by' in found else ''}</h2>"
        yield _text_table(*task_table(found))
        yield _note(
            "A move gives a step to another agent. Waste is spend on work that was not kept."
        )
        yield from map(_note, task_notes(found))


def _skills(rows: Sequence[Json]) -> Iterator[str]:
    yield "<h2>Who is good at what</h2>"
    known = {(row["agent_id"], row["skill"]): row for row in rows if row["evidence"]}
    if not known:
        yield "<p>No result is on record.</p>"
        return
    by_agent, by_skill = Counter[str](), Counter[str]()
    for (agent_id, skill), row in known.items():
        by_agent[agent_id] += row["evidence"]
        by_skill[skill] += row["evidence"]
    skills = [skill for skill, _ in by_skill.most_common(_MOST_SKILLS)]
    yield "<p>The score that the router now expects of each agent. Deeper blue is better.</p>"
    cells = [
        [text(agent_id), *(_trust(known.get((agent_id, skill))) for skill in skills)]
        for agent_id, _ in by_agent.most_common(_MOST_AGENTS)
    ]
    yield _table(["agent", *skills], cells)
    if len(by_agent) > len(cells) or len(by_skill) > len(skills):
        yield _note(
            f"These are the most used of {len(by_agent):,} agents and {len(by_skill):,} skills."
        )


def _trust(row: Json | None) -> str:
    if row is None:
        return UNKNOWN
    shade = f"background:rgb(47 129 247 / {_DEEPEST_SHADE * row['trust'] ** 2:.0%})"
    figure = f"{row['trust']:.0%} <small>&plusmn;{100 * row['uncertainty']:.0f}</small>"
    return f'<div class="shade" style="{shade}">{figure}</div>'


def _calibration(rows: Sequence[Json]) -> Iterator[str]:
    yield "<h2>Can the forecasts be trusted?</h2>"
    if not rows:
        yield "<p>No task has both a forecast and an outcome.</p>"
        return
    yield (
        '<p>Tasks are grouped by the success that was <span class="key grey"></span> forecast. '
        'In a large group, the <span class="key blue"></span> outcome should be close to it.</p>'
    )
    cells = [
        [
            f"{row['from']:.0%} to {row['to']:.0%}",
            f"{row['tasks']:,}",
            f"{row['forecast']:.0%}",
            f"{row['outcome']:.0%}",
            f'<div class="bars"><div class="bar grey" style="width:{row["forecast"]:.1%}"></div>'
            f'<div class="bar blue" style="width:{row["outcome"]:.1%}"></div></div>',
        ]
        for row in rows
    ]
    yield _table(["group", "tasks", "forecast", "outcome", ""], cells)


def _note(words: str) -> str:
    return f'<p class="quiet">{text(words)}</p>'


def _text_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return _table(header, [list(map(text, row)) for row in rows])


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """The header is text, and the cells are HTML."""
    head = "".join(f"<th>{text(name)}</th>" for name in header)
    body = "\n".join(
        f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
        for name, *cells in rows
    )
    return f'<div class="scroll"><table><thead><tr>{head}</tr><tbody>\n{body}</table></div>'
