"""Both solvers against R's softImpute, run to convergence by fixtures/softimpute.R."""

import json
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pytest

CASES = json.loads((Path(__file__).parent / "fixtures" / "softimpute.json").read_text())
each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


@each_case
def test_the_fit_is_the_same_in_the_gaps_too(case, solver, kernel_level):
    fit = fsi.soft_impute(np.array(case["table"], float), case["lam"], solver=solver, tol=1e-9)
    assert fit.objective == pytest.approx(case["objective"], rel=2e-9)
    np.testing.assert_allclose(fit.d, case["d"], atol=1e-4)
    np.testing.assert_allclose(fit.to_dense(), case["fitted"], atol=1e-4)


@each_case
def test_the_default_call_is_within_its_gap(case, kernel_level):
    fit = fsi.soft_impute(np.array(case["table"], float), case["lam"])
    assert -1e-10 <= 1 - case["objective"] / fit.objective <= fit.gap + 1e-10


@each_case
def test_lambda_max_is_lambda0(case):
    assert fsi.lambda_max(np.array(case["table"], float)) == pytest.approx(case["lambda0"])
