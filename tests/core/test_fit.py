import pickle

import fastsoftimpute as fsi
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from .problems import heavy_tailed, noisy_low_rank, with_offsets, with_spectrum
from .reference import assert_identical

TABLE = with_offsets(noisy_low_rank(30, 20))


@pytest.fixture(params=[None, "rows", "cols", "both"])
def fit(request):
    return fsi.soft_impute(TABLE, 3, offsets=request.param, weighting=0.5)


def test_predictions_include_the_offsets(fit):
    expected = fit.mean + fit.u @ np.diag(fit.d) @ fit.v.T
    expected += 0 if fit.row_offsets is None else fit.row_offsets[:, None]
    expected += 0 if fit.col_offsets is None else fit.col_offsets
    assert_allclose(fit.to_dense(), expected, atol=1e-12)
    assert_allclose(fit.predict(np.arange(30)[:, None], np.arange(20)), expected, atol=1e-12)
    assert fit.predict(3, 4) == pytest.approx(expected[3, 4])
    assert fit.predict([], []).shape == (0,)


@pytest.mark.parametrize("rank", [1, 3, 8, 17, 33])
def test_many_predictions_at_any_rank(rank, kernel_level):
    fit = fsi.soft_impute(with_spectrum(60, 50, np.arange(rank) + 2.0), 1)
    rows, cols = np.random.default_rng(0).integers(0, 50, (2, 100_000), dtype=np.int32)
    assert fit.rank == rank
    assert_allclose(fit.predict(rows, cols, n_threads=3), fit.to_dense()[rows, cols], atol=1e-12)


@pytest.mark.parametrize("cell", [(30, 0), (0, 20), (-1, 0), (2**32, 0)])
def test_a_cell_outside_the_fit_is_named(cell):
    with pytest.raises((IndexError, ValueError), match=rf"\({cell[0]}, {cell[1]}\)"):
        fsi.soft_impute(TABLE, 3).predict([0, cell[0]], [0, cell[1]])


def test_complete_keeps_the_observed_bits(fit):
    assert_array_equal(fit.complete(TABLE), np.where(np.isnan(TABLE), fit.to_dense(), TABLE))
    with pytest.raises(ValueError, match="shape"):
        fit.complete(TABLE.T)


def test_a_fit_survives_pickling(fit):
    assert_identical(pickle.loads(pickle.dumps(fit)), fit)


def test_empty_rows_and_columns_get_the_offsets_that_are_known(solver):
    table = TABLE.copy()
    table[4] = table[:, 7] = np.nan
    fit = fsi.soft_impute(table, 3, offsets="both", weighting=0.5, solver=solver)
    assert_allclose(fit.to_dense()[4], fit.mean + fit.col_offsets)
    assert_allclose(fit.to_dense()[:, 7], fit.mean + fit.row_offsets)


def test_the_penalty_weights_are_reported():
    table = heavy_tailed(40, 30, 0.2)
    fit = fsi.soft_impute(table, 3, weighting=0.5)
    for axis, reported in (1, fit.row_penalty), (0, fit.col_penalty):
        counts = np.sum(~np.isnan(table), axis=axis)
        seen = counts[counts > 0]
        assert_allclose(reported[counts > 0], np.sqrt(seen / seen.mean()))
    assert fsi.soft_impute(table, 3).row_penalty is None
