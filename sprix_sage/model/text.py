"""Showing ids, which come from users and agents, without letting them act as anything but text."""

from collections.abc import Container, Sequence

# Enough to see the pattern in a sentence. The whole list is always in some field.
_ITEMS_SHOWN = 5


def some(items: Sequence[str]) -> str:
    """The first few items, and a count of the rest."""
    more = f" and {len(items) - _ITEMS_SHOWN:,} more" if len(items) > _ITEMS_SHOWN else ""
    return ", ".join(items[:_ITEMS_SHOWN]) + more


def printable(text: str) -> str:
    """The text with line breaks, terminal escapes and other invisible characters spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def columns(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """Rows as aligned lines, with the columns numbered in `right` set flush right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [
        "  ".join(
            cell.rjust(width) if index in right else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths))
        ).rstrip()
        for row in cells
    ]
