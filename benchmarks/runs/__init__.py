"""Whole runs through `TaskRun`: the policies, their scheduler, and a test of load."""
