"""A report in words and tables. The terminal and the page show the same sections."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ..model.text import some
from ..model.value import Json
from .figures import UNKNOWN, amount, duration, moment, share
from .log import CODE_MEANINGS
from .sections import ReportSection, section_lines

# As many as a reader can take in. The JSON has them all.
_MOST_SPECIALTIES = 20


def report_lines(found: Json) -> Iterator[str]:
    learned = [_trust(found), *specialties(found), calibration(found), _decisions(found)]
    return section_lines([*accounts(found), *learned])


def accounts(found: Json) -> Iterator[ReportSection]:
    """The sections on success and spend. One with nothing to show is left out."""
    yield _tasks(found)
    if found["blocked"]:
        yield _blocked(found)
    if found["by_pool"]:
        yield _pools(found)
    if found["judge"]["judged"] or found["judge"]["feedback_only"]:
        yield _judge(found["judge"])
    if "baseline" in found:
        yield _baseline(found["baseline"])
    if found["by_agent"]:
        yield _agents(found["by_agent"])
    if found.get("if_dropped"):
        yield _dropping(found["if_dropped"], found["idle_agents"])


def period(found: Json) -> str:
    return "on record" if found["since_ms"] is None else f"since {moment(found['since_ms'])} UTC"


def _by_label(found: Json) -> Json:
    by = found.get("by")
    return by if by and by["groups"] is not found["by_agent"] else {"label": "", "groups": []}


def _tasks(found: Json) -> ReportSection:
    by = _by_label(found)
    header = [by["label"], "tasks", "success", "spend", "a task", "median time", "moves", "waste"]
    rows = [_totals(_name(row), row) for row in by["groups"]]
    rows += [_totals("all", found)] if found["tasks"] else []
    meanings = {
        "blocked": "Blocked, and counted as failures",
        "canceled": "Canceled, and so with no score",
        "open": "Still open, or with no outcome on record",
        "unpriced": "With no cost on record",
        "resent": "Requests sent again after a worker died, each counted as if charged twice",
    }
    notes = [f"{meaning}: {found[name]:,}" for name, meaning in meanings.items() if found[name]]
    if found["estimated"]:
        notes += [
            f"Spend that is estimated, for lack of an actual cost: {amount(found['estimated'])}"
        ]
    findings = []
    if found["blocked"]:
        code, count = next(iter(found["blocked_by"].items()))
        cause = (
            f", {count:,} of them because {CODE_MEANINGS[code]}" if code in CODE_MEANINGS else ""
        )
        findings.append(f"{found['blocked']:,} of {found['tasks']:,} tasks were blocked{cause}.")
    if not found["tasks"] and found["agents"] and found["since_ms"] is None:
        notes += ["None. Results that were imported or observed are no tasks."]
    return ReportSection(f"Tasks {period(found)}", header, rows, findings, notes)


def _blocked(found: Json) -> ReportSection:
    """By the label that was asked for, or else by pool."""
    label, groups = _by_label(found)["label"], _by_label(found)["groups"]
    if not groups:
        outside: Counter[str] = Counter(found["blocked_by"])
        for pool in found["by_pool"]:
            outside -= Counter(pool["blocked_by"])
        rest = {"value": None, "blocked_by": outside}
        label, groups = "pool" if found["by_pool"] else "", [*found["by_pool"], rest]
    counts = [(n, code, _name(g)) for g in groups for code, n in g["blocked_by"].items()]
    rows = [
        [*[name] * bool(label), _meaning(code), code, f"{count:,}"]
        for count, code, name in sorted(counts, key=lambda each: -each[0])
    ]
    header = [*[label] * bool(label), "why", "code", "tasks"]
    return ReportSection("Why tasks were blocked", header, rows, names=len(header) - 1)


def _meaning(code: str) -> str:
    return CODE_MEANINGS.get(code, "not recorded; `explain` gives each task's reason")


def _pools(found: Json) -> ReportSection:
    rows = [
        [
            row["value"],
            f"{row['tasks']:,}",
            share(row["success"]),
            amount(row["spend"]),
            f"{row['blocked_by'].get('pool', 0):,}",
        ]
        for row in found["by_pool"]
    ]
    header = ["pool", "tasks", "success", "spend", "blocked for lack of money"]
    return ReportSection("Spend by pool", header, rows)


def _agents(groups: Sequence[Json]) -> ReportSection:
    header = ["agent", "tasks", "success", "spend", "a task", "median time", "moves", "waste"]
    notes = [
        "Success and time are of each agent's own tries, and a fallback gets the harder ones.",
        "A move gives its step to another agent. Waste is spend on work that was not kept.",
    ]
    return ReportSection(
        "Spend by agent", header, [_totals(_name(r), r) for r in groups], notes=notes
    )


def _name(group: Json) -> str:
    return "(none)" if group["value"] is None else str(group["value"])


def _totals(name: str, row: Json) -> list[str]:
    return [
        name,
        f"{row['tasks']:,}",
        share(row["success"]),
        amount(row["spend"]),
        amount(row["spend_per_task"]),
        duration(row["time_ms"]),
        f"{row['moves']:,}",
        amount(row["waste"]),
    ]


def _judge(judge: Json) -> ReportSection:
    audited, overturned, findings, notes = judge["audited"], judge["overturned"], [], []
    if audited:
        findings.append(
            f"Of {judge['judged']:,} judged steps, {audited:,} were audited. The audit overturned "
            f"the judge on {overturned:,} ({share(overturned / audited)})."
        )
    if judge["corrected"] and audited + judge["feedback"] < judge["judged"]:
        findings.append(
            f"Corrected for that, success is {_range(judge['corrected'], share)}. "
            f"Uncorrected, it is {share(judge['uncorrected'])}."
        )
    if judge["feedback"]:
        findings.append(
            f"Feedback came on {judge['feedback']:,} judged steps, and overturned the judge on "
            f"{judge['disputed']:,}. It is no random sample, so it counts for those steps alone."
        )
    if judge["feedback_only"]:
        findings.append(
            f"{judge['feedback_only']:,} steps have no score but feedback. Their success says "
            "little about steps that got none."
        )
    if not audited:
        notes.append("To check the scores, give random steps a later verdict with audit=True.")
    return ReportSection("The judge", findings=findings, notes=notes)


def _baseline(compared: Json) -> ReportSection:
    def row(name: str, figure: str, show: Callable[[float | None], str]) -> list[str]:
        alone = compared[figure]
        limits = f"{show(alone['low'])} to {show(alone['high'])}" if alone else UNKNOWN
        return [name, show(compared["routed"][figure]), show(alone and alone["estimate"]), limits]

    header = [f"tasks compared: {compared['tasks']:,}", "routed", compared["agent_id"], "90% range"]
    rows = [row("success", "score", share), row("spend a task", "spend", amount)]
    return ReportSection(
        f"Savings, against one try by {compared['agent_id']} at the same tasks",
        header,
        rows if compared["tasks"] else [],
        list(_verdict(compared)),
        compared["caveats"],
    )


def _verdict(compared: Json) -> Iterator[str]:
    """A gain or a loss is claimed only if the whole range shows it."""
    if saved := compared["saved"]:
        low, middle, high = (amount(abs(saved[name])) for name in ("low", "estimate", "high"))
        if saved["low"] > 0:
            part = 1 - compared["routed"]["spend"] / compared["spend"]["estimate"]
            yield f"Routing saved about {middle} ({low} to {high}), or {part:.0%} of the spend."
        elif saved["high"] < 0:
            yield f"Routing cost about {middle} more ({high} to {low})."
        else:
            yield f"No saving is shown: routing cost between {high} less and {low} more."
    if lead := compared["lead"]:
        if lead["low"] <= 0 <= lead["high"]:
            yield f"No difference in success is shown: in points, {_range(lead, _points)}."
        else:
            side = "higher" if lead["low"] > 0 else "lower"
            yield f"Success was about {100 * abs(lead['estimate']):.1f} points {side}."


def _points(change: float) -> str:
    return f"{round(100 * change, 1) or 0:+.1f}"


def _dropping(dropped: Sequence[Json], idle: Sequence[str]) -> ReportSection:
    rows = [
        [
            row["agent_id"],
            row["substitute"] or UNKNOWN,
            f"{row['steps']:,}",
            _range(row["success"], _points),
            _range(row["spend"], lambda change: "+" * (change > 0) + amount(change)),
        ]
        for row in dropped
    ]
    free = [row["agent_id"] for row in dropped if row["is_dispensable"]]
    finding = "No agent that was given work can be shown to go at no loss."
    if free:
        finding = f"You could drop {'any one of ' * (len(free) > 1)}{some(free)} at no loss."
    findings = [finding, f"Never given work: {some(idle)}."] if idle else [finding]
    notes = [
        "These are changes, with 90% ranges, for one agent at a time and with room at the others.",
        "No loss means at worst one point less success, and 1% more spend.",
    ]
    notes += (
        f"For {row['stranded']:,} of the steps that {row['agent_id']} completed, no other agent "
        "was left that was allowed them and has a record. They count as failures."
        for row in dropped
        if row["stranded"]
    )
    header = ["without", "its work goes mostly to", "steps", "success, in points", "spend, in all"]
    title = "What dropping each agent would have cost"
    return ReportSection(title, header, rows, findings, notes, names=2)


def _range(figure: Json | None, show: Callable[[float], str]) -> str:
    if figure is None:
        return UNKNOWN
    low, middle, high = (show(figure[name]) for name in ("low", "estimate", "high"))
    return middle if low == high else f"{middle} ({low} to {high})"


def _trust(found: Json) -> ReportSection:
    rows = [
        [row["agent_id"], row["skill"], f"{row['evidence']:,.1f}"]
        + [
            UNKNOWN if row[n] is None else f"{row[n]:.2f}"
            for n in ("claim", "trust", "uncertainty")
        ]
        + [UNKNOWN if row[n] is None else f"{row[n]:.2f}x" for n in ("cost_ratio", "latency_ratio")]
        for row in found["agents"]
    ]
    header = ["agent", "skill", "evidence", "claim", "trust", "+/-", "cost", "time"]
    notes = [
        "Claim is the score that an agent says it gets, and trust the one that the router expects.",
        "Evidence counts its results. Cost and time are recent actual figures, over its quotes.",
    ]
    title = "What the router has learned, in all periods"
    return ReportSection(title, header, rows, notes=notes if rows else [], names=2)


def _in_order(kind: Json) -> tuple[str, int, str]:
    return kind["kind"], int(kind["name"]) if kind["kind"] == "topic" else 0, kind["name"]


def specialties(found: Json) -> Iterator[ReportSection]:
    """The tags and topics on which an agent differs most from its own usual score, if any."""
    pairs = [
        (row, kind)
        for row in found["agents"]
        for kind in row.get("kinds", ())
        if kind["kind"] != "size" and f"{kind['trust']:.2f}" != f"{row['trust']:.2f}"
    ]
    pairs.sort(key=lambda pair: -abs(pair[1]["trust"] - pair[0]["trust"]))
    shown = sorted(
        pairs[:_MOST_SPECIALTIES],
        key=lambda pair: (pair[0]["skill"], *_in_order(pair[1]), -pair[1]["trust"]),
    )
    rows = [
        [
            row["skill"],
            f"{kind['kind']} {kind['name']}",
            row["agent_id"],
            f"{kind['evidence']:,.1f}",
        ]
        + [f"{figure:.2f}" for figure in (kind["trust"], kind["uncertainty"], row["trust"])]
        for row, kind in shown
    ]
    notes = [
        "Usual is the agent's trust on the whole skill. What an agent claims in its specialties is "
        "not stored, and so is left out here."
    ]
    if any(kind["kind"] == "topic" for _, kind in shown):
        notes.append(
            "A topic is a group of similar texts. It has only a number: no word is stored."
        )
    if len(pairs) > len(shown):
        notes.append(f"These differ most from usual, of {len(pairs):,}. --json has them all.")
    header = ["skill", "on", "agent", "evidence", "trust", "+/-", "usual"]
    if rows:
        yield ReportSection("Who is good at which tag or topic", header, rows, notes=notes, names=3)


def calibration(found: Json) -> ReportSection:
    rows = [
        [f"{row['from']:.0%} to {row['to']:.0%}", f"{row['tasks']:,}"]
        + [f"{row[name]:.0%}" for name in ("forecast", "outcome")]
        for row in found["calibration"]
    ]
    notes = []
    if rows:
        notes.append(
            f"Brier score {found['brier_score']:.3f}: the mean squared error, so 0 is best."
        )
    if rows and found["judge"]["corrected"] and found["judge"]["overturned"]:
        notes.append("Outcomes with no later verdict are the judge's scores here, uncorrected.")
    header = ["range", "tasks", "forecast", "outcome"]
    return ReportSection("Forecasts of success against outcomes", header, rows, notes=notes)


def _decisions(found: Json) -> ReportSection:
    total = sum(found["modes"].values())
    counts = {mode.upper(): count for mode, count in found["modes"].items()}
    counts |= {"changed hands": found["switches"], "infeasible": found["infeasible"]}
    rows = [[name, f"{count:,}", f"{count / total:.0%}"] for name, count in counts.items() if total]
    title = "The router's decisions, whether or not they were acted on"
    notes = [
        "SELF: the owner does it all. COLLABORATE: peers take steps. HANDOFF: a peer takes over.",
        "An infeasible decision is expected to break a limit, such as a budget or a deadline.",
    ]
    return ReportSection(title, ["", "count", "share"], rows, notes=notes if rows else [])
