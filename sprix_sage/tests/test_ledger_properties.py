"""The run, the pool, the evidence and the report agree, however the news reaches them."""

import heapq
import itertools
import random
import tempfile
import unittest
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from sprix_sage import (
    BudgetPool,
    Cancel,
    Completed,
    Failed,
    Journal,
    JournaledRouter,
    Progress,
    SAGERouter,
    TaskRun,
)
from sprix_sage.journal.records import read_change
from sprix_sage.reports.report import report

from .cases import coder, through_json
from .runs import chain, fan
from .tiers import sized

WORLDS, RUNS_EACH = sized(6, 30), 10
AGENTS = [coder("a", 0.8, 1.0), coder("b", 0.7, 0.6), coder("c", 0.9, 1.5)]
CAUSES = ["work", "lost", "caller", "busy", "refused"]
PASS_MARK = 0.3


@dataclass
class Told:
    """What the world has told a run of one attempt, kept without the library's help."""

    step: str
    ending: str | None = None
    cost: float = 0.0
    is_final: bool = False
    score: float | None = None
    verdict: float | None = None

    @property
    def latest_score(self):
        return self.score if self.verdict is None else self.verdict

    def hear(self, event):
        self.cost = max(self.cost, event.cost or 0.0)
        if isinstance(event, Progress):
            return
        self.is_final |= event.cost is not None
        if isinstance(event, Failed):
            self.ending = self.ending or event.cause
        elif self.ending is None:
            has_failed = event.score is not None and event.score < PASS_MARK
            self.ending, self.score = "work" if has_failed else "completed", event.score
        elif self.ending == "completed" and self.score is None:
            self.score = event.score


@dataclass(eq=False)
class Job:
    run: TaskRun
    told: dict = field(default_factory=dict)  # by attempt
    saves: list = field(default_factory=list)
    alarm_ms: float | None = None


class World:
    def __init__(self, test, seed, journal):
        self.test, self.rng, self.journal = test, (rng := random.Random(seed)), journal
        self.router, self.pool = JournaledRouter(AGENTS, journal), BudgetPool(rng.choice([9, 99]))
        self.fee, self.hooks = rng.choice([0, 0.125]), {"pool": self.pool, "log": journal.append}
        self.now, self.due, self.order, self.seen = 0.0, [], itertools.count(), Counter()
        self.has_audits = seed % 3 > 0
        options = {"stall_after_ms": 1500, "accept_score": PASS_MARK, "judge_cost": self.fee}
        tasks = [  # of few ids, so that runs share them
            rng.choice([chain, fan])(rng.randint(1, 3), f"t{n % 3}", labels={"job": str(n)})
            for n in range(RUNS_EACH)
        ]
        self.jobs = [Job(TaskRun(self.router, task, **options, **self.hooks)) for task in tasks]
        for job in self.jobs:
            self.later(rng.uniform(0, 4000), job, None)

    def later(self, delay_ms, job, news):
        heapq.heappush(self.due, (self.now + delay_ms, next(self.order), job, news))

    def play(self):
        while self.due:
            self.now, _, job, news = heapq.heappop(self.due)
            if news is not None:
                self.meddle(job)
                self.tell(job, news)
            for action in job.run.advance(self.now):
                if isinstance(action, Cancel):
                    job.told[action.attempt_id].ending = "canceled"
                else:
                    job.told[action.attempt_id] = Told(action.requirement)
                    self.post(job, action.attempt_id)
            if job.run.wake_at_ms not in (None, job.alarm_ms):
                job.alarm_ms = job.run.wake_at_ms
                heapq.heappush(self.due, (job.alarm_ms, next(self.order), job, None))
            billed = sum(map(self.billed, job.told.values()))
            self.test.assertAlmostEqual(job.run.spent.billed, billed)
            billed = sum(each.run.spent.billed for each in self.jobs)
            self.test.assertAlmostEqual(self.pool.spent - self.pool.estimated, billed)
        return self

    def billed(self, told):
        return told.cost + self.fee * (told.score is not None)

    def post(self, job, attempt_id):
        """Each piece of news may be lost, held up, or sent twice."""
        rng = self.rng
        for delay_ms, news in self.script(attempt_id):
            for _ in range(rng.choice([0, 1, 1, 1, 1, 1, 2, 2])):
                self.later(delay_ms + rng.choice([0, 0, rng.uniform(0, 2500)]), job, news)

    def script(self, attempt_id):
        rng = self.rng
        cost, score = rng.uniform(0.1, 1.5), rng.choice([0.0, 0.5, 1.0, 1.0, rng.random()])
        yield 100, Progress(attempt_id, cost=0)
        for part in (0.3, 0.7):
            yield 1000 * part, Progress(attempt_id, part, cost=part * cost)
        on_time = rng.choice([None, cost])
        if rng.random() < 0.25:
            cause = rng.choice(CAUSES)
            yield 900, Failed(attempt_id, "no", on_time, cause=cause)
            yield 1200, Failed(attempt_id, "no", cost, cause=cause)
        else:
            yield 900, Completed(attempt_id, rng.choice([None, score, score]), on_time, "done")
            yield 1200, Completed(attempt_id, score, rng.choice([None, cost, cost]))
            if self.has_audits and rng.random() < 0.7:
                yield 1400, (attempt_id, rng.choice([0.0, 1.0]))

    def tell(self, job, news):
        if isinstance(news, tuple):
            told, score = job.told[news[0]], news[1]
            if told.ending == "completed":
                is_new = job.run.record_verdict(told.step, score)
                self.test.assertEqual(is_new, told.verdict is None)
                told.verdict = score
        else:
            job.run.report(news, self.now)
            job.told[news.attempt_id].hear(news)

    def meddle(self, job):
        roll = self.rng.random()
        if roll < 0.08:
            job.saves.append(through_json(job.run.to_dict()))
            if roll < 0.04:  # the original is gone before its save is opened
                job.run = None
                self.seen["forgotten"] += self.pool.estimated > 0
            job.run = TaskRun.from_dict(self.router, job.saves[-1], **self.hooks)
        elif roll < 0.12 and job.saves:  # somebody opens an old save, and lets go of it
            TaskRun.from_dict(self.router, self.rng.choice(job.saves), **self.hooks)
            self.seen["copied"] += 1
        elif roll > 0.995:
            job.run.cancel()
            for cancel in job.run.advance(self.now):
                job.told[cancel.attempt_id].ending = "canceled"

    def taught(self):
        """By run and attempt, what stands once each revision has replaced what it names."""
        standing, shares = {}, {}
        for record in self.journal.records():
            if record["kind"] == "start":  # a bill for the rest of a step teaches of a whole one
                share = record["estimate"].get("remaining", 1)
                shares[record["run_id"], record["attempt_id"]] = share
            update = read_change(record) if record["kind"] == "evidence" else None
            for observation in update.lessons if update else ():
                key = update.run_id, update.attempt_id
                self.test.assertTrue(observation.is_revision or key not in standing)
                figures = standing.setdefault(key, {"score": None, "cost": None})
                for name in ("score", "cost"):
                    now, former = getattr(observation, name), getattr(observation, f"former_{name}")
                    if now is not None or former is not None:
                        self.test.assertEqual(former, figures[name])
                        figures[name] = now
                        self.seen[f"revised {name}"] += former is not None
                figures |= {"spent": observation.spent, "share": shares[key]}
        return standing

    def check_the_end(self):
        test, taught = self.test, self.taught()
        for job in self.jobs:
            test.assertIn(job.run.status, ("done", "blocked", "canceled"))
            self.seen[job.run.status] += 1
            spent = 0.0
            for attempt_id, told in job.told.items():
                figures = taught.pop((job.run.run_id, attempt_id), {})
                self.check_lesson(told, figures)
                spent += figures.get("spent") or 0.0
            test.assertAlmostEqual(job.run.spent.total, spent)
        test.assertEqual(taught, {})

        spends, found = [job.run.spent for job in self.jobs], report(self.journal, label="job")
        test.assertEqual((self.pool.reserved, found["tasks"]), (0, RUNS_EACH))
        for total in (self.pool.spent, found["spend"]):
            test.assertAlmostEqual(total, sum(spend.total for spend in spends))
        test.assertAlmostEqual(self.pool.estimated, sum(spend.estimated for spend in spends))
        for row in found["by"]["groups"]:
            self.check_row(self.jobs[int(row["value"])], row)
        learned = self.router.export_state()
        test.assertEqual(JournaledRouter(AGENTS, self.journal).export_state(), learned)
        SAGERouter(AGENTS).restore_state(through_json(learned))

    def check_row(self, job, row):
        test, spent = self.test, job.run.spent
        test.assertEqual(row[job.run.status], 1)
        test.assertAlmostEqual(row["spend"] or 0.0, spent.total)
        test.assertAlmostEqual(row["estimated"], spent.estimated)
        kept = [told for told in job.told.values() if told.ending == "completed"]
        # Once a judge has been audited, the report corrects its other scores too.
        scores = [told.verdict if self.has_audits else told.score for told in kept]
        if job.run.status == "done" and None not in scores:
            self.seen["scored", self.has_audits] += 1
            test.assertAlmostEqual(row["success"], fmean(scores))

    def check_lesson(self, told, figures):
        test, spent = self.test, figures.get("spent") or 0.0
        self.seen[told.ending] += 1
        self.seen["never billed"] += not told.is_final
        score = {"completed": told.latest_score, "work": told.score or 0.0}.get(told.ending)
        test.assertEqual(figures.get("score"), score)
        test.assertGreaterEqual(spent + 1e-9, self.billed(told))
        if told.is_final:
            test.assertAlmostEqual(spent, self.billed(told))
            if told.ending == "completed":
                test.assertAlmostEqual(figures["cost"].amount * figures["share"], told.cost)


class SeededNews(unittest.TestCase):
    def test_all_tallies_agree_and_each_attempt_has_taught_its_latest_figures(self):
        seen = Counter()
        for seed in range(WORLDS):
            with self.subTest(seed=seed), tempfile.TemporaryDirectory() as folder:
                with Journal(Path(folder, "journal.db")) as journal:
                    world = World(self, seed, journal).play()
                    world.check_the_end()
                seen += world.seen
        troubles = ["revised score", "revised cost", "never billed", "forgotten", "copied"]
        troubles += [("scored", True), ("scored", False)]
        for trouble in (*troubles, *CAUSES, "canceled", "blocked", "done"):
            self.assertGreater(seen[trouble], 0, trouble)
