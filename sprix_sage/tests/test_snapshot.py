import json
import random
import unittest

from sprix_sage import InputError, Observation, SAGERouter

from .cases import coder, routable_cases, teach, through_json


def places(data):
    """Every container in some JSON data, with each of its keys."""
    if isinstance(data, (dict, list)):
        for key in list(data) if isinstance(data, dict) else range(len(data)):
            yield data, key
            yield from places(data[key])


class Snapshots(unittest.TestCase):
    def test_a_restored_router_goes_on_exactly_as_the_original(self):
        for case in routable_cases(6):
            original, restored = teach(case.router(), case, 40), teach(case.router(), case, 1)
            restored.restore_state(through_json(original.export_state()))
            self.assertEqual(restored.export_state(), original.export_state())
            for router in (original, restored):
                teach(router, case, 70)
            self.assertEqual(restored.export_state(), original.export_state())
            self.assertEqual(restored.route(*case.inputs), original.route(*case.inputs))

    def test_it_is_named_and_versioned_and_holds_no_task(self):
        case = next(routable_cases(1))
        state = teach(case.router(), case, 3).export_state()
        self.assertEqual(
            (state["format"], state["schema_version"]), ("sprix-sage-router/snapshot", 4)
        )
        self.assertNotIn(case.task.task_id, json.dumps(state))

    def test_the_roster_must_match_unless_a_change_is_allowed(self):
        old = SAGERouter([coder("a", 0.9), coder("gone", 0.9)])
        old.observe([Observation(name, "code", 0.1) for name in ("a", "gone")] * 20)
        new = SAGERouter([coder("a", 0.9), coder("new", 0.9)])
        with self.assertRaisesRegex(InputError, "'gone', 'new'.*allow_roster_change"):
            new.restore_state(old.export_state())
        new.restore_state(old.export_state(), allow_roster_change=True)
        self.assertLess(new.trust("a").mean, 0.2)
        new.upsert_agent(coder("gone", 0.9))
        self.assertLess(new.trust("gone").mean, 0.2)

    def test_a_foreign_or_newer_snapshot_is_refused(self):
        router = SAGERouter([coder("a", 0.9)])
        for message, snapshot in [
            ("must be a mapping", json.dumps(router.export_state())),
            ("format .* None", {"schema_version": 1}),
            ("schema_version 99, newer", router.export_state() | {"schema_version": 99}),
        ]:
            with self.assertRaisesRegex(InputError, message):
                router.restore_state(snapshot)

    def test_corruption_anywhere_is_refused_and_changes_nothing(self):
        case, rng = next(routable_cases(1)), random.Random(0)
        saved = json.dumps(teach(case.router(max_collaborators=2), case, 5).export_state())
        router = case.router()
        before = router.export_state()
        for position in range(len(list(places(json.loads(saved))))):
            snapshot = json.loads(saved)
            container, key = list(places(snapshot))[position]
            if isinstance(container, dict) and "weight" in container and rng.random() < 0.3:
                del container[key]
            else:
                container[key] = rng.choice([float("nan"), "", -1e300, [[]], {"": 1}])
            with self.assertRaises(InputError, msg=key):
                router.restore_state(snapshot)
        self.assertEqual(router.export_state(), before)
