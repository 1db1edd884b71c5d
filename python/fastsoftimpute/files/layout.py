"""Where the table is among a file's rows: its titles, its header, its records and its footer."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..core.arrays import Floats
from ..core.labels import noun
from . import roles
from .numbers import GAPS, LIST, STATUS, is_number, rough_value
from .options import ReadOptions
from .sheet import FileError, NoRows, Sheet, as_text
from .wording import counted

SAMPLE_ROWS, SAMPLE_COLUMNS = 500, 100  # what is looked at to understand a file
REMARK = re.compile(r"\s*([*#%!©]|//|(source|note|data from|last updated)[^:]*:)", re.IGNORECASE)
TOTAL = re.compile(r"\W*((grand )?totals?|sum|average|mean)\W*$", re.IGNORECASE)
_YEAR = re.compile(r"\s*(18|19|20|21)\d\d\s*$")
_STATUS, _NUMERIC = re.compile(STATUS), re.compile(f"<|{LIST}")
_BLANK, _GAP, _NUMBER, _WORD = " -9a"  # the kinds of cell

Row = list[str]


@dataclass(frozen=True)
class Layout:
    """Row `header` has the `names`, unless they are None, and the records begin at row `start`."""

    header: int
    start: int
    names: Row | None
    width: int
    notes: list[str]


def find_layout(
    rows: list[Row], total: Callable[[], int], options: ReadOptions, wide: bool
) -> Layout:
    """Understand the first of `total()` rows. Only a `wide` table can have numbers for names."""
    if not any(cell.strip() for row in rows for cell in row):
        raise NoRows("the file is empty")
    sample = _Sample(rows, options, wide)
    at, names = sample.header()
    start = at if names is None else sample.past_extra_headers(at, total)
    while start < len(rows) - 1 and sample.remarks[start]:
        start += 1
    if names is None and not wide and sample.counts_rows(at, total):
        start = at = at + 1
    if start == len(rows):
        raise NoRows("there is a header, but there are no rows under it")
    # A header that is longer than the rows sets the width, so that the first of them is reported.
    width = len(names) if names and sample.is_long(at) else sample.width
    skipped = {"title row": sample.kinds[:at], "extra header row": sample.kinds[at + 1 : start]}
    sizes = {what: sum(bool(row.strip()) for row in kinds) for what, kinds in skipped.items()}
    notes = [f"{counted(size, what)} skipped" for what, size in sizes.items() if size]
    if names is None:
        return Layout(at, start, None, width, [*notes, "no header"])
    return Layout(at, start, (names + [""] * width)[:width], width, notes)


def find_footer(sheet: Sheet) -> int:
    """Return the row at which the records end and totals, notes or a smaller table begin."""
    size = len(sheet.cells)
    if sheet.is_data_only or sheet.cells.num_columns == 1:
        return size
    first = max(size - 100, 0)
    columns = [as_text(x[first:]).fill_null("") for x in sheet.cells.columns[:SAMPLE_COLUMNS]]
    rows = list(map(list, zip(*(column.to_pylist() for column in columns), strict=True)))
    tail = _Sample(rows, ReadOptions(), True)
    lower = range(max(size // 2 + 1 - first, 1), len(rows))
    end = next((i for i in lower if tail.opens_table(i)), len(rows))
    for i in reversed(range(1, end)):
        label, kinds = rows[i][0], tail.kinds[i]
        prose = _NUMBER not in kinds[1:] and len(kinds.replace(_BLANK, "")) < min(3, len(kinds))
        apart = _WORD in kinds and not tail.kinds[i - 1].strip()
        if TOTAL.match(label) or (prose and (REMARK.match(label) or apart)):
            end = i
        elif not prose:
            break
    return first + end


def records(sheet: Sheet) -> Sheet:
    """Return a list's rows, less the blank ones and its footer."""
    end, skipped = find_footer(sheet), sheet.blank_rows()
    if notes := int((~skipped[end:]).sum()):
        if TOTAL.match(label := str(sheet.cells.column(0)[end])):
            raise sheet.error(end, 0, f"{label!r} looks like a row of totals; delete it")
        sheet.notes.append(f"{counted(notes, 'last row')} of notes skipped")
    skipped[end:] = True
    if skipped.all():
        raise NoRows("there are no rows")
    return sheet.without(skipped)


class _Sample:
    """Rows, with a letter for the kind of each cell. A worded row has no number where most do."""

    def __init__(self, rows: list[Row], options: ReadOptions, wide: bool) -> None:
        self.rows, self.forced, self.wide = rows, options.header, wide
        self.gaps = GAPS | {gap.strip().lower() for gap in options.gaps}
        self.kinds = ["".join(map(self.kind, row[:SAMPLE_COLUMNS])) for row in rows]
        self.remarks = [
            bool(REMARK.match(row[0])) and (_NUMBER not in kinds or len(row[0].strip()) == 1)
            for row, kinds in zip(rows, self.kinds, strict=True)
        ]
        weights: Counter[int] = Counter()
        for row, kinds, remark in zip(rows, self.kinds, self.remarks, strict=True):
            if kinds.strip():
                weights[len(row)] += 0 if remark else (len(row) > 1) + min(kinds.count(_NUMBER), 5)
        self.width = max(weights, key=lambda width: (weights[width], width), default=1)
        body = [x for i, x in enumerate(self.kinds) if len(rows[i]) == self.width]
        counts = enumerate(map(Counter, zip(*body, strict=True)))
        self.numeric = [j for j, n in counts if 3 * n[_NUMBER] >= max(n[_WORD], 1)]
        if not self.numeric:  # among words alone, a tag such as #news starts a record
            tags = [len(row) == self.width and all(row) and row[0][1:2] != " " for row in rows]
            self.remarks = [
                remark and not tag for remark, tag in zip(self.remarks, tags, strict=True)
            ]
        self.words = [self.words_among_numbers(i) for i in range(len(rows))]

    def kind(self, cell: str) -> str:
        cell = _STATUS.sub("", cell.strip()) if " " in cell else cell.strip()
        if cell.lower() in self.gaps:
            return _GAP if cell else _BLANK
        return _NUMBER if is_number(cell) or _NUMERIC.match(cell) else _WORD

    def words_among_numbers(self, i: int) -> dict[int, str]:
        """Return what a worded row has in the columns of numbers. Years in order are words."""
        row, kinds = self.rows[i], self.kinds[i]
        cells = {j: row[j] for j in self.numeric if kinds[j : j + 1] in (_NUMBER, _WORD)}
        numbers = [cell for j, cell in cells.items() if kinds[j] == _NUMBER]
        years = self.wide and len(numbers) > 1 and all(map(_YEAR.match, numbers))
        if years and sorted(set(numbers)) in (numbers, numbers[::-1]):
            return {} if any(map(_YEAR.match, self.below(i, max(cells)))) else cells
        return {} if numbers else cells

    def below(self, i: int, j: int) -> Row:
        """Return the cells of column j under row i, less gaps and status letters."""
        under = range(i + 1, min(i + 51, len(self.rows)))
        filled = (k for k in under if self.kinds[k][j : j + 1] in (_NUMBER, _WORD))
        return [_STATUS.sub("", self.rows[k][j].strip()) for k in filled]

    def is_apart(self, i: int) -> bool:
        """Return whether row i cannot be a header or a full record: a remark, a title, a blank."""
        lone = len(self.kinds[i].replace(_BLANK, "")) <= 1 + (self.width > 3)
        excess = len(self.rows[i]) - self.width  # a header may lack its corner
        odd = excess != 0 if _NUMBER in self.kinds[i] else excess < -1
        return lone or odd or self.remarks[i]

    def opens_table(self, i: int) -> bool:
        """Return whether row i names the columns of numbers, and follows no record."""
        named = len(set(self.words[i].values())) > 1 and not self.is_apart(i)
        return named and (i == 0 or self.is_apart(i - 1))

    def longest_run(self) -> int:
        """Return where the longest run of records begins that no worded row interrupts."""
        runs = groupby(range(len(self.rows)), lambda i: bool(self.words[i]))
        numbered = [[i for i in run if _NUMBER in self.kinds[i]] for _, run in runs]
        longest = max(reversed(numbered), key=len)
        return longest[0] + bool(self.words[longest[0]]) if longest else 0

    def header(self) -> tuple[int, Row | None]:
        """Return the header's row and names, or else the first record's row and None."""
        # Numbers above the last opening are metadata or a smaller table, unless it repeats one.
        openings = [i for i in range(self.longest_run()) if self.opens_table(i)] or [0]
        numbers = [i for i in range(openings[-1]) if _NUMBER in self.kinds[i]] or [0]
        top = self.rows.index(self.rows[next(i for i in openings if i >= numbers[-1])])
        rest = range(top, len(self.rows))
        # Titles and notes have fewer cells than the header, which is as full as any row.
        fullness = {i: len(self.kinds[i][1 : self.width].replace(_BLANK, "")) for i in rest}
        # It is no lower than the first row that is as long as data and has several numbers.
        full = (i for i in rest if len(self.rows[i]) == self.width and not self.remarks[i])
        several = (i for i in full if self.kinds[i].count(_NUMBER) > 1)
        fullest = max(rest, key=lambda i: (not (self.is_apart(i) or self.is_long(i)), fullness[i]))
        # A longer row is a title, unless it stands right above numbers.
        candidates = [
            i
            for i in range(top, min(next(several, fullest), fullest) + 1)
            if not self.is_long(i) or _NUMBER in "".join(self.kinds[i + 1 : i + 2])
        ]
        # Of equally full rows, try words first, then remarks, then numbers.
        rank = {i: (_NUMBER in self.kinds[i], self.remarks[i]) for i in candidates}
        for i in sorted(candidates, key=lambda i: (self.is_long(i), -fullness[i], rank[i])):
            if self.forced is not False and self.is_header(names := self.aligned(i), i):
                return i, names
        first = next(i for i in rest if not self.is_title(i) or i == rest[-1])
        return first, self.aligned(first) if self.forced else None

    def is_long(self, i: int) -> bool:
        return bool("".join(self.aligned(i)[self.width :]).strip())

    def is_title(self, i: int) -> bool:
        """Return whether row i is text on its own, prose, or counts above ratings."""
        kinds, odd = self.kinds[i].replace(_BLANK, ""), len(self.rows[i]) != self.width
        if self.remarks[i] or not kinds or (kinds == _WORD and self.width > 1):
            return True
        counts = not self.wide and len(kinds) != len(self.kinds[-1].replace(_BLANK, ""))
        return odd and (counts or kinds.count(_WORD) >= kinds.count(_NUMBER))

    def past_extra_headers(self, at: int, total: Callable[[], int]) -> int:
        """Return the first row after the header and any rows of units or descriptions."""
        counts = [x.strip() for x in self.rows[at - 1] if x.strip()] if at else []
        if counts and all(x.isdecimal() and len(x) < 12 for x in counts):
            extra = total() - at - 1 - int(counts[0])  # if it gives the number of records first
            if str(extra) in counts[2:]:
                return min(at + 1 + extra, len(self.rows))
        worded = [i for i in range(at + 1, self.longest_run()) if self.words[i]]
        if not worded or (worded[0] > at + 2 and 2 * len(worded) <= worded[-1] - at):
            return at + 1
        # One word among numbers, or a word that comes again, is a faulty cell and is reported.
        words, label = self.words[worded[0]], self.rows[worded[0]][0].strip()
        clean = [j for j in words if all(map(is_number, self.below(worded[-1], j)[:-1]))]
        first = not "".join(self.kinds[at + 1 : worded[0]]).strip() or len(worded) > 1
        return worded[-1] + 1 if first and clean and len(words) > bool(label) else at + 1

    def counts_rows(self, i: int, total: Callable[[], int]) -> bool:
        """Return whether row i gives the numbers of users, of items and of the rows under it."""
        own, *below = [rough_value(x) or 0 for x in self.below(i - 1, 2)] or [0]
        return self.width == 3 and len(below) > 3 and own > max(below) and own == total() - i - 1

    def aligned(self, i: int) -> Row:
        """Return row i, with the corner that R leaves out, or less a # or "Data:" before it."""
        row = self.rows[i]
        if len(row) == self.width + 1 and re.fullmatch(r"#|\w+:", row[0]):
            return row[1:]
        if len(row) != self.width - 1 or not any("".join(x[len(row) :]) for x in self.rows[i:]):
            return row
        keys = self.below(i, 0)
        measured = any((rough_value(key) or 0) % 1 for key in keys)
        return row if measured or len(set(keys)) < len(keys) else ["", *row]

    def is_header(self, row: Row, i: int) -> bool:
        width = min(self.width, SAMPLE_COLUMNS)
        cells = [cell.strip() for cell in (row + [""] * width)[:width]]
        columns = [self.below(i, j) for j in range(width)]
        used = [j for j, column in enumerate(columns) if column]
        if 2 * sum(bool(cells[j]) or j == 0 for j in used) <= len(used) > 0:
            return False
        numeric = [j for j in used if 2 * sum(map(is_number, columns[j])) >= len(columns[j])]
        numbers = [j for j in numeric if self.kind(cells[j]) == _NUMBER]
        if not numeric:  # unless it names roles, a header stands out only above ids with digits
            digits = [[bool(re.search(r"\d", x)) for x in (cells[j], *columns[j])] for j in used]
            unlike = any(len(x) > 5 and not x[0] and all(x[1:]) for x in digits)
            named = {"user", "item"} & set(map(roles.role, cells)) or "id" in map(noun, cells)
            return bool(named) or unlike or (self.wide and not any(map(is_number, cells)))
        if not numbers:
            return _WORD in (self.kind(cells[j]) for j in numeric) and any(cells[1:] or cells)
        if not self.wide or any(cells[j].lower() in self.gaps for j in numeric if j):
            return False
        if len({cells[j] for j in numbers if is_number(cells[j])}) < len(numbers):
            return False
        keys = [row[0].strip() for row in self.rows[i + 1 :] if any(row)]
        if roles.is_corner(cells[0]) or (not cells[0] and _are_row_names(keys)):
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
