"""Turning a plan into the decision that the caller reads: its figures, and its reasons in words."""

from collections.abc import Mapping

from ..learning.success import success_chance
from ..model.decision import RouteDecision, StepEstimate, Violation
from ..model.frozen import FrozenMap
from ..model.state import Mode
from ..model.text import printable, some
from ..model.value import fingerprint, unchecked
from .table import Plan, Table, exposure
from .utility import breach


def describe(
    plan: Plan,
    table: Table,
    staying_put: Plan | None,
    diagnostics: Mapping[str, float],
    propensity: float = 1.0,
) -> RouteDecision:
    chance, latency, risk, terms = _itemise(plan, table)
    mode, violations = _mode(plan), _violations(plan, table, latency)
    broken, utility = tuple(map(str, violations)), sum(terms.values())
    sentences = [
        f"{mode.name}: {_who(plan, table)}.",
        f"Success {chance:.0%}, cost {plan.cost:.3g}, {latency:,.0f} ms.",
        _comparison(plan, terms, staying_put, table),
        f"It breaks {some(broken)}." if violations else "",
    ]
    task = table.checkpoint.task
    return unchecked(
        RouteDecision,
        mode=mode,
        agents=tuple(plan.team),
        assignments=FrozenMap({s.name: cell.agent for s, cell in zip(table.steps, plan.cells)}),
        topology=tuple(plan.topology),
        utility=utility,
        success_probability=chance,
        coverage=1.0 - risk,
        cost=plan.cost,
        latency_ms=latency,
        risk=risk * (1.0 - task.risk_tolerance),
        explanation=printable(" ".join(filter(None, sentences))),
        switch_recommended=plan.switched,
        feasible=plan.feasible,
        constraint_violations=broken,
        diagnostics=FrozenMap({"discarded_work": plan.loss, **diagnostics}),
        task_id=task.task_id,
        terms=FrozenMap(terms),
        propensity=propensity,
        steps=_steps(plan, table),
        decision_id=_identify(plan, table, utility),
        violations=violations,
        labels=task.labels,
    )


def _itemise(plan: Plan, table: Table) -> tuple[float, float, float, Mapping[str, float]]:
    """The plan's chance of success, latency and risk, and the terms of its utility."""
    risk = doubt = 0.0
    for step, cell in zip(table.steps, plan.cells):
        step_risk, step_doubt = exposure(step, cell.offer, table.checkpoint)
        risk, doubt = risk + step_risk, doubt + step_doubt
    chance = success_chance(table.estimates.success_model, *plan.log_odds)
    edges = len(plan.topology)
    latency = table.objective.latency(plan.makespan, edges)
    handoff = plan.loss + table.friction * plan.switched
    terms = table.prices.itemised(chance, plan.cost, latency, risk, handoff, edges, doubt)
    return chance, latency, min(risk, 1.0), terms


def _mode(plan: Plan) -> Mode:
    if plan.handed_over:
        return Mode.HANDOFF
    return Mode.SELF if len(plan.team) == 1 else Mode.COLLABORATE


def _violations(plan: Plan, table: Table, latency: float) -> tuple[Violation, ...]:
    if plan.feasible:
        return ()
    task, state = table.checkpoint.task, table.checkpoint.state
    broken = []
    if table.objective.over_budget(plan.cost):
        broken.append(Violation("budget", state.spent + plan.cost, task.budget))
    if table.objective.over_deadline(latency):
        broken.append(Violation("deadline_ms", state.elapsed_ms + latency, task.deadline_ms))
    for step, cell in zip(table.steps, plan.cells):
        if cell.shortfall:
            minimum = step.requirement.minimum
            broken.append(Violation("minimum", cell.offer.claim, minimum, step.name))
    if len(plan.team) > table.team_limit:
        broken.append(Violation("team_size", float(len(plan.team)), float(table.team_limit)))
    return tuple(broken)


def _identify(plan: Plan, table: Table, utility: float) -> str:
    """The same for the same plan at the same checkpoint, so that routing stays repeatable."""
    state = table.checkpoint.state
    moment = state.spent, state.elapsed_ms, state.failure_count, table.estimates.results_seen
    steps = [step.name for step in table.steps]
    # Few digits, since platforms round the last ones differently.
    return fingerprint(
        ascii((table.checkpoint.task.task_id, moment, steps, plan.assignees, f"{utility:.6g}"))
    )


def _steps(plan: Plan, table: Table) -> Mapping[str, StepEstimate]:
    work = dict.fromkeys(plan.team, 0.0)
    for step, cell in zip(table.steps, plan.cells):
        work[cell.agent] += step.share
    steps = dict(table.estimates.completed)
    for step, cell in zip(table.steps, plan.cells):
        offer, candidate = cell.offer, table.estimates.candidates[cell.agent]
        part_of_fee = step.share / work[cell.agent]
        steps[step.name] = unchecked(
            StepEstimate,
            agent_id=cell.agent,
            skill=step.skill,
            share=step.share,
            completed=False,
            retry=step.retry,
            score=None,
            claim=offer.claim,
            trust=offer.trust,
            confidence=offer.confidence,
            quality=offer.quality,
            quoted_cost=offer.quoted_cost + part_of_fee * candidate.quoted_fee,
            cost=offer.cost + part_of_fee * candidate.fee,
            quoted_latency_ms=offer.quoted_latency_ms,
            latency_ms=offer.latency_ms,
        )
    return FrozenMap(steps)


def _who(plan: Plan, table: Table) -> str:
    owner, *peers = plan.team
    before = table.checkpoint.owner
    if plan.handed_over:
        role = f"takes the task from {before}"
    else:
        role = "takes the task" if before is None else "keeps the task"
    return f"{owner} {role}" + (f", with {some(peers)}" if peers else "")


def _comparison(
    plan: Plan, terms: Mapping[str, float], staying_put: Plan | None, table: Table
) -> str:
    if staying_put is None:
        return "" if table.checkpoint.owner is None else "Staying put is not allowed."
    if plan.assignees == staying_put.assignees:
        return "Nothing moves."
    _, latency, _, theirs = _itemise(staying_put, table)
    if breach(plan.rank) < breach(staying_put.rank):
        broken = [str(violation) for violation in _violations(staying_put, table, latency)]
        return f"Staying put would break {some(broken)}."
    return f"Against staying put: {deciding_terms(terms, theirs)}."


def deciding_terms(ours: Mapping[str, float], theirs: Mapping[str, float]) -> str:
    """The difference in utility between two plans, with the term most for and most against."""
    leads = sorted((ours[name] - theirs.get(name, 0.0), name) for name in ours)
    most = [lead for lead in (leads[-1], leads[0]) if lead[0]]
    terms = ", ".join(f"{name} {lead:+.3g}" for lead, name in most)
    return f"utility {sum(lead for lead, _ in leads):+.3g}" + (f" ({terms})" if terms else "")
