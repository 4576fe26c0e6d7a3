"""`sprix-sage backtest` and `sprix-sage import`."""

import json
import tempfile
import unittest
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from random import Random
from unittest.mock import patch
from xml.etree import ElementTree

from sprix_sage import Agent, Completed, JournaledRouter, Observation, SAGERouter, TaskRun
from sprix_sage.history import overlap, rules
from sprix_sage.history.importing import Importer
from sprix_sage.history.results import Case, TryResult
from sprix_sage.reports import progress
from sprix_sage.reports.pages.frontier import FrontierChart

from .cases import one_step
from .stores import OnPostgres, OnSQLite
from .test_command_line import Page, command

SAMPLE = Path(__file__).parents[2] / "examples" / "made_up_runs.csv"


class Results:
    def write(self, rows, header="task_id,skill,agent_id,score,cost"):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        path = Path(folder.name, "runs.csv")
        path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]), "utf-8")
        return path


def fleet(tasks, skill="sql"):
    """The cheap agent fails every fourth task, and the dear one none."""
    for n in range(tasks):
        yield f"t{n}", skill, "cheap", int(n % 4 > 0), 1
        yield f"t{n}", skill, "dear", 1, 10


class Backtest(Results, unittest.TestCase):
    def backtest(self, rows, *options):
        code, printed, complaint = command("backtest", self.write(rows), "--json", *options)
        self.assertEqual(code, 0, complaint)
        return json.loads(printed)

    def test_a_second_try_lets_the_cheap_agent_go_first(self):
        found = self.backtest(fleet(40))
        cheap, dear = found["agents"]["cheap"], found["agents"]["dear"]
        self.assertEqual((found["value"], dear["solved"], dear["spend"]), (100, 1, 10))
        self.assertAlmostEqual(dear["net_value"], 0.9)
        self.assertEqual(found["best_lists"], {"sql": ["cheap", "dear"]})
        for name in ("Router", "Best for each skill, in hindsight"):
            self.assertEqual(found["policies"][name]["solved"], 1)
            self.assertAlmostEqual(found["policies"][name]["spend"], 1 + 10 * (1 - cheap["solved"]))

    def test_nobody_gets_more_tries_than_are_allowed_or_than_there_are_agents(self):
        rows = [(f"t{n}", "sql", agent, 0, 1) for n in range(12) for agent in "abc"]
        for tries in (1, 3, 9):
            policies = self.backtest(rows, "--tries", tries)["policies"]
            self.assertEqual(max(figures["spend"] for figures in policies.values()), min(tries, 3))

    def test_the_users_own_lists_are_rivals_and_a_tie_is_said_plainly(self):
        path = self.write(fleet(40))
        printed = command("backtest", path, "--rule", "cheap, dear", "--rule", "dear")[1]
        self.assertIn("Your list cheap, dear does as well as the router", printed)
        self.assertIn("The router beats your list dear", printed)
        self.assertIn("A list fitted on the known tasks does as well as the router", printed)
        found = self.backtest(fleet(40), "--rule", "dear,cheap")
        self.assertEqual(found["policies"]["dear,cheap"], found["agents"]["dear"])
        for options, cause in (
            (["--rule", "cheap,daer"], "names 'daer', but the file has cheap, dear"),
            (["--rule", "cheap,dear", "--tries", 1], "needs --tries 2"),
            (["--rule", "cheap,cheap"], "each once"),
            (["--tries", 0], "a whole number from 1"),
            (["--column", "model"], "NAME=HEADING"),
            (["--encoding", "hex"], "a text encoding"),
        ):
            self.assertIn(cause, command("backtest", path, *options)[2])

    def test_the_best_list_is_that_of_an_exhaustive_search(self):
        for seed in range(20):
            random, setting = Random(seed), rules.Setting(10, 1 + seed % 4)
            prices = {agent: 3 * random.random() for agent in "abcde"}
            cases = [
                Case(f"t{n}", "sql", {a: TryResult(random.random(), p) for a, p in prices.items()})
                for n in range(30)
            ]
            lists = [each for n in range(setting.tries) for each in permutations(prices, n + 1)]
            worth = {each: rules.play(rules.in_turn(each), cases, 10).net_value for each in lists}
            self.assertAlmostEqual(worth[rules.best_list(cases, setting)], max(worth.values()))

    def test_every_trial_counts_in_any_order(self):
        rows = [
            (f"t{n}", "sql", agent, int(trial < passes), 1)
            for n in range(12)
            for agent, passes in (("a", 1), ("b", 3))
            for trial in range(4)
        ]
        found = self.backtest(rows)
        self.assertEqual((found["tasks"], found["rows"]["replayed"]), (12, 96))
        self.assertEqual([each["solved"] for each in found["agents"].values()], [0.75, 0.25])
        self.assertEqual(self.backtest(rows[::-1]), found)
        with patch.object(overlap, "MOST_PLAYS", 36):
            self.assertEqual(self.backtest(rows)["rows"]["unsampled"], 24)

    def test_scores_with_no_costs_are_replayed_and_costs_with_no_scores_are_shown(self):
        found = self.backtest([(*row[:4], "") for row in fleet(20)])
        self.assertEqual(found["policies"]["Router"], {"solved": 1, "spend": None, "net_value": 1})
        path = self.write([(row[2], row[4]) for row in fleet(20)], "agent_id,cost")
        self.assertRegex(command("backtest", path)[1], r"(?s)dear +20 +20 +- +10.*40 lack a score")

    def test_neither_the_order_of_rows_nor_the_currency_changes_it(self):
        rows = list(fleet(20))
        cents = [(*row[:4], 100 * row[4]) for row in Random(0).sample(rows, len(rows))]
        for one, other in zip(*(self.backtest(r)["policies"].values() for r in (rows, cents))):
            self.assertAlmostEqual(one["net_value"], other["net_value"])

    def test_it_names_what_it_leaves_out(self):
        rare = [("t1", "sql", "rare", 1, 1), ("extra", "sql", "dear", 1, 10)]
        found = self.backtest([*fleet(20), *rare, ("p", "prose", "poet", 1, 1)])
        self.assertEqual((found["tasks"], found["replayed"]), (22, 20))
        self.assertEqual((found["rows"]["replayed"], found["rows"]["unshared"]), (40, 3))
        self.assertRegex(
            " ".join(found["caveats"]), "prose is not replayed.*anything of rare.*1 of 21 tasks"
        )

    def test_failures_that_have_no_cost_still_count_against_their_agent(self):
        rows = [(*row[:4], row[4] if row[3] else "") for row in fleet(40)]
        found = self.backtest([*rows, *((f"t{n}", "sql", "local", 1, "") for n in range(40))])
        self.assertEqual(found["agents"], self.backtest(fleet(40))["agents"])
        self.assertEqual((found["rows"]["replayed"], found["rows"]["incomplete"]), (80, 40))
        self.assertRegex(" ".join(found["caveats"]), "10 rows .* mean cost.* local.* write 0")

    def test_specialists_are_compared_within_their_skill(self):
        poets = [(f"p{n}", "prose", agent, 1, 1) for n in range(12) for agent in ("ann", "dear")]
        found = self.backtest([*fleet(12), *poets])
        self.assertEqual((found["replayed"], list(found["agents"])), (24, ["dear"]))

    def test_tasks_shared_only_by_escalation_support_no_conclusion(self):
        escalated = [row for row in fleet(80) if row[2] == "cheap" or int(row[0][1:]) % 4 == 0]
        code, printed, _ = command("backtest", self.write(escalated))
        self.assertEqual(code, 0)
        self.assertRegex(printed, "not a fair sample, since cheap scores 0% on them and 75% on all")
        self.assertIn("Nothing can be concluded", printed)

    def test_a_long_history_is_sampled_but_wholly_counted(self):
        with patch.object(overlap, "MOST_TASKS", 15):
            found = self.backtest(fleet(100))
        self.assertEqual((found["replayed"], found["recorded"][0]["tasks"]), (15, 100))
        self.assertEqual((found["rows"]["replayed"], found["rows"]["unsampled"]), (30, 170))

    def test_the_chart_has_every_point_and_names_stay_text(self):
        path = self.write([(*row[:2], f"<{row[2]}&>", *row[3:]) for row in fleet(12)])
        chart = path.with_name("chart.svg")
        self.assertEqual(command("backtest", path, "--chart", chart)[0], 0)
        words = "\n".join(ElementTree.parse(chart).getroot().itertext())
        for shown in ("<dear&>: 100.0% for 10", "V = 300: 100.0%", "on the known tasks: "):
            self.assertIn(shown, words)
        self.assertIn("would overwrite the results", command("backtest", path, "--chart", path)[2])

    def test_the_page_opens_with_the_answer_and_names_stay_text(self):
        path = self.write([(*row[:2], f"<a>{row[2]}", *row[3:]) for row in fleet(12)])
        self.assertEqual(command("backtest", path, "--html", path.with_name("b.html"))[0], 0)
        page = Page(path.with_name("b.html"))
        self.assertEqual(page.tags & {"svg", "a"}, {"svg"})
        self.assertRegex("".join(page.text), "(?s)Routing solves.*<a>dear.*against spend.*A replay")

    def test_a_text_that_tells_who_passes_shows_a_gain(self):
        texts = "file the tax return", "unlock my account now"
        rows = [
            (n, "x", agent, int(n % 2 == turn), 1, texts[n % 2])
            for n in range(100)
            for turn, agent in enumerate("ab")
        ]
        path = self.write(rows, "task_id,skill,agent_id,score,cost,text")
        self.assertIn("Reading the text pays here", command("backtest", path)[1])

    def test_a_text_column_adds_a_router_that_does_not_read_it(self):
        rows = [(*row, "Sum the ledger.") for row in fleet(12)]
        path = self.write(rows, "task_id,skill,agent_id,score,cost,text")
        self.assertIn("Reading the text shows no gain", command("backtest", path)[1])
        self.assertNotIn("text", command("backtest", path, "--column", "text=")[1].split("used")[0])

    def test_long_names_that_begin_alike_can_be_told_apart_on_the_chart(self):
        agents = {f"https://agents.example.com/fleet/{n}": (n / 4, n) for n in (1, 2)}
        chart = ElementTree.fromstring(FrontierChart("", "", {"V = 1": (1, 1)}, {}, agents).draw())
        labels = {each.text for each in chart.iterfind(".//{*}text")}
        self.assertEqual(sum("/fleet/" in (label or "") for label in labels), 2)

    def test_the_sample_says_that_it_is_made_up_and_shows_a_saving(self):
        self.assertIn("Made-up", SAMPLE.read_text("utf-8").splitlines()[0])
        found = json.loads(command("backtest", SAMPLE, "--json")[1])
        self.assertLess(found["policies"]["Router"]["spend"], found["agents"]["premium"]["spend"])


class Import(Results):
    def imported(self, path, *options):
        code, printed, complaint = command("import", self.where, path, "--json", *options)
        self.assertEqual(code, 0, complaint)
        return json.loads(printed)

    def lessons(self):
        return [
            observation for r in self.journal().records() for observation in r.get("lessons", ())
        ]

    def test_each_row_teaches_once_however_the_file_grows_or_is_saved(self):
        self.assertEqual(self.imported(self.write(fleet(10)))["imported"], 20)
        again = [(*row[:4], row[4] + 0.001) for row in reversed(list(fleet(12)))]
        found = self.imported(self.write([*again, ("t0", "sql", "cheap", 1, 1)]))
        self.assertEqual((found["imported"], found["known"], len(self.lessons())), (5, 20, 25))

    def test_it_teaches_what_observe_does_and_an_agent_need_not_be_in_the_roster(self):
        self.imported(self.write(fleet(20)))
        roster = [Agent("cheap", ["sql"]), Agent("dear", ["sql"])]
        direct, taught = SAGERouter(roster), JournaledRouter(roster[:1], self.journal())
        for task_id, skill, agent_id, score, cost in fleet(20):
            direct.observe(Observation(agent_id, skill, score, cost=cost, task_id=task_id))
        taught.upsert_agent(roster[1])
        for name in ("cheap", "dear"):
            self.assertAlmostEqual(taught.trust(name).mean, direct.trust(name).mean, delta=0.01)

    def test_figures_that_are_filled_in_later_are_each_learned_once(self):
        stages = [("", "", 5), (1, "", 5), (1, "", 5), (1, 2, 5), (0, 3, 6)]
        header = "task_id,skill,agent_id,score,cost,latency_ms"
        counts = [self.imported(self.write([("t", "sql", "a", *s)], header)) for s in stages]
        self.assertEqual([found["imported"] for found in counts], [1, 1, 0, 1, 0])
        taught = [[bool(e.get(n)) for n in ("score", "cost", "latency")] for e in self.lessons()]
        self.assertEqual(taught, [[0, 0, 1], [1, 0, 0], [0, 1, 0]])

    def test_a_task_that_the_journal_ran_teaches_only_a_score_that_it_lacked(self):
        journal = self.journal()
        router, runs = JournaledRouter([Agent("a", ["code"], 1, 1)], journal), []
        for task_id, score in (("judged", 1), ("unjudged", None)):
            runs.append(TaskRun(router, replace(one_step(), task_id=task_id), log=journal.append))
            runs[-1].report(Completed(runs[-1].advance(0)[0].attempt_id, score, cost=1), 1)
        path = self.write([(t, "code", "a", 0.5, 1) for t in ("judged", "unjudged", "new")])
        self.assertEqual([self.imported(path)["imported"] for _ in "12"], [2, 0])
        runs[-1].record_verdict("code", 0.5)
        scores = [each["score"] for each in self.lessons() if each.get("score") is not None]
        self.assertEqual(scores, [1, 0.5, 0.5])
        found = json.loads(command("report", self.where, "--json")[1])
        self.assertEqual((found["tasks"], found["success"], found["spend"]), (2, 0.75, 2))

    def test_with_no_task_id_each_row_is_a_task_that_is_known_by_its_cells(self):
        first = [("a", 1, "hi")] * 3 + [("a", 0, "hi")]
        for rows, new in ((first, 4), (first[::-1], 0), ([*first, *first[:1], ("a", 1, "ho")], 2)):
            path = self.write(rows, "agent_id,score,prompt")
            self.assertEqual(self.imported(path, "--skill", "sql")["imported"], new)
        self.assertEqual(len({each["task_id"] for each in self.lessons()}), 6)
        self.assertIn("--skill NAME", command("import", self.where, path)[2])

    def test_advice_to_name_a_column_warns_where_a_second_import_would_go_wrong(self):
        for header, warning in (
            ("trace", "For task_id or timestamp"),
            ("task_id", "For timestamp"),
        ):
            path = self.write([("t", "sql", "a", 1, "x")], f"{header},skill,agent_id,score,when")
            self.assertIn(warning, command("import", self.where, path)[1])
        path = self.write([("sql", "a", 1, 2, "2026-01-01")], "skill,agent_id,score,paid,timestamp")
        self.assertIn("For task_id or cost, use", command("import", self.where, path)[1])
        self.assertIn("imported or observed are no tasks", command("report", self.where)[1])

    def test_a_file_is_not_learned_again_under_other_names(self):
        rows = [(f"t{n}", "sql", "a", 1, 0.5, f"2026-01-0{n}") for n in range(1, 5)]
        header, named = "trace,skill,agent_id,score,paid,when", ["--column", "task_id=trace"]
        timed = ["--column", "timestamp=when"]
        changes = [([], named), (named, []), ([], timed), (timed, [*timed, "--column=cost=paid"])]
        for n, (first, second) in enumerate(changes):
            with self.subTest(first=first, second=second):
                columns = f"{header},note{n}"  # so that each is a new kind of file
                own = [(f"{row[0]}-{n}", *row[1:], "") for row in rows]
                self.imported(self.write(own[:3], columns), *first)
                before = self.lessons()
                for later in (own, own[::-1], [own[3], own[1]]):
                    path = self.write(later, columns)
                    self.assertIn("a row twice", command("import", self.where, path, *second)[2])
                self.assertEqual(self.lessons(), before)
                self.assertEqual(self.imported(path, *first)["imported"], 1)

    def test_a_trial_that_is_filled_in_later_is_the_one_that_is_learned(self):
        for first in ("", 0):
            self.imported(self.write([("t", "sql", "a", first, ""), ("t", "sql", "a", 1, "")]))
        self.assertEqual([observation["score"] for observation in self.lessons()], [1, 0])

    def test_a_blank_trial_takes_no_turn_that_an_earlier_release_gave_to_the_next(self):
        key = json.dumps(["import", "t", "sql", "a", 1])
        router = JournaledRouter([Agent("a", ["sql"])], self.journal())
        router.observe(Observation("a", "sql", 1, cost=1, task_id="t"), key=key)
        path = self.write([("t", "sql", "a", "", ""), ("t", "sql", "a", 1, 1)])
        self.assertEqual(self.imported(path)["imported"], 0)

    def test_rows_with_no_task_id_are_known_however_their_cells_are_saved_again(self):
        names = "skill,agent_id,score,cost,made"
        once = self.write([("sql", "a", "true", "0.50", "2026-01-02T03:04:05Z")], names)
        again = self.write([("sql", "a", "TRUE", ".5", "2026-01-02 03:04:05+00:00")], names.title())
        self.assertEqual([self.imported(path)["imported"] for path in (once, again)], [1, 0])

    def test_it_says_when_the_times_give_no_order(self):
        rows = [(*row, "2026-01-02") for row in fleet(2)]
        path = self.write(rows, "task_id,skill,agent_id,score,cost,timestamp")
        self.assertIn("All rows have one timestamp", command("import", self.where, path)[1])

    def test_a_password_is_neither_shown_nor_made_a_file_name_wherever_it_is_given(self):
        path, url = self.write(fleet(2)), "postgresql://me:hunter2@[bad"
        for arguments in (
            ("backtest", url),
            ("report", "host=", "password=hunter2"),
            (url, "report"),
            ("import", "me:hunter2@here", path),
            ("import", "Server=here;Pwd=hunter2", path),
            ("import", '{"password": "hunter2"}', path),
        ):
            code, printed, complaint = command(*arguments)
            self.assertEqual((code, list(Path().glob("*hunter2*"))), (2, []))
            self.assertNotIn("hunter2", printed + complaint)
        self.assertEqual(command("import", path.with_name("team:build@2.db"), path)[0], 0)

    def test_options_that_leave_each_row_its_name_may_change(self):
        rows = [("t", "sql", "a", "b", 1, 0.5)]
        path = self.write(rows, "task_id,skill,agent_id,rival,score,paid")
        for options in ([], ["--column=cost=paid"], ["--column=agent_id=rival"]):
            self.assertEqual(self.imported(path, *options)["imported"], 1)

    def test_rows_that_another_import_adds_meanwhile_are_learned_once(self):
        bundles, others = Importer.bundles, [self.write(fleet(3))]

        def overtaken(importer, tasks):
            yield from bundles(importer, tasks)
            if others:
                self.imported(others.pop())

        with patch.object(Importer, "bundles", overtaken):
            found = self.imported(self.write(fleet(5)))
        self.assertEqual((found["imported"], found["known"], len(self.lessons())), (4, 6, 10))

    def test_a_row_that_an_earlier_release_imported_is_known_and_can_be_filled_in(self):
        key = json.dumps(["import", "t", "sql", "a", 1])
        router = JournaledRouter([Agent("a", ["sql"])], self.journal())
        router.observe(Observation("a", "sql", None, cost=1, task_id="t"), key=key)
        paths = [self.write([("t", "sql", "a", score, 1)]) for score in ("", 1, 1)]
        self.assertEqual([self.imported(path)["imported"] for path in paths], [0, 1, 0])

    def test_a_bad_last_row_imports_nothing(self):
        self.router()
        code, _, complaint = command("import", self.where, self.write([*fleet(5), "tsa1x"]))
        self.assertEqual((code, self.lessons()), (2, []))
        self.assertIn("line 12: cost is 'x'", complaint)


class ImportToPostgres(Import, OnPostgres, unittest.TestCase):
    pass


class ImportToSQLite(Import, OnSQLite, unittest.TestCase):
    def test_swapped_arguments_are_named_as_the_mistake(self):
        self.router()
        code, _, complaint = command("import", self.write(fleet(5)), self.where)
        self.assertEqual(code, 2)
        self.assertIn("the journal comes first", complaint)

    def test_a_tasks_rows_are_taught_together_with_their_size_and_tags(self):
        rows = [(t, "ocr", a, 1, 1, 200, "scan", "x") for a in "ab" for t in ("t2", "t1")]
        rows.append(("t3", "ocr", "a", "", "", "", "", ""))
        found = self.imported(self.write(rows, "task_id,skill,agent_id,score,cost,size,tags,note"))
        self.assertEqual((found["empty"], found["ignored_columns"]), (1, ["note"]))
        taught = [(e["task_id"], e["agent_id"], e["size"], e["tags"]) for e in self.lessons()]
        self.assertEqual(taught, [(t, a, 200, ["scan"]) for t in ("t2", "t1") for a in "ab"])

    def test_a_text_is_learned_as_observe_would_and_none_of_its_words_is_stored(self):
        text = "Reconcile the zebrafish ledger. " * 100
        rows = [("t", "sql", "a", 1, text), ("t", "sql", "b", 0, "")]
        self.imported(self.write(rows, "task_id,skill,agent_id,score,text"))
        words = Observation("a", "sql", 1, text=text).words
        self.assertEqual([each["words"] for each in self.lessons()], [words, words])
        self.assertNotIn("zebrafish", json.dumps(self.journal().records()))

    def test_a_long_import_leaves_workers_as_its_evidence_would(self):
        random, roster = Random(0), [Agent(name, ["sql"]) for name in "ab"]
        rows = [(f"t{n // 4}", "sql", "ab"[n % 2], n % 3 / 2, random.random()) for n in range(2400)]
        early = JournaledRouter(roster, self.journal())
        self.imported(self.write(rows))
        early.sync()
        self.sql("DELETE FROM sprix_snapshots WHERE position > 0")
        late = JournaledRouter(roster, self.journal())
        self.assertEqual(early.export_state(), late.export_state())

    def test_a_bad_file_creates_no_journal(self):
        self.assertEqual(command("import", self.where, self.write([]))[0], 2)
        self.assertFalse(Path(self.where).exists())

    def test_a_long_job_shows_its_progress(self):
        with patch.object(progress, "_LOG_SECONDS", 0):
            complaint = command("import", self.where, self.write(fleet(3)))[2]
        self.assertRegex(complaint, "(?s)Rows read: 5.*Tasks learned: 2.*Rows stored")
