"""What the router has learned from results, and how it learns more.

`learner.py` applies each `Update` to the agents' records, and is the only place where they change.
`predictor.py` reads those records into a forecast of quality, cost and time for an agent on a step.
The other modules are the parts of a record: scores, actual costs, kinds of step, life tables and
delivery. The same updates in the same order give the same records, in any process.
"""
