"""The `sprix-sage` command.

`main.py` reads the arguments and turns errors into exit codes. Each module in `commands` opens a
journal or a file, calls the package that does the work, and returns what to print. No rule is
decided here. To add a command, write such a module and list its `COMMAND` in `main.py`.
"""
