"""The borders between the library's parts, read from its source. Each rule is shown to bite."""

import ast
import sys
import unittest
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import sprix_sage
from sprix_sage import TaskRun

ROOT = Path(__file__).parents[2]
PACKAGES = "sprix_sage", "sprix_a2a"
# A part may import itself and those before it.
LAYERS = ["model", "learning", "routing", "limits", "core", "router", "running", "journal"]
LAYERS += ["history", "reports", "__init__", "cli", "__main__"]
# The modules that say how to build and check a value, and define none of the router's own.
VALUE_HELPERS = {
    "checks",
    "errors",
    "fields",
    "frozen",
    "graph",
    "media",
    "secrets",
    "stored",
    "text",
    "unchanging",
    "value",
}
NAMED_TUPLE_METHODS = {"_asdict", "_field_defaults", "_fields", "_make", "_replace"}
# `Value` reads these from its subclasses, in whatever file they are.
VALUE_HOOKS = {"_named_by", "_reconcile"}
# The command line opens a PostgreSQL URL for its user, and only then imports the driver.
COMMAND_LINE_DRIVER = "sprix_sage.cli.journal_options", "psycopg"


def library():
    """Each module's syntax tree, by its dotted name. A package is its `__init__`."""
    paths = [path.relative_to(ROOT) for name in PACKAGES for path in (ROOT / name).rglob("*.py")]
    return {
        ".".join(path.with_suffix("").parts): ast.parse((ROOT / path).read_bytes())
        for path in sorted(paths)
        if "tests" not in path.parts
    }


def imports(modules):
    """(importer, module, name or None), also from inside functions and type-checking blocks."""

    def spelled(module):
        return f"{module}.__init__" if f"{module}.__init__" in modules else module

    for importer, tree in modules.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                yield from ((importer, spelled(alias.name), None) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                source = resolve_name(relative, importer.rpartition(".")[0])
                for alias in node.names:
                    if (inner := spelled(f"{source}.{alias.name}")) in modules:
                        yield importer, inner, None
                    else:
                        yield importer, spelled(source), alias.name


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def is_self(node):
    return isinstance(node, ast.Name) and node.id in ("self", "cls")


def names_defined(tree):
    for node in ast.walk(tree):
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            if isinstance(node, ast.Name):
                yield node.id
            elif isinstance(node, ast.Attribute) and is_self(node.value):
                yield node.attr


def attributes(tree):
    """(object, name), whether written with a dot or for `getattr` and its kin."""
    for node in ast.walk(tree):
        match node:
            case ast.Attribute(owner, name):
                yield owner, name
            case ast.Call(
                ast.Name("getattr" | "setattr" | "hasattr"), [owner, ast.Constant(str(name)), *_]
            ):
                yield owner, name


def borrowed_private_names(modules):
    for importer, module, name in imports(modules):
        if any(map(is_private, [*module.split("."), name or ""])):
            yield importer, name or module
    for module, tree in modules.items():
        allowed = {*names_defined(tree), *NAMED_TUPLE_METHODS, *VALUE_HOOKS}
        for _, name in attributes(tree):
            if is_private(name) and name not in allowed:
                yield module, name


def backward_imports(modules):
    def height(module):
        package, part, *_ = module.split(".")
        return LAYERS.index(part) if package == "sprix_sage" else len(LAYERS)

    for importer, module, _ in imports(modules):
        if module in modules and height(module) > height(importer):
            yield importer, module


def circles(modules):
    sorter = TopologicalSorter()
    for importer, module, _ in imports(modules):
        sorter.add(importer, module)
    try:
        sorter.prepare()
    except CycleError as error:
        yield from sorted(set(error.args[1]))


def reaches_into_the_core(modules):
    helpers = {f"sprix_sage.model.{name}" for name in VALUE_HELPERS}
    for importer, module, name in imports(modules):
        if importer.startswith("sprix_a2a") and module.startswith("sprix_sage"):
            is_public = module == "sprix_sage.__init__" and name in sprix_sage.__all__
            if not is_public and module not in helpers:
                yield importer, module, name


def privileges_of_drive(modules):
    """What `drive` asks of a run that a user's own driver could not."""
    for module in (f"sprix_sage.running.{name}" for name in ("driver", "attempt_tasks", "source")):
        for owner, name in attributes(modules[module]):
            is_run = ast.unparse(owner).rpartition(".")[2] in ("run", "_run")
            if is_run and (name.startswith("_") or not hasattr(TaskRun, name)):
                yield module, name


def third_party_imports(modules):
    found = [(importer, module) for importer, module, _ in imports(modules)]
    for importer, tree in modules.items():
        for node in ast.walk(tree):
            match node:
                case ast.Call(function, [ast.Constant(str(module)), *_]):
                    if ast.unparse(function).endswith(("import_module", "__import__")):
                        found.append((importer, module))
    for importer, module in found:
        package = module.partition(".")[0]
        is_at_hand = package in PACKAGES or package in sys.stdlib_module_names
        if not is_at_hand and (importer, package) != COMMAND_LINE_DRIVER:
            yield importer, module


class Borders(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.modules = library()

    def assert_holds(self, rule, *breaches):
        """The library keeps the rule, and would not with any of these lines added to a module."""
        self.assertEqual(sorted(set(rule(self.modules)), key=str), [])
        bare = dict.fromkeys(self.modules, ast.parse(""))
        for lines in breaches:
            with self.subTest(lines):
                added = {module: ast.parse(line) for module, line in lines.items()}
                self.assertTrue(list(rule(bare | added)))

    def test_both_packages_are_read(self):
        self.assertIn(("sprix_sage.router", "sprix_sage.core", "Core"), set(imports(self.modules)))
        self.assertIn("sprix_a2a.cards.profile", self.modules)

    def test_no_private_name_is_used_from_another_file(self):
        lines = (
            "from ..router import _check_task",
            "router._core.learn(update)",
            "router._core = None",
            "getattr(router, '_core')",
            "class Journaled(SAGERouter):\n def lock(self): return self._core.lock",
        )
        self.assert_holds(borrowed_private_names, *({"sprix_sage.reports.log": x} for x in lines))

    def test_imports_point_one_way(self):
        self.assert_holds(
            backward_imports,
            {"sprix_sage.model.task": "from ..learning import trust"},
            {"sprix_sage.learning.trust": "def f():\n from ..routing.table import Table"},
            {"sprix_sage.routing.table": "import sprix_sage.core"},
            {"sprix_sage.router": "from .running.run import TaskRun"},
            {"sprix_sage.running.run": "from ..journal.journal import Journal"},
            {"sprix_sage.journal.journal": "from .. import Task"},
            {"sprix_sage.cli.main": "import sprix_a2a"},
        )

    def test_there_is_no_circle_of_imports(self):
        circle = {
            "sprix_sage.routing.trace": "from .drawing import as_table",
            "sprix_sage.routing.drawing": "if TYPE_CHECKING:\n from .trace import RoutingTrace",
        }
        self.assert_holds(circles, circle)

    def test_the_a2a_package_takes_only_public_names_and_value_helpers(self):
        lines = (
            "from sprix_sage.router import core_of",
            "from sprix_sage.model.task import Task",
            "from sprix_sage import router",
            "from sprix_sage import import_module",
            "import sprix_sage",
        )
        self.assert_holds(reaches_into_the_core, *({"sprix_a2a.plans": x} for x in lines))

    def test_drive_uses_only_what_any_driver_could(self):
        lines = "run._engine", "self._run._engine.advance()", "self._run.ledger"
        self.assert_holds(privileges_of_drive, *({"sprix_sage.running.driver": x} for x in lines))

    def test_nothing_is_imported_from_a_third_party(self):
        self.assert_holds(
            third_party_imports,
            {"sprix_sage.learning.trust": "import numpy"},
            {"sprix_sage.journal.postgres": "import psycopg"},
            {"sprix_sage.cli.journal_options": "import_module('yaml')"},
            {"sprix_a2a.client.calls": "def f():\n from a2a.types import Task"},
        )
