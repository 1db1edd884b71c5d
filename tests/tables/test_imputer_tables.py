"""The kinds of table that SoftImputer takes and returns."""

import itertools
from decimal import Decimal

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

COLUMNS = {
    "a": [1.0, 2.0, None, 4.0, 5.0],
    "b": [2.5, None, 6.5, 8.0, 11.0],
    "c": [0.0, 0.0, 1.0, None, 1.0],
}
ARRAY = np.array(list(COLUMNS.values()), float).T
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


def fill(X):
    return fsi.SoftImputer(0.3).fit_transform(X)


def values(frame):
    return np.column_stack([frame[name] for name in COLUMNS])


@pytest.mark.parametrize("make", FRAMES)
def test_a_frame_gives_a_frame(make):
    filled = fill(make(COLUMNS))
    assert type(filled) is type(make(COLUMNS))
    assert_array_equal(values(filled), fill(ARRAY))


@pytest.mark.parametrize(
    "dtypes",
    [
        ("Float64", "Float64", "double[pyarrow]"),
        (object, "Sparse[float]", object),
    ],
)
def test_pandas_gaps_and_labels(dtypes):
    columns = zip(COLUMNS.items(), dtypes, strict=True)
    X = pd.DataFrame({name: pd.Series(cells, dtype=dtype) for (name, cells), dtype in columns})
    X.iloc[2, 0] = pd.NA
    X.index = pd.Index(list("vvxyz"), name="row")
    X.columns = pd.MultiIndex.from_tuples([("p", 1), ("p", 2), ("q", 1)], names=["kind", "number"])
    before = X.copy()
    expected = pd.DataFrame(fill(ARRAY), X.index, X.columns)
    pd.testing.assert_frame_equal(fill(X), expected, check_exact=True)
    pd.testing.assert_frame_equal(X, before)


def test_other_forms_of_array():
    masked = np.ma.array(np.nan_to_num(ARRAY, nan=99), mask=np.isnan(ARRAY))
    lists = [list(row) for row in zip(*COLUMNS.values(), strict=True)]
    lists[0][1] = Decimal("2.5")
    for X in (masked, lists, np.array(lists, object), np.asfortranarray(ARRAY)):
        assert_array_equal(fill(X), fill(ARRAY))


def test_polars_nan_and_null_columns():
    X = pl.DataFrame(COLUMNS).with_columns(pl.col("b").fill_null(float("nan")), d=None)
    with pytest.warns(UserWarning, match="column 'd'"):
        np.testing.assert_allclose(values(fill(X)), fill(ARRAY), atol=0.05)


def test_float32_stays_float32():
    assert fill(ARRAY.astype(np.float32)).dtype == np.float32
    assert list(fill(pd.DataFrame(COLUMNS).astype({"b": "f4"})).dtypes) == ["f8", "f4", "f8"]
    assert fill(pl.DataFrame(COLUMNS).cast({"b": pl.Float32})).dtypes[1] == pl.Float32


def test_integers_too_long_for_floats_are_not_rounded():
    long = [2**60 + 1, 2**60 + 10**6 + 1, None, 2**60 + 3 * 10**6 + 1, 2**60 + 4 * 10**6 + 1]
    columns = {**COLUMNS, "a": long}
    frames = (
        pd.DataFrame({**columns, "a": pd.array(long, "Int64")}),
        pl.DataFrame(columns),
        pa.table(columns),
    )
    for frame in frames:
        filled = np.asarray(fill(frame)["a"]).tolist()
        assert filled[:2] + filled[3:] == long[:2] + long[3:]
        assert long[1] < filled[2] < long[3]
    assert fill(np.array([long[:2], long[3:]])).tolist() == [long[:2], long[3:]]


@pytest.mark.parametrize("make", FRAMES)
@pytest.mark.parametrize(
    "cells", [["x", "y", None, "z", "w"], ["1", "2", "3", "4", "5"], np.arange(5).astype("M8[ms]")]
)
def test_a_column_of_names_or_dates_passes_through_and_is_named(make, cells):
    imputer, X = fsi.SoftImputer(0.3), make({**COLUMNS, "town": cells})
    filled = imputer.fit_transform(X)
    assert filled["town"].equals(X["town"])
    assert list(imputer.report_.passed_through) == ["town"]
    np.testing.assert_allclose(values(filled), fill(ARRAY), atol=0.05)


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (pd.DataFrame({"a": [1, "12x", 3]}), "column 'a'.*'12x'"),
        (pd.DataFrame({"a": [1, np.inf]}), "column 'a' holds inf, in row 1"),
        (pd.DataFrame({"a": []}), "no cells"),
        ([[1, "x"], [2, 3]], "column 1"),
        ([1.0, np.nan], "2D"),
    ],
)
def test_bad_tables_are_explained(X, cause):
    with pytest.raises(ValueError, match=cause):
        fill(X)


def test_a_sparse_matrix_is_refused_since_its_zeros_are_ambiguous():
    with pytest.raises(TypeError, match="Sparse"):
        fill(scipy.sparse.csr_array(np.eye(3)))


@pytest.mark.parametrize(
    ("make", "output"),
    [*itertools.product(FRAMES[:2], ["default", "pandas", "polars"]), (pa.table, "default")],
)
def test_columns_are_matched_by_name(make, output):
    imputer = fsi.SoftImputer(0.3).set_output(transform=output).fit(pd.DataFrame(COLUMNS))
    filled = imputer.transform(make({name: COLUMNS[name] for name in "cab"}))
    assert_array_equal(values(filled), fill(ARRAY))
    with pytest.raises(ValueError, match="missing: 'b'; not seen in fit: 'z'"):
        imputer.transform(make({"a": [1], "z": [1], "c": [1]}))


def test_repeated_names_must_keep_their_order():
    X = pd.DataFrame(ARRAY, columns=["a", "a", "b"])
    imputer = fsi.SoftImputer(0.3).fit(X)
    assert_array_equal(imputer.transform(X), fill(ARRAY))
    with pytest.raises(ValueError, match="repeated"):
        imputer.transform(X.iloc[:, ::-1])


def test_set_output_and_feature_names(tmp_path):
    imputer = fsi.SoftImputer(0.3).set_output(transform="pandas")
    assert list(imputer.fit_transform(ARRAY, feature_names=list("abc"))) == list("abc")
    assert list(imputer.fit_transform(ARRAY)) == ["x0", "x1", "x2"]
    imputer.save(tmp_path / "model")
    assert isinstance(fsi.load(tmp_path / "model").transform(ARRAY), pd.DataFrame)
