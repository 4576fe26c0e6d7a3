"""The scheduler that a team would write for itself: an order of agents, retries and cooldowns."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import count

from sprix_sage import Agent, Observation, SAGERouter

from ..worlds.jobs import skill_of
from ..worlds.workshop import RETRY_AFTER_MS, News
from .loop import Desk, Handler, Standing
from .ratings import Ratings
from .rules import Rules

# Failed attempts at one step before its task is given up. It is the library's default.
TRIES = 3


class Scheduler:
    """What all tasks share. Call it to take one on."""

    def __init__(self, rules: Rules, agents: Sequence[Agent], owner: str) -> None:
        self.rules, self.owner = rules, owner
        self.agents = {agent.agent_id: agent for agent in agents}
        self.ratings = Ratings(rules)
        self.planner = SAGERouter(agents, owner) if rules.planned else None
        self.in_hand: Counter[str] = Counter()  # live attempts, by agent
        self.cool_until_ms = dict.fromkeys(self.agents, 0.0)
        self.busy_until_ms = dict.fromkeys(self.agents, 0.0)

    def __call__(self, desk: Desk) -> Handler:
        return _Ticket(self, desk)


@dataclass
class _Step:
    name: str
    skill: str
    share: float
    needs: Collection[str]
    planned: str | None
    sent_to: str | None = None
    begun: int = 0  # attempts that got as far as a draft
    failures: int = 0
    setbacks: Counter[str] = field(default_factory=Counter)  # by agent
    spent_agents: set[str] = field(default_factory=set)  # who have used up their retries
    ready_ms: float | None = None  # since when it has waited for an agent


@dataclass
class _Attempt:
    step: _Step
    agent: Agent
    began_ms: float
    drafts: int = 0


class _Ticket:
    """One task in a scheduler's hands."""

    def __init__(self, scheduler: Scheduler, desk: Desk) -> None:
        self._shared, self._rules, self._desk = scheduler, scheduler.rules, desk
        plan = scheduler.planner.route(desk.task).assignments if scheduler.planner else None
        weight = sum(step.weight for step in desk.task.requirements)
        self._open = {
            s.name: _Step(
                s.name, skill_of(s), s.weight / weight, s.depends_on, plan[s.name] if plan else None
            )
            for s in desk.task.requirements
        }
        self._live: dict[str, _Attempt] = {}
        self._briefed = {scheduler.owner}
        self._arrived_ms, self._spent = desk.now_ms, 0.0
        self._ids = map(str, count())
        self.wake_at_ms: float | None = None

    def advance(self) -> Standing:
        if any(step.failures >= TRIES for step in self._open.values()):
            return "given up"
        self.wake_at_ms = None
        begun = {attempt.step.name for attempt in self._live.values()}
        for step in self._open.values():
            if step.name not in begun and not any(need in self._open for need in step.needs):
                self._place(step)
        return "running" if self._open else "done"

    def give_up(self) -> None:
        for attempt_id in list(self._live):
            self._end(attempt_id)

    def hear(self, news: News) -> None:
        attempt, rules, now_ms = self._live[news.attempt_id], self._rules, self._desk.now_ms
        step, agent_id = attempt.step, attempt.agent.agent_id
        if news.kind == "progress":
            self._watch(attempt, news)
            return
        self._end(news.attempt_id)
        if news.kind == "busy":
            self._shared.busy_until_ms[agent_id] = now_ms + RETRY_AFTER_MS
            return
        if news.kind == "unreachable":
            self._cool(agent_id, rules.cooldown_ms)
            return
        self._briefed.add(agent_id)
        if news.kind in ("crash", "timeout"):
            self._cool(agent_id, rules.cooldown_if_lost_ms)
            self._set_back(attempt, rules.retries_if_lost)
            step.failures += 1
        elif self._accepts(attempt, news):
            del self._open[step.name]
        else:
            self._set_back(attempt, rules.retries_if_poor)
            step.failures += 1

    def _place(self, step: _Step) -> None:
        """Start the step on the best agent that is free, unless a busy one is worth the wait."""
        now_ms, rules = self._desk.now_ms, self._rules
        if step.ready_ms is None:
            step.ready_ms = now_ms
        merits = self._merits(step)
        spill = rules.spill + rules.haste * (now_ms - step.ready_ms) / self._desk.task.deadline_ms
        good_enough = max(merits.values()) - spill
        choices = [a for a, merit in merits.items() if merit >= good_enough and self._is_free(a)]
        if not choices:
            self.wake_at_ms = now_ms + RETRY_AFTER_MS / 2
            return
        agent_id = max(choices, key=lambda a: merits[a] - rules.crowding * self._shared.in_hand[a])
        attempt_id = next(self._ids)
        self._live[attempt_id] = _Attempt(step, self._shared.agents[agent_id], now_ms)
        self._shared.in_hand[agent_id] += 1
        step.sent_to = agent_id
        self._desk.start(attempt_id, step.name, agent_id)

    def _merits(self, step: _Step) -> dict[str, float]:
        """The agents in the running for a step. The cooling and the spent are a last resort."""
        shared, rules = self._shared, self._rules
        if not rules.reroutes and (pinned := step.planned or step.sent_to):
            return {pinned: 0.0}
        merits = {a: self._merit(agent, step) for a, agent in shared.agents.items()}
        if step.planned:
            merits[step.planned] = max(merits.values()) + rules.plan_margin
        warm = [a for a in merits if shared.cool_until_ms[a] <= self._desk.now_ms] or list(merits)
        return {a: merits[a] for a in [a for a in warm if a not in step.spent_agents] or warm}

    def _merit(self, agent: Agent, step: _Step) -> float:
        rules, ratings, task = self._rules, self._shared.ratings, self._desk.task
        cost, time = ratings.cost(agent) / task.budget, ratings.time_ms(agent) / task.deadline_ms
        left = sum(step.share for step in self._open.values())
        elapsed = (self._desk.now_ms - self._arrived_ms) / task.deadline_ms
        return (
            ratings.quality(agent, step.skill)
            - rules.cost_price * cost
            - rules.time_price * time
            - rules.thrift * rules.chance_of_overrun(self._spent / task.budget, left * cost)
            - rules.hurry * rules.chance_of_overrun(elapsed, left * time)
            + rules.loyalty * (agent.agent_id in self._briefed)
        )

    def _is_free(self, agent_id: str) -> bool:
        shared = self._shared
        if shared.busy_until_ms[agent_id] > self._desk.now_ms:
            return False
        if (seats := shared.agents[agent_id].max_concurrent) is not None:
            return shared.in_hand[agent_id] < seats
        return all(attempt.agent.agent_id != agent_id for attempt in self._live.values())

    def _watch(self, attempt: _Attempt, news: News) -> None:
        """Stop a step's first attempt if it crawls, or if a judged draft of it is poor."""
        step, agent, rules, ratings = attempt.step, attempt.agent, self._rules, self._shared.ratings
        assert news.fraction is not None
        self._briefed.add(agent.agent_id)
        attempt.drafts += 1
        step.begun += attempt.drafts == 1
        if step.begun > 1:
            return
        forecast_ms = news.fraction * step.share * ratings.time_ms(agent)
        if self._desk.now_ms - attempt.began_ms > rules.crawl * forecast_ms:
            self._end(news.attempt_id)
            self._cool(agent.agent_id, rules.cooldown_ms)
        elif attempt.drafts <= rules.drafts_judged:
            score = self._desk.judge(news.attempt_id)
            if score < rules.poor_draft * ratings.quality(agent, step.skill):
                self._end(news.attempt_id)
                self._set_back(attempt, rules.retries_if_poor)

    def _accepts(self, attempt: _Attempt, news: News) -> bool:
        rules, is_delivered = self._rules, news.kind == "delivery"
        if not (rules.learns or rules.pass_mark):
            return is_delivered
        score = self._desk.judge(news.attempt_id) if is_delivered else 0.0
        if rules.learns and (is_delivered or rules.learns_from_rejections):
            self._learn(attempt, score, news.cost)
        return is_delivered and (score >= rules.pass_mark or attempt.step.failures == TRIES - 1)

    def _learn(self, attempt: _Attempt, score: float, cost: float) -> None:
        step, agent, shared = attempt.step, attempt.agent, self._shared
        assert agent.cost is not None and agent.latency_ms is not None
        took_ms = self._desk.now_ms - attempt.began_ms
        is_whole = step.begun == 1  # a later attempt may build on a draft, and bill less
        shared.ratings.learn_score(agent, step.skill, score)
        if is_whole:
            shared.ratings.learn_bill(agent, step.share, cost, took_ms)
        if shared.planner:
            result = Observation(
                agent.agent_id,
                step.skill,
                score,
                cost=cost if is_whole else None,
                latency_ms=took_ms if is_whole else None,
                quoted_cost=step.share * agent.cost,
                quoted_latency_ms=step.share * agent.latency_ms * (1.0 + agent.load),
            )
            shared.planner.observe([result])

    def _set_back(self, attempt: _Attempt, retries: int) -> None:
        step, agent_id = attempt.step, attempt.agent.agent_id
        step.setbacks[agent_id] += 1
        if step.setbacks[agent_id] > retries:
            step.spent_agents.add(agent_id)

    def _cool(self, agent_id: str, for_ms: float) -> None:
        until_ms = self._shared.cool_until_ms
        until_ms[agent_id] = max(until_ms[agent_id], self._desk.now_ms + for_ms)

    def _end(self, attempt_id: str) -> None:
        attempt = self._live.pop(attempt_id)
        self._spent += self._desk.cancel(attempt_id)
        self._shared.in_hand[attempt.agent.agent_id] -= 1
        attempt.step.ready_ms = None
