"""Frames in the functions: their gaps, and their labels."""

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

TABLE = np.array([[1, 2, 30], [2, np.nan, 60], [3, 6, np.nan], [np.nan, 8, 120]])
FRAME = pd.DataFrame(TABLE, columns=["a", "b", "c"])


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "int64[pyarrow]", {"a": "UInt8"}])
def test_missing_values_of_nullable_columns_are_gaps(dtype):
    frame = FRAME.astype(dtype)
    expected = fsi.soft_impute(TABLE, 1).complete(TABLE)
    assert_array_equal(fsi.soft_impute(frame, 1).complete(frame), expected)


@pytest.mark.parametrize(
    "prepare", [lambda frame: frame, lambda x: fsi.biscale(x, row_scale=False)]
)
def test_complete_matches_columns_by_name(prepare, tmp_path):
    fsi.soft_impute(prepare(FRAME), 0.1).save(tmp_path / "fit")
    fit = fsi.load(tmp_path / "fit")
    assert_array_equal(fit.complete(FRAME[["c", "a", "b"]]), fit.complete(TABLE)[:, [2, 0, 1]])


def test_frames_that_do_not_line_up_are_refused():
    fit, swapped = fsi.soft_impute(FRAME, 1), FRAME[["c", "a", "b"]]
    with pytest.raises(ValueError, match="cannot be matched by name"):
        fit.complete(FRAME.rename(columns={"a": "z"}))
    with pytest.raises(ValueError, match="row labels in another order"):
        fit.complete(FRAME[::-1])
    with pytest.raises(ValueError, match="X has the fitted frame's columns in another order"):
        fsi.unshrink(swapped, fit)
    with pytest.raises(ValueError, match="validation has the fitted frame's columns in another"):
        fsi.soft_impute_path(FRAME, validation=swapped)
