"""What each column of a table holds: measurements, categories, or labels that pass through."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.atomic import FilePath
from ..core.labels import label_kind
from .id_texts import distinct, id_texts, merged
from .layout import records
from .numbers import LIST, Parsed, decimal_mark, is_number, parse
from .options import ReadOptions
from .parquet import index_columns
from .reading import naming, read_whole
from .roles import is_row_names
from .sheet import Column, Mask, Sheet, as_text, in_batches, is_numeric, is_text, matches
from .wording import counted

# Text that was meant as a number: $12, 12 %, 12 kg, >0.5, (4), 4-, inf, #DIV/0! and the like.
_DRESSED_NUMBER = (
    r"^\s*([-+−(<>≤≥~]?\s?\p{Sc}?\s?[-−]?[.,]?\d[\d.,\s\x{a0}]*([-)*%]|\s?\p{Sc}|\s?[\pL°/²³]{1,5})?"
    r"|[-+]?(?i:inf|infinity)|#[A-Z/0]+[!?])\s*$"
)
_REMARKS = re.compile(r"\s*($|note|comment|remark|descr)", re.IGNORECASE)
# "None" and "-" may well be categories, so text has fewer marks for a gap than numbers have.
_TEXT_GAPS = "", "?", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"


def passed_through(sheet: Sheet, parsed: dict[int, Parsed]) -> dict[int, str]:
    """Return the columns that are neither measurements nor text, each with what it is instead."""
    names, columns = sheet.cells.column_names, sheet.cells.columns
    whole = [j for j, x in parsed.items() if not np.any(x.values > np.floor(x.values))]
    codes = dict(zip(whole, in_batches(_are_codes, [columns[j] for j in whole]), strict=True))
    index, letters = index_columns(sheet.cells), sum(x.letters for x in parsed.values())

    def reason(j: int, name: str, column: Column, found: Parsed) -> str | None:
        if name in index or (j == 0 and sheet.has_header and is_row_names(name)):
            return "row names"
        if found.letters == letters == len(column) > 0:  # such as the flats 1 b and 2 c
            return "numbers with letters"
        if found.other.any() and is_text(column) and matches(column[:10_000], LIST).any():
            return "lists"
        if found.other.any() and not is_meant_as_numbers(column, found):
            levels = is_text(column) or pa.types.is_dictionary(column.type)
            return None if levels or column.type == pa.bool_() else f"of type {column.type}"
        if found.limits is not None and found.gaps.all() and np.isfinite(found.limits).any():
            return "all under a limit"
        if sheet.has_header and _REMARKS.match(name) and found.gaps.all():
            return "empty"
        return "an id" if j in codes and codes[j].any() else label_kind(name, found.values, j == 0)

    return {j: why for j, x in parsed.items() if (why := reason(j, names[j], columns[j], x))}


def _are_codes(cells: Column) -> Mask:
    """Mark whole numbers with leading zeros, or with more digits than a float holds."""
    if is_text(cells) or pa.types.is_integer(cells.type):
        return matches(as_text(cells), r"^\s*(0\d+|-?\d{17,}|9\d{15})\s*$")
    return np.zeros(len(cells), bool)


def is_meant_as_numbers(column: Column, parsed: Parsed) -> bool:
    """Return whether the cells that are not numbers are faults among them, rather than labels."""
    if not is_text(column):
        return is_numeric(column)  # with an infinity
    text, numbers = column.filter(parsed.other), parsed.values[parsed.observed]
    dressed, words = matches(text, _DRESSED_NUMBER).mean() > 0.9, len(text.unique())
    if words > 5 and 20 * len(text) > len(numbers) and not dressed:  # codes, of which some are 123
        return False
    return bool(
        len(numbers) >= len(text)
        or len(np.unique(numbers)) > words
        or (dressed and parsed.gaps.any())
    )


def require_numbers(sheet: Sheet, j: int, parsed: Parsed, last_resort: str = "") -> None:
    if parsed.other.any():
        cell = str(sheet.cells.column(j)[row := int(parsed.other.argmax())]).strip()[:40]
        remedy = "give --decimal" if is_number(cell) else "declare it missing with --gap"
        remedy += " and its limit with --below" if cell.startswith("<") and last_resort else ""
        problem = f"{cell!r} is not a finite number; correct it or {remedy}{last_resort}"
        raise sheet.error(row, j, problem)


def with_gaps(column: Column, more_gaps: Sequence[str]) -> Column:
    """Return text without spaces round it, and null for its gaps. Among codes, NA is Namibia."""
    if not is_text(column):
        return column
    text = pc.utf8_trim_whitespace(column)
    codes = matches(text.drop_null().unique(), "^([A-Z]{2})?$").all()
    gaps = pa.array([*_TEXT_GAPS, *more_gaps, *([] if codes else ["NA"])])
    return pc.if_else(pc.is_in(text, gaps), None, text)


def read_columns(
    path: FilePath,
    names: Sequence[str | int] | None = None,
    *,
    ids: Sequence[str | int] = (),
    text_ids: bool = False,
    **options: Any,
) -> tuple[pa.Table, list[str]]:
    """Return the columns named, or all of them, with null for gaps, and notes on the file.

    Numbers are float64. The columns `ids` are read as `read_ratings` reads its ids.
    """
    settings = ReadOptions(**options)
    sheet = read_whole(path, settings, wide=names is None)
    with naming(path):
        sheet = records(sheet)
        titles = sheet.titles()
        wanted = range(sheet.cells.num_columns) if names is None else sheet.find(names)
        columns, keys = [sheet.cells.column(j) for j in wanted], sheet.find(ids)
        parsed = parse(columns, decimal_mark(sheet, columns), settings.gaps)
        for k, (j, column, found) in enumerate(zip(wanted, columns, parsed, strict=True)):
            if j in keys:
                codes, values = distinct(column)
                coded = merged([(codes, id_texts(values))], text_ids)
                columns[k] = pa.array(coded.labels, mask=coded.labels == "").take(coded.codes)
            elif not found.other.any() or is_meant_as_numbers(column, found):
                if names is not None:
                    require_numbers(sheet, j, found)
                elif _are_codes(column).any():  # postcodes are categories
                    continue
                elif count := int(found.other.sum()):
                    sheet.notes.append(f"{counted(count, 'word')} in {titles[j]} taken for gaps")
                columns[k] = found.numbers
            else:
                columns[k] = text = with_gaps(column, settings.gaps)
                if matches(as_text(text.drop_null()), "(?i)^(true|false)$").all():
                    columns[k] = text.cast(pa.bool_())
    return pa.table(columns, [titles[j] for j in wanted]), sheet.notes
