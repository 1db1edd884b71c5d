"""Numbering ids of any type, in any container."""

import datetime as dt
import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest
from fastsoftimpute.core.ids import Coded, Index, encode, hashes, typed_like

CONTAINERS = {
    "list": list,
    "generator": iter,
    "array": np.array,
    "strided": lambda ids: np.repeat(np.array(ids), 2)[::2],
    "objects": lambda ids: np.array(ids, object),
    "pandas": pd.Series,
    "pandas index": pd.Index,
    "pandas nullable": pd.array,
    "pandas category": lambda ids: pd.Series(ids, dtype="category"),
    "polars": pl.Series,
}
IDS = {
    "small": [5, 3, 5, 4, 3, 7],
    "large": [2**40, -(2**63), 2**63 - 1, 2**40, 0],
    "text": ["a7", "007", "7", "a7", "é", ""],
    "floats": [0.5, -0.0, 0.0, 2.0, 0.5],
    "times": [dt.datetime(2020, 5, 1, 12), dt.datetime(2019, 1, 1), dt.datetime(2020, 5, 1, 12)],
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", IDS)
def test_every_container_gives_the_sorted_distinct_ids(kind, container):
    ids = IDS[kind]
    codes, labels = encode(CONTAINERS[container](ids), "users")
    assert labels.tolist() == sorted(set(ids))
    assert labels[codes].tolist() == ids
    assert labels.dtype == (np.int64 if kind in ("small", "large") else object)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8", ">i4", "f4", "f8", "U5"])
@pytest.mark.parametrize("most", [5, 120])
def test_arrays_agree_with_numpy_unique(dtype, most):
    ids = np.random.default_rng(most).integers(most, size=40).astype(dtype)
    labels, codes = np.unique(ids, return_inverse=True)
    coded = encode(ids, "users")
    assert coded.labels.tolist() == labels.tolist()
    assert coded.codes.tolist() == codes.tolist()


def test_mixed_types_stay_distinct_unless_python_holds_them_equal():
    ids = [7, "7", "007", 7.0, (7, "a"), b"7", uuid.UUID(int=7), 2**70, np.int8(7), 2**70 + 1]
    codes, labels = encode(ids, "users")
    assert len(labels) == 8
    assert labels[codes].tolist() == ids
    assert encode(ids[::-1], "users").labels.tolist() == labels.tolist()


def test_unsigned_ids_past_int64_keep_every_digit():
    ids = np.array([2**64 - 1, 2**64 - 2, 1], np.uint64)
    assert encode(ids, "users").labels.tolist() == [1, 2**64 - 2, 2**64 - 1]


@pytest.mark.parametrize(
    "ids",
    [
        ["a", None],
        [1.0, float("nan")],
        np.array([1.0, np.nan]),
        np.array(["2020", "NaT"], "M8[ns]"),
        np.ma.array([1, 2], mask=[0, 1]),
        pd.Series([1, None], dtype="Int64"),
        pd.Series(["a", pd.NA], dtype=object),
        pl.Series(["a", None]),
        pl.Series([1, None]),
    ],
)
def test_a_missing_id_is_refused_with_its_position(ids):
    with pytest.raises(ValueError, match=r"items has a missing id.* position 1"):
        encode(ids, "items")


@pytest.mark.parametrize("ids", [np.zeros((3, 2)), [[1], [2]], pd.DataFrame({"a": [1]})])
def test_a_table_is_not_a_column_of_ids(ids):
    with pytest.raises(ValueError, match="users must be one column"):
        encode(ids, "users")


def test_coded_ids_may_have_unsorted_and_repeated_labels():
    codes, labels = encode(Coded(np.array([0, 2, 1, 0]), ["b", "a", "b"]), "users")
    assert (labels.tolist(), codes.tolist()) == (["a", "b"], [1, 1, 0, 1])
    with pytest.raises(ValueError, match="positions in its labels"):
        encode(Coded(np.array([-1]), ["a"]), "users")


def test_index_finds_ids_of_any_type_in_any_order():
    index = Index(np.array([30, 10, 20]))
    assert index.find(np.array([5, 10, 30, 25, 99])).tolist() == [-1, 1, 0, -1, -1]
    assert index.find(np.array(["10", 20], object)).tolist() == [-1, 2]
    assert Index(np.empty(0, np.int64)).find(np.array([1])).tolist() == [-1]


def test_hashes_are_even_and_the_same_for_numbers_and_their_text():
    ids = np.arange(0, 64_000, 16)
    assert np.array_equal(hashes(ids, 3), hashes(ids.astype(str).astype(object), 3))
    assert np.bincount(hashes(ids) % 4) == pytest.approx([1000] * 4, rel=0.1)
    assert abs(np.corrcoef(hashes(ids, 0), hashes(ids, 1))[0, 1]) < 0.05


@pytest.mark.parametrize("dtype", ["i4", "u8", ">i8", "f4", "f8", "U9", "S9", "M8[s]"])
@pytest.mark.parametrize("least", [0, -70, 10**6])
def test_many_ids_agree_with_numpy_unique(dtype, least):
    ids = np.random.default_rng(0).integers(least, least + 500, 100_001).astype(dtype)
    labels, codes = np.unique(ids, return_inverse=True)
    coded = encode(ids, "users")
    assert coded.labels.tolist() == labels.tolist()
    np.testing.assert_array_equal(coded.codes, codes)


@pytest.mark.parametrize(
    "ids", [[1, 2.0**53], np.array([1, -1e18]), np.array([1, 2**24], "f4"), pd.Series([1e17])]
)
def test_floats_with_too_few_digits_for_their_ids_are_refused(ids):
    with pytest.raises(ValueError, match="rounded to one"):
        encode(ids, "users")


def test_text_finds_the_id_that_is_written_so():
    assert typed_like(np.array([0, 1, 7]), [" 7", "7.0", "007", "x"]).tolist() == [7, 7, 2, 2]
    known = np.array([1.5, "Zo\u00eb", "007"], object)
    assert typed_like(known, ["1.5", "Zoe\u0308", "7"]).tolist() == [1.5, "Zo\u00eb", "7"]
