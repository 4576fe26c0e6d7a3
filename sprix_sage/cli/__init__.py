"""The `sprix-sage` command.

`main.py` reads the arguments and turns errors into exit codes. Each command opens a journal or a
file, calls the package that does the work, and prints the result. No rule is decided here.
"""
