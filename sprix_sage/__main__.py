"""`python -m sprix_sage`: the same as the `sprix-sage` command."""

import sys

from .cli.main import main

if __name__ == "__main__":
    sys.exit(main())
