"""How large one row of a file may be. Both formats stop reading as soon as a row is larger."""

# Room for any model's transcript, yet an endless line or a stray quotation mark cannot fill memory.
LONGEST_ROW = 20_000_000
# A parsed value takes up to 200 bytes, however short its text. So the characters that can begin one
# are counted too, before they are parsed: delimiters and line breaks, or JSON's `,`, `[` and `{`.
MOST_SEPARATORS = 2_000_000


def excess(characters: int, separators: int) -> str | None:
    """What is too large about a row, in words that follow `this row has `."""
    if characters > LONGEST_ROW:
        return f"over {LONGEST_ROW:,} characters"
    return f"over {MOST_SEPARATORS:,} separators" if separators > MOST_SEPARATORS else None
