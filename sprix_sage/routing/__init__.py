"""From a task and its state to a decision. Nothing here changes what has been learned.

A decision has four stages. `eligibility.py` and `prefilter.py` say which agents are weighed.
`estimator.py` turns their forecasts into offers. `table.py` and `search.py` price the offers by
the one utility and find the best plan. `explanation.py` puts it in words. The last two stages read
only the offers, which is why a trace can replay them.
"""
