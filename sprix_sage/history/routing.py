"""The router as a policy in a replay: each task goes through `TaskRun`, with the defaults."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from ..model.agent import Agent
from ..model.evidence import Observation
from ..model.settings import RouterWeights
from ..model.task import Requirement, Task
from ..model.value import Json
from ..router import SAGERouter
from ..running.actions import Start
from ..running.events import Completed
from ..running.run import TaskRun
from .results import PASS_MARK, Case, TryResult
from .rules import CLAIM, Policy, Setting, Trial

ROUTER = "Router"

# Time has no price in a replay, so every try is quoted this long and takes this long.
_TRY_MS = 1_000.0

LogFunction = Callable[[Json], object]


def routing(trial: Trial, setting: Setting, log: LogFunction | None = None) -> Policy:
    router = SAGERouter(roster_of(trial), weights=RouterWeights.in_money())
    router.observe(history_of(trial))
    return running_on(router, setting, log)


def routing_without_text(trial: Trial, setting: Setting) -> Policy:
    policy = routing(trial._replace(known=[c._replace(words=None) for c in trial.known]), setting)
    return lambda case: policy(case._replace(words=None))


def roster_of(trial: Trial) -> list[Agent]:
    claims: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for case in (*trial.known, *trial.unseen):
        for agent_id in case.results:
            claims[agent_id][case.skill] = CLAIM
    return [Agent(name, claims[name], quote, _TRY_MS) for name, quote in trial.quotes.items()]


def history_of(trial: Trial) -> list[Observation]:
    return [
        Observation(
            agent_id,
            case.skill,
            score,
            cost=cost,
            task_id=case.task_id,
            size=case.size,
            tags=case.tags,
            words=case.words,
        )
        for case in trial.known
        for agent_id, (score, cost) in case.results.items()
    ]


def running_on(router: SAGERouter, setting: Setting, log: LogFunction | None = None) -> Policy:
    # With one try the verdict comes too late to act on, though it is still learned from.
    accept_score = PASS_MARK if setting.tries > 1 else 0.0

    def policy(case: Case) -> Sequence[TryResult]:
        step = Requirement(case.skill, size=case.size, tags=case.tags, words=case.words)
        # A recorded try began from nothing, so none can build on another's work.
        task = Task(
            f"{case.skill}/{case.task_id}", [step], setting.value, context_transferability=0
        )
        most = min(setting.tries, len(case.results))  # an agent would only repeat its result
        run = TaskRun(router, task, accept_score=accept_score, max_attempts=most, log=log)
        tries: list[TryResult] = []
        while starts := [a for a in run.advance(len(tries) * _TRY_MS) if isinstance(a, Start)]:
            (start,) = starts
            tries.append(result := case.results[start.agent_id])
            run.report(Completed(start.attempt_id, result.score, result.cost), len(tries) * _TRY_MS)
        return tries

    return policy
