"""Which of a file's first rows are titles, which one names the columns, and where data begin."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats
from . import roles
from .numbers import GAPS, is_number, rough_value
from .options import ReadOptions
from .sheet import FileError, counted

SAMPLE_ROWS, SAMPLE_COLUMNS = 200, 100  # what is looked at to understand a file

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """`titles` rows are skipped, then come `names` (None if there is no header), then data."""

    titles: int
    names: Row | None
    width: int

    @property
    def start(self) -> int:
        return self.titles + (self.names is not None)

    @property
    def notes(self) -> list[str]:
        skipped = [f"{counted(self.titles, 'title row')} skipped"] if self.titles else []
        return skipped + (["no header"] if self.names is None else [])


def usual_width(rows: list[Row]) -> tuple[int, int]:
    """Return the commonest length of the rows (the longer, in a tie), and how many have it."""
    lengths = Counter(len(row) for row in rows)
    return max(lengths.items(), key=lambda pair: (pair[1] * (pair[0] > 1), pair[0]))


def find_layout(rows: list[Row], options: ReadOptions, wide: bool) -> Layout:
    """Understand the first rows. Only a `wide` table can have numbers for its column names."""
    if not any(cell.strip() for row in rows for cell in row):
        raise FileError("the file is empty")
    width, _ = usual_width(rows)
    sample = _Sample(rows, width, options)
    # Titles and notes have fewer cells than the header, which is as full as any row.
    fullness = [sum(bool(cell.strip()) for cell in row[1:width]) for row in rows]
    fullest = int(np.argmax(fullness))
    # The header is no lower than the first row that is as long as data and has several numbers.
    records = (
        i for i, row in enumerate(rows) if len(row) >= width and sum(map(is_number, row)) > 1
    )
    last = min(next(records, fullest), fullest)
    candidates = sorted(range(last + 1), key=lambda i: -fullness[i])
    found = (i for i in candidates if sample.is_header(sample.aligned(i), i, wide))
    at = None if options.header is False else next(found, None)
    if at is None:
        at = sample.first_record(fullest)
        if not options.header:
            return Layout(at, None, width)
    names = sample.aligned(at)
    if any(cell.strip() for cell in names[width:]):
        width = len(names)  # so that the first short row is reported
    return Layout(at, (names + [""] * width)[:width], width)


class _Sample:
    def __init__(self, rows: list[Row], width: int, options: ReadOptions) -> None:
        self.rows, self.width, self.forced = rows, width, options.header
        self.gaps = GAPS | {gap.strip().lower() for gap in options.gaps}

    def below(self, i: int, j: int) -> Row:
        """Return the cells of column j under row i, less gaps."""
        cells = (row[j].strip() for row in self.rows[i + 1 : i + 51] if j < len(row))
        return [cell for cell in cells if cell.lower() not in self.gaps]

    def first_record(self, fullest: int) -> int:
        """Return the first row that is not a title, which is text on its own or in a short row."""
        for i, row in enumerate(self.rows[:fullest]):
            filled = [cell for cell in row if cell.strip()]
            titled = len(filled) <= 1 or len(row) < self.width
            if not titled or (filled and is_number(filled[0])) or sum(map(is_number, filled)) > 1:
                return i
        return fullest

    def aligned(self, i: int) -> Row:
        """Return row i, with the corner cell that R's write.table leaves out of a header."""
        row = self.rows[i]
        if len(row) != self.width - 1 or not self.below(i, self.width - 1):
            return row
        keys = self.below(i, 0)
        measured = any((rough_value(key) or 0) % 1 for key in keys)
        return row if measured or len(set(keys)) < len(keys) else ["", *row]

    def is_header(self, row: Row, i: int, wide: bool) -> bool:
        width = min(self.width, SAMPLE_COLUMNS)
        cells = [cell.strip() for cell in (row + [""] * width)[:width]]
        columns = [self.below(i, j) for j in range(width)]
        used = [j for j, column in enumerate(columns) if column]
        if 2 * sum(bool(cells[j]) or j == 0 for j in used) <= len(used) > 0:
            return False
        numeric = [j for j in used if 2 * sum(map(is_number, columns[j])) >= len(columns[j])]
        numbers = [j for j in numeric if is_number(cells[j])]
        worded = [j for j in numeric if cells[j].lower() not in self.gaps and j not in numbers]
        if not numeric:
            named = any(roles.role(cell) or roles.is_key(cell) for cell in cells)
            return named or (wide and not any(map(is_number, cells)))
        if not numbers:
            return bool(worded) and any(cells[1:] or cells)
        if not wide or any(cells[j].lower() in self.gaps for j in numeric if j):
            return False
        if len({cells[j] for j in numbers}) < len(numbers):
            return False
        if roles.is_key(cells[0]) or roles.role(cells[0]) or roles.is_time(cells[0]):
            return True
        keys = [row[0].strip() for row in self.rows[i + 1 :] if any(row)]
        if not cells[0] and _are_row_names(keys):
            return True
        own = np.array([rough_value(cells[j]) for j in numbers])
        data = [[x for x in map(rough_value, columns[j]) if x is not None] for j in numbers]
        with np.errstate(all="ignore"):  # 1e999 is reported later, with its place
            verdict = _names_columns(own, data, labelled=0 not in numbers and bool(cells[0]))
        if verdict is None and self.forced is None:
            raise FileError(
                f"the row that begins {', '.join(cells[:4])} may be column names or data; "
                "give --header or --no-header"
            )
        return verdict is not False


def _are_row_names(keys: Row) -> bool:
    if not all(keys) or len(set(keys)) < len(keys):
        return False
    counts = [[str(start + k) for k in range(len(keys))] for start in (0, 1)]
    return keys in counts or not any(map(is_number, keys))


def _names_columns(own: Floats, data: list[list[float]], labelled: bool) -> bool | None:
    """Judge distinct numbers, such as years, by those under each. None means that it is unclear."""
    steps = np.diff(own)
    ordered = bool(np.all(steps > 0) or np.all(steps < 0))
    even = len(own) > 2 and bool(np.allclose(steps, steps[0]))
    whole = bool(np.all(own == np.round(own)))
    fractions = np.mean([any(x != round(x) for x in column if np.isfinite(x)) for column in data])
    outside = np.mean(
        [
            abs(x - np.median(column)) > 4 * np.ptp(column) and len(column) > 1
            for x, column in zip(own, data, strict=True)
        ]
    )
    if whole and 1800 <= own.min() <= own.max() <= 2200:
        alike = np.mean([1800 <= np.median(column) <= 2200 for column in data]) > 0.5
        if not alike or (ordered and (even or fractions > 0.5)):
            return True
        return None if ordered else False
    if even and own[0] == 0 and steps[0] == 1:  # as pandas numbers columns
        return True if fractions > 0.5 or len(own) > 5 else None
    if even and len(own) >= (3 if labelled else 8):
        return True if outside > 0.5 or (whole and fractions > 0.5) else None
    if len(own) > 2 and whole and (outside == 1 or (labelled and fractions > 0.5)):
        return True if labelled and outside == 1 else None
    return None if ordered and len(own) > 3 and (labelled or outside > 0.5) and outside else False
