"""A report as one page for a manager. Its charts are plain boxes, so they fit any screen."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...model.value import Json
from ..figures import UNKNOWN, amount, duration, moment, share
from ..sections import ReportSection
from ..summary import accounts, calibration, specialties
from .markup import Content, Markup, element, page
from .parts import STYLE, cards, note, section_markup, table_markup

_STYLE = """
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
@media (max-width: 40rem) { .shade { margin: -.35rem -.3rem; } }
"""
# As many as a reader can take in. Those with the most results are shown.
_MOST_AGENTS, _MOST_SKILLS = 25, 8
# The deepest shade on which text still reads, in a light theme and in a dark one.
_DEEPEST_SHADE = 0.55
_NO_BASELINE = "To compare with using one agent for everything, add --baseline AGENT."


def fleet_page(found: Json) -> str:
    body = [note("Amounts are in the currency that the agents charge in."), _cards(found)]
    for section in accounts(found):
        body += section_markup(section)
    if "baseline" not in found:
        body += section_markup(ReportSection("Savings", notes=[_NO_BASELINE]))
    body += (*_over_time(found["over_time"]), *_skills(found["agents"]))
    for section in specialties(found):
        body += section_markup(section)
    body += _calibration(found)
    return page("Routing report", STYLE + _STYLE, body)


def _cards(found: Json) -> Markup:
    is_corrected = found["judge"]["corrected"] and found["success"] != found["judge"]["uncorrected"]
    figures = {
        "tasks": f"{found['tasks']:,}",
        "success, corrected" if is_corrected else "success": share(found["success"]),
        **({"blocked": f"{found['blocked']:,}"} if found["blocked"] else {}),
        "spent": amount(found["spend"]),
        "median time": duration(found["time_ms"]),
    }
    return cards(figures)


def _over_time(stretches: Sequence[Json]) -> Iterator[Markup]:
    yield element("h2", "Spend over time")
    most = max((each["spend"] or 0.0 for each in stretches), default=0.0)
    if not most:
        yield element("p", "No spend is on record.")
        return
    length = duration(stretches[0]["to_ms"] - stretches[0]["from_ms"]).replace(".0", "")
    kept, wasted = _key("blue", "work that was kept"), _key("orange", "work that was not")
    yield element("p", f"Each column covers {length}: ", kept, ", and ", wasted, ".")
    yield element("small", amount(most))
    yield element("div", (_column(each, most) for each in stretches), class_="columns")
    ends = moment(stretches[0]["from_ms"]), f"{moment(stretches[-1]['to_ms'])} UTC"
    yield element("div", (element("small", end) for end in ends), class_="ends")


def _column(stretch: Json, most: float) -> Markup:
    spend, waste = stretch["spend"] or 0.0, stretch["waste"] or 0.0
    tip = f"{moment(stretch['from_ms'])}: {amount(spend)} on {stretch['tasks']:,} tasks"
    top = element("div", class_="orange", style=f"height:{waste / (spend or 1):.1%}")
    return element("div", top, class_="blue", title=tip, style=f"height:{spend / most:.1%}")


def _skills(rows: Sequence[Json]) -> Iterator[Markup]:
    yield element("h2", "Who is good at what")
    known = {(row["agent_id"], row["skill"]): row for row in rows if row["evidence"]}
    if not known:
        yield element("p", "No result is on record.")
        return
    by_agent, by_skill = Counter[str](), Counter[str]()
    for (agent_id, skill), row in known.items():
        by_agent[agent_id] += row["evidence"]
        by_skill[skill] += row["evidence"]
    skills = [skill for skill, _ in by_skill.most_common(_MOST_SKILLS)]
    yield element("p", "The score that the router now expects of each. Deeper blue is better.")
    cells = [
        [agent_id, *(_trust(known.get((agent_id, skill))) for skill in skills)]
        for agent_id, _ in by_agent.most_common(_MOST_AGENTS)
    ]
    yield table_markup(["agent", *skills], cells)
    if len(by_agent) > len(cells) or len(by_skill) > len(skills):
        yield note(
            f"These are the most used of {len(by_agent):,} agents and {len(by_skill):,} skills."
        )


def _trust(row: Json | None) -> str:
    if row is None:
        return UNKNOWN
    shade = f"background:rgb(47 129 247 / {_DEEPEST_SHADE * row['trust'] ** 2:.0%})"
    doubt = element("small", f"±{100 * row['uncertainty']:.0f}")
    return element("div", f"{row['trust']:.0%} ", doubt, class_="shade", style=shade)


def _calibration(found: Json) -> Iterator[Markup]:
    yield element("h2", "Can the forecasts be trusted?")
    section = calibration(found)
    if not section.rows:
        yield element("p", "No task has both a forecast and an outcome.")
        return
    yield element(
        "p",
        ("Tasks are grouped by the success that was ", _key("grey", "forecast")),
        (". In a large group, the ", _key("blue", "outcome"), " should be close to it."),
    )
    bars = (
        element("div", _bar("grey", row["forecast"]), _bar("blue", row["outcome"]), class_="bars")
        for row in found["calibration"]
    )
    yield table_markup([*section.header, ""], [[*row, bar] for row, bar in zip(section.rows, bars)])
    yield from map(note, section.notes)


def _bar(colour: str, part: float) -> Markup:
    return element("div", class_=f"bar {colour}", style=f"width:{part:.1%}")


def _key(colour: str, meaning: str) -> Content:
    return element("span", class_=f"key {colour}"), f" {meaning}"
