"""A recorded decision in words: who was considered, who was excluded, and what settled it."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..model.decision import RouteDecision
from ..model.text import some
from ..routing.drawing import runner_up, who_does_what
from ..routing.explanation import deciding_terms
from ..routing.trace import RoutingTrace
from .choice import why_chosen

Details = dict[str, str]  # label -> text


def plan_of(decision: RouteDecision) -> str:
    breaks = "" if decision.feasible else f", which breaks {some(decision.constraint_violations)}"
    return f"{decision.mode.name} {who_does_what(decision)}{breaks}"


def forecast(decision: RouteDecision) -> Details:
    chance, cost, latency = decision.success_probability, decision.cost, decision.latency_ms
    return {
        "plan": plan_of(decision),
        "forecast": f"success {chance:.0%}, cost {cost:.3g}, {latency:,.0f} ms",
    }


def reasoning(trace: RoutingTrace, counts: Mapping[str, Any]) -> Details:
    selected = trace.selected
    barred = [
        f"{agent} from {step}" + ("" if reasons == ("barred",) else f" ({', '.join(reasons)})")
        for agent, steps in trace.barred_steps.items()
        for step, reasons in steps.items()
    ]
    details = {
        "why": why_chosen(trace),
        "considered": ", ".join(trace.eligible_agents),
        **exclusions(trace.excluded_agents, counts),
        "barred": "; ".join(barred),
        "not shortlisted": _of(trace.prefiltered_agents, counts["prefiltered"], ", "),
        "not examined": f"{counts['unexamined']:,} agents" if counts["unexamined"] else "",
        "runner-up": "none",
    }
    if rival := runner_up(selected, trace.alternatives):
        details["runner-up"] = plan_of(rival)
        terms = deciding_terms(selected.terms, rival.terms)
        if selected.diagnostics.get("explored"):
            terms = f"a draw to explore, with chance {selected.propensity:.2g}; {terms}"
        elif not rival.feasible:
            terms = f"the limits; {terms}"
        details["decided by"] = terms
    return {label: text for label, text in details.items() if text}


def exclusions(named: Mapping[str, Sequence[str]], counts: Mapping[str, Any]) -> Details:
    agents = [f"{agent} ({', '.join(reasons)})" for agent, reasons in named.items()]
    text = _of(agents, counts["excluded"], "; ")
    if counts["excluded"] > len(named):
        text += f" (in all: {', '.join(f'{n:,} {why}' for why, n in counts['reasons'].items())})"
    return {"excluded": text or "nobody"}


def _of(named: Sequence[str], total: int, separator: str) -> str:
    more = f" and {total - len(named):,} more" if total > len(named) else ""
    return separator.join(named) + more
