"""The options that say how to read a file of results."""

import io
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ..history.header import COLUMNS
from ..history.numbers import DECIMAL_MARKS, LARGEST_AMOUNT, tidy
from ..history.results_file import Layout, ResultsFile
from ..model.errors import InputError
from ..model.text import printable, some


def add_file_options(parser: ArgumentParser) -> None:
    what = "a CSV, JSON or JSON Lines file, with a row for each try by an agent at a task"
    parser.add_argument("results", type=Path, metavar="RESULTS", help=what)
    add = parser.add_argument_group("how to read the file").add_argument
    add(
        "--column",
        type=_column,
        action="append",
        default=[],
        metavar="NAME=HEADING",
        help=f"read this heading or JSON path as NAME, one of {', '.join(COLUMNS)}; repeatable",
    )
    add("--skill", type=_skill, metavar="NAME", help="the skill of every row")
    add(
        "--out-of",
        type=positive_amount,
        default=1.0,
        metavar="N",
        help="the top score (default: 1)",
    )
    encoding = "such as cp1252 or utf-16 (default: utf-8)"
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME", help=encoding)
    mark = "the decimal mark, . or , if the file does not show it"
    add("--decimal", choices=DECIMAL_MARKS, metavar="MARK", help=mark)


def results_file(options: Namespace, needs_skill: bool = False) -> ResultsFile:
    columns = dict(options.column)
    if len(columns) < len(set(options.column)):
        raise InputError("--column gives two headings for one column")
    if columns.get("latency_ms") and columns.get("latency_s"):
        raise InputError("give --column for latency_ms or for latency_s, and not both")
    if options.skill and columns.get("skill"):
        raise InputError("give --skill or --column skill=HEADING, and not both")
    layout = Layout(columns, options.skill, options.out_of, options.encoding, options.decimal)
    return ResultsFile(options.results, layout, needs_skill)


def unused_columns(
    file: ResultsFile, wanted: Iterable[str], is_stored: bool = False
) -> Iterator[str]:
    """A column that was meant to be read may be among those that were not."""
    if file.ignored:
        yield printable(f"Columns ignored: {some(file.ignored)}.")
        if lacking := [column for column in wanted if column not in file.columns]:
            example = f"--column {lacking[0]}=HEADING"
            yield f"No column was read as {' or '.join(lacking)}. If one is, say so: {example}"
            is_named_by_figures = "task_id" in lacking and "timestamp" not in lacking
            late = [c for c in lacking if is_named_by_figures or c in ("task_id", "timestamp")]
            if is_stored and late:
                yield f"For {' or '.join(late)}, use a new journal: this one has learned without."


def positive_amount(text: str) -> float:
    with suppress(ValueError):
        if 1 / LARGEST_AMOUNT <= float(text) <= LARGEST_AMOUNT:
            return float(text)
    raise ArgumentTypeError(f"must be an amount above 0, such as 2.5, not {text!r}")


def _column(text: str) -> tuple[str, str]:
    name, equals, heading = map(str.strip, text.partition("="))
    if not equals or name not in COLUMNS:
        wanted = f"NAME=HEADING, such as agent_id=model, where NAME is one of {', '.join(COLUMNS)}"
        raise ArgumentTypeError(f"must be {wanted}; not {text!r}")
    return name, heading


def _skill(text: str) -> str:
    if not tidy(text):
        raise ArgumentTypeError("must be a name")
    return tidy(text)


def _encoding(text: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(), text).encoding
    except (LookupError, ValueError):
        wanted = "a text encoding, such as cp1252 or utf-16"
        raise ArgumentTypeError(f"must be {wanted}, not {text!r}") from None
