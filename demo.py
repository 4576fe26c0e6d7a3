"""A one-screen tour of the router. Run it with `python demo.py`; it needs no install."""

from dataclasses import replace

from sprix_a2a import execution_plan, profile_from_agent_card
from sprix_sage import (
    Agent,
    Completed,
    ExecutionState,
    Failed,
    Observation,
    Requirement,
    RouteDecision,
    SAGERouter,
    Start,
    StepProgress,
    Task,
    TaskRun,
)

STEPS = [Requirement("planning", 0.4), Requirement("coding", 0.6, depends_on=["planning"])]
TASK = Task("add-export", STEPS, budget=0.30, deadline_ms=4000, required_permissions=["repo"])
PLANNED = ExecutionState(
    completed_requirements=["planning"],
    active_assignments={"planning": "planner", "coding": "planner"},
    artifact_transferability={"coding": 0.4},
)


def from_card(name: str, scores: dict[str, float], cost: float, permission: str) -> Agent:
    card = {"name": name.title(), "skills": [{"id": skill} for skill in scores]}
    return profile_from_agent_card(
        card,
        agent_id=name,
        skill_scores=scores,
        cost=cost,
        latency_ms=1000,
        permissions=[permission],
    ).agent


def new_router() -> SAGERouter:
    agents = [
        from_card("planner", {"planning": 0.92, "coding": 0.55}, 0.08, "repo"),
        from_card("coder", {"planning": 0.35, "coding": 0.96}, 0.12, "repo"),
        from_card("intern", {"planning": 0.99, "coding": 0.99}, 0.01, "wiki"),
    ]
    return SAGERouter(agents, incumbent_id="planner")


def brief(decision: RouteDecision) -> str:
    plan = ", ".join(f"{step} -> {agent}" for step, agent in decision.assignments.items())
    return f"{decision.mode.name:<11} {plan}  ({decision.success_probability:.0%} to succeed)"


def cards_become_a_plan() -> None:
    print("1. Three Agent Cards become a plan, and the best claim is excluded")
    trace = new_router().route_with_trace(TASK)
    plan = execution_plan(TASK, trace.selected)
    print(f"   {brief(trace.selected)}")
    print(f"   costs about {plan.estimated_cost:.2f} of a budget of {TASK.budget:.2f}")
    for agent_id, reasons in trace.excluded_agents.items():
        print(f"   excluded: {agent_id} ({', '.join(reasons)})")


def the_decision_flips() -> None:
    print("\n2. The planner is coding. The more it has done, the less a handoff is worth")
    for fraction in (0.1, 0.35, 0.6, 0.9):
        state = replace(PLANNED, inflight={"coding": StepProgress(fraction, quality=0.72)})
        print(f"   {fraction:>4.0%} done: {brief(new_router().route(TASK, state=state))}")


def a_failure_is_survived() -> None:
    print("\n3. The planner has failed, so a peer takes the task")
    state = replace(PLANNED, failed_agents=["planner"], failure_count=1)
    print(f"   {brief(new_router().route(TASK, state=state))}")


def trust_overrules_a_claim() -> None:
    print("\n4. The coder claims 0.96, but its work keeps being judged at 0.2")
    router = new_router()
    for results in (0, 2, 4):
        trust = router.trust("coder", "coding").mean
        print(
            f"   {results} results, trust {trust:.2f}: {brief(router.route(TASK, state=PLANNED))}"
        )
        router.observe([Observation("coder", "coding", 0.2)] * 2)


def a_whole_run() -> None:
    print("\n5. A whole run, in which the coder crashes")
    run, now_ms = TaskRun(new_router(), TASK), 0
    while starts := [action for action in run.advance(now_ms) if isinstance(action, Start)]:
        for start in starts:
            crashes, now_ms = start.agent_id == "coder", now_ms + 400
            verb = (
                "crashes on" if crashes else "resumes and finishes" if start.partial else "finishes"
            )
            print(f"   {now_ms:>5} ms: {start.agent_id} {verb} {start.requirement}")
            if crashes:
                run.report(Failed(start.attempt_id, "crash", cost=0.04, output="a draft"), now_ms)
            else:
                run.report(Completed(start.attempt_id, score=0.8, cost=0.04), now_ms)
    print(f"   {run.status}, for {run.state.spent:.2f} of {TASK.budget:.2f}")


if __name__ == "__main__":
    cards_become_a_plan()
    the_decision_flips()
    a_failure_is_survived()
    trust_overrules_a_claim()
    a_whole_run()
