"""The four stages of a careful rollout, on simulated agents and a journal. It needs no install.

Give a file name to keep the journal, and then try: python -m sprix_sage explain FILE canary-0
"""

import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from random import Random
from statistics import fmean

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # so that a bare clone runs it

from sprix_sage import (
    Agent,
    Completed,
    Journal,
    JournaledRouter,
    Observation,
    Requirement,
    RouteDecision,
    Start,
    Task,
    TaskRun,
)

OWNER = "house"
LATENCY_MS = {OWNER: 1000, "expert": 700, "boaster": 1000}
AGENTS = [
    Agent(OWNER, {"plan": 0.85, "code": 0.8}, cost=1.0, latency_ms=LATENCY_MS[OWNER]),
    Agent("expert", {"code": 0.85}, cost=1.2, latency_ms=LATENCY_MS["expert"]),
    Agent("boaster", {"plan": 0.99, "code": 0.99}, cost=0.8, latency_ms=LATENCY_MS["boaster"]),
]
# What the agents can really do, which the router is never told.
ABILITY = {
    OWNER: {"plan": 0.85, "code": 0.55},
    "expert": {"code": 0.9},
    "boaster": {"plan": 0.4, "code": 0.4},
}
STEPS = [Requirement("plan"), Requirement("code", depends_on=["plan"])]
TASKS = 20  # in each stage
LUCK = Random(0)


def judged(agent_id: str, skill: str) -> float:
    return min(1.0, max(0.0, LUCK.gauss(ABILITY[agent_id][skill], 0.1)))


def offline(router: JournaledRouter) -> None:
    """Go through past results in order, forecasting each before it is learned."""
    claims = [(a.agent_id, skill, claim) for a in AGENTS for skill, claim in a.skills.items()]
    by_claim, by_trust = [], []
    for number, (agent_id, skill, claim) in enumerate(LUCK.choices(claims, k=3 * TASKS)):
        score = judged(agent_id, skill)
        by_claim.append(abs(claim - score))
        by_trust.append(abs(router.trust(agent_id, skill).mean - score))
        router.observe([Observation(agent_id, skill, score)], key=f"history-{number}")
    print(f"offline     claims were off by {fmean(by_claim):.2f}, trust by {fmean(by_trust):.2f}")


def shadow(router: JournaledRouter, journal: Journal) -> None:
    """The old scheduler acts. The router scores its choice, and learns from the result."""
    gains = []
    for number in range(TASKS):
        task = Task(f"shadow-{number}", STEPS, budget=2.0)
        ours, theirs = router.route(task), router.evaluate(task, {s.name: OWNER for s in STEPS})
        if ours.assignments != theirs.assignments:
            gains.append(ours.utility - theirs.utility)
        journal.append({"kind": "shadow", "task_id": task.task_id, "acted": theirs.assignments})
        router.record_outcome(theirs, fmean(judged(OWNER, step.name) for step in STEPS))
    gain = f", for a forecast gain of {fmean(gains):.2f}" if gains else ""
    print(f"shadow      the router disagreed on {len(gains)} of {TASKS} tasks{gain}")


def changes_route(decision: RouteDecision, run: TaskRun) -> bool:
    """Giving a peer its first step counts too, which `switch_recommended` does not."""
    held = run.state.active_assignments
    return decision.switch_recommended or any(
        agent_id != held.get(step, OWNER) for step, agent_id in decision.assignments.items()
    )


def canary(router: JournaledRouter, journal: Journal, task: Task) -> tuple[TaskRun, int]:
    """A person approves every change of route. Here, that person always says yes."""
    run: TaskRun = TaskRun(
        router, task, needs_approval=lambda d: changes_route(d, run), log=journal.append
    )
    return run, finish(run, answer=run.approve)


def production(router: JournaledRouter, journal: Journal, task: Task) -> tuple[TaskRun, int]:
    """Nobody is asked. An infeasible change is refused, which leaves the task with its owner."""
    run: TaskRun = TaskRun(
        router,
        task,
        needs_approval=lambda d: not d.feasible and changes_route(d, run),
        log=journal.append,
    )
    return run, finish(run, answer=run.reject)


def finish(run: TaskRun, answer: Callable[[], None]) -> int:
    """Run to the end, and count the decisions that were held."""
    now_ms, held = 0.0, 0
    while run.status == "running":
        for start in run.advance(now_ms):
            assert isinstance(start, Start)  # these agents finish at once, so none is canceled
            now_ms += LATENCY_MS[start.agent_id] / len(STEPS)
            run.report(Completed(start.attempt_id, judged(start.agent_id, start.skill)), now_ms)
        if run.pending:
            held += 1
            answer()
    return held


def summarise(stage: str, fate: str, results: list[tuple[TaskRun, int]]) -> None:
    done = sum(run.status == "done" for run, _ in results)
    coders = Counter(run.state.active_assignments["code"] for run, _ in results)
    held = sum(held for _, held in results)
    print(f"{stage:<12}{done} done, {held} changes {fate}, coded by {dict(coders)}")


def main(path: str) -> None:
    with Journal(path) as journal:
        router = JournaledRouter(AGENTS, journal, incumbent_id=OWNER)
        offline(router)
        shadow(router, journal)
        tasks = [Task(f"canary-{n}", STEPS, budget=2.0) for n in range(TASKS)]
        summarise("canary", "approved", [canary(router, journal, task) for task in tasks])
        # One task in four has a deadline that no plan can meet.
        limits = [LATENCY_MS[OWNER] * (0.5 if n % 4 == 0 else 2) for n in range(TASKS)]
        tasks = [Task(f"live-{n}", STEPS, deadline_ms=limit) for n, limit in enumerate(limits)]
        summarise("production", "refused", [production(router, journal, task) for task in tasks])


if __name__ == "__main__":
    if len(sys.argv) > 1 and Path(sys.argv[1]).exists():
        sys.exit(f"{sys.argv[1]!r} exists already; name a new file")
    main(sys.argv[1] if len(sys.argv) > 1 else ":memory:")
