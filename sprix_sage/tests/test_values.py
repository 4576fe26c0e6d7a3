import copy
import itertools
import math
import pickle
import unittest
from dataclasses import FrozenInstanceError, fields, replace

from sprix_sage import (
    Agent,
    Bid,
    ExecutionOutcome,
    ExecutionState,
    InputError,
    Mode,
    Observation,
    OnlineSuccessModel,
    Requirement,
    RouterWeights,
    SageError,
    StepProgress,
    Task,
)

from .cases import coder, one_step, routable_cases, teach, through_json


def sample_values(count):
    yield ExecutionOutcome(0.5, {"a": 1}, {"x": 0}, {("a", "b"): 0.25}, 1.0, 2.0)
    yield from (OnlineSuccessModel(retry=-1), RouterWeights.in_money(40), StepProgress(0.5, 0.5))
    yield Bid("a", "t", 1, 1, requirement="x")
    for case in routable_cases(count):
        router = teach(case.router(), case, 2)
        trace = router.route_with_trace(*case.inputs)
        yield from (case.agents[0], case.task, *case.task.requirements, case.state)
        yield from (*case.bids, *case.history[:1], router.trust("a0"))
        yield from (trace, trace.selected, *trace.selected.steps.values())


class RoundTrips(unittest.TestCase):
    def test_every_value_survives_json_pickle_copy_and_replace(self):
        for value in sample_values(25):
            self.assertEqual(type(value).from_dict(through_json(value.to_dict())), value)
            for twin in (pickle.loads(pickle.dumps(value)), copy.deepcopy(value), replace(value)):
                self.assertEqual(twin, value)
                self.assertEqual(hash(twin), hash(value))

    def test_no_limit_is_null_and_sets_are_sorted_lists(self):
        data = one_step(required_permissions={"b", "a"}).to_dict()
        self.assertEqual((data["budget"], data["required_permissions"]), (None, ["a", "b"]))

    def test_a_misspelt_or_missing_key_is_named(self):
        with self.assertRaisesRegex(InputError, "no field 'wieght'"):
            Requirement.from_dict({"name": "x", "wieght": 2})
        with self.assertRaisesRegex(InputError, "lacks the field 'name'"):
            Requirement.from_dict({})


class Immutability(unittest.TestCase):
    def test_changing_an_argument_afterwards_changes_nothing(self):
        skills, permissions, modes, attempts = {"code": 0.5}, ["read"], ["text"], {"a": 0.1}
        agent = Agent("a", skills, 1, 1, permissions, input_modes={"code": modes})
        state = ExecutionState(past_attempts={"x": attempts})
        before = agent.to_dict(), state.to_dict()
        skills["code"] = attempts["a"] = 1.0
        permissions.append("prod")
        modes.append("image/png")
        self.assertEqual((agent.to_dict(), state.to_dict()), before)

    def test_values_and_their_mappings_refuse_changes(self):
        agent = coder("a", 0.5)
        with self.assertRaises(FrozenInstanceError):
            agent.cost = 0
        with self.assertRaisesRegex(TypeError, "read-only"):
            agent.skills["code"] = 1.0
        with self.assertRaisesRegex(TypeError, "read-only"):
            agent.input_modes.update(code=["text"])

    def test_lists_sets_and_generators_are_all_collections(self):
        for kind in (list, set, frozenset, iter):
            steps = [Requirement("a"), Requirement("b", depends_on=kind(["a"]))]
            task = Task("t", kind(steps), required_permissions=kind(["p"]))
            self.assertEqual(task, Task("t", tuple(steps), required_permissions=("p",)))

    def test_a_mode_is_its_lower_case_name(self):
        self.assertEqual([f"{mode}" for mode in Mode], ["self", "collaborate", "handoff"])
        self.assertIs(ExecutionState(active_mode="handoff").active_mode, Mode.HANDOFF)


class BadValues(unittest.TestCase):
    def test_every_number_refuses_text_nan_and_meaningless_infinity(self):
        tried = set()
        for value in sample_values(3):
            for name in (f.name for f in fields(value) if type(getattr(value, f.name)) is float):
                unlimited = name in ("budget", "deadline_ms", "funds")
                for bad in ("0.5", math.nan, -math.inf, 10**400, [] if unlimited else math.inf):
                    with self.assertRaisesRegex(
                        InputError, f"{name} must be .*, got {bad!r:.1}".replace("[", ".")
                    ):
                        replace(value, **{name: bad})
                tried.add(name)
        self.assertLessEqual({"weight", "cost", "budget", "spent", "fraction", "utility"}, tried)

    def test_every_collection_refuses_a_bare_string(self):
        for value in sample_values(1):
            for field in fields(value):
                if isinstance(getattr(value, field.name), (tuple, frozenset, dict)):
                    with self.assertRaisesRegex(InputError, f"{field.name} must be .*, got 'read'"):
                        replace(value, **{field.name: "read"})

    def test_each_error_names_the_cause(self):
        step, flying = Requirement("x"), {"x": StepProgress(0.5)}
        for message, build in [
            ("name must be a non-empty string, got ' '", lambda: Requirement(" ")),
            ("Requirement 'x': weight .* 0", lambda: Requirement("x", 0)),
            ("weight .* True", lambda: Requirement("x", True)),
            ("depends_on names 'a' more than once", lambda: Requirement("x", 1, 0, ["a", "a"])),
            ("input_modes .* 'text/'", lambda: Requirement("x", input_modes=["text/"])),
            ("at least one step", lambda: Task("t", [])),
            ("requirements names 'x' more than once", lambda: Task("t", [step, step])),
            (
                "'x' names the unknown step 'y'",
                lambda: Task("t", [replace(step, depends_on=["y"])]),
            ),
            (r"Agent 'a': skills\['code'\] .* 1.5", lambda: coder("a", 1.5)),
            ("unknown skill 'x'", lambda: coder("a", 1, input_modes={"x": ["text"]})),
            (r"modes\['code'\] .* 'text'", lambda: coder("a", 1, input_modes={"code": "text"})),
            ("active_mode .* 'solo'", lambda: ExecutionState(active_mode="solo")),
            ("inflight_requirement is None", lambda: ExecutionState(inflight_progress=0.5)),
            ("both describe", lambda: ExecutionState(inflight_requirement="x", inflight=flying)),
            ("both in flight", lambda: ExecutionState((), "self", ["x"], inflight=flying)),
            ("scores names 'x'", lambda: ExecutionState(scores={"x": 1})),
            ("pair_scores .* 'ab'", lambda: ExecutionOutcome(1, pair_scores={"ab": 1})),
            ("retry .* 'yes'", lambda: Observation("a", "code", 1, retry="yes")),
            ("quality .* -1", lambda: OnlineSuccessModel(quality=-1)),
        ]:
            with self.subTest(message), self.assertRaisesRegex(ValueError, message) as caught:
                build()
            self.assertIsInstance(caught.exception, SageError)

    def test_a_cycle_is_named_without_the_steps_that_merely_wait_on_it(self):
        needs = {"a": ["b"], "b": ["c"], "c": ["d"], "d": ["b"]}
        with self.assertRaisesRegex(InputError, "cycle: 'b' -> 'c' -> 'd' -> 'b'$"):
            Task("t", [Requirement(name, depends_on=needs[name]) for name in needs])

    def test_too_many_steps_are_refused_without_reading_them_all(self):
        with self.assertRaisesRegex(InputError, "requirements has more than 10,000"):
            Task("t", itertools.repeat(Requirement("x")))
        task = Task("t", [Requirement(f"s{index}") for index in range(10_000)])
        self.assertEqual(len(task.requirements), 10_000)
