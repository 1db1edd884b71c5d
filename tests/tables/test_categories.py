"""Categories, text, booleans and integers, in each kind of frame."""

from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"
SIZES = ["small", "medium", "large"]


def mixed(m=240):
    """Return a frame whose columns all follow x, and a copy with gaps."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=m)
    size = np.array(SIZES)[np.digitize(x, [-0.5, 0.5])]
    truth = pd.DataFrame(
        {
            "x": x,
            "size": pd.Categorical(size, ["tiny", *SIZES], ordered=True),
            "side": np.where(x > 0, "right", "left"),
            "far": pd.array(x > 0.8, "boolean"),
            "count": pd.array(np.round(20 + 5 * x), "Int16"),
            "name": [f"person {i}" for i in range(m)],
        }
    )
    gaps = rng.random(truth.shape) < 0.15
    gaps[:, 0] = False
    return truth, truth.mask(gaps)


@pytest.fixture(scope="module")
def fitted():
    return fsi.SoftImputer().fit(mixed()[1])


def test_each_column_comes_back_in_its_own_type(fitted):
    truth, X = mixed()
    filled = fitted.transform(X)
    assert filled.dtypes.equals(X.dtypes)
    assert filled.mask(X.isna()).equals(X)
    assert filled["name"].equals(X["name"])
    for name in "size", "side", "far", "count":
        assert (filled[name] == truth[name])[X[name].isna()].mean() > 0.8
    kinds = [column["kind"] for column in fitted.report_.columns.values()]
    assert kinds == ["number", "ordered", "text", "boolean", "number", "passed through"]
    assert (
        fitted.report_.columns["side"]["error"]
        < 0.1
        < fitted.report_.columns["side"]["baseline_error"]
    )


@pytest.mark.parametrize("kind", ["pyarrow", "polars", "enum"])
def test_other_frames_get_the_same_fills_and_keep_their_types(fitted, kind):
    X = pa.Table.from_pandas(mixed()[1])
    if kind != "pyarrow":
        X = pl.from_arrow(X).with_columns(
            pl.col("size")
            .cast(pl.String)
            .cast(pl.Enum(SIZES) if kind == "enum" else pl.Categorical)
        )
    filled, expected = fitted.transform(X), fitted.transform(mixed()[1])
    assert filled.schema == X.schema
    for name in "size", "side", "far", "count":
        cells = filled[name].to_pylist() if kind == "pyarrow" else filled[name].to_list()
        assert cells == expected[name].tolist()


def test_later_labels_are_matched_by_name(fitted):
    X = mixed()[1][:3].assign(x=[-2.0, 2.0, 2.0], side=None, far=None, count=np.nan)
    X["size"] = pd.Categorical([None, "huge", None], ["huge", "large"])
    filled = fitted.transform(X)
    assert filled["size"].tolist() == ["small", "huge", "large"]
    assert filled["side"].tolist() == ["left", "right", "right"]
    assert filled["count"][1] == filled["count"][2]  # the new label counted as a gap
    with pytest.raises(ValueError, match="'x' held numbers"):
        fitted.transform(X.assign(x="a"))


def test_a_level_that_no_row_holds_is_never_a_fill(fitted):
    X = mixed()[1][:1].assign(x=-4.0, size=np.nan, side=None, far=None, count=np.nan)
    assert fitted.transform(X)["size"].tolist() == ["small"]


def test_probabilities_sum_to_1_and_agree_with_the_fills(fitted):
    X = mixed()[1]
    found = fitted.probabilities(X)
    assert list(found) == ["size", "side", "far"]
    assert list(found["size"]) == SIZES
    assert_allclose(found["size"].sum(axis=1), 1)
    assert (found["size"].idxmax(axis=1) == fitted.transform(X)["size"]).all()
    assert (found["size"].max(axis=1)[X["size"].notna()] == 1).all()


def test_a_mixed_imputer_is_saved_whole(fitted, tmp_path):
    fitted.save(tmp_path / "model")
    loaded, X = fsi.load(tmp_path / "model"), mixed()[1]
    assert loaded.transform(X).equals(fitted.transform(X))
    assert loaded.sample(X, 1)[0].equals(fitted.sample(X, 1)[0])
    assert loaded.intervals(X)[0].equals(fitted.intervals(X)[0])
    assert str(loaded.report_) == str(fitted.report_)


def test_thousands_of_levels_stay_a_few_terms():
    rng = np.random.default_rng(0)
    town = np.minimum(rng.zipf(1.2, 6000), 10**6)
    X = pd.DataFrame({"town": [f"t{k}" for k in town], "x": (town == 2) + rng.normal(0, 0.1, 6000)})
    assert X["town"].nunique() > 1500
    X.loc[:299, "town"] = None
    imputer = fsi.SoftImputer(1.0)
    filled = imputer.fit_transform(X)["town"][:300]
    assert imputer.fit_.shape[1] < 40
    assert (filled[town[:300] == 2] == "t2").all()


def test_ids_dates_and_free_text_pass_through():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"]).assign(
        patient_id=np.arange(30.0) * 7,
        seen=pd.date_range("2020-01-01", periods=30),
        day=["2020-01-01", "2020-01-02"] * 15,
        remark=["so and so " * 10, "this and that " * 10] * 15,
        tags=[[1, 2]] * 30,
    )
    X.iloc[3] = None
    imputer = fsi.SoftImputer(1.0)
    assert imputer.fit_transform(X).iloc[:, 2:].equals(X.iloc[:, 2:])
    assert list(imputer.report_.passed_through) == list(X)[2:]


def test_an_array_may_hold_labels():
    X = mixed()[1][["x", "side"]].to_numpy()
    assert set(fsi.SoftImputer(1.0).fit_transform(X)[:, 1]) == {"left", "right"}


@pytest.mark.parametrize("make", [np.array, pd.DataFrame, pl.DataFrame])
def test_indicators_mark_the_gaps_of_the_columns_that_had_some(make):
    X = np.array([[1, 2, 3], [2, np.nan, 5], [3, 6, np.nan], [4, 7, 9]])
    imputer = fsi.SoftImputer(1.0, add_indicator=True)
    assert_array_equal(np.asarray(imputer.fit_transform(make(X)))[:, 3:], np.isnan(X[:, 1:]))
    assert [x[:17] for x in imputer.get_feature_names_out()[3:]] == ["missingindicator_"] * 2


def test_plots_show_the_gaps_and_the_fills(fitted):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    X = mixed()[1]
    image = fsi.plot_gaps(X).axes[0].images[0].get_array()
    assert_allclose(image.mean(axis=0), X.isna().mean())
    figure = fsi.plot_fills(fitted, X, draws=1)
    assert [ax.get_title().split()[0] for ax in figure.axes] == ["size", "side", "far", "count"]
    assert [x.get_text() for x in figure.legends[0].texts] == ["observed", "fills", "draws"]
    with pytest.raises(ValueError, match="'name' is not modelled"):
        fsi.plot_fills(fitted, X, ["name"])
    pyplot.close("all")


def test_the_example_beats_means_and_modes():
    report = fsi.SoftImputer().fit(pd.read_csv(PENGUINS).dropna()).report_
    assert report.relative_error < 0.5
    assert report.columns["sex"]["error"] < 0.2


def test_a_column_that_stays_empty_keeps_its_nulls():
    x = np.arange(20.0)
    table = pa.table({"x": x, "y": pa.array(x, mask=x == 3), "empty": pa.nulls(20, "double")})
    with pytest.warns(UserWarning, match="stay empty"):
        filled = fsi.SoftImputer().fit_transform(table)
    assert [column.null_count for column in filled.columns] == [0, 0, 20]
