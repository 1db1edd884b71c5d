"""Ids from files, numbered without a Python object for each row."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .. import _core
from ..core.ids import Coded, Codes, Labels
from .numbers import GAPS
from .sheet import Column, Mask, as_mask

# Only these come back as typed from an int64: "007" and "+7" are ids of their own.
_INTEGER = r"^(0|-?[1-9][0-9]{0,18})$"


def distinct(column: Column) -> tuple[Codes, pa.Array]:
    """Return int32 codes, and the distinct values, null among them, that they point to."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    chunks = pc.dictionary_encode(column, null_encoding="encode").chunks
    return np.concatenate([chunk.indices for chunk in chunks]), chunks[-1].dictionary


def distinct_ids(column: Column) -> tuple[Codes, pa.Array]:
    """Return codes and the id texts that they point to, of which some may be equal."""
    short = column.type == pa.string() and not column.null_count
    if not short or pc.max(pc.binary_length(column)).as_py() > 8:
        codes, values = distinct(column)
        return codes, id_texts(values)
    # Padded to eight bytes, a text is an integer, which is hashed twice as fast.
    keys, start = np.empty(len(column), np.int64), 0
    for chunk in filter(len, column.chunks):
        padded = pc.ascii_rpad(chunk, 8).buffers()[2]
        keys[start : start + len(chunk)] = np.frombuffer(padded, np.int64, len(chunk))
        start += len(chunk)
    codes, firsts = _core.number_integers(keys)
    return codes, id_texts(pa.array(keys[firsts]).view(pa.binary(8)).cast(pa.binary()))


def id_texts(values: pa.Array) -> pa.Array:
    """Return ids as text, less what differs between ways of saving them; "" is a missing id."""
    if pa.types.is_floating(values.type):  # a workbook has no other numbers
        texts = ["" if x is None or x != x else repr(x) for x in values.to_pylist()]
        values = pa.array(texts, pa.string())
    elif pa.types.is_temporal(values.type):
        values = pa.array([None if x is None else str(x) for x in values.to_pylist()], pa.string())
    text = pc.utf8_trim_whitespace(pc.fill_null(values.cast(pa.string()), ""))
    if not pc.all(pc.string_is_ascii(text)).as_py():  # Arrow's own NFC does not compose
        text = pa.array([unicodedata.normalize("NFC", x) for x in text.to_pylist()], pa.string())
    powers = pc.match_substring_regex(text, r"^-?[0-9](\.[0-9]+)?[eE]\+(0?[0-9]|1[0-4])$")
    if pc.any(powers).as_py():  # R writes the id 100000 as 1e+05, and numpy.savetxt all of them so
        plain = [repr(float(x)).removesuffix(".0") for x in text.filter(powers).to_pylist()]
        text = pc.replace_with_mask(text, powers, pa.array(plain, pa.string()))
    if pc.all(pc.match_substring_regex(text, r"^(-?[0-9]+(\.0+)?)?$")).as_py():
        text = pc.replace_substring_regex(text, r"\.0+$", "")  # integers that passed through floats
    return text


def missing_ids(texts: pa.Array) -> Mask:
    """Mark empty ids. NA and the like are ids too, unless all the many others are integers."""
    gaps = as_mask(pc.is_in(pc.ascii_lower(texts), pa.array(GAPS)))
    if gaps.any() and np.count_nonzero(~gaps) >= 10 and (gaps | _are_integers(texts)).all():
        return gaps
    return as_mask(pc.equal(texts, ""))


def merged(parts: Sequence[tuple[Codes, pa.Array]], as_text: bool) -> Coded:
    """Join the codes and id texts of several files. Plain integers, if all are, become int64."""
    texts = pa.concat_arrays([texts for _, texts in parts]).dictionary_encode()
    renumbered, labels = texts.indices.to_numpy(), texts.dictionary
    if len(parts) == 1 and len(labels) == len(renumbered):
        codes = parts[0][0]
    else:
        ends = np.cumsum([len(texts) for _, texts in parts])
        tables = np.split(renumbered, ends[:-1])
        codes = np.concatenate([table[part[0]] for table, part in zip(tables, parts, strict=True)])
    if not as_text and _are_integers(labels).all():
        labels = labels.cast(pa.int64())
    return Coded(codes, labels.to_numpy(zero_copy_only=False))


def typed_like(known: Labels, texts: Sequence[str]) -> Labels:
    """Return for each text the id among `known` that is written so, whatever its type.

    A text that matches none becomes an id that `known` lacks: an integer, if they all are.
    """
    text = id_texts(pa.array(texts, pa.string()))
    if known.dtype == np.int64:
        stranger = np.setdiff1d(np.arange(len(known) + 1), known)[0]
        return np.asarray(pc.if_else(_are_integers(text), text, str(stranger)).cast(pa.int64()))
    by_text = {str(label): label for label in known.tolist()}
    pairs = zip(texts, text.to_pylist(), strict=True)
    return np.fromiter((by_text.get(x, by_text.get(y, y)) for x, y in pairs), object, len(text))


def _are_integers(text: pa.Array) -> Mask:
    digits = pc.ascii_ltrim(text, "-")
    fits = pc.or_(pc.less(pc.binary_length(digits), 19), pc.less(digits, str(2**63)))
    return as_mask(pc.and_(pc.match_substring_regex(text, _INTEGER), fits))


def id_column(ids: Labels) -> pa.Array:
    """Return ids for writing: as integers if all are, and otherwise as text."""
    if ids.dtype == np.int64 or all(type(x) is int and abs(x) < 2**63 for x in ids):
        return pa.array(ids, pa.int64())
    return pa.array([str(x) for x in ids], pa.string())
