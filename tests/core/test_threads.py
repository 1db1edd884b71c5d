"""BLAS is held to one thread while any call of ours runs, and no longer."""

import fastsoftimpute as fsi
import numpy as np
from fastsoftimpute.core.threads import serial_blas
from threadpoolctl import threadpool_info, threadpool_limits


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_count_comes_back_when_the_last_of_overlapping_calls_ends():
    with threadpool_limits(2, "blas"):
        before, first, second = blas_threads(), serial_blas(), serial_blas()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before


def test_one_thread_reaches_numpy_and_every_call_of_the_engine(monkeypatch):
    asked, eigh, build = [], np.linalg.eigh, fsi._core.Observed.from_triplets

    def watched_eigh(matrix):
        asked.append(max(blas_threads(), default=1))
        return eigh(matrix)

    def watched_build(*arguments):
        asked.append(arguments[-1])
        return build(*arguments)

    table = np.random.default_rng(0).normal(size=(12, 8))
    monkeypatch.setattr(np.linalg, "eigh", watched_eigh)
    monkeypatch.setattr(fsi._core.Observed, "from_triplets", watched_build)
    with threadpool_limits(2, "blas"):
        fit = fsi.hard_impute(fsi.biscale(table, n_threads=1), rank=2, n_threads=1)
        fsi.unshrink(table, fit, n_threads=1)
    assert set(asked) == {1}
