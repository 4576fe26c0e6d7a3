"""Keeping the record: the journal, replay, and what the command line makes of them."""
