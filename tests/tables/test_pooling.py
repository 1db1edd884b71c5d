import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from fastsoftimpute.tables.pooling import pool

MICE = json.loads((Path(__file__).parent / "fixtures" / "pool.json").read_text())
FIGURES = "estimate", "se", "df", "low", "high", "p_value", "fraction_missing"


def fitted(df_resid=50, **terms):
    params, bse = zip(*terms.values(), strict=True)
    index = list(terms)
    return SimpleNamespace(
        params=pd.Series(params, index), bse=pd.Series(bse, index), df_resid=df_resid
    )


@pytest.mark.parametrize("case", MICE, ids=lambda case: f"df {case['complete_df']}")
def test_every_figure_is_that_of_mice(case):
    pooled = pool(case["estimates"], case["variances"], case["complete_df"], level=0.9)
    for name in FIGURES:
        assert getattr(pooled, name) == pytest.approx(case[name], rel=1e-7), name


def test_three_estimates_by_hand():
    pooled = pool([1, 2, 3], [1, 1, 1])
    assert (pooled.estimate, pooled.variance, pooled.df) == pytest.approx((2, 7 / 3, 6.125))
    assert isinstance(pooled.se, float)


@pytest.mark.parametrize("value", [2, 0.1])
def test_draws_that_agree_give_the_normal_interval(value):
    pooled = pool([value] * 3, [1, 1, 1])
    assert (pooled.variance, pooled.df, pooled.fraction_missing) == (1, np.inf, 0)
    assert pooled.high - value == pytest.approx(1.959964)


def test_variances_of_zero_leave_the_spread_of_the_draws():
    pooled = pool([1, 2, 3], [0, 0, 0])
    assert (pooled.variance, pooled.df, pooled.fraction_missing) == pytest.approx((4 / 3, 2, 1))


def test_terms_are_matched_by_label():
    results = [
        fitted(a=(1, 1), b=(10, 2)),
        fitted(b=(30, 4), a=(2, 1)),
        fitted(a=(3, 1), b=(20, 3)),
    ]
    pooled, by_position = pool(results), pool([10, 30, 20], [4, 16, 9], df=50)
    for name in FIGURES:
        assert getattr(pooled, name)["b"] == pytest.approx(getattr(by_position, name))
    estimates = pd.DataFrame([x.params for x in results])
    variances = pd.DataFrame([x.bse**2 for x in results])[["b", "a"]]
    assert pool(estimates, variances, df=50).se.equals(pooled.se)
    title, header, first, second = str(pooled).splitlines()
    assert title == "Pooled over 3 draws, with 95% intervals"
    assert header.split()[:3] == ["term", "estimate", "se"]
    assert (first.split()[:2], second.split()[:2]) == (["a", "2"], ["b", "20"])


def test_results_of_statsmodels():
    sm = pytest.importorskip("statsmodels.api")
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=90)
    tables = [pd.DataFrame({"one": 1.0, "x": y + rng.normal(size=90)}) for _ in range(3)]
    fits = [sm.OLS(y, table).fit() for table in tables]
    expected = pool([f.params["x"] for f in fits], [f.bse["x"] ** 2 for f in fits], df=88)
    assert pool(fits).low["x"] == pytest.approx(expected.low)
    assert pool(sm.OLS(y, t.to_numpy()).fit() for t in tables).low[1] == pytest.approx(expected.low)
    fits = [sm.MNLogit(y, table).fit(disp=False) for table in tables]
    assert pool(fits).estimate[1, "x"] == pytest.approx(np.mean([f.params[1]["x"] for f in fits]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], [1]), "at least 2 draws"),
        ((1, 1), "at least 2 draws"),
        (([1, 2], [1, -1]), "cannot be negative, but draw 2 has -1"),
        (([[1, 2], [1, np.nan]], [[1, 1], [1, 1]]), "draw 2 has nan for term 1"),
        (([1, 2], [1, 1, 1]), "shape"),
        (([[1, 2], [1]], [[1, 2], [1]]), "equally many"),
        (([1, 2],), "needs variances"),
        (([1, 2], [1, 1], 0), "df must be"),
        (([fitted(a=(1, 1)), fitted(a=(1, 1), b=(1, 1))],), r"draw 2 .* \['b'\]"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        pool(*arguments)


def test_a_level_in_percent_is_refused():
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        pool([1, 2], [1, 1], level=95)
