"""The benchmarks stay independent of the router's workings, and of any installed package."""

import ast
import sys
import unittest
from importlib.util import resolve_name
from pathlib import Path

import sprix_a2a
import sprix_sage

BENCHMARKS = Path(__file__).resolve().parent.parent
PUBLIC = {f"{each.__name__}.{name}" for each in (sprix_sage, sprix_a2a) for name in each.__all__}
# What `sprix-sage backtest` and `report` run, so that the studies measure the same code.
SHARED = {f"sprix_sage.{name}." for name in ("history", "reports.pages", "reports.report")}
# What a caller tells the router. None of these scores a plan or learns.
INPUTS = {
    f"sprix_sage.{name}"
    for name in (
        "Agent",
        "ExecutionOutcome",
        "ExecutionState",
        "Mode",
        "Requirement",
        "StepProgress",
        "Task",
    )
}


def imports(source, package):
    """The full dotted name of everything that the source imports, at any depth."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def forbidden(source, package, own_package, library_names):
    return [
        name
        for name in imports(source, package)
        if name.partition(".")[0] not in sys.stdlib_module_names
        and not name.startswith(f"{own_package}.")
        and name not in library_names
        and not name.startswith(tuple(each for each in library_names if each.endswith(".")))
    ]


class ImportRuleTest(unittest.TestCase):
    def assert_imports_only(self, paths, own_package, library_names):
        self.assertTrue(paths)
        for path in paths:
            package = ".".join(path.parent.relative_to(BENCHMARKS.parent).parts)
            source = path.read_text(encoding="utf-8")
            with self.subTest(path.name):
                self.assertEqual(forbidden(source, package, own_package, library_names), [])

    def test_benchmarks_import_only_the_standard_library_and_public_names(self):
        paths = [path for path in BENCHMARKS.rglob("*.py") if path.parent.name != "tests"]
        self.assert_imports_only(paths, "benchmarks", PUBLIC | SHARED)

    def test_worlds_import_only_each_other_and_input_values(self):
        self.assert_imports_only(list(BENCHMARKS.glob("worlds/*.py")), "benchmarks.worlds", INPUTS)

    def test_real_results_are_scored_and_rivals_choose_without_the_router(self):
        paths = [BENCHMARKS.parent / "sprix_sage/history" / n for n in ("rules.py", "results.py")]
        self.assert_imports_only(paths, "sprix_sage.history.results", set())

    def test_the_rule_catches_each_way_in(self):
        for source in (
            "import sprix_sage",
            "import sprix_sage.learning.trust",
            "from sprix_sage import routing",
            "from sprix_sage import SAGERouter",
            "from sprix_sage.routing.utility import anything",
            "from ..players import routing",
            "def late():\n    import numpy",
        ):
            with self.subTest(source):
                found = forbidden(source, "benchmarks.worlds", "benchmarks.worlds", INPUTS)
                self.assertEqual(len(found), 1)
