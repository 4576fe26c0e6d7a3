"""One module for each command. Each defines `COMMAND`, which `main.py` lists."""
