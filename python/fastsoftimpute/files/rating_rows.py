"""Lists of (user, item, rating), and of (user, item) pairs to predict."""

import shlex
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from ..core.arrays import Floats, as_floats
from ..core.atomic import FilePath
from ..core.ids import Coded, Codes
from .id_texts import distinct, id_texts, merged, missing_ids, rounded_ids
from .layout import records
from .numbers import as_plain_numbers, decimal_mark, parse, with_types
from .options import ReadOptions
from .reading import naming, read_bytes, read_parts, read_sheet
from .roles import PARTS, Roles, role
from .sheet import Column, FileError, Sheet, as_text, is_numeric, is_text, matches
from .wording import counted, listed
from .writing import Destination

Columns = Sequence[str | int] | None
_USAGE = "--columns USER,ITEM,RATING"


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """What `read_ratings` found. `Recommender().fit(*ratings)` fits it.

    Attributes:
        users, items: The ids `labels[codes]`, one for each rating.
        values: The ratings or counts as float64, or None if each row is a choice.
        columns: The names of the columns that these came from.
        notes: How the files were understood, in short phrases.
        times: When each row happened, as numbers (seconds, for dates), or None.
        time_column: The name of the column that they came from.
    """

    users: Coded
    items: Coded
    values: Floats | None
    columns: list[str]
    notes: list[str]
    times: Floats | None = None
    time_column: str | None = None

    @property
    def are_counts(self) -> bool:
        """Whether the name of the values says that they count choices."""
        return len(self.columns) == 3 and role(self.columns[2]) == "count"

    def describe(self) -> list[str]:
        """Return lines that say which column plays which part, with a few ids of each."""
        parts = [*zip(PARTS, self.columns, strict=False), ("time", self.time_column)]
        lines = ["Columns: " + ", ".join(f"{part} = {name}" for part, name in parts if name)]
        for part, ids in (("Users", self.users), ("Items", self.items)):
            lines.append(f"{part} such as {', '.join(map(str, ids.labels[:3]))}")
        if [role(name) for name in self.columns[:2]] != ["user", "item"]:
            keys = [x.removeprefix("column ") for x in (*self.columns[1::-1], *self.columns[2:])]
            lines.append(f"To swap users and items, give --columns {shlex.quote(','.join(keys))}")
        return lines

    def __iter__(self) -> Any:
        return iter((self.users, self.items, self.values))

    def __repr__(self) -> str:
        sizes = len(self.users.codes), len(self.users.labels), len(self.items.labels)
        return "Ratings({:,} by {:,} users of {:,} items)".format(*sizes)


@dataclass(frozen=True, eq=False)
class Pairs:
    """What `read_pairs` found: `users`, `items`, `columns` and `notes`, as in `Ratings`."""

    users: Coded
    items: Coded
    columns: list[str]
    notes: list[str]
    _sheet: Sheet = field(repr=False)

    def write(self, path: FilePath | None, predictions: ArrayLike) -> None:
        """Write the file's rows, in order and as typed, with a last column "prediction"."""
        destination = Destination.of(path)
        cells = self._sheet.cells if destination.kind == "text" else with_types(self._sheet)
        if "prediction" in cells.column_names:
            names = [x if x != "prediction" else "earlier prediction" for x in cells.column_names]
            cells = cells.rename_columns(names)
        values = pa.array(as_floats(predictions, "predictions"))
        destination.write(cells.append_column("prediction", values))


def read_ratings(
    paths: FilePath | Sequence[FilePath],
    *,
    columns: Columns = None,
    time: str | int | None = None,
    text_ids: bool = False,
    **options: Any,
) -> Ratings:
    """Read ratings from a file, several files, or all the files in a folder.

    `columns` gives the user's, the item's and any rating's column, and `time` that of the times, by
    name or by number from 1; by default names, values and order tell. Rows whose rating is a gap
    are left out. Ids are int64 if all are plain integers and `text_ids` is false, and otherwise
    text. `options` are the fields of `ReadOptions`. A malformed file raises `FileError`.
    """
    settings = ReadOptions(**options)
    users, items, values, times, notes, unrated = [], [], [], [], [], 0
    names: list[str] = []
    for path, sheet in read_parts(paths, settings, wide=False):
        with naming(path):
            sheet = records(sheet)
            roles, titles = Roles(sheet), sheet.titles()
            known = names if names and set(names) <= set(sheet.cells.column_names) else None
            chosen = _choose(roles, columns or known)
            if not (columns or known) and (found := roles.value(chosen, _USAGE)) is not None:
                chosen.append(found)
            if names and len(names) != len(chosen):
                raise FileError(f"some of the files have ratings and some none; give {_USAGE}")
            names = names or [titles[j] for j in chosen]
            if len(chosen) == 3:
                ratings = _ratings(sheet, chosen[2], settings)
                unrated += int((gaps := np.isnan(ratings)).sum())
                values.append(ratings[~gaps] if gaps.any() else ratings)
                sheet = sheet.without(gaps)
            elif unused := [x for j, x in enumerate(titles) if j not in chosen and not columns]:
                notes.append(f"no ratings in {listed(unused)}; if there are, give {_USAGE}")
            with ThreadPoolExecutor(1 if settings.n_threads == 1 else pa.cpu_count()) as pool:
                jobs = [pool.submit(_ids, sheet, chosen[k], PARTS[k], not columns) for k in (0, 1)]
                when = pool.submit(_times, sheet, roles, chosen, time)
            users.append(jobs[0].result())
            items.append(jobs[1].result())
            times.append(when.result())
        notes += sheet.notes
    notes += [f"{counted(unrated, 'row')} without a rating left out"] if unrated else []
    timed = [found for found in times if found is not None]
    return Ratings(
        merged(users, text_ids),
        merged(items, text_ids),
        _joined(values) if values else None,
        names,
        list(dict.fromkeys(notes)),
        *((_joined([x for x, _ in timed]), timed[0][1]) if len(timed) == len(times) else ()),
    )


def read_pairs(
    path: FilePath,
    *,
    columns: Columns = None,
    text_ids: bool = False,
    is_known: Callable[[str, str], bool] | None = None,
    **options: Any,
) -> Pairs:
    """Read (user, item) pairs as `read_ratings` would, with `columns` for the user and the item.

    Pairs of words show nothing to tell a header by. `is_known(user, item)` says whether a model
    knows either id: a first row that it knows is data, and one of strange words above such a row is
    a header.
    """
    settings = ReadOptions(**options)
    with naming(path):
        data = read_bytes(path)
        sheet = records(read_sheet(data, settings, wide=False))
        chosen = _choose(Roles(sheet), columns)[:2]
        if is_known and settings.header is None and _header_is_misjudged(sheet, chosen, is_known):
            sheet = records(read_sheet(data, replace(settings, header=not sheet.has_header), False))
            chosen = _choose(Roles(sheet), columns)[:2]
        parts = zip(chosen, PARTS, strict=False)
        users, items = (merged([_ids(sheet, j, x, not columns)], text_ids) for j, x in parts)
    cells, titles = sheet.cells, sheet.titles()
    if not sheet.has_header:
        named = dict(zip(chosen, PARTS, strict=False))
        cells = cells.rename_columns([named.get(j, title) for j, title in enumerate(titles)])
    names = [titles[j] for j in chosen]
    return Pairs(users, items, names, sheet.notes, replace(sheet, cells=cells))


def _joined(parts: list[Floats]) -> Floats:
    return parts[0] if len(parts) == 1 and parts[0].flags.writeable else np.concatenate(parts)


def _choose(roles: Roles, columns: Columns) -> list[int]:
    if not columns:
        return roles.ids(_USAGE)
    chosen = roles.sheet.find(columns)
    if not 2 <= len(set(chosen)) == len(chosen) <= 3:
        raise FileError(f"give two or three different columns: --columns USER,ITEM or {_USAGE}")
    return chosen


def _header_is_misjudged(
    sheet: Sheet, chosen: list[int], is_known: Callable[[str, str], bool]
) -> bool:
    names = [sheet.cells.field(j).name for j in chosen]
    if sheet.has_header:
        return not any(map(role, names)) and is_known(*names)
    rows = [
        [str(sheet.cells[j][i].as_py()) for j in chosen] for i in range(min(len(sheet.cells), 9))
    ]
    worded = not any(map(str.isdigit, "".join(rows[0])))
    return worded and not is_known(*rows[0]) and any(is_known(*row) for row in rows[1:])


def _ids(sheet: Sheet, j: int, part: str, guessed: bool) -> tuple[Codes, pa.Array]:
    """Return codes, and the texts of the ids that they point to, of which some may be equal."""
    codes, values = distinct(sheet.cells.column(j))
    texts = id_texts(values)
    rounded = "different ids have been rounded to this one; export them again, as text"
    faults = [(missing_ids(texts), f"the {part} is missing"), (rounded_ids(values), rounded)]
    fractions = matches(texts, r"^-?[0-9]+[.,][0-9]+$")
    if guessed and not role(sheet.cells.field(j).name) and fractions.mean() > 0.3:
        faults.append((fractions, f"a fraction is an odd {part} id; give --columns"))
    for mask, problem in faults:
        if mask.any():
            row = int(mask[codes].argmax())
            raise sheet.error(row, j, f"{problem} ({str(values[codes[row]])[:40]!r})")
    return codes, texts


def _ratings(sheet: Sheet, j: int, options: ReadOptions) -> Floats:
    codes, typed = distinct(sheet.cells.column(j))
    cells = [pa.chunked_array([typed])]
    mark = decimal_mark(sheet, cells)
    sheet.notes.extend(["decimal commas"] if mark == "," else [])
    parsed = parse(cells, mark, options.gaps)[0]
    if parsed.other.any():
        row = int(parsed.other[codes].argmax())
        remedy = f"correct it, declare it missing with --gap, or give {_USAGE}"
        cell = str(typed[codes[row]])[:40]
        raise sheet.error(row, j, f"the rating {cell!r} is not a finite number; {remedy}")
    if not parsed.observed.any():
        raise sheet.error(0, j, "no row has a rating; for choices, give --columns USER,ITEM")
    return parsed.values[codes]


def _times(
    sheet: Sheet, roles: Roles, taken: list[int], key: str | int | None
) -> tuple[Floats, str] | None:
    """Return the first column of times that can be read, and its name."""
    spare = (j for j in range(sheet.cells.num_columns) if j not in taken)
    for j in filter(roles.is_time, spare) if key is None else sheet.find([key]):
        if (seconds := _seconds(sheet.cells.column(j))) is not None:
            return seconds, sheet.titles()[j]
        problem = f"{sheet.titles()[j]} has gaps or dates of unclear order; write yyyy-mm-dd"
        if key is not None:
            raise FileError(problem)
        sheet.notes.append(f"not used as times: {problem}")
    return None


def _seconds(column: Column) -> Floats | None:
    """Return times as numbers, or None if one is missing or if 01/02/2024 can be read two ways."""
    if column.null_count:
        return None
    if is_numeric(column) or is_text(column):
        plain = as_plain_numbers(column) or as_plain_numbers(pc.utf8_trim_whitespace(column))
        if plain and np.isfinite(seconds := np.asarray(plain)).all():
            return seconds
    text, readings = pc.utf8_trim_whitespace(as_text(column)), []
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return np.asarray(np.divide(text.cast(pa.timestamp("ns", zone)).cast(pa.int64()), 1e9))
    days = "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d %b %Y"
    for day, clock in product(days, ("", " %H:%M", " %H:%M:%S")):
        with suppress(pa.ArrowInvalid):
            readings.append(pc.strptime(text, day + clock, "s").cast(pa.int64()))
    return np.asarray(readings[0], float) if len(readings) == 1 else None
