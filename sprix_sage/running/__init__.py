"""Running one task to its end: the state machine, and its driver for asyncio.

`run.py` is what users call, and `view.py` what they read. An event goes to `handler.py`, which
revises the attempt's entry in `ledger.py`. `engine.py` then asks `decider.py` for a decision if one
is needed, and each start must pass `admission.py`. All that changed waits in `outbox.py` until it
is committed: `changes.py` says what a journal is given, and `shared.py` is the run's side of the
limits that a journal keeps. None of that does I/O or reads a clock. Only `driver.py` and
`attempt_tasks.py` do.
"""
