"""Charts that Mermaid itself would misread or refuse."""

import re
import unittest

from sprix_sage import Agent, ExecutionState, Requirement, SAGERouter, Task

AGENTS = [Agent("a", {"x": 0.9}, 1, 1), Agent("b", {"y": 0.9}, 1, 1)]


def chart(steps, state=None):
    return SAGERouter(AGENTS).route_with_trace(Task("t", steps), state=state).to_mermaid()


def fan_in(count):
    first = [Requirement(f"s{n}", skill="x") for n in range(count)]
    return [*first, Requirement("last", skill="y", depends_on=[step.name for step in first])]


class Mermaid(unittest.TestCase):
    def test_a_name_is_neither_a_command_nor_markdown_and_reads_back_whole(self):
        for name in ("set direction LR", "direction  TB", "- item", "1. one", "www.a.org", "_a_"):
            (label,) = re.findall(r's0\["(.*)"\]', chart([Requirement(name, skill="x")]))
            self.assertNotRegex(label, r"direction\s|^-|\.\s|www\.|_")
            self.assertEqual(re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label), name)

    def test_a_plan_is_drawn_whole_up_to_500_edges_and_summarised_beyond(self):
        self.assertEqual(chart(fan_in(500)).count("-->"), 500)
        summary = chart(fan_in(501))
        self.assertRegex(summary, r'"a( \(owner\))?<br>501 steps"')
        self.assertRegex(summary, r'"b( \(owner\))?<br>1 step"')
        self.assertEqual(re.findall(r'-->\|"(.*)"\|', summary), ["501 inputs"])

    def test_a_summary_fits_however_many_agents_there_were_and_whatever_their_names(self):
        names = [f"s{n}" for n in range(60)]
        steps = [Requirement(name, skill="x", depends_on=names[:n]) for n, name in enumerate(names)]
        holders = {name: name + "!" * 5000 for name in names[:-1]}
        state = ExecutionState(completed_requirements=list(holders), active_assignments=holders)
        summary = chart(steps, state)
        self.assertIn("others<br>40 steps, 40 done", summary)
        self.assertLess(len(summary), 50_000)
        self.assertLess(summary.count("-->"), 500)

    def test_long_names_alone_bring_a_summary(self):
        steps = [Requirement(f"{n}{'!' * 2000}", skill="x") for n in range(10)]
        self.assertEqual(chart(steps), 'flowchart LR\n  a0["a (owner)<br>10 steps"]')
