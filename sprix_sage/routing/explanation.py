"""Turning a plan into the decision that the caller reads: its figures, and its reasons in words."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..learning.success import beyond_logit, logit, step_features, success_chance
from ..model.decision import RouteDecision, StepEstimate, Violation
from ..model.frozen import FrozenMap
from ..model.state import Mode
from ..model.text import printable, some
from ..model.value import builder, fingerprint
from ..model.work import NO_TRIES
from .table import Plan, Table
from .utility import Amounts, breach

# This much optimism can settle a choice, so the agent that has it is said to be on trial.
_TRIAL = 0.08
# From here on, a tenth of a second is not worth showing.
_WHOLE_SECONDS_MS = 10_000.0


@dataclass(slots=True)
class Itemised:
    """A plan, with the terms that its utility is the sum of."""

    plan: Plan
    chance: float  # that the first tries succeed
    eventual_chance: float  # with the fallbacks
    latency: float
    risk: float
    terms: Mapping[str, float]


def describe(
    plan: Plan,
    table: Table,
    staying_put: Itemised | None,
    diagnostics: Mapping[str, float],
    propensity: float = 1.0,
) -> RouteDecision:
    is_staying = staying_put and staying_put.plan.assignees == plan.assignees
    items = staying_put if staying_put and is_staying else itemise(plan, table)
    chance, latency, risk, terms = items.chance, items.latency, items.risk, items.terms
    mode, violations = _mode(plan), _violations(items, table)
    broken, utility = tuple(map(str, violations)), sum(terms.values())
    fallbacks = {s.name: c.chain.next_agent for s, c in zip(table.steps, plan.cells) if c.chain}
    sentences = [
        f"{mode.name}: {_who(plan, table)}.",
        f"Success {chance:.0%}, cost {plan.cost:.3g}, {latency:,.0f} ms.",
        _fallbacks(plan, table) if fallbacks else "",
        _comparison(items, staying_put, table),
        _lateness(table),
        _cutoffs(plan, table) if table.checkpoint.state.max_attempts else "",
        _kinds(plan),
        _trials(plan),
        f"It breaks {some(broken)}." if broken else "",
    ]
    diagnostics = {"discarded_work": plan.loss, **diagnostics}
    if is_overdue := table.is_overdue:
        diagnostics["overdue"] = 1.0
    if _is_a_loss(utility, table, is_overdue):
        diagnostics["stop"] = 1.0
        sentences.append(f"Stopping is better: this is expected to lose {-utility:.3g}.")
    if fallbacks:
        diagnostics["success_with_fallbacks"] = items.eventual_chance
        diagnostics["cost_with_fallbacks"] = _cost_with_fallbacks(plan)
    task = table.checkpoint.task
    return builder(RouteDecision)(
        mode=mode,
        agents=tuple(plan.team),
        assignments=FrozenMap(zip(table.names, plan.assignees)),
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
        diagnostics=FrozenMap(diagnostics),
        task_id=task.task_id,
        terms=FrozenMap(terms),
        propensity=propensity,
        steps=_steps(plan, table),
        decision_id=_identify(plan, table, utility),
        violations=violations,
        fallbacks=FrozenMap(fallbacks),
        labels=task.labels,
    )


def itemise(plan: Plan, table: Table) -> Itemised:
    model, prices = table.estimates.success_model, table.prices
    risk, doubt, optimism, load, wait = map(sum, zip(*[cell.exposure for cell in plan.cells]))
    edges, handoff = len(plan.topology), plan.loss + table.friction * plan.switched
    latency = table.objective.latency(plan.makespan, edges)
    amounts = Amounts(plan.cost, latency, risk, handoff, edges, doubt, optimism, load, wait)

    modelled = success_chance(model, *plan.log_odds)
    in_the_end = [
        cell.offer.quality + (cell.chain.rescue if cell.chain else 0.0) for cell in plan.cells
    ]
    chance = eventual = _to_the_ends(modelled, in_the_end, table)
    fallback_prices = [cell.chain.price for cell in plan.cells if cell.chain]
    if fallback_prices:
        context, *_ = plan.log_odds
        at_first = [cell.offer.quality for cell in plan.cells]
        first_tries = step_features(table.settled_quality, table.shares, [*map(logit, at_first)])
        chance = _to_the_ends(success_chance(model, context, *first_tries), at_first, table)
    forfeit = plan.margins.forfeit(plan.cost, latency)
    retries = [c.offer for c in plan.cells if c.offer.retry_cost or c.offer.retry_ms]
    fallback_prices += map(table.price_of_retry, retries)
    terms = {
        "value": prices.value * chance,
        **prices.terms(amounts),
        "fallback": prices.value * (eventual - chance) - sum(fallback_prices),
        "overrun": 0.0 - prices.value * modelled * forfeit,
    }
    chance, eventual = (min(max(each, 0.0), 1.0) for each in (chance, eventual))
    return Itemised(plan, chance, eventual, latency, min(risk, 1.0), terms)


def _to_the_ends(chance: float, qualities: Iterable[float], table: Table) -> float:
    """The logistic model's chance, with what it leaves out of steps that are all but certain."""
    for step, quality in zip(table.steps, qualities):
        if beyond := beyond_logit(quality):
            chance += step.share / table.checkpoint.open_share * table.chance_in(beyond)
    return chance


def _is_a_loss(utility: float, table: Table, is_overdue: bool) -> bool:
    """Stopping is worth 0. A first try is owed, so it is offered after a failure or a cut-off."""
    state, prices = table.checkpoint.state, table.prices
    if not prices.is_money or table.estimates.is_before_chains:
        return False
    has_failed = state.failure_count > 0 or any(step.attempts for step in table.steps)
    return (has_failed or is_overdue) and prices.grid + utility < prices.grid


def _mode(plan: Plan) -> Mode:
    if plan.handed_over:
        return Mode.HANDOFF
    return Mode.SELF if len(plan.team) == 1 else Mode.COLLABORATE


def _violations(items: Itemised, table: Table) -> tuple[Violation, ...]:
    plan, latency = items.plan, items.latency
    if plan.feasible:
        return ()
    task, checkpoint = table.checkpoint.task, table.checkpoint
    broken = []
    if table.objective.over_budget(plan.cost):
        broken.append(Violation("budget", checkpoint.committed_cost + plan.cost, task.budget))
    if table.objective.over_deadline(latency):
        broken.append(Violation("deadline_ms", checkpoint.committed_ms + latency, task.deadline_ms))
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
    # Few digits, since platforms round the last ones differently.
    return fingerprint(
        ascii(
            (table.checkpoint.task.task_id, moment, table.names, plan.assignees, f"{utility:.6g}")
        )
    )


def _steps(plan: Plan, table: Table) -> Mapping[str, StepEstimate]:
    work = dict.fromkeys(plan.team, 0.0)
    for step, cell in zip(table.steps, plan.cells):
        work[cell.agent] += step.share
    steps = dict(table.estimates.completed)
    for step, cell in zip(table.steps, plan.cells):
        offer, candidate = cell.offer, table.estimates.candidates[cell.agent]
        part_of_fee = step.share / work[cell.agent]
        steps[step.name] = builder(StepEstimate)(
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
            rescue=min(cell.chain.rescue, 1.0) if cell.chain else 0.0,
            remaining=offer.remaining,
            size=step.work.size,
            tags=step.work.tags,
            version=candidate.version,
            cost_rate=offer.cost_rate,
            latency_rate=offer.latency_rate,
            tries=table.estimates.tries.get(step.name, NO_TRIES),
            words=step.work.words,
            topic=table.estimates.topics.get(step.name),
            cutoff_ms=offer.cutoff_ms,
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


def _cost_with_fallbacks(plan: Plan) -> float:
    return plan.cost + sum([cell.chain.cost for cell in plan.cells if cell.chain])


def _fallbacks(plan: Plan, table: Table) -> str:
    backed = [(s, c, c.chain) for s, c in zip(table.steps, plan.cells) if c.chain]
    expected = f"{_cost_with_fallbacks(plan):.3g} expected"
    if len(table.steps) > 1:
        next_up = [f"{s.name} by {c.next_agent} ({c.tries[0].quality:.0%})" for s, _, c in backed]
        return f"If a step fails: {some(next_up)}; {expected}."
    ((_, first, chain),) = backed
    links = [f"{first.agent} first ({first.offer.quality:.0%}, for {plan.cost:.3g})"]
    for spare, need, quality, cost, _ in chain.tries:
        links.append(f"in {need:.0%} of cases {spare.agent} next ({quality:.0%}, for {cost:.3g})")
    in_all = first.offer.quality + chain.rescue
    return f"Plan: {'; '.join(links)}: {in_all:.0%} in all, and {expected}."


def _lateness(table: Table) -> str:
    said = []
    for name, late in table.estimates.lateness.items():
        used = _duration(late.used) if late.in_time else f"spending {late.used:.3g}"
        like = "like this one" + f" at {name}" * (len(table.steps) > 1)
        count = f"{late.passed:,.0f} of {late.judged:,.0f} attempts {like} have passed"
        record = count if late.judged else f"no attempt {like} has been seen to end"
        said.append(f"{used}, {record}" + " (it is left to finish, as a test)" * late.runs_on)
    return f"After {some(said)}." if said else ""


def _cutoffs(plan: Plan, table: Table) -> str:
    said = [
        cell.agent + f" on {name}" * (len(plan.cells) > 1) + f" after {_duration(cutoff_ms)}"
        for name, cell in zip(table.names, plan.cells)
        if (cutoff_ms := cell.offer.cutoff_ms) is not None
    ]
    return f"Cut-off, as later results seldom pay: {some(said)}." if said else ""


def _duration(ms: float) -> str:
    return f"{ms / 1000:,.0f} s" if ms >= _WHOLE_SECONDS_MS else f"{ms / 1000:.2g} s"


def _kinds(plan: Plan) -> str:
    said = {
        f"{c.agent} scores {o.kind_trust:.0%} on {o.kind} against {o.trust:.0%} in general": None
        for c in plan.cells
        if (o := c.offer).kind
    }
    return f"By kind of step: {some([*said])}." if said else ""


def _trials(plan: Plan) -> str:
    named = {cell.agent: None for cell in plan.cells if cell.offer.optimism >= _TRIAL}
    return f"On trial, as it may be better than is known: {some([*named])}." if named else ""


def _comparison(items: Itemised, staying_put: Itemised | None, table: Table) -> str:
    if staying_put is None:
        return "" if table.checkpoint.owner is None else "Staying put is not allowed."
    if items is staying_put:
        return "Nothing moves."
    if breach(items.plan.rank) < breach(staying_put.plan.rank):
        broken = [str(violation) for violation in _violations(staying_put, table)]
        return f"Staying put would break {some(broken)}."
    return f"Against staying put: {deciding_terms(items.terms, staying_put.terms)}."


def deciding_terms(ours: Mapping[str, float], theirs: Mapping[str, float]) -> str:
    """The difference in utility between two plans, with the term most for and most against."""
    leads = sorted([(term - theirs.get(name, 0.0), name) for name, term in ours.items()])
    most = ", ".join([f"{name} {lead:+.3g}" for lead, name in (leads[-1], leads[0]) if lead])
    return f"utility {sum([lead for lead, _ in leads]):+.3g}" + (f" ({most})" if most else "")
