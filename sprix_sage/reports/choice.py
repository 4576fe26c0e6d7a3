"""One plain sentence on why a decision chose its agents over the runner-up's."""

from ..model.decision import RouteDecision
from ..model.text import some
from ..routing.drawing import runner_up
from ..routing.trace import RoutingTrace
from .figures import amount, duration

# Terms of the utility that have no figure of their own: as a gain, and as a drawback.
_WORDS = {
    "risk": ("less risk of a poor result", "more risk of a poor result"),
    "handoff": ("less work lost in a move", "the work lost in a move"),
    "coordination": ("fewer handovers between agents", "more handovers between agents"),
    "uncertainty": ("a surer track record", "a less sure track record"),
    "exploration": ("what can be learned by trying it", "less to learn from it"),
    "optimism": ("what can be learned by trying it", "less to learn from it"),
    "load": ("a lighter load", "a heavier load"),
    "wait": ("a shorter wait for a free slot", "a longer wait for a free slot"),
    "overrun": ("less risk of passing a limit", "more risk of passing a limit"),
    "fallback": ("a better fallback", "a weaker fallback"),
}
# A term is worth a mention beside the deciding one if it is at least this share of it.
_WORTH_A_MENTION = 0.1


def why_chosen(trace: RoutingTrace) -> str:
    ours = trace.selected
    if not (theirs := runner_up(ours, trace.alternatives)):
        return f"{_chosen(ours)}, since no other agent could take the work."
    chosen = _chosen(ours, theirs)
    if ours.diagnostics.get("explored"):
        return f"{chosen} by a random draw, to learn how well it does."
    if not ours.feasible:
        return f"{chosen} as the nearest miss: no plan keeps to {_limits(ours)}."
    if not theirs.feasible:
        return f"{chosen}, since the other plan would not keep to {_limits(theirs)}."
    leads = {name: term - theirs.terms.get(name, 0.0) for name, term in ours.terms.items()}
    # Whoever goes first, the same pair may end up trying, so a fallback alone explains nothing.
    ranked = sorted((name for name in leads if name != "fallback"), key=leads.__getitem__)
    if not ranked or max(leads.values()) <= 0:
        return f"{chosen}, though neither was expected to do better."
    best, worst = ranked[-1] if leads[ranked[-1]] > 0 else "fallback", ranked[0]
    least = _WORTH_A_MENTION * leads[best]
    sentence = f"{chosen} because of {_term(best, ours, theirs, is_gain=True)}"
    if leads[worst] < -least:
        sentence += f", despite {_term(worst, ours, theirs, is_gain=False)}"
    if ours.fallbacks and leads.get("fallback", 0.0) > least:
        sentence += f", with {some(sorted(set(ours.fallbacks.values())))} to fall back on"
    return f"{sentence}."


def what_was_chosen(decision: RouteDecision) -> str:
    """For a decision with no trace, so that its runner-up is unknown."""
    expected = f"{decision.success_probability:.0%} success for a cost of {amount(decision.cost)}"
    return f"{_chosen(decision)}, on a forecast of {expected}."


def _chosen(ours: RouteDecision, theirs: RouteDecision | None = None) -> str:
    """Of a task with several steps, it names only those on which the two plans differ."""
    others = theirs.assignments if theirs else {}
    steps = [step for step, agent in ours.assignments.items() if others.get(step) != agent]
    agents = [*dict.fromkeys(ours.assignments[step] for step in steps)] or list(ours.agents)
    rivals = [*dict.fromkeys(others[step] for step in steps if step in others)]
    words = f"{some(agents)} {'was' if len(agents) == 1 else 'were'} chosen"
    if steps and len(ours.steps or ours.assignments) > 1:
        words += f" for {some(steps)}"
    if theirs:
        is_clear = rivals and set(rivals) != set(agents)
        words += f" over {some(rivals)}" if is_clear else " over another plan"
    return words


def _limits(decision: RouteDecision) -> str:
    return f"the task's limits ({some(decision.constraint_violations)})"


def _term(name: str, ours: RouteDecision, theirs: RouteDecision, is_gain: bool) -> str:
    if name == "value":
        words = "a better chance of success", "a lower chance of success"
        figures = [f"{plan.success_probability:.0%}" for plan in (ours, theirs)]
    elif name == "cost":
        words = "a lower expected cost", "a higher expected cost"
        figures = [amount(plan.cost) for plan in (ours, theirs)]
    elif name == "latency":
        words = "a shorter time", "a longer time"
        figures = [duration(plan.latency_ms) for plan in (ours, theirs)]
    else:
        return _WORDS.get(name, (name, name))[not is_gain]
    by_how_much = "by a hair" if figures[0] == figures[1] else " against ".join(figures)
    return f"{words[not is_gain]} ({by_how_much})"
