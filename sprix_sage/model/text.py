"""Showing ids, which come from users and agents, without letting them act as anything but text."""


def printable(text: str) -> str:
    """The text with line breaks, terminal escapes and other invisible characters spelled out."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
