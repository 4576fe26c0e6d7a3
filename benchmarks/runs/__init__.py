"""Whole runs: the loop that every policy goes through, the router's part in it, and its rivals."""
