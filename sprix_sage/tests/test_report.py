"""`sprix-sage report`: the accounts, the judge and the page."""

import json
import time
import unittest
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean, median
from unittest.mock import patch

from sprix_sage import (
    Agent,
    Completed,
    ExecutionOutcome,
    Failed,
    JournaledRouter,
    Observation,
    Progress,
    Requirement,
    RouterWeights,
    SAGERouter,
    Task,
    TaskRun,
)
from sprix_sage.reports.savings import totals
from sprix_sage.reports.savings.accounts import RunAccount
from sprix_sage.reports.savings.attempts import RecordedAttempt
from sprix_sage.reports.savings.judge import Audit

from .cases import one_step
from .stores import OnSQLite
from .test_command_line import HOSTILE, Page, command

COSTS = {"cheap": 1, "dear": 10}
DAY = 86_400


class Accounts(OnSQLite, unittest.TestCase):
    def setUp(self):
        super().setUp()
        self.log = self.journal()
        agents = [Agent(name, {"code": 0.8}, cost, 1000) for name, cost in COSTS.items()]
        self.routing = JournaledRouter(agents, self.log, weights=RouterWeights.in_money())

    def play(self, task_id, *scores, logged=True, **labels):
        """The cheap agent has the first score, and the dear one any second."""
        task = replace(one_step(), task_id=task_id, value=30, labels=labels)
        log = self.log.append if logged else None
        run = TaskRun(self.routing, task, accept_score=0.5, max_attempts=2, log=log)
        for turn, (agent_id, score) in enumerate(zip(COSTS, scores)):
            (start,) = run.advance(1000 * turn)
            self.assertEqual(start.agent_id, agent_id)
            run.report(Completed(start.attempt_id, score, COSTS[agent_id]), 1000 * (turn + 1))
        run.advance(1000 * len(scores))
        return run

    def report(self, *options):
        code, printed, complaint = command("report", self.where, "--json", *options)
        self.assertEqual(code, 0, complaint)
        return json.loads(printed)

    def assert_has(self, found, **expected):
        self.assertEqual({name: found[name] for name in expected}, expected)

    def test_every_try_is_paid_for_and_a_blocked_run_is_a_failure(self):
        self.play("easy", 1), self.play("hard", 0, 1), self.play("hopeless", 0, 0)
        self.play("under way"), self.play("withdrawn").cancel("no longer needed")
        found = self.report()
        self.assert_has(found, tasks=5, done=2, blocked=1, success=2 / 3, time_ms=1500, moves=2)
        self.assert_has(found, spend=25, estimated=2, waste=12)

    def test_evidence_alone_gives_the_same_accounts(self):
        self.play("easy", 1, logged=False), self.play("hard", 0, 1, logged=False)
        self.assert_has(self.report(), tasks=2, success=1, spend=12, moves=1, waste=1)

    def test_an_outcome_is_a_task_but_a_history_is_not(self):
        self.routing.observe(Observation("dear", "code", 1, cost=10, task_id="old"))
        decision = self.routing.route(one_step())
        self.routing.record_outcome(decision, ExecutionOutcome(0.75, actual_cost=2))
        self.assert_has(self.report(), tasks=1, done=1, success=0.75, spend=2)

    def test_a_late_verdict_scores_the_task_and_is_no_second_try(self):
        for logged in (True, False):
            self.play(f"logged: {logged}", None, logged=logged).record_verdict("code", 0.75)
        self.assert_has(self.report(), done=2, success=0.75, spend=2, waste=0)

    def test_a_later_verdict_replaces_the_judges_in_success_and_calibration(self):
        for logged in (True, False):
            self.play(f"logged: {logged}", 0, 1, logged=logged).record_verdict("code", 0.25)
        found = self.report()
        self.assert_has(found, tasks=2, spend=22, waste=2)
        self.assertEqual({row["outcome"] for row in found["calibration"]}, {0.25})
        self.assertEqual(sum(row["tasks"] for row in found["calibration"]), 2)
        self.assertEqual(found["success"], 0.25)

    def test_every_run_of_one_id_counts(self):
        for logged in (True, False):
            self.play("nightly", 1, logged=logged), self.play("nightly", 0, 1, logged=logged)
        self.assert_has(self.report(), tasks=4, done=4, spend=24, moves=2, waste=2)
        printed = command("explain", self.where, "nightly")[1]
        self.assertRegex(printed, r"3,000 ms  completed +code by dear \(nightly#2 of run 2\)")

    def test_the_accounts_agree_with_runs_whose_news_comes_late_twice_or_never(self):
        random, runs = Random(1), []
        steps = [Requirement("a", skill="code", weight=3), Requirement("b", skill="code")]
        for _ in range(40):
            task = Task(f"t{random.randrange(5)}", steps, value=30)
            run = TaskRun(self.routing, task, judge_cost=0.125, log=self.log.append)
            late = []
            for now in range(0, 10**6, 10**5):
                for start in run.advance(now):
                    name, cost = start.attempt_id, random.choice([0.25, 4])
                    run.report(Progress(name, 0.5, cost=random.choice([None, 0.125])), now + 1)
                    end = random.choice(
                        [Completed(name, 0.75), Completed(name, 0), Failed(name, "", cause="lost")]
                    )
                    run.report(replace(end, cost=random.choice([None, cost])), now + 2)
                    late += [replace(end, cost=cost)] * random.randrange(3)
            for event in random.sample(late, len(late)):
                run.report(event, 10**6)
            verdict = random.choice([0.75, 0, 1]) if run.status == "done" else None
            if verdict is not None:
                run.record_verdict("a", verdict)
                run.record_verdict("b", 0.75)
            runs.append((run, 0 if verdict is None else (3 * verdict + 0.75) / 4))
        found = self.report()
        self.assertEqual(found["tasks"], len(runs))
        self.assertAlmostEqual(found["success"], fmean(score for _, score in runs))
        self.assertAlmostEqual(found["spend"], sum(run.spent.total for run, _ in runs))
        self.assertAlmostEqual(found["estimated"], sum(run.spent.estimated for run, _ in runs))
        self.assertTrue(0 < found["estimated"] < found["spend"])

    def test_a_late_bill_replaces_the_estimate_even_if_it_is_lower(self):
        for log in (self.log.append, None):
            run = TaskRun(self.routing, one_step(), log=log)
            (start,) = run.advance(0)
            run.report(Completed(start.attempt_id, 1), 1)
            run.report(Completed(start.attempt_id, 1, cost=0.25), 2)
        self.assert_has(self.report(), tasks=2, spend=0.5, estimated=0, waste=0)

    def test_a_missing_bill_is_marked_as_an_estimate_and_no_price_is_not_zero(self):
        def finish(router, task_id):
            run = TaskRun(router, replace(one_step(), task_id=task_id), log=self.log.append)
            run.report(Completed(run.advance(0)[0].attempt_id, 1), 1)

        finish(JournaledRouter([Agent("new", ["code"])], self.log), "unpriced")
        self.assert_has(self.report(), spend=None, unpriced=1)
        finish(self.routing, "unbilled")
        found = self.report()
        self.assertTrue(found["spend"] == found["estimated"] > 0)

    def through_a_wrapper(self, router, records, **options):
        def log(record):
            records.append(record)
            self.log.append(record)

        run = TaskRun(router, replace(one_step(), value=30), accept_score=0.5, log=log, **options)
        for now_ms, score in enumerate((0.25, 1)):
            (start,) = run.advance(now_ms)
            run.report(Completed(start.attempt_id, score), now_ms)
            run.report(Completed(start.attempt_id, cost=2), now_ms)
        run.record_verdict("code", 0.75, audit=True)

    def test_records_that_are_only_appended_give_the_same_accounts_even_if_sent_again(self):
        plain, records = SAGERouter(self.routing.agents.values()), []
        self.through_a_wrapper(plain, records)
        for record in records[:-1]:
            if "attempt_id" in record and record["kind"] != "start":
                self.log.append(record)
        found = self.report()
        self.assert_has(found, tasks=1, success=0.75, spend=4, estimated=0, waste=2)
        self.assert_has(found["judge"], judged=1, audited=1)

    def test_a_wrapper_around_append_adds_no_row_and_no_charge_to_a_runs_own(self):
        pool = self.log.pool("acme", 100)
        self.through_a_wrapper(self.routing, [], pool=pool)
        self.assertEqual(self.sql("SELECT billed, pool FROM sprix_attempts"), [(2, "acme")] * 2)
        self.assertEqual((pool.spent, pool.reserved), (4, 0))
        self.assert_has(self.report(), tasks=1, success=0.75, spend=4)

    def test_a_run_with_no_log_has_its_estimates_and_its_open_attempts(self):
        self.play("under way", logged=False)
        self.assert_has(self.report(), tasks=1, open=1, spend=1, estimated=1)

    def test_work_that_failed_after_a_good_draft_scores_nothing_for_its_agent(self):
        run = self.play("t")
        run.report(Progress("t#1", 0.5, quality=0.9), 1), run.report(Failed("t#1", "no"), 2)
        self.assertEqual(self.report()["by_agent"][0]["success"], 0)

    def test_an_imported_score_is_the_unjudged_attempts_one_verdict(self):
        run, path = self.play("t", None), Path(self.where).with_name("scores.csv")
        path.write_text("task_id,skill,agent_id,score\nt,code,cheap,0.25\n")
        self.assertEqual(command("import", self.where, path)[0], 0)
        self.assertEqual(self.report()["success"], 0.25)
        self.assertFalse(run.record_verdict("code", 1))
        self.assertEqual(run.to_dict()["attempts"][0]["late_verdict"], 0.25)

    def test_the_callers_own_records_are_not_counted(self):
        self.log.append({"kind": "done", "task_id": "mine", "spent": "lots"})
        odd = {"run_id": 1, "attempt_id": f"#{10**30}", "spent": 1, "requirement": None}
        self.log.append({"kind": "note", "task_id": "mine", **odd})
        self.log.append({"kind": "deployed", "task_id": "mine", "at_ms": 5})
        self.assert_has(self.report(), tasks=0, spend=None)

    def test_a_period_and_a_label_split_the_tasks(self):
        with patch("time.time", return_value=time.time() - 10 * DAY):
            self.play("old", 1, tenant="acme")
        self.play("new", 1, tenant="acme"), self.play("nobody's", 0, 1)
        found = self.report("--since", "7d", "--by", "tenant")
        groups = [(row["value"], row["tasks"], row["spend"]) for row in found["by"]["groups"]]
        self.assertEqual(groups, [(None, 1, 11), ("acme", 1, 1)])
        days = [row["spend"] for row in self.report("--since", "2000-01-01")["over_time"]]
        self.assertEqual((days[0], sum(filter(None, days))), (1, 13))
        self.assertIn("they have tenant", command("report", self.where, "--by", "team")[2])
        self.assertIn("such as 30min", command("report", self.where, "--since", "1m")[2])

    def test_each_agent_has_its_spend_waste_and_success(self):
        for logged in (True, False):
            self.play("easy", 1, logged=logged), self.play("hard", 0.25, 1, logged=logged)
        dear, cheap = self.report("--by", "agent")["by"]["groups"]
        self.assert_has(dear, value="dear", tasks=2, spend=20, waste=0, success=1, moves=0)
        self.assert_has(cheap, value="cheap", tasks=4, spend=4, waste=2, success=0.625, moves=2)
        self.play("labelled", 1, agent="007")
        groups = self.report("--by", "agent")["by"]["groups"]
        self.assertEqual([row["value"] for row in groups], [None, "007"])

    def test_a_lenient_judge_is_corrected_by_the_later_verdicts(self):
        for n in range(24):
            run = self.play(f"t{n}", 1, tenant="acme")
            if n < 8:
                run.record_verdict("code", n % 4 > 0, audit=True)
        found = self.report("--by", "tenant")
        self.assert_has(found["judge"], judged=24, audited=8, overturned=2, uncorrected=22 / 24)
        for each in (found, *found["by"]["groups"], *found["by_agent"]):
            self.assertAlmostEqual(each["success"], 0.75)
        self.assertRegex(command("report", self.where)[1], r"success is 75.0% \(\d.*% to \d.*%\)")

    def test_late_news_of_an_old_task_does_not_bring_it_into_the_period(self):
        with patch("time.time", return_value=time.time() - 10 * DAY):
            old = [self.play(f"old {logged}", 1, logged=logged) for logged in (True, False)]
        self.play("new", 1)
        for run in old:
            run.record_verdict("code", 0)
            run.report(Completed(f"{run.task.task_id}#1", cost=2), 5000)
        self.assert_has(self.report("--since", "7d"), tasks=1, success=1, spend=1)
        self.assert_has(self.report(), tasks=3, spend=5)

    def test_feedback_counts_for_its_own_step_alone(self):
        runs = [self.play(f"t{n}", 1, logged=n % 2, tenant="acme") for n in range(20)]
        for n, run in enumerate(runs[:8]):
            run.record_verdict("code", n >= 4)
        found = self.report("--by", "tenant")
        self.assert_has(found["judge"], audited=0, feedback=8, disputed=4, corrected=None)
        groups = found, *found["by"]["groups"], *found["by_agent"]
        self.assertEqual([each["success"] for each in groups], [0.8] * 3)

    def test_audits_that_all_agree_with_the_judge_give_a_range_too(self):
        for n in range(20):
            run = self.play(f"t{n}", 1)
            if n < 5:
                run.record_verdict("code", 1, audit=True)
        corrected = self.report()["judge"]["corrected"]
        self.assertTrue(0.5 < corrected["low"] < corrected["estimate"] == 1, corrected)

    def test_the_saving_is_against_one_try_at_the_same_tasks(self):
        self.routing.observe([Observation("dear", "code", 1, cost=10)] * 30)
        self.routing.observe([Observation("cheap", "code", 1, cost=1)] * 30)
        for n in range(10):
            self.play(f"t{n}", *((1,) if n else (0, 1)))
        compared = self.report("--baseline", "dear")["baseline"]
        self.assert_has(compared, agent_id="dear", tasks=10, routed={"score": 1, "spend": 2})
        self.assertAlmostEqual(compared["saved"]["estimate"], 80, delta=3)
        self.assertIn("Routing saved about", command("report", self.where, "--baseline", "dear")[1])
        self.assertIn("Routing cost about", command("report", self.where, "--baseline", "cheap")[1])

    def test_a_difference_in_success_must_pass_the_doubt_about_the_judge_too(self):
        self.routing.observe([Observation("cheap", "code", 1, cost=1)] * 300)
        self.routing.observe([Observation("dear", "code", 1, cost=10)] * 300)
        runs = [self.play(f"t{n}", 0.875) for n in range(20)]
        for audited, words in ((runs[:2], "No difference in success"), (runs[2:], "points lower")):
            for run in audited:
                run.record_verdict("code", 0.875, audit=True)
            self.assertIn(words, command("report", self.where, "--baseline", "dear")[1])

    def test_no_figure_is_given_without_evidence(self):
        self.play("hard", 0, 1)
        for agent_id, cause in (("dear", "too few tries"), ("daer", "have: cheap, dear")):
            compared = self.report("--baseline", agent_id)["baseline"]
            self.assert_has(compared, score=None, spend=None, saved=None)
            self.assertIn(cause, compared["caveats"][0])

    def test_the_page_has_its_sections_with_or_without_tasks_and_ids_stay_text(self):
        path = Path(self.where).with_name("page.html")
        self.assertEqual(command("report", self.where, "--html", path, "--baseline", "dear")[0], 0)
        self.play("t", 1, **{HOSTILE: HOSTILE})
        self.routing.upsert_agent(Agent(HOSTILE, [HOSTILE]))
        self.routing.observe(Observation(HOSTILE, HOSTILE, 1))
        options = "--html", path, "--by", HOSTILE, "--baseline", HOSTILE
        self.assertTrue(command("report", self.where, *options)[1].replace("\n", "").isprintable())
        page = Page(path)
        self.assertFalse(page.tags & {"script", "link", "img", "a"})
        self.assertNotIn("evil", str(page.attributes))
        self.assertRegex("".join(page.text), "(?s)Savings.*over time.*good at what.*forecasts")


class Sums(unittest.TestCase):
    def test_the_range_of_the_judges_correction_holds_the_truth_nine_times_in_ten(self):
        """The judge errs more with the weak agent, whose work is checked less often."""
        covered = 0
        for seed in range(200):
            random, audit, truth = Random(seed), Audit(), 0.0
            for agent_id, good, checked in [("weak", 0.7, 0.15), ("strong", 0.95, 0.3)] * 200:
                verdict = float(random.random() < good)
                later = verdict if random.random() < checked else None
                audit.add(
                    RecordedAttempt(
                        "s", agent_id, first_score=1.0, later_score=later, is_audit=True
                    ),
                    1.0,
                )
                truth += (verdict - 1.0) * (later is None)
            covered += abs(audit.correction(audit) - truth) <= audit.margin()
        self.assertTrue(165 <= covered <= 195, covered)

    def test_many_times_keep_their_median_in_bounded_memory(self):
        random, sums = Random(0), totals.OverTime()
        times = [random.randrange(10**9) for _ in range(1000)]
        with patch.object(totals, "_MOST_TIMES", 50):
            for written_ms in times:
                account = RunAccount(0, written_ms)
                account.add_log({"kind": "done", "spent": 1})
                sums.add(account)
            whole = sums.whole().figures(Audit())
        self.assertAlmostEqual(whole["time_ms"] / median(times), 1, delta=0.005)
        for row in sums.figures(Audit()):
            self.assertEqual(row["tasks"], sum(row["from_ms"] <= t < row["to_ms"] for t in times))
