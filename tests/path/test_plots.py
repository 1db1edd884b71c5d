import sys

import fastsoftimpute as fsi
import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_array_equal

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    return rng.normal(size=(60, 2)) @ rng.normal(size=(2, 10)) + 0.3 * rng.normal(size=(60, 10))


@pytest.fixture(scope="module")
def imputer(table):
    return fsi.SoftImputer().fit(table)


def drawn(figure):
    figure.canvas.draw()
    return {line.get_label(): line.get_ydata() for ax in figure.axes for line in ax.lines}


def test_the_path_of_an_estimator(imputer):
    lines = drawn(fsi.plot_path(imputer))
    assert_array_equal(lines["held out"], imputer.path_.validation_error)
    assert_array_equal(lines["rank"], imputer.path_.ranks)
    assert lines["column means"][0] == imputer.report_.baseline_rmse


def test_a_path_without_validation(table):
    path = fsi.soft_impute_path(table, n_lams=4)
    assert drawn(fsi.plot_path(path)).keys() == {"training", "rank"}
    assert_array_equal(*drawn(fsi.plot_spectrum(path)).values(), path[-1].d)


def test_the_spectrum(table, imputer):
    figure, ax = pyplot.subplots()
    assert fsi.plot_spectrum(imputer, ax) is figure
    assert_array_equal(*drawn(figure).values(), imputer.fit_.d)
    assert_array_equal(*drawn(fsi.plot_spectrum(fsi.soft_impute(table, 1e6))).values(), [])


def test_heldout_against_predicted(imputer):
    points = fsi.plot_heldout(imputer).axes[0].collections[0].get_offsets()
    error = np.sqrt(np.mean(np.diff(points) ** 2))
    assert error == pytest.approx(imputer.report_.heldout_rmse)


def test_what_cannot_be_plotted_is_explained(table, imputer, monkeypatch):
    with pytest.raises(ValueError, match="lam='auto'"):
        fsi.plot_path(fsi.SoftImputer(1.0).fit(table))
    with pytest.raises(TypeError, match="fitted estimator"):
        fsi.plot_heldout(fsi.SoftImputer())
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ModuleNotFoundError, match="pip install matplotlib"):
        fsi.plot_spectrum(imputer)
