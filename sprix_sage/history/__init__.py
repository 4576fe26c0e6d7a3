"""A team's past results, from a file that they exported.

This package reads such a file into rows, replays the rows to see what routing would have earned (a
backtest), and imports them into a journal. Wording and drawing the findings is left to `reports`.
"""
