"""Lists of (user, item, rating), and of (user, item) pairs to predict."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from ..core.arrays import Floats, as_floats
from ..core.atomic import FilePath
from ..core.ids import Coded, Codes
from . import roles
from .ids import distinct, distinct_ids, merged, missing_ids
from .numbers import decimal_mark, parse, with_types
from .options import ReadOptions
from .reading import naming, read_bytes, read_sheet
from .sheet import FileError, Sheet, as_mask, counted, listed, words
from .writing import Destination

Columns = Sequence[str | int] | None
_ROLES = get_args(roles.Role)


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """What `read_ratings` found. `Recommender().fit(*ratings)` fits it.

    Attributes:
        users, items: The ids `labels[codes]`, one for each rating.
        values: The ratings, as float64.
        columns: The names of the three columns that were read.
        notes: How the files were understood, in short phrases.
    """

    users: Coded
    items: Coded
    values: Floats
    columns: list[str]
    notes: list[str]

    def __iter__(self) -> Any:
        return iter((self.users, self.items, self.values))

    def __repr__(self) -> str:
        sizes = len(self.values), len(self.users.labels), len(self.items.labels)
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
    text_ids: bool = False,
    **options: Any,
) -> Ratings:
    """Read ratings from a file, several files, or all the files in a folder.

    They may be delimited text, Parquet, workbooks, MatrixMarket or in the Netflix Prize's layout.
    `columns` gives the user's, the item's and the rating's column, by name or by number from 1; by
    default their names tell, or else their order. Rows whose rating is a gap are left out. Ids are
    int64 if all are plain integers and `text_ids` is false, and otherwise text. `options` are the
    fields of `ReadOptions`. A malformed or ambiguous file raises `FileError`.
    """
    settings = ReadOptions(**options)
    users, items, values, notes, unrated = [], [], [], [], 0
    names: list[str] = []
    for path in list_files(paths):
        with naming(path):
            sheet, chosen = _open(read_bytes(path), settings, columns, 3, names)
            user, item, (codes, typed) = _numbered(sheet, chosen, guessed=columns is None)
            typed = pa.chunked_array([typed])
            mark = decimal_mark(sheet, [typed])
            parsed = parse(typed, mark, list(settings.gaps))
            if parsed.other.any():
                row = int(parsed.other[codes].argmax())
                raise sheet.error(
                    row,
                    chosen[2],
                    f"the rating {str(typed[codes[row]].as_py())[:40]!r} is not a finite number; "
                    "correct it, declare it missing with --gap, or give --columns USER,ITEM,RATING",
                )
            ratings = parsed.values[codes]
            if parsed.gaps.any():
                rated = parsed.observed[codes]
                if not rated.any():
                    raise sheet.error(0, chosen[2], "no row has a rating; check --columns")
                user, item, ratings = _only(rated, *user), _only(rated, *item), ratings[rated]
                unrated += len(rated) - len(ratings)
        users.append(user)
        items.append(item)
        values.append(ratings)
        notes += sheet.notes + (["decimal commas"] if mark == "," else [])
        names = names or [sheet.titles()[j] for j in chosen]
    notes += [f"{counted(unrated, 'row')} without a rating left out"] if unrated else []
    return Ratings(
        merged(users, text_ids),
        merged(items, text_ids),
        values[0] if len(values) == 1 else np.concatenate(values),
        names,
        list(dict.fromkeys(notes)),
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
        sheet, chosen = _open(data, settings, columns, 2)
        if is_known and settings.header is None and _header_is_misjudged(sheet, chosen, is_known):
            settings = replace(settings, header=not sheet.has_header)
            sheet, chosen = _open(data, settings, columns, 2)
        users, items = _numbered(sheet, chosen, guessed=columns is None)
    cells, titles = sheet.cells, sheet.titles()
    if not sheet.has_header:
        named = dict(zip(chosen, _ROLES, strict=False))
        cells = cells.rename_columns([named.get(j, title) for j, title in enumerate(titles)])
    users_items = merged([users], text_ids), merged([items], text_ids)
    return Pairs(
        *users_items, [titles[j] for j in chosen], sheet.notes, replace(sheet, cells=cells)
    )


def list_files(paths: FilePath | Sequence[FilePath]) -> list[FilePath]:
    """Return the paths, with each folder replaced by its files that are not hidden, by name."""
    files: list[FilePath] = []
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        if Path(path).is_dir():
            inside = (x for x in Path(path).iterdir() if x.is_file() and x.name[0] not in "._")
            files += sorted(inside)
        else:
            files.append(path)
    if not files:
        raise FileError("there are no files to read")
    return files


def _open(
    data: bytes, options: ReadOptions, columns: Columns, count: int, earlier: Sequence[str] = ()
) -> tuple[Sheet, list[int]]:
    """Return the file's rows, and the positions of its first `count` of user, item and rating.

    `earlier` are the names of the columns that were taken from the first of several files.
    """
    usage = f"--columns {','.join(_ROLES[:count]).upper()}"
    if columns is not None and not count <= len(columns) <= 3:
        raise ValueError(f"expected {usage}, but got {listed([str(x) for x in columns])}")

    def choose(sheet: Sheet) -> list[int]:
        if columns is None and earlier and set(earlier) <= set(sheet.cells.column_names):
            return sheet.find(earlier)
        if columns is None:
            return _guess_columns(sheet, _ROLES[:count], usage)
        chosen = sheet.find(columns[:count])
        if len(set(chosen)) < count:
            raise FileError(f"{usage} must be different columns")
        return chosen

    # Pairs are written back with all their columns.
    sheet = read_sheet(data, options, wide=False, choose=choose if count == 3 else None)
    sheet = sheet.without(sheet.blank_rows())
    if not len(sheet.cells):
        raise FileError("there are no rows")
    return sheet, choose(sheet)


def _header_is_misjudged(
    sheet: Sheet, chosen: list[int], is_known: Callable[[str, str], bool]
) -> bool:
    names = [sheet.cells.field(j).name for j in chosen]
    if sheet.has_header:
        return not any(map(roles.role, names)) and is_known(*names)
    rows = [
        [str(sheet.cells[j][i].as_py()) for j in chosen] for i in range(min(len(sheet.cells), 9))
    ]
    worded = not any(map(str.isdigit, "".join(rows[0])))
    return worded and not is_known(*rows[0]) and any(is_known(*row) for row in rows[1:])


def _guess_columns(sheet: Sheet, parts: Sequence[str], usage: str) -> list[int]:
    """Go by the columns' names, and give the parts that remain to the other columns in order."""
    names = sheet.cells.column_names
    found = [roles.role(name) for name in names]
    chosen = {}
    for part in parts:
        rivals = [j for j, x in enumerate(found) if x == part]
        rivals = [j for j in rivals if words(names[j])[-1].endswith(("id", "rating"))] or rivals
        if len(rivals) > 1:
            raise FileError(
                f"the {part} may be {' or '.join(names[j] for j in rivals)}; give {usage}"
            )
        if rivals:
            chosen[part] = rivals[0]
    needed = [part for part in parts if part not in chosen]
    spare = [j for j, part in enumerate(found) if part is None]
    for unlikely in (roles.is_row_names, lambda name: name.lower() in ("id", "index")):
        likely = [j for j in spare if not (sheet.has_header and unlikely(names[j]))]
        spare = likely if len(likely) >= len(needed) else spare
    timeless = [j for j in spare if not roles.is_time(names[j])]
    if "item" in needed and len(timeless) < len(spare):  # a panel's items are dates
        slot = needed.index("item")
        if (dates := [j for j in spare[slot : slot + 1] if j not in timeless]) and slot:
            if len(timeless) >= len(needed):
                raise FileError(f"{names[dates[0]]} may or may not be the item; give {usage}")
            timeless.insert(slot, dates[0])
    spare = timeless
    if len(spare) < len(needed):
        raise FileError(
            f"expected the columns {listed(parts)}, but found only {listed(sheet.titles())} "
            f"({', '.join(sheet.notes)}); give --separator or {usage}"
        )
    if needed and len(spare) > len(needed) + 4:
        raise FileError(
            f"cannot tell which of the {len(names)} columns is the {needed[0]}; give {usage}, "
            "or use `impute` for a table with a column for each item"
        )
    chosen.update(zip(needed, spare, strict=False))
    return [chosen[part] for part in parts]


def _numbered(sheet: Sheet, chosen: list[int], guessed: bool) -> list[tuple[Codes, pa.Array]]:
    """Return codes and distinct values for each chosen column, with the ids checked and as text."""
    with ThreadPoolExecutor(len(chosen) if pa.cpu_count() > 1 else 1) as pool:
        steps = zip((distinct_ids, distinct_ids, distinct), chosen, strict=False)
        jobs = [pool.submit(step, sheet.cells.column(j)) for step, j in steps]
    columns = [job.result() for job in jobs]
    for k, part in enumerate(_ROLES[:2]):
        codes, texts = columns[k]
        faults = [(missing_ids(texts), f"the {part} is missing")]
        if guessed and not roles.role(sheet.cells.field(chosen[k]).name):
            fractions = as_mask(pc.match_substring_regex(texts, r"^-?[0-9]+[.,][0-9]+$"))
            if fractions.mean() > 0.3:
                faults.append((fractions, f"a fraction is an odd {part} id; give --columns"))
        for mask, problem in faults:
            if mask.any():
                raise sheet.error(int(mask[codes].argmax()), chosen[k], problem)
    last = str(sheet.cells.column(chosen[0])[-1].as_py())
    if roles.is_total(last) and np.count_nonzero(columns[0][0] == columns[0][0][-1]) == 1:
        raise sheet.error(
            len(sheet.cells) - 1, chosen[0], f"{last!r} looks like a row of totals; delete it"
        )
    return columns


def _only(rows: Any, codes: Codes, texts: pa.Array) -> tuple[Codes, pa.Array]:
    """Keep the rows marked, and the ids that they use."""
    codes = codes[rows]
    used = np.bincount(codes, minlength=len(texts)) > 0
    return (np.cumsum(used, dtype=np.int32) - 1)[codes], texts.filter(used)
