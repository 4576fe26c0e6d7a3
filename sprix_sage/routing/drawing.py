"""A trace as a table for a terminal, and a plan as a Mermaid chart. Ids stay text in both."""

import re
from collections import Counter
from collections.abc import Sequence

from ..model.decision import RouteDecision
from ..model.task import Task
from ..model.text import columns, printable, some
from .census import Census
from .eligibility import most_telling
from .explanation import deciding_terms

# Rows of plans, and of agents left out, that can be read at a glance. The trace holds them all.
_ROWS = 6
# By default, Mermaid refuses a chart with more edges or characters than these.
_MERMAID_EDGES, _MERMAID_TEXT = 500, 50_000
# With so few agents, and names cut so short, a summary stays within both whatever the plan.
_AGENTS_DRAWN, _NAME_LENGTH = 20, 60
# Inside a word, a space, hyphen or point is only text. Elsewhere it may start a Markdown list or
# link, and Mermaid takes any line with "direction LR" in it for that command, quotes or no.
_SYNTAX = re.compile(r"[^\w .-]|_|^[ .-]|(?<=direction) |(?<=www)\.|\.(?= |$)")


def as_table(selected: RouteDecision, alternatives: Sequence[RouteDecision], census: Census) -> str:
    plans = list(alternatives[:_ROWS])
    if selected not in plans:
        plans[-1:] = [selected]
    header = ["", "mode", "utility", "success", "cost", "ms", "plan"]
    lines = [f"{selected.task_id}: {selected.explanation}"]
    lines += columns([header, *(_row(plan, plan == selected) for plan in plans)], right=range(2, 6))
    lines += _more(len(alternatives) - len(plans), "plans")
    if rival := runner_up(selected, alternatives):
        lines.append(f"against the next plan: {deciding_terms(selected.terms, rival.terms)}")
    if selected.diagnostics.get("explored"):
        lines.append(f"drawn to explore, with chance {selected.propensity:.2g}")

    left_out = [
        f"excluded: {agent} from {step} ({', '.join(reasons)})"
        for agent, steps in census.barred_steps.items()
        for step, reasons in steps.items()
    ]
    excluded = most_telling(census.excluded_agents)
    left_out += [f"excluded: {agent} ({', '.join(reasons)})" for agent, reasons in excluded]
    lines += left_out[:_ROWS] + _more(len(left_out) - _ROWS, "left out")
    if census.prefiltered_agents:
        lines.append(f"not shortlisted: {some(census.prefiltered_agents)}")
    return "\n".join(map(printable, lines))


def runner_up(
    selected: RouteDecision, alternatives: Sequence[RouteDecision]
) -> RouteDecision | None:
    return next((plan for plan in alternatives if plan != selected), None)


def who_does_what(plan: RouteDecision) -> str:
    return some([f"{step}={agent}" for step, agent in plan.assignments.items()])


def _row(plan: RouteDecision, is_selected: bool) -> list[str]:
    breaks = f"  breaks {some(plan.constraint_violations)}" if not plan.feasible else ""
    return [
        "*" if is_selected else "",
        plan.mode.name,
        f"{plan.utility:.3f}",
        f"{plan.success_probability:.0%}",
        f"{plan.cost:.3g}",
        f"{plan.latency_ms:,.0f}",
        who_does_what(plan) + breaks,
    ]


def _more(count: int, what: str) -> list[str]:
    return [f"  and {count:,} more {what}"] if count > 0 else []


def as_mermaid(task: Task, decision: RouteDecision) -> str:
    """Each step in its agent's box or, where Mermaid would refuse that, the agents alone."""
    edges = [(need, step.name) for step in task.requirements for need in step.depends_on]
    if (
        len(edges) <= _MERMAID_EDGES
        and len(chart := _by_step(task, decision, edges)) <= _MERMAID_TEXT
    ):
        return chart
    return _by_agent(decision, edges)


def _by_step(task: Task, decision: RouteDecision, edges: Sequence[tuple[str, str]]) -> str:
    node = {step.name: f"s{index}" for index, step in enumerate(task.requirements)}
    boxes: dict[str | None, list[str]] = {agent: [] for agent in decision.agents}
    for name, step in decision.steps.items():
        label = _label(name) + (" (done)" if step.completed else "")
        boxes.setdefault(step.agent_id, []).append(f'{node[name]}["{label}"]')

    lines = ["flowchart LR", *(f"  {step}" for step in boxes.pop(None, ()))]
    for index, (agent, steps) in enumerate(boxes.items()):
        lines.append(f'  subgraph a{index}["{_label(agent or "")}{"" if index else " (owner)"}"]')
        lines += [f"    {step}" for step in steps]
        lines.append("  end")
    lines += [f"  {node[need]} --> {node[name]}" for need, name in edges]
    return "\n".join(lines)


def _by_agent(decision: RouteDecision, edges: Sequence[tuple[str, str]]) -> str:
    """Each agent with a count of its steps, and arrows that count the inputs passed on."""
    everyone = [*decision.agents, *(step.agent_id for step in decision.steps.values())]
    agents = [agent for agent in dict.fromkeys(everyone) if agent][:_AGENTS_DRAWN]
    places: dict[str | None, int] = {agent: index for index, agent in enumerate(agents)}
    box = {name: places.get(step.agent_id, len(agents)) for name, step in decision.steps.items()}
    steps = Counter(box.values())
    done = Counter(box[name] for name, step in decision.steps.items() if step.completed)
    passed = Counter((box[need], box[name]) for need, name in edges if box[need] != box[name])

    names = [_label(a[:_NAME_LENGTH]) + "..." * (len(a) > _NAME_LENGTH) for a in agents]
    names[0] += " (owner)"
    lines = ["flowchart LR"]
    for index, name in enumerate(names + ["others"] * (len(agents) in steps)):
        counts = _count(steps[index], "step") + (f", {done[index]:,} done" if done[index] else "")
        lines.append(f'  a{index}["{name}<br>{counts}"]')
    lines += [f'  a{a} -->|"{_count(n, "input")}"| a{b}' for (a, b), n in sorted(passed.items())]
    return "\n".join(lines)


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _label(text: str) -> str:
    """Mermaid reads `#35;` as that character, so anything that could be syntax is spelled so."""
    return _SYNTAX.sub(lambda found: f"#{ord(found[0])};", printable(text))
