"""What an attempt must have before it starts: a concurrency slot, no cooldown, and money.

`protocol.py` says what a run may ask of its limits, and what a crash at each point leaves. Read it
first. `budget.py` holds the one rule for whether a pool can pay, and `health.py` decides cooldowns
and who gets an agent's next slot. `memory.py` keeps the limits of one process. Those that workers
share are kept in SQL, by the `journal` package. Nothing here does I/O or reads a clock.
"""
