"""What people read: `report`, `explain`, a backtest's findings, and their pages.

This package only reads a journal. It works out the figures, and then words them for a terminal, as
JSON or as HTML. Text from users and agents stays text in every form.
"""
