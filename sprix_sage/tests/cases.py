"""Seeded cases for the property tests, and plain restatements of the rules to check them by."""

import itertools
import json
import math
import random
from dataclasses import dataclass, replace

from sprix_sage import (
    Agent,
    Bid,
    ExecutionOutcome,
    ExecutionState,
    NoRouteError,
    Observation,
    Requirement,
    RouterWeights,
    SAGERouter,
    StepProgress,
    Task,
)

SKILLS = ["code", "plan", "test", "write"]
PERMISSIONS = ["prod", "read"]
MEDIA = ["text/plain", "image/png"]
WIDE = {"beam_width": 10_000, "assignment_beam_width": 10_000, "candidate_limit": None}


@dataclass
class Case:
    agents: list
    incumbent: str | None
    task: Task
    bids: list
    state: ExecutionState
    history: list
    options: dict

    def router(self, **options):
        router = SAGERouter(self.agents, self.incumbent, **(self.options | options))
        router.observe(self.history)
        return router

    @property
    def inputs(self):
        return self.task, self.bids, self.state

    @property
    def open_steps(self):
        done = self.state.completed_requirements
        return [step for step in self.task.requirements if step.name not in done]

    def allowed(self, step):
        """The filter, written again without the router's help."""
        return [
            agent.agent_id
            for agent in self.agents
            if agent.availability > 0
            and agent.agent_id not in self.state.failed_agents
            and agent.agent_id not in self.state.barred_agents.get(step.name, ())
            and step.skill in agent.skills
            and step.permissions | self.task.required_permissions <= agent.permissions
            and step.input_modes <= agent.input_modes.get(step.skill, step.input_modes)
        ]

    def every_plan(self, router):
        names = [step.name for step in self.open_steps]
        for agents in itertools.product(*map(self.allowed, self.open_steps)):
            yield router.evaluate(self.task, dict(zip(names, agents)), self.bids, self.state)

    def in_units(self, money, time):
        """The same case with every amount of money, and of time, multiplied."""
        task, state, options = self.task, self.state, dict(self.options)
        if options["weights"].monetary:
            task = replace(task, value=task.value * money)
            options["weights"] = RouterWeights.in_money(options["weights"].latency * money / time)
        return Case(
            [replace(a, cost=a.cost * money, latency_ms=a.latency_ms * time) for a in self.agents],
            self.incumbent,
            replace(task, budget=task.budget * money, deadline_ms=task.deadline_ms * time),
            [
                replace(
                    bid,
                    quoted_cost=bid.quoted_cost * money,
                    promised_latency_ms=bid.promised_latency_ms * time,
                )
                for bid in self.bids
            ],
            replace(state, spent=state.spent * money, elapsed_ms=state.elapsed_ms * time),
            [replace(o, cost=o.cost * money, latency_ms=o.latency_ms * time) for o in self.history],
            options,
        )


def some_of(rng, items, chance):
    return [item for item in items if rng.random() < chance]


def random_agent(rng, agent_id):
    skills = {skill: round(rng.uniform(0.2, 1), 1) for skill in some_of(rng, SKILLS, 0.75)}
    return Agent(
        agent_id,
        skills,
        rng.choice([0.05, rng.uniform(0.01, 0.2)]),
        rng.choice([1000, rng.uniform(300, 2000)]),
        some_of(rng, PERMISSIONS, 0.8),
        rng.choice([0, 0.6, *[1] * 8]),
        rng.choice([0, 0, 0.5]),
        input_modes={skill: [rng.choice(MEDIA)] for skill in some_of(rng, skills, 0.2)},
    )


def random_task(rng, step_count):
    names = [f"s{index}" for index in range(step_count)]
    steps = [
        Requirement(
            name,
            rng.choice([1, rng.uniform(0.2, 2)]),
            rng.choice([0, 0, 0, 0.7]),
            some_of(rng, names[:index], 0.4),
            skill=rng.choice(SKILLS),
            permissions=some_of(rng, PERMISSIONS, 0.1),
            input_modes=some_of(rng, MEDIA, 0.1),
        )
        for index, name in enumerate(names)
    ]
    rng.shuffle(steps)
    return Task(
        f"task{rng.randrange(10**6)}",
        steps,
        budget=rng.choice([math.inf, rng.uniform(0.03, 0.3)]),
        deadline_ms=rng.choice([math.inf, rng.uniform(500, 3000)]),
        required_permissions=some_of(rng, PERMISSIONS, 0.2),
        progress=rng.choice([0, 0.5]),
    )


def random_state(rng, task, ids):
    if rng.random() < 0.3:
        return ExecutionState()
    names = sorted(step.name for step in task.requirements)
    done, rest = names[: (cut := rng.randrange(len(names) // 2 + 1))], names[cut:]
    anyone = [*ids, "departed"]
    return ExecutionState(
        active_agents=rng.sample(anyone, rng.randrange(3)),
        completed_requirements=done,
        active_assignments={name: rng.choice(anyone) for name in some_of(rng, names, 0.6)},
        inflight={
            name: StepProgress(rng.random(), rng.choice([None, rng.random()]))
            for name in some_of(rng, rest, 0.3)
        },
        scores={name: rng.random() for name in some_of(rng, done, 0.5)},
        past_attempts={
            name: {rng.choice(anyone): rng.choice([None, 0.3])} for name in some_of(rng, rest, 0.1)
        },
        failed_agents=some_of(rng, ids, 0.1),
        barred_agents={name: some_of(rng, ids, 0.3) for name in some_of(rng, rest, 0.1)},
        spent=rng.choice([0, 0.02]),
        elapsed_ms=rng.choice([0, 200]),
    )


def random_case(seed, agent_count=4, step_count=4):
    rng = random.Random(seed)
    agents = [random_agent(rng, f"a{index}") for index in range(agent_count)]
    agents[-1] = replace(agents[0], agent_id=agents[-1].agent_id)  # a twin, so that plans tie
    ids = [agent.agent_id for agent in agents]
    task = random_task(rng, step_count)
    bids = [
        Bid(
            who,
            task.task_id,
            rng.uniform(0, 0.1),
            rng.uniform(99, 999),
            rng.random(),
            requirement=s,
        )
        for who in ids
        for s in some_of(rng, [None, "s0"], 0.15)
    ]
    history = [
        Observation(a.agent_id, skill, rng.random(), cost=rng.uniform(0, 0.2), latency_ms=900)
        for a in some_of(rng, agents, 0.4)
        for skill in a.skills
    ]
    options = {
        "weights": rng.choice([RouterWeights(), RouterWeights(), RouterWeights.in_money(300)]),
        "max_collaborators": rng.choice([0, 1, 2, 2, 6]),
    }
    state = random_state(rng, task, ids)
    return Case(agents, rng.choice([None, *ids]), task, bids, state, history, options)


def routable_cases(count, **size):
    cases = (random_case(seed, **size) for seed in itertools.count())
    return itertools.islice((c for c in cases if all(map(c.allowed, c.open_steps))), count)


def teach(router, case, rounds):
    """Route and record made-up outcomes that touch every kind of learning."""
    rng = random.Random(rounds)
    for _ in range(rounds):
        try:
            decision = router.route(*case.inputs)
        except NoRouteError:
            continue
        pairs = {pair: rng.random() for pair in itertools.combinations(decision.agents, 2)}
        outcome = ExecutionOutcome(
            rng.random(),
            requirement_scores={name: rng.random() for name in some_of(rng, decision.steps, 0.5)},
            pair_scores=pairs,
            actual_cost=decision.cost * rng.uniform(0.5, 2),
            actual_latency_ms=decision.latency_ms * rng.uniform(0.5, 2),
        )
        router.record_outcome(decision, outcome)
    return router


def through_json(data):
    return json.loads(json.dumps(data, allow_nan=False))


def one_step(skill="code", **fields):
    return Task(fields.pop("task_id", "t"), [Requirement(skill)], **fields)


def coder(agent_id, claim, cost=1.0, latency_ms=1000, **fields):
    return Agent(agent_id, {"code": claim}, cost, latency_ms, **fields)
