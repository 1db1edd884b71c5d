"""Tables as people have them: dependent gaps, skew, typos, codes, and too little to go on."""

import json
import subprocess
import sys
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import pytest
from fastsoftimpute.tables import model
from fastsoftimpute.tables.wild import find_fences, is_wild
from numpy.testing import assert_allclose, assert_array_equal

AWKWARD = Path(__file__).parent / "awkward"
EXAMPLES = Path(__file__).parents[2] / "examples"


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def factor_table(m, n, noise=0.4, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(m, 3)) @ rng.normal(size=(3, n)) + noise * rng.normal(size=(m, n))


def test_gaps_that_depend_on_another_column_follow_it():
    X = np.tile(np.arange(20.0)[:, None], 4)
    X[10:, 3] = np.nan
    assert_allclose(fsi.SoftImputer().fit_transform(X)[10:, 3], np.arange(10, 20), atol=0.05)


def test_trees_find_what_no_line_can():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1500, 3))
    X[:, 2] = truth = np.sign(X[:, 0] * X[:, 1]) * (X[:, 0] > -0.5) + 0.1 * rng.normal(size=1500)
    X[:300, 2] = np.nan
    imputer = fsi.SoftImputer()
    assert rms(imputer.fit_transform(X)[:300, 2] - truth[:300]) < 0.35
    assert "trees" in imputer.method_


def test_a_panel_of_sizes_is_filled_in_logs():
    table = pd.read_csv(AWKWARD / "skewed_panel.csv")
    imputer = fsi.SoftImputer()
    assert imputer.fit_transform(table).iloc[0, 1:6].between(28_000, 33_000).all()
    assert imputer.report_.columns["2001"]["kind"] == "number (logs)"


def test_a_typo_is_kept_and_named_and_shapes_nothing():
    imputer = fsi.SoftImputer()
    height = imputer.fit_transform(pd.read_csv(AWKWARD / "outlier_typo.csv"))["height"]
    assert height[:4].between(160, 180).all()
    assert height[12] == 1680
    assert imputer.report_.wild == [{"column": "height", "value": 1680, "count": 1, "rows": [12]}]
    assert "1680 in 'height', row 12" in str(imputer.report_)


@pytest.mark.parametrize(
    ("name", "code", "options"),
    [
        ("sentinel_99", 99, {"header": None}),
        ("sentinel_minus200", -200, {"sep": ";", "decimal": ",", "usecols": [2, 3, 4]}),
    ],
)
@pytest.mark.filterwarnings("ignore::fastsoftimpute.BaselineWarning")
def test_a_code_shapes_the_fit_as_little_as_a_gap(name, code, options):
    table = pd.read_csv(AWKWARD / f"{name}.csv", **options).astype(float)
    table.iloc[4, 0] = np.nan
    imputer = fsi.SoftImputer()
    filled = imputer.fit_transform(table)
    assert (
        filled.iloc[4, 0] == fsi.SoftImputer().fit_transform(table.mask(table == code)).iloc[4, 0]
    )
    assert (filled == code).equals(table == code)
    assert f"--gap={code}" in str(imputer.report_)


def test_long_tails_and_real_zeros_are_not_wild():
    rng = np.random.default_rng(0)
    columns = [
        rng.normal(size=(40, 300)),
        rng.lognormal(0, 2, (40, 300)),
        rng.poisson(0.7, (40, 300)),
        rng.integers(-1, 2, (40, 300)),
        rng.normal(100, 5, (40, 300)) * (rng.random((40, 300)) < 0.6),
    ]
    for X in columns:
        assert is_wild(X, find_fences(X.astype(float))).any(axis=0).mean() < 0.02


def test_a_wild_cell_of_a_later_table_counts_as_a_gap():
    X = factor_table(100, 4)
    imputer = fsi.SoftImputer(1.0).fit(X)
    rows = imputer.transform([[np.nan, 1, 1, -9999], [np.nan, 1, 1, np.nan]])
    assert (rows[0, 0], rows[0, 3]) == (rows[1, 0], -9999)


@pytest.mark.parametrize(
    ("low", "high", "implied"), [(50, 99, 130), (1, 25, -5), (40, 99.5, 112), (0.2, 0.9, 1.2)]
)
def test_no_bound_is_guessed(low, high, implied):
    rng = np.random.default_rng(0)
    y = np.append(np.linspace(low, high, 50), implied)
    X = np.column_stack([2 * y, y, y]) + rng.normal(0, (high - low) / 200, (51, 3)) * [1, 1, 0]
    X[-1, 2] = np.nan
    assert fsi.SoftImputer().fit_transform(X)[-1, 2] == pytest.approx(implied, rel=0.06)


def test_columns_with_too_little_stay_empty_and_are_named():
    table = pd.read_csv(AWKWARD / "empty_text_column.csv")
    table["once"], table["tick"] = [3.0, *[None] * 5], ["x", "x", "x", None, "x", None]
    empty = ["kin_name", "kin_address", "once", "tick"]
    with pytest.warns(UserWarning, match="'kin_name', 'kin_address', 'once', 'tick'"):
        imputer = fsi.SoftImputer().fit(table)
    filled = imputer.transform(table)
    assert filled[empty].equals(table[empty])
    assert imputer.report_.left_empty == empty
    assert imputer.report_.passed_through == {"record_id": "an id"}
    assert filled["weight"][2] == pytest.approx(64, abs=0.5)


def test_neighbours_fill_an_empty_column_only_under_ordered_names():
    X = np.random.default_rng(0).uniform(1, 7, (30, 1)) + 0.01 * factor_table(30, 6)
    X[:, 5] = np.nan
    with pytest.warns(UserWarning, match="stay empty"):
        assert (
            fsi.SoftImputer(1.0)
            .fit_transform(pd.DataFrame(X, columns=list("abcdef")))["f"]
            .isna()
            .all()
        )


@pytest.mark.parametrize("pattern", ["blocks", "empty rows", "dependent"])
def test_the_reported_error_is_that_of_the_real_gaps(pattern):
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(900, 8)).cumsum(axis=1)
    gaps = np.zeros(truth.shape, bool)
    if pattern == "blocks":
        gaps[:300, 3:] = True
    elif pattern == "empty rows":
        gaps[:100] = gaps[100:200, 4] = True
    else:
        truth[:, 1:] *= np.exp(0.5 * truth[:, :1])
        gaps[:, 4] = rng.random(900) < 0.8 / (1 + np.exp(-2 * truth[:, 0]))
    imputer = fsi.SoftImputer()
    errors = imputer.fit_transform(np.where(gaps, np.nan, truth)) - truth
    found = imputer.report_.columns[4]
    assert found["gaps"] == gaps[:, 4].sum()
    assert found["error"] == pytest.approx(rms(errors[gaps[:, 4], 4]), rel=0.2)
    assert found["mean_only"] == (100 if pattern == "empty rows" else 0)
    json.dumps(imputer.report_.to_dict(), allow_nan=False)


def test_the_reported_error_is_steady_on_the_fertility_table():
    X = fsi.read_table(EXAMPLES / "fertility.csv").values[:, :56:4]
    X = X[~np.isnan(X).all(axis=1)]
    errors = [
        fsi.SoftImputer(method="soft", random_state=k).fit(X).report_.heldout_rmse for k in range(4)
    ]
    assert max(errors) < 1.3 * min(errors)


def test_a_wide_table_gets_a_gaussian_over_its_rows():
    truth = factor_table(30, 400)
    X = np.where(np.random.default_rng(1).random(truth.shape) < 0.2, np.nan, truth)
    imputer = fsi.SoftImputer().fit(X[:25])
    filled = imputer.transform(X)
    assert imputer.method_ == "transposed gaussian"
    assert rms((filled - truth)[:25][np.isnan(X[:25])]) < 0.48
    assert rms((filled - truth)[25:][np.isnan(X[25:])]) < 0.5
    assert_array_equal(imputer.transform(X[-1:]), filled[-1:])


def test_a_long_table_is_learnt_from_a_sample_with_enough_of_every_column(monkeypatch):
    monkeypatch.setattr(model, "_MOST_CELLS", 3000)
    monkeypatch.setattr(model, "_CELLS_OF_RARE_COLUMN", 50)
    monkeypatch.setattr(model, "_CHUNK_CELLS", 3000)
    truth = factor_table(6000, 6, noise=0.1)
    X = truth.copy()
    X[40:, 0] = np.nan
    imputer = fsi.SoftImputer()
    assert rms(imputer.fit_transform(X)[40:, 0] - truth[40:, 0]) < 0.2 * truth[:, 0].std()
    assert imputer.fit_.shape[0] < 1500


def test_the_command_does_not_import_scikit_learn():
    code = "import sys, fastsoftimpute.tables.draws; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("seed", [6, 44, 66, 71])
def test_one_huge_gain_does_not_hide_the_others(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 1.2, 300)
    table = np.column_stack([x, x + rng.normal(size=300)])
    table[:60, 0] = np.nan
    assert fsi.SoftImputer().fit(table).report_.beats_baseline
