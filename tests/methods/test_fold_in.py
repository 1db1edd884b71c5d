import itertools

import fastsoftimpute as fsi
import numpy as np
import pytest
from fastsoftimpute.methods.fold_in import FoldIn
from fastsoftimpute.methods.refine import refine


def incomplete(table, weights=None):
    rows, cols = np.nonzero(~np.isnan(table))
    weights = None if weights is None else weights[rows, cols]
    return fsi.Incomplete.from_triplets(rows, cols, table[rows, cols], table.shape, weights)


def training(weighted, least_share=0.15):
    rng = np.random.default_rng(1)
    table = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 25)) + 0.3 * rng.normal(size=(40, 25))
    table += 3 + rng.normal(size=(40, 1)) + rng.normal(size=25)
    table[rng.random(table.shape) > np.linspace(least_share, 1, 40)[:, None]] = np.nan
    return incomplete(table, rng.uniform(0.3, 3, table.shape) if weighted else None)


def assert_returns_the_fit(fit, X, soft=None):
    fold_in = FoldIn.of(fit, X, soft)
    u, offsets = fold_in.solve(X)
    np.testing.assert_allclose(u * fit.d, fit.u * fit.d, atol=3e-3)
    if fit.row_offsets is None:
        assert offsets is None
    else:
        np.testing.assert_allclose(offsets, fit.row_offsets, atol=3e-3)
    values = fold_in.predict(fit, X, *np.indices(X.shape))
    np.testing.assert_allclose(values, fit.to_dense(), atol=3e-3)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("weighting", [0.0, 0.5])
@pytest.mark.parametrize("offsets", [None, "rows", "cols", "both"])
@pytest.mark.parametrize("method", ["soft", "unshrunk"])
def test_a_training_row_gets_the_fits_own(method, offsets, weighting, weighted):
    X = training(weighted)
    soft = fsi.soft_impute(X, 1.5, offsets=offsets, weighting=weighting, tol=1e-8)
    assert_returns_the_fit(refine(X, soft, method), X, soft)


@pytest.mark.parametrize("lam", [3.0, 1e4])
def test_fixed_effects(lam):
    X = training(weighted=True)
    assert_returns_the_fit(fsi.soft_impute(X, lam, offsets="both", offset_ridge=0, tol=1e-8), X)


def test_fits_that_are_not_convex():
    X = training(weighted=True, least_share=0.6)
    assert_returns_the_fit(fsi.hard_impute(X, rank=3, offsets="both", tol=1e-7), X)
    assert_returns_the_fit(fsi.concave_impute(X, 3.0, 8.0, tol=1e-7), X)


@pytest.mark.parametrize(
    ("n", "rank", "weighted", "offset_ridge"),
    list(itertools.product([12, 300], [0, 1, 9], [False, True], [None, 0.0, 2.0])),
)
def test_rows_of_every_length_match_least_squares(n, rank, weighted, offset_ridge):
    rng = np.random.default_rng(n + rank)
    lengths = [0, 1, 2, 5, 9, 10, n // 2, n // 2 + 1, n - 1, n]
    table = rng.normal(size=(len(lengths), n))
    for row, length in zip(table, lengths, strict=True):
        row[rng.permutation(n)[length:]] = np.nan
    weights = rng.uniform(0.1, 5, table.shape) if weighted else np.ones(table.shape)
    fold_in = FoldIn(
        basis=rng.normal(size=(n, rank)),
        mixing=np.eye(rank),
        center=rng.normal(size=n),
        ridge=0.7,
        weighting=0.5,
        offset_ridge=offset_ridge,
    )
    factors, offsets = fold_in.solve(incomplete(table, weights if weighted else None))

    for i, row in enumerate(table):
        seen = ~np.isnan(row)
        root = np.sqrt(weights[i, seen])
        design = np.c_[fold_in.basis[seen], np.full(seen.sum(), offset_ridge is not None)]
        ridges = np.r_[np.full(rank, 0.7 * seen.sum() ** 0.5), offset_ridge or 0]
        expected = np.linalg.lstsq(
            np.r_[root[:, None] * design, np.diag(np.sqrt(ridges))],
            np.r_[root * (row - fold_in.center)[seen], np.zeros(rank + 1)],
            rcond=None,
        )[0]
        found = np.r_[factors[i], 0 if offsets is None else offsets[i]]
        np.testing.assert_allclose(found, expected, atol=1e-10)


def test_a_hard_fit_passes_through_a_row_with_too_few_entries():
    X = training(weighted=False, least_share=0.6)
    fit = fsi.hard_impute(X, rank=4)
    row = np.full((1, 25), np.nan)
    row[0, :2] = 2.0, 3.0
    values = FoldIn.of(fit, X).predict(fit, incomplete(row), 0, np.arange(25))
    np.testing.assert_allclose(values[:2], [2, 3], atol=1e-6)
    assert np.abs(values).max() < 20


def test_the_bits_do_not_depend_on_the_threads():
    rng = np.random.default_rng(0)
    rows = incomplete(np.where(rng.random((3000, 25)) < 0.5, np.nan, rng.normal(size=(3000, 25))))
    X = training(weighted=False)
    fold_in = FoldIn.of(fsi.soft_impute(X, 0.5), X)
    np.testing.assert_array_equal(fold_in.solve(rows, 1)[0], fold_in.solve(rows, 3)[0])


def test_bad_input():
    X = training(weighted=False)
    fit = fsi.soft_impute(X, 3.0)
    with pytest.raises(ValueError, match="have 3 columns, but the fit has 25"):
        FoldIn.of(fit, X).solve(fsi.Incomplete(np.ones((1, 3))))
    with pytest.raises(ValueError, match="needs the soft fit"):
        FoldIn.of(fsi.unshrink(X, fit), X)
