"""Tasks, and what each worker would make of each step.

All luck is drawn before any policy chooses, so every policy meets the same luck and their
results can be compared in pairs.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from sprix_sage import Requirement, Task

from .workers import GOING_COST, GOING_LATENCY_MS, SKILLS, Roster, Worker, bounded

# Mostly three or four steps. Past five, trying every plan takes too long.
STEP_COUNTS = (2, 3, 3, 4, 4, 5)

# The largest step can be four times the smallest.
_WEIGHT = (0.5, 2.0)
# Each of the last few steps is needed half the time, which mixes chains, forks and loose steps.
_DEPENDENCY_REACH = 3
_DEPENDENCY_CHANCE = 0.5
# Limits as multiples of the going rate, from barely enough to ample.
_BUDGET = (1.0, 2.0)
_DEADLINE = (1.1, 2.2)
# From context that lives in the owner's head to context that is all written down.
_CONTEXT_TRANSFERABILITY = (0.3, 0.95)
# A step is easy or hard for everyone, and then each worker has a good or a bad day.
_DIFFICULTY_SPREAD = 0.06
_LUCK_SPREAD = 0.08
# A run that takes longer also costs more, so one draw stretches both.
_EFFORT_SPREAD = 0.15
# The judge errs by as much as a worker's luck.
JUDGE_SPREAD = 0.08


@dataclass(frozen=True)
class Attempt:
    """What one worker would make of one whole step, given flawless inputs."""

    quality: float
    cost: float
    latency_ms: float


@dataclass(frozen=True)
class Job:
    """A task with its hidden side. Every mapping is by step, in dependency order."""

    task: Task
    roster: Roster
    steps: Mapping[str, Requirement]
    shares: Mapping[str, float]
    attempts: Mapping[str, Mapping[str, Attempt]]
    judge_errors: Mapping[str, float]
    verdict_error: float  # the judge's error on the whole task

    def judge(self, step: str, quality: float) -> float:
        return bounded(quality + self.judge_errors[step])


def skill_of(step: Requirement) -> str:
    return step.skill or step.name


def draw_task(rng: Random, step_count: int, skills: Sequence[str] = SKILLS) -> Task:
    """A task whose steps come in dependency order, and repeat a skill only when they must."""
    order = rng.sample(skills, len(skills))
    steps: list[Requirement] = []
    for number in range(step_count):
        recent = steps[-_DEPENDENCY_REACH:]
        needs = [step.name for step in recent if rng.random() < _DEPENDENCY_CHANCE]
        skill = order[number % len(order)]
        steps.append(
            Requirement(f"step-{number}", rng.uniform(*_WEIGHT), depends_on=needs, skill=skill)
        )
    return Task(
        f"task-{rng.getrandbits(48):x}",
        steps,
        budget=GOING_COST * rng.uniform(*_BUDGET),
        deadline_ms=GOING_LATENCY_MS * rng.uniform(*_DEADLINE),
        context_transferability=rng.uniform(*_CONTEXT_TRANSFERABILITY),
    )


def draw_job(
    rng: Random,
    roster: Roster,
    step_counts: Sequence[int] = STEP_COUNTS,
    skills: Sequence[str] = SKILLS,
) -> Job:
    task = draw_task(rng, rng.choice(step_counts), skills)
    steps = {step.name: step for step in task.requirements}
    total_weight = sum(step.weight for step in steps.values())
    shares = {name: step.weight / total_weight for name, step in steps.items()}
    attempts = {}
    for name, step in steps.items():
        difficulty = rng.gauss(0.0, _DIFFICULTY_SPREAD)
        attempts[name] = {
            agent_id: _draw_attempt(rng, worker, skill_of(step), shares[name], difficulty)
            for agent_id, worker in roster.items()
        }
    judge_errors = {name: rng.gauss(0.0, JUDGE_SPREAD) for name in steps}
    return Job(task, roster, steps, shares, attempts, judge_errors, rng.gauss(0.0, JUDGE_SPREAD))


def _draw_attempt(
    rng: Random, worker: Worker, skill: str, share: float, difficulty: float
) -> Attempt:
    effort = share * rng.lognormvariate(0.0, _EFFORT_SPREAD)
    attention = 1.0 - worker.agent.load
    return Attempt(
        quality=bounded(rng.gauss(worker.ability[skill] - difficulty, _LUCK_SPREAD)),
        cost=effort * worker.quoted_cost * worker.markup,
        latency_ms=effort * worker.quoted_ms * worker.pace / attention,
    )
