"""The journal: what workers share, in a SQLite file or in PostgreSQL.

`journal.py` and `router.py` are what users call. `commit.py` stores each change of a run in one
transaction, and is the place to start reading. Most other files look after one table: `runs.py`,
`attempts.py`, `inbox.py`, `evidence.py`, `record_table.py` and, for leases, `lease.py`. `limits.py`
has the slots and pools in SQL, and `schema.py` lists every table. Only `sqlite.py` and
`postgres.py` know which database it is. `commands.py`, `status.py`, `erasure.py` and `pruning.py`
are what a person on call uses.
"""
