"""A CSV file as a header and rows of text."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from typing import TextIO

from ..model.errors import InputError
from . import sizes
from .header import Header, choose_header, places_of
from .numbers import tidy

# What spreadsheets and databases put between fields.
_DELIMITERS = ",;\t|"
# Far more than any title and header take, so that a file of another kind is refused at once.
_MOST_TITLE_LINES, _LONGEST_TOP = 100, 200_000


class CsvTable:
    unit = "line"  # what a row's number counts

    def __init__(self, file: TextIO, chosen: Mapping[str, str], needs_skill: bool) -> None:
        self._file, top = file, io.StringIO(file.read(_LONGEST_TOP))
        lines = [line.lstrip("\ufeff") for line in islice(top, _MOST_TITLE_LINES)]
        if lines and "\0" in lines[0]:
            raise InputError("it has NUL characters; name its encoding with --encoding")
        if lines and len(lines[0]) == _LONGEST_TOP:
            raise InputError(f"line 1 has over {_LONGEST_TOP:,} characters, so it is no header")
        self.header = choose_header(_possible_headers(lines, chosen), chosen, needs_skill)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row below the header, with the line where it begins."""
        header, delimiter = self.header, self.header.delimiter
        start, first_heading = header.skipped + 1, header.headings[0]
        line, last_filled = start + 1, start
        characters = separators = 0  # of the row being read

        def lines() -> Iterator[str]:
            nonlocal characters, separators
            while text := self._file.readline(sizes.LONGEST_ROW + 1):
                characters += len(text)
                separators += text.count(delimiter) + 1  # with the line break
                if excess := sizes.excess(characters, separators):
                    raise InputError(
                        f"line {line}: this row has {excess}; shorten it, or close its quotes"
                    )
                yield text.removeprefix("\ufeff")

        self._file.seek(0)
        # Strict, or else one stray quote would swallow every row after it.
        below = islice(lines(), start, None)
        reader = csv.reader(below, delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for fields in reader:
                characters, separators, last = 0, 0, start + reader.line_num
                if last > line and _may_be_rows(fields, header):
                    raise InputError(
                        f"lines {line} to {last} may be rows of their own, or one with a quoted "
                        "cell; remove their quotation marks, or save the file with commas"
                    )
                # Files that were joined end to end repeat their header.
                if any(map(str.strip, fields)) and not (
                    tidy(fields[0]) == first_heading and list(map(tidy, fields)) == header.headings
                ):
                    yield line, fields
                    last_filled = last
                elif last - last_filled > sizes.MOST_SEPARATORS:
                    raise InputError(
                        f"line {last_filled + 1} begins over {sizes.MOST_SEPARATORS:,} empty "
                        "lines; remove them"
                    )
                line = last + 1
        except csv.Error as error:
            raise InputError(f"line {line}: {error}; check its quotation marks") from None


def _possible_headers(lines: Sequence[str], chosen: Mapping[str, str]) -> Iterator[Header]:
    for first, delimiter in product(range(len(lines)), _DELIMITERS):
        # A quoted heading may hold a line break. Failing that, a stray quotation mark is text.
        for source, is_strict in ((lines[first:], True), (lines[first : first + 1], False)):
            reader = csv.reader(
                source, delimiter=delimiter, skipinitialspace=True, strict=is_strict
            )
            with suppress(csv.Error):
                if any(headings := [tidy(field) for field in next(reader, [])]):
                    skipped = first + reader.line_num - 1
                    yield Header(headings, places_of(headings, chosen), skipped, delimiter)
                break


def _may_be_rows(fields: Sequence[str], header: Header) -> bool:
    """Many writers of tabs quote nothing, so two marks in their text can enclose whole rows."""
    if header.delimiter != "\t":
        return False
    lines, tabs = io.StringIO("\t".join(fields) + "\n"), len(header.headings) - 1
    return all(line.count("\t") == tabs for line in lines)
