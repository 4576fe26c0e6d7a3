"""Figures gathered within a seed, summed up across seeds, and laid out for reading."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from .estimates import Estimate, difference, estimate

Figures = Mapping[str, Mapping[str, float]]  # one seed's results, by row and then by column

# Decimal places for a column whose means all stay below each size. Larger ones get one.
_PLACES_BELOW = {0.1: 4, 10.0: 3}


def percent(share: float) -> float:
    return 100.0 * share


class Tally:
    """Collects one seed's measurements, in the order that its table will show them."""

    def __init__(self) -> None:
        self._samples: defaultdict[str, defaultdict[str, list[float]]]
        self._samples = defaultdict(lambda: defaultdict(list))

    def add(self, row: str, measurements: Mapping[str, float]) -> None:
        for column, value in measurements.items():
            self._samples[row][column].append(value)

    def means(self) -> dict[str, dict[str, float]]:
        return {
            row: {column: fmean(values) for column, values in columns.items()}
            for row, columns in self._samples.items()
        }


@dataclass(frozen=True)
class Table:
    title: str
    rows: Mapping[str, Mapping[str, Estimate]]

    def column(self, name: str) -> dict[str, Estimate]:
        return {row: cells[name] for row, cells in self.rows.items() if name in cells}

    def gains_over(self, baseline: str, name: str) -> dict[str, Estimate]:
        """Each other row minus the `baseline` row, in one column."""
        cells = self.column(name)
        base = cells.pop(baseline)
        return {row: difference(cell, base) for row, cell in cells.items()}

    def lead_of(self, subject: str, *names: str) -> "Table":
        """The `subject` row minus each other row, in these columns."""
        own = self.rows[subject]
        rows = {
            row: {name: difference(own[name], cells[name]) for name in names if name in cells}
            for row, cells in self.rows.items()
            if row != subject
        }
        return Table(f"{subject} minus each other policy, paired by seed", rows)

    def __str__(self) -> str:
        names = dict.fromkeys(name for cells in self.rows.values() for name in cells)
        label_width = max(map(len, self.rows))
        columns = [[label.ljust(label_width) for label in ("", *self.rows)]]
        columns += [self._column_text(name) for name in names]
        return "\n".join([self.title, *("   ".join(line).rstrip() for line in zip(*columns))])

    def _column_text(self, name: str) -> list[str]:
        cells = self.column(name)
        largest = max(abs(cell.mean) for cell in cells.values())
        fitting = [places for size, places in _PLACES_BELOW.items() if largest < size]
        places = 1 if "%" in name else max(fitting, default=1)
        texts = [name, *(_cell_text(cells.get(row), places) for row in self.rows)]
        width = max(map(len, texts))
        return [text.rjust(width) for text in texts]


def tabulate(title: str, by_seed: Sequence[Figures]) -> Table:
    rows = {
        row: {name: estimate(figures[row][name] for figures in by_seed) for name in cells}
        for row, cells in by_seed[0].items()
    }
    return Table(title, rows)


def _cell_text(cell: Estimate | None, places: int) -> str:
    if cell is None:
        return ""
    mean = f"{cell.mean:,.{places}f}"
    return mean if cell.margin is None else f"{mean} +/- {cell.margin:,.{places}f}"
