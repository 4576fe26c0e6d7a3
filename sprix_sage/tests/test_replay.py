import json
import unittest

from sprix_sage import InputError, Journal, JournaledRouter, RouterWeights, SAGERouter, replay

from .cases import coder, one_step, routable_cases, teach
from .tiers import sized


def reordered(data):
    """The data as a store that keeps no order of keys might return it."""
    return json.loads(json.dumps(data), object_pairs_hook=lambda pairs: dict(reversed(pairs)))


class Replay(unittest.TestCase):
    def test_a_trace_alone_gives_the_very_same_decision(self):
        for number, case in enumerate(routable_cases(sized(20, 80), agent_count=15)):
            router = case.router(exploration=number % 2 == 0, candidate_limit=6)
            teach(router, case, 5)
            trace = router.route_with_trace(*case.inputs)
            for given in (trace, trace.to_dict(), reordered(trace.to_dict())):
                self.assertEqual(replay(given), trace.selected)

    def test_other_weights_give_what_a_router_with_those_weights_decides(self):
        weights, differing = RouterWeights(cost=3, handoff=0), 0
        for case in routable_cases(60):
            trace = case.router().route_with_trace(*case.inputs)
            decision = replay(trace, weights)
            self.assertEqual(decision, case.router(weights=weights).route(*case.inputs))
            differing += decision.assignments != trace.selected.assignments
        self.assertGreater(differing, 3)

    def test_a_journals_record_will_do(self):
        with Journal(":memory:") as journal:
            decision = JournaledRouter([coder("a", 0.5), coder("b", 0.9)], journal).route(
                one_step()
            )
            self.assertEqual([replay(record) for record in journal.records()], [decision])

    def test_a_trace_whose_parts_disagree_is_refused(self):
        trace = SAGERouter([coder("a", 0.5)]).route_with_trace(one_step()).to_dict()
        with self.assertRaisesRegex(InputError, "differ in 'art'"):
            replay(trace | {"task": one_step("art").to_dict()})
