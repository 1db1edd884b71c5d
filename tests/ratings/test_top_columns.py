"""The engine's choice of each row's best columns, against a stable sort of dense scores."""

import numpy as np
import pytest
import scipy.sparse
from fastsoftimpute import _core
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit


def sets_of(mask):
    rows = scipy.sparse.csr_array(mask)
    return rows.indptr.astype(np.int64), rows.indices.astype(np.int32)


def sorted_best(scores, count):
    scores = np.hstack([scores, np.full((len(scores), count), -np.inf)])
    order = np.argsort(-scores, kind="stable")[:, :count]
    best = np.take_along_axis(scores, order, axis=1)
    return np.where(best > -np.inf, order, -1), np.where(best > -np.inf, best, np.nan)


@pytest.mark.parametrize("seed", range(20))
def test_selection_agrees_with_a_stable_sort(seed):
    rng = np.random.default_rng(seed)
    m, n, count = rng.integers(1, 40), rng.integers(1, 200), rng.integers(0, 30)
    scores = rng.integers(9, size=(m, n)).astype(float)  # full of ties
    bias = rng.choice([0, 1, -np.inf], n)
    excluded = rng.random((m, n)) < rng.random((m, 1))
    found = _core.top_columns(scores, np.eye(n), bias, *sets_of(excluded), count, 3)
    assert_array_equal(found, sorted_best(np.where(excluded, -np.inf, scores + bias), count))


@pytest.mark.parametrize("seed", range(40))
def test_neighbours_gates_and_sketches_are_exact(seed):
    rng = np.random.default_rng(seed)
    m, n, rank = rng.integers(1, 40), rng.integers(1, 900), rng.choice([0, 1, 7, 70, 600])
    unit, dtype = [(1.0, "f4"), (1.0, "f8"), (1e100, "f8"), (1e-100, "f8")][seed % 4]
    left = rng.normal(size=(m, rank)) * unit * (rng.random((m, 1)) < 0.9)
    # Columns that are nearly alike differ by less than the bounds can tell.
    right = (rng.normal(size=rank) + rng.choice([1, 1e-5]) * rng.normal(size=(n, rank))).astype(
        dtype
    )
    bias = np.where(rng.random(n) < 0.1, -np.inf, rng.normal(0, 1e-5 * unit, n))
    chosen, pulls = rng.random((m, n)) < 0.05, rng.random(m) * unit
    links = (rng.normal(size=(n // 2, n)) * (rng.random((n // 2, n)) < 0.02)).astype("f4")
    scores, terms = left @ right.T.astype("f8"), {}
    if seed % 3:
        scores += pulls[:, None] * (chosen[:, : n // 2] @ links.astype("f8"))
        terms["neighbours"] = *sets_of(links), links[links != 0], *sets_of(chosen), pulls
    scores += bias
    if seed % 5 < 3:
        rating = rng.normal(size=(m, 3)), rng.normal(size=(n, 3)), rng.normal(size=n)
        scores *= expit(np.sign(scores) * (rating[0] @ rating[1].T + rating[2] - 0.5) / 2)
        terms["gate"] = *rating, 0.5, 2.0
    columns, values = sorted_best(np.where(chosen, -np.inf, scores), 12)

    arguments = left, right, bias, *sets_of(chosen), 12, 2
    found = _core.top_columns(*arguments, **terms)
    assert_array_equal(found[0], columns)
    assert_allclose(found[1], values, rtol=1e-8)
    for sketch in _core.Sketch(right), _core.Sketch(right[: n // 2]):
        assert_array_equal(_core.top_columns(*arguments, **terms, sketch=sketch), found)


@pytest.mark.parametrize("scale", [None, 1e-3, 0.3, 50.0])
@pytest.mark.parametrize("seed", range(5))
def test_a_bias_alone_and_under_a_gate(seed, scale):
    rng = np.random.default_rng(seed)
    m, n, count = rng.integers(1, 40), rng.integers(1, 900), rng.integers(1, 30)
    bias = rng.choice([-np.inf, -1, 0, *rng.uniform(1, 1.1, 20)], n)
    excluded = rng.random((m, n)) < rng.random((m, 1))
    scores, terms = np.tile(bias, (m, 1)), {}
    if scale is not None:
        rating = rng.normal(size=(m, 5)) / 9, rng.normal(size=(n, 5)) / 9, rng.normal(size=n) / 9
        odds = (rating[0] @ rating[1].T + rating[2] - 0.1) / scale
        scores = np.where(bias > -np.inf, bias.clip(-1) * expit(np.sign(bias) * odds), -np.inf)
        terms["gate"] = *rating, 0.1, scale
    no_factors = np.empty((m, 0)), np.empty((n, 0))
    columns, values = _core.top_columns(*no_factors, bias, *sets_of(excluded), count, 2, **terms)
    expected = sorted_best(np.where(excluded, -np.inf, scores), count)
    assert_allclose(values, expected[1], rtol=1e-8, atol=1e-250)
    if scale is None:
        assert_array_equal(columns, expected[0])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_at_cells(dtype):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(9, 21)), rng.normal(size=(7, 21)).astype(dtype)
    bias, (rows, cols) = rng.normal(size=7), rng.integers(7, size=(2, 20_000), dtype="i4")
    found = _core.bilinear_at(left, right, bias, rows, cols, 2)
    assert_allclose(found, (left @ right.T.astype("f8") + bias)[rows, cols], rtol=1e-10)
    with pytest.raises(IndexError, match="outside the matrix"):
        _core.bilinear_at(left, right, bias, rows, cols + 1, 2)


def test_arguments_that_disagree_are_refused():
    ones, sets = np.ones((1, 2)), sets_of([[True]])
    with pytest.raises(ValueError, match="disagree in size"):
        _core.top_columns(ones, np.ones((1, 3)), np.zeros(1), *sets, 1, 1)
    with pytest.raises(ValueError, match="sketch is of other factors"):
        _core.top_columns(ones, ones, np.zeros(1), *sets, 1, 1, sketch=_core.Sketch(np.eye(2)))
    with pytest.raises(IndexError, match="outside the matrix"):
        _core.top_columns(ones, ones, np.zeros(1), *sets_of([[False, True]]), 1, 1)
