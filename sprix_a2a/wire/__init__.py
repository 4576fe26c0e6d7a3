"""The A2A protocol, versions 0.3 and 1.0, with no I/O.

`requests` and `responses` write and read its JSON. `remote` folds every response into one
assembled task, which is all that the run, the saves and the caller ever read. `exchange` offers
that to a scheduler which makes its own calls. Whatever opens a connection belongs in `client`.
"""
