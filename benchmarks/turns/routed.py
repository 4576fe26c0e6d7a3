"""The router's play: a `TaskRun` for each task, which hears the bill after every turn."""

from collections.abc import Collection, Sequence
from statistics import fmean

from sprix_sage import (
    Agent,
    Completed,
    Observation,
    Progress,
    Requirement,
    RouterWeights,
    SAGERouter,
    Start,
    Task,
    TaskRun,
)

from .traces import Problem, Stakes, Trace

# Attempts at one task, for every policy. A move in flight uses one, as a failure does.
MOST_ATTEMPTS = 2

# The data has no clock, so a turn takes a nominal second.
_TURN_MS = 1_000.0
_TURNS_AN_HOUR = 3_600_000 / _TURN_MS
# Every agent claims the same, so that only results tell them apart.
_CLAIM = 0.7
# Scores are 0 or 1, so any mark between them will do.
_PASS_MARK = 0.5


class Routed:
    """With `listens` off, the router hears nothing of an attempt until it ends."""

    def __init__(
        self, known: Sequence[Problem], skills: Collection[str], stakes: Stakes, *, listens: bool
    ) -> None:
        agents = [_quoted(agent_id, known, skills) for agent_id in known[0].traces]
        weights = RouterWeights.in_money(per_hour=stakes.time_price * _TURNS_AN_HOUR)
        self._router = SAGERouter(agents, weights=weights)
        self._router.observe([_seen(p, trace) for p in known for trace in p.traces.values()])
        self._value, self._listens = stakes.value, listens
        self._now_ms = 0.0

    def __call__(self, problem: Problem) -> list[Trace]:
        starts: list[Start] = []
        steps = [Requirement(problem.skill)]
        run = TaskRun(
            self._router,
            Task(problem.task_id, steps, value=self._value, context_transferability=0.0),
            accept_score=_PASS_MARK,
            max_attempts=MOST_ATTEMPTS,
            needs_approval=lambda decision: len(starts) == MOST_ATTEMPTS,
        )
        attempts: list[Trace] = []
        self._advance(run, starts)
        while len(attempts) < len(starts):
            attempts.append(self._work(run, starts, problem.traces[starts[-1].agent_id]))
        return attempts

    def _work(self, run: TaskRun, starts: list[Start], trace: Trace) -> Trace:
        """Replay the latest start, until it ends or the run stops it."""
        attempt_id, began_ms = starts[-1].attempt_id, self._now_ms
        for turns in range(1, trace.turns if self._listens else 0):
            self._now_ms = began_ms + turns * _TURN_MS
            run.report(Progress(attempt_id, cost=trace.cut_off(turns).cost), self._now_ms)
            self._advance(run, starts)
            if all(start.attempt_id != attempt_id for start in run.open_attempts):
                return trace.cut_off(turns)
        self._now_ms = began_ms + trace.turns * _TURN_MS
        run.report(Completed(attempt_id, float(trace.solved), cost=trace.cost), self._now_ms)
        self._advance(run, starts)
        return trace

    def _advance(self, run: TaskRun, starts: list[Start]) -> None:
        starts += [action for action in run.advance(self._now_ms) if isinstance(action, Start)]
        if run.pending:  # one attempt too many
            run.reject()
            run.advance(self._now_ms)


def _quoted(agent_id: str, known: Sequence[Problem], skills: Collection[str]) -> Agent:
    traces = [problem.traces[agent_id] for problem in known]
    return Agent(
        agent_id,
        dict.fromkeys(skills, _CLAIM),
        cost=fmean(trace.cost for trace in traces),
        latency_ms=fmean(trace.turns for trace in traces) * _TURN_MS,
    )


def _seen(problem: Problem, trace: Trace) -> Observation:
    return Observation(
        trace.agent_id,
        problem.skill,
        float(trace.solved),
        cost=trace.cost,
        latency_ms=trace.turns * _TURN_MS,
        task_id=problem.task_id,
    )
