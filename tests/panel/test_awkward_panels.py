import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from fastsoftimpute.panel.effect import panel_effect
from fastsoftimpute.panel.plots import plot_effect

from .panels import EFFECT, long, panel

FRAME = panel(starts=(7, 9)).drop([14, 50])
FAST = {"method": "nuclear", "lam": 0.5}


def figures(frame, **options):
    result = panel_effect(frame, outcome="with_price", covariates=["price"], **options)
    return result.estimate, result.se, result.placebo.estimate


@pytest.fixture(scope="module", params=["auto", "nuclear"])
def reference(request):
    return request.param, figures(FRAME, method=request.param)


@pytest.mark.parametrize(
    "changed",
    [
        FRAME.sample(frac=1, random_state=0),
        FRAME.assign(unit=FRAME.unit.map(dict(enumerate("hcafbgde")))),
        FRAME.assign(with_price=FRAME.with_price + 1e4 * FRAME.unit.isin([0, 5])),
        FRAME.assign(price=32 + 1e-3 * FRAME.price),
    ],
    ids=["rows shuffled", "units renamed", "a constant added", "a covariate in other units"],
)
def test_the_effect_is_the_same(changed, reference):
    method, expected = reference
    assert figures(changed, method=method) == pytest.approx(expected, rel=1e-4)


def test_the_outcome_may_be_in_any_unit(reference):
    method, expected = reference
    found = figures(FRAME.assign(with_price=1e9 * FRAME.with_price), method=method)
    assert np.divide(found, 1e9) == pytest.approx(expected, rel=1e-4)


def test_threads_change_nothing():
    assert figures(FRAME, n_threads=1) == figures(FRAME, n_threads=3)


MONTHS = pd.date_range("2019-06-01", periods=12, freq="MS")
NAMES = list("qwertyuiopas")


@pytest.mark.parametrize(
    "labels",
    [
        MONTHS,
        MONTHS.tz_localize("Europe/Berlin"),
        MONTHS.to_period("M"),
        MONTHS.strftime("%b %Y"),
        pd.CategoricalIndex(MONTHS.strftime("%b %Y")),
        pd.CategoricalIndex(NAMES, NAMES, ordered=True),
    ],
    ids=["dates", "zoned", "periods", "text", "categories", "ordered"],
)
def test_event_time_counts_calendar_periods(labels):
    frame = panel().query("time != 10")
    result = panel_effect(frame.assign(time=labels[frame.time]), **FAST)
    assert result.estimate == panel_effect(frame, **FAST).estimate
    assert result.by_period.period.tolist() == [-3, -2, -1, 0, 2]
    assert result.counterfactual.time[:11].tolist() == labels.delete(10).tolist()


@pytest.mark.parametrize(
    ("convert", "kind"),
    [
        (pl.DataFrame, pl.DataFrame),
        (pl.LazyFrame, pl.DataFrame),
        (lambda x: pl.DataFrame(x, schema_overrides={"unit": pl.Categorical}), pl.DataFrame),
        (pa.table, pa.Table),
        (dict, dict),
        (lambda x: pd.DataFrame(x).convert_dtypes().set_index(["unit", "time"]), pd.DataFrame),
    ],
    ids=["polars", "lazy", "categorical", "arrow", "dict", "indexed"],
)
def test_frames_come_back_in_their_own_kind(convert, kind):
    frame = FRAME.assign(unit="shop " + FRAME.unit.astype(str), treatment=FRAME.treatment == 1)
    result = panel_effect(convert(frame.to_dict("list")), **FAST)
    assert result.estimate == panel_effect(FRAME, **FAST).estimate
    assert isinstance(result.by_unit, kind)
    facts = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert [row["unit"] for row in facts["by_unit"]] == ["shop 0", "shop 1"]


def test_what_cannot_be_estimated_is_left_out_by_name():
    frame = panel(starts=(0, 8, 8), controls=6).assign(size=lambda x: x.unit**2)
    frame.loc[frame.time == 11, "treatment"] = 1
    frame.loc[(frame.unit == 8) | (frame.time == 2), "outcome"] = np.nan
    result = panel_effect(frame, covariates=["size"])
    assert [x for x in result.left_out if x.reason in ("always treated", "no control")] == [
        ("unit", 0, "always treated"),
        ("period", 11, "no control"),
    ]
    named = {(kind, name) for kind, name, _ in result.left_out}
    assert named > {("unit", 8), ("period", 2), ("covariate", "size")}
    assert "Left out 1 unit (always treated): 0" in str(result)
    assert result.by_unit.unit.tolist() == [1, 2]
    assert result.estimate == pytest.approx(EFFECT, abs=0.5)


def test_units_that_share_no_period_with_the_rest_are_left_out():
    island = panel(starts=[2], controls=1, periods=3).eval("unit = unit + 50\ntime = time + 50")
    result = panel_effect(pd.concat([FRAME, island]), **FAST)
    assert result.estimate == panel_effect(FRAME, **FAST).estimate
    assert {name for kind, name, _ in result.left_out if kind == "unit"} == {50, 51}


def test_treatment_may_switch_off_and_on_again():
    frame = panel(starts=(5, 5), controls=8, noise=0.05)
    off = (frame.unit == 0) & frame.time.isin([8, 9])
    frame.loc[off, ["outcome", "treatment"]] -= [EFFECT, 1]
    result = panel_effect(frame)
    assert result.estimate == pytest.approx(EFFECT, abs=0.15)
    assert result.by_unit.n_periods.tolist() == [5, 7]
    assert result.by_period.query("period >= 0").n_units.tolist() == [2, 2, 2, 1, 1, 1, 1]


def test_every_unit_may_be_treated_in_the_end():
    result = panel_effect(panel(starts=np.repeat([4, 6, 8, 10], 3), controls=0, noise=0.05))
    assert result.low < EFFECT < result.high
    assert [name for kind, name, _ in result.left_out if kind == "period"] == [10, 11]


@pytest.mark.parametrize("seed", range(12))
def test_any_pattern_of_gaps_and_treatment_gives_the_additive_effect(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(4, 9, 2)
    treated = rng.random(shape) < 0.3
    y = rng.normal(size=(shape[0], 1)) + rng.normal(size=shape[1]) + EFFECT * treated
    y += 1e-3 * rng.normal(size=shape)
    result = panel_effect(long(np.where(rng.random(shape) < 0.25, np.nan, y), treated))
    assert result.by_unit.estimate.to_numpy() == pytest.approx(EFFECT, abs=0.05)


def edited(name, value):
    return FRAME.assign(**{name: FRAME[name].mask(FRAME.index == 27, value)})


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (pd.concat([FRAME, FRAME.loc[[27]]]), {}, "unit 2 in time 3 is given more than once"),
        (edited("treatment", 2), {}, "must be 0 or 1, but it is 2 for unit 2 in time 3"),
        (edited("treatment", np.nan), {}, "must be 0 or 1, but it is missing"),
        (FRAME.assign(treatment="yes"), {}, "'treatment' must hold numbers"),
        (edited("outcome", np.inf), {}, "'outcome' is infinite for unit 2"),
        (edited("time", np.nan), {}, "'time' is missing in row 27"),
        (FRAME.assign(treatment=0), {}, "no unit is treated"),
        (FRAME.assign(treatment=FRAME.time > 5), {}, "no effect can be estimated"),
        (FRAME.assign(treatment=1), {}, "no effect can be estimated"),
        (FRAME[:0], {}, "not empty"),
        (long(np.ones((1, 2001)), np.ones((1, 2001))), {}, "past the limit of 2,000"),
        (FRAME, {"outcome": "sales"}, "no column 'sales'"),
        (FRAME, {"covariates": ["treatment"]}, "two roles"),
        (FRAME, {"method": "sdid"}, "method must be"),
        (FRAME, {"level": 95}, "level must"),
        (FRAME, {"lam": 1.0}, "with method='nuclear'"),
    ],
)
def test_bad_input_is_named(frame, options, message):
    with pytest.raises(ValueError, match=message):
        panel_effect(frame, **options)


@pytest.mark.parametrize(("starts", "label"), [((9, 9), "time"), ((7, 9), "periods since")])
def test_the_plot_shows_the_paths_and_the_event_study(starts, label):
    from matplotlib.figure import Figure

    frame = panel(starts)
    result = panel_effect(frame, **FAST)
    paths, events = plot_effect(result, Figure().subplots(1, 2)).axes
    observed, counterfactual = (dict(line.get_xydata()) for line in paths.lines[:2])
    assert observed[0] == pytest.approx(
        frame.query("treatment == 1").groupby("unit").outcome.first().mean()
    )
    effects = dict(events.lines[1].get_xydata())
    assert effects == pytest.approx(
        {x: observed[x] - counterfactual[x] for x in observed if x >= 0}
    )
    assert paths.get_xlabel().startswith(label)
    assert len(events.collections) == 2
