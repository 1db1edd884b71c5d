"""Fits beside signals, forks and other threads."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import fastsoftimpute as fsi
import pytest

from .problems import noisy_low_rank
from .reference import assert_identical

pytestmark = pytest.mark.usefixtures("kernel_level")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and POSIX signals")

PREAMBLE = """
import os, signal, sys
import numpy as np
import fastsoftimpute as fsi
rng = np.random.default_rng(0)
def noise(m, n, share):
    return fsi.Incomplete(np.where(rng.random((m, n)) < share, rng.normal(size=(m, n)), np.nan))
"""
ENDLESS_FIT = """
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
X, solve = noise(2000, 1500, 0.2), fsi.soft_impute
print("starting", flush=True)
try:
    solve(X, 0.01, tol=1e-12, solver=sys.argv[1], n_threads=2)
except KeyboardInterrupt:
    print("interrupted", flush=True)
print(solve([[3.0, 4.0]], 1).rank)
"""
FORK = """
X = noise(600, 300, 0.3)
parent = fsi.soft_impute(X, 20, n_threads=4)
if os.fork() == 0:
    signal.alarm(60)  # a hung child must not outlive the test
    os._exit(0 if np.array_equal(fsi.soft_impute(X, 20, n_threads=4).d, parent.d) else 1)
print(parent.rank > 0, os.wait()[1])
"""


@posix_only
def test_ctrl_c_ends_a_long_fit_and_the_next_one_works(solver):
    command = [sys.executable, "-c", PREAMBLE + ENDLESS_FIT, solver]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout.readline() == "starting\n"
            time.sleep(0.5)
            child.send_signal(signal.SIGINT)
            # The fit would take many minutes. benchmarks.scaling measures the delay itself.
            child.wait(timeout=20)
            assert child.stdout.read().split() == ["interrupted", "1"]
        finally:
            child.kill()


@posix_only
def test_a_forked_child_can_fit_after_its_parent():
    command = [sys.executable, "-c", PREAMBLE + FORK]
    assert subprocess.check_output(command, text=True, timeout=120).split() == ["True", "0"]


def test_python_threads_can_share_one_matrix(solver):
    table = noisy_low_rank(260, 210, 0.4)
    shared = fsi.Incomplete(table)  # not yet used, so the threads race to build its layouts

    def solve(X, lam):
        return fsi.soft_impute(X, lam, solver=solver, tol=0.05, n_threads=2)

    lams = [20, 30, 40, 50]
    with ThreadPoolExecutor(len(lams)) as pool:
        fits = list(pool.map(solve, [shared] * len(lams), lams))
    for lam, fit in zip(lams, fits, strict=True):
        assert_identical(fit, solve(table, lam))
