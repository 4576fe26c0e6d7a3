"""A counter for whoever is watching. Pipes and logs get nothing."""

import sys
from collections.abc import Collection, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def progress(label: str, items: Collection[Item]) -> Iterator[Item]:
    if not sys.stderr.isatty():
        yield from items
        return
    line = ""
    try:
        for number, item in enumerate(items, start=1):
            line = f"{label}: {number} of {len(items)}"
            print(line, end="\r", file=sys.stderr, flush=True)
            yield item
    finally:
        print(" " * len(line), end="\r", file=sys.stderr, flush=True)
