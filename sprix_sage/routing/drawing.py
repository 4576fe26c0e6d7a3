"""A trace as a table for a terminal, and a plan as a Mermaid chart. Ids stay text in both."""

from collections.abc import Sequence

from ..model.decision import RouteDecision
from ..model.task import Task
from ..model.text import columns, printable, some
from .census import Census
from .eligibility import most_telling
from .explanation import deciding_terms

# Rows of plans, and of agents left out, that can be read at a glance. The trace holds them all.
_ROWS = 6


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
    for requirement in task.requirements:
        lines += [f"  {node[need]} --> {node[requirement.name]}" for need in requirement.depends_on]
    return "\n".join(lines)


def _label(text: str) -> str:
    """Mermaid reads `#35;` as that character, so anything that could be syntax is spelled so."""
    return "".join(c if c.isalnum() or c in " -." else f"#{ord(c)};" for c in printable(text))
