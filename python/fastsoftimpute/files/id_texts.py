"""Ids from files, numbered without a Python object for each row."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.ids import Coded, Codes
from .numbers import GAPS
from .sheet import Column, Mask, as_mask, as_text, matches

# Only these come back as typed from an int64: "007" and "+7" are ids of their own.
_INTEGER = r"^(0|-?[1-9][0-9]{0,18})$"


def distinct(column: Column) -> tuple[Codes, pa.Array]:
    """Return int32 codes, and the distinct values, null among them, that they point to."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    column = column.cast(getattr(column.type, "storage_type", column.type))  # a UUID is bytes
    chunks = pc.dictionary_encode(column, null_encoding="encode").chunks
    return np.concatenate([chunk.indices for chunk in chunks]), chunks[-1].dictionary


def id_texts(values: pa.Array) -> pa.Array:
    """Return ids as text, less what differs between ways of saving them; "" is a missing id."""
    if pa.types.is_floating(values.type):  # a workbook has no other numbers
        values = pa.array(["" if x is None or x != x else repr(x) for x in values.to_pylist()])
    text = pc.utf8_trim_whitespace(pc.fill_null(as_text(values), ""))
    if not pc.all(pc.string_is_ascii(text)).as_py():  # Arrow's own NFC does not compose
        text = pa.array([unicodedata.normalize("NFC", x) for x in text.to_pylist()], pa.string())
    powers = matches(text, r"^-?[0-9](\.[0-9]+)?[eE]\+(0?[0-9]|1[0-5])$")
    if powers.any():  # R writes the id 100000 as 1e+05, and numpy.savetxt all of them so
        plain = [repr(float(x)).removesuffix(".0") for x in text.filter(powers).to_pylist()]
        text = pc.replace_with_mask(text, powers, pa.array(plain, pa.string()))
    if matches(text, r"^(-?[0-9]+(\.0+)?)?$").all():
        text = pc.replace_substring_regex(text, r"\.0+$", "")  # integers that passed through floats
    return text


def rounded_ids(values: pa.Array) -> Mask:
    """Mark ids that lost digits: in a float, or in a spreadsheet, which shows 12 as 9.78E+11."""
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False)
        return np.asarray(np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1))
    shortened = r"\d([.,]\d{1,8}[eE]|E)\+1[1-5]"
    too_large = r"\d([.,]\d+)?[eE]\+(1[6-9]|[2-9]\d)|(9[0-9]{15}|\d{17,})\.0"
    return matches(as_text(values), rf"^\s*-?({shortened}|{too_large})\s*$")


def missing_ids(texts: pa.Array) -> Mask:
    """Mark empty ids. NA and the like are ids too, unless all the many others are integers."""
    gaps = as_mask(pc.is_in(pc.ascii_lower(texts), pa.array(GAPS)))
    if gaps.any() and np.count_nonzero(~gaps) >= 10 and (gaps | _are_integers(texts)).all():
        return gaps
    return as_mask(pc.equal(texts, ""))


def merged(parts: Sequence[tuple[Codes, pa.Array]], keep_text: bool) -> Coded:
    """Join the codes and id texts of several files. Plain integers, if all are, become int64."""
    texts = pa.concat_arrays([texts for _, texts in parts]).dictionary_encode()
    renumbered, labels = texts.indices.to_numpy(), texts.dictionary
    if len(parts) == 1 and len(labels) == len(renumbered):
        codes = parts[0][0]
    else:
        ends = np.cumsum([len(texts) for _, texts in parts])
        tables = np.split(renumbered, ends[:-1])
        codes = np.concatenate([table[part[0]] for table, part in zip(tables, parts, strict=True)])
    if not keep_text and _are_integers(labels).all():
        labels = labels.cast(pa.int64())
    return Coded(codes, labels.to_numpy(zero_copy_only=False))


def _are_integers(text: pa.Array) -> Mask:
    digits = pc.ascii_ltrim(text, "-")
    fits = pc.or_(pc.less(pc.binary_length(digits), 19), pc.less(digits, str(2**63)))
    return matches(text, _INTEGER) & as_mask(fits)
