"""Simulated agents, tasks and their evaluator.

Nothing here may know how the router scores a plan. A world uses the library's input values to
say what is declared, and keeps the truth to itself.
"""
