"""Which columns of a table hold measurements, and which hold labels."""

import numpy as np
import pyarrow.compute as pc

from . import roles
from .numbers import Parsed
from .sheet import Column, Sheet, as_mask, is_text

# Text that was meant as a number: $12, 12 %, 12 kg, <0.5, (4), 4-, inf, #DIV/0! and the like.
_DRESSED_NUMBER = (
    r"^\s*([-+−(<>≤≥~]?\s?\p{Sc}?\s?[-−]?[.,]?\d[\d.,\s\x{a0}]*([-)*%]|\s?\p{Sc}|\s?[\pL°/²³]{1,5})?"
    r"|[-+]?(?i:inf|infinity)|#[A-Z/0]+[!?])\s*$"
)


def is_measured(sheet: Sheet, j: int, name: str, parsed: Parsed) -> bool:
    """Return whether column j is to be modelled; raise if it should be, but has text in it."""
    column, numbers = sheet.cells.column(j), parsed.values[parsed.observed]
    if sheet.is_matrix:
        return True
    if j == 0 and sheet.has_header and roles.is_row_names(name):
        return False
    if roles.is_time(name):
        return False
    whole = bool(np.all(numbers == np.round(numbers)))
    if whole and (roles.is_key(name) or _has_codes(column, parsed)):
        return False
    if parsed.other.any():
        if _meant_as_numbers(column, parsed):
            raise not_a_number(sheet, j, parsed)
        return False
    if not len(numbers):
        return not roles.is_remark(name) and (bool(name.strip()) or not sheet.has_header)
    if whole and len(numbers) == len(column):  # nothing to fill, so the only question is the fit
        counts = j == 0 and len(numbers) >= 10 and np.all(np.diff(numbers) == 1)
        return not (counts or name.strip().casefold() == "year")
    return True


def not_a_number(sheet: Sheet, j: int, parsed: Parsed) -> Exception:
    row = int(parsed.other.argmax())
    cell = str(sheet.cells.column(j)[row].as_py())[:40]
    return sheet.error(
        row,
        j,
        f"{cell!r} is not a finite number; correct it, declare it missing with --gap, or pass the "
        "column through with --keep",
    )


def _has_codes(column: Column, parsed: Parsed) -> bool:
    """Return whether whole numbers have leading zeros, or more digits than a float holds."""
    if not is_text(column):
        return "int" in str(column.type) and bool(np.any(np.abs(parsed.values) > 2**53))
    return bool(pc.any(pc.match_substring_regex(column, r"^\s*(0\d+|\d{17,})\s*$")).as_py())


def _meant_as_numbers(column: Column, parsed: Parsed) -> bool:
    if not is_text(column):
        return "float" in str(column.type) or "double" in str(column.type)  # with an infinity
    text = column.filter(parsed.other)
    numbers = parsed.values[parsed.observed]
    if len(numbers) >= len(text) or len(np.unique(numbers)) > len(text.unique()):
        return True
    dressed = as_mask(pc.match_substring_regex(text, _DRESSED_NUMBER))
    return bool(parsed.gaps.any() and dressed.mean() > 0.9)
