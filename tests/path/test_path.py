"""The λ path: its grid, its table, where it stops, what it keeps, and its checkpoints."""

import pickle
import subprocess
import sys
import warnings
import weakref

import fastsoftimpute as fsi
import numpy as np
import pytest
from fastsoftimpute.path import keeping, walk
from fastsoftimpute.selection.checkpoint import Checkpoint


def problem(seed=0, noise=1.0):
    """Return a training and a validation table that share no cell."""
    rng = np.random.default_rng(seed)
    table = rng.standard_normal((50, 3)) @ rng.standard_normal((3, 40))
    table += noise * rng.standard_normal(table.shape)
    draw = rng.random(table.shape)
    return np.where(draw < 0.5, table, np.nan), np.where(draw > 0.8, table, np.nan)


def rmse(table, fit):
    return np.sqrt(np.nanmean((table - fit.to_dense()) ** 2))


def assert_same_fits(first, second):
    assert len(first) == len(second)
    for a, b in zip(first, second, strict=True):
        for name in ("lam", "u", "d", "v", "mean", "objective"):
            np.testing.assert_array_equal(getattr(a, name), getattr(b, name))


X, HELD_OUT = problem()
LAMS = [20.0, 14.0, 10.0, 7.0, 5.0]


@pytest.mark.parametrize("solver", ["auto", "svd"])
def test_every_fit_is_a_fixed_point_of_dense_soft_thresholding(solver):
    path = fsi.soft_impute_path(X, LAMS[::-1], tol=1e-8, solver=solver)
    assert path.lams.tolist() == [fit.lam for fit in path] == LAMS
    for fit in path:
        u, s, vt = np.linalg.svd(fit.complete(X), full_matrices=False)
        np.testing.assert_allclose(u * np.maximum(s - fit.lam, 0) @ vt, fit.to_dense(), atol=1e-3)
    assert path.gaps.max() <= 1e-8


def test_warm_starts_save_iterations():
    lams = np.geomspace(8, 4, 10)
    path = fsi.soft_impute_path(X, lams, solver="svd")
    cold = [fsi.soft_impute(X, lam, solver="svd") for lam in lams]
    assert sum(fit.n_iter for fit in path) < sum(fit.n_iter for fit in cold)


def test_default_grid_falls_from_lambda_max():
    path = fsi.soft_impute_path(X)
    top = np.linalg.norm(np.nan_to_num(X), 2)
    np.testing.assert_allclose(path.lams, np.geomspace(top, top / 100, 20), rtol=1e-6)
    assert path.ranks[0] == 0 < path.ranks[1]
    assert (path.best, path.best_index, path.stop_reason) == (None, None, "grid")
    assert np.isnan(path.validation_error).all()


def test_default_grid_follows_offsets_and_weighting():
    options = {"offsets": "both", "weighting": 0.5}
    path = fsi.soft_impute_path(X + 100, n_lams=3, lam_min_ratio=0.25, **options)
    np.testing.assert_allclose(path.lams / fsi.lambda_max(X + 100, **options), [1, 0.5, 0.25])
    assert path.ranks[0] == 0 < path.ranks[1]


@pytest.mark.parametrize("fill", [0.0, np.nan])
def test_nothing_to_fit(fill):
    path = fsi.soft_impute_path(np.full((3, 4), fill))
    assert (path.ranks.tolist(), path.training_error.tolist()) == ([0], [0])


def test_table_holds_the_errors_of_the_fits():
    path = fsi.soft_impute_path(X, LAMS, validation=HELD_OUT, offsets="cols", patience=None)
    np.testing.assert_allclose(path.training_error, [rmse(X, fit) for fit in path], rtol=1e-5)
    np.testing.assert_allclose(path.validation_error, [rmse(HELD_OUT, fit) for fit in path])
    assert path.ranks.tolist() == [fit.rank for fit in path]
    assert (path.seconds > 0).all()
    header, *lines = str(path).splitlines()
    assert header.split() == ["lam", "rank", "training", "validation", "gap", "seconds"]
    assert [line.endswith("best") for line in lines].index(True) == path.best_index


def test_errors_are_weighted():
    def weighted(table):
        rows, cols = np.nonzero(~np.isnan(table))
        return fsi.Incomplete.from_triplets(rows, cols, table[rows, cols], table.shape, 1.0 + cols)

    path = fsi.soft_impute_path(weighted(X), [100.0], validation=weighted(HELD_OUT))
    for table, error in ((X, path.training_error), (HELD_OUT, path.validation_error)):
        weights = ~np.isnan(table) * np.arange(1, 41)
        squares = np.nan_to_num(table - path[0].to_dense()) ** 2
        assert error[0] == pytest.approx(np.average(squares, weights=weights) ** 0.5, rel=1e-5)


def test_validation_is_scored_in_its_own_units():
    def scaled(table, factor):
        cells = fsi.Incomplete(table)
        cells.scaling = fsi.Scaling(np.zeros(50), np.full(40, 7), np.ones(50), np.full(40, factor))
        return cells

    plain = fsi.soft_impute_path(X, LAMS, validation=HELD_OUT).validation_error
    training, shared = scaled(X, 10.0), fsi.Incomplete(HELD_OUT)
    shared.scaling = training.scaling
    for cells, unit in ((shared, 1), (7 + 10 * HELD_OUT, 10), (scaled(2 * HELD_OUT, 5.0), 2)):
        path = fsi.soft_impute_path(training, LAMS, validation=cells)
        np.testing.assert_allclose(path.validation_error, unit * plain)


@pytest.mark.parametrize("patience", [1, 3])
def test_stops_after_the_validation_error_turns_up(patience):
    whole = fsi.soft_impute_path(X, validation=HELD_OUT, lam_min_ratio=0.01, patience=None)
    path = fsi.soft_impute_path(X, validation=HELD_OUT, lam_min_ratio=0.01, patience=patience)
    assert (len(whole), path.stop_reason) == (20, "validation")
    assert path.best_index == whole.validation_error.argmin() == len(path) - 1 - patience
    assert path.best is path[path.best_index]


def test_values_above_lambda_max_do_not_use_up_patience():
    path = fsi.soft_impute_path(X, [900, 800, 700, 600, 10], validation=HELD_OUT, patience=1)
    assert path.best_index == 4


def test_stops_where_the_rank_bound_binds():
    path = fsi.soft_impute_path(X, rank_max=5)
    assert (path.stop_reason, path.ranks[-1], path[-1].converged) == ("rank_max", 5, False)
    assert all(fit.converged for fit in path[:-1])
    assert fsi.soft_impute(X, path.lams[-1]).rank > 5
    onward = fsi.soft_impute_path(X, [5, 4, 3], rank_max=5, stop_at_rank_max=False)
    assert onward.ranks.tolist() == [5, 5, 5]


def test_callback_ends_the_path():
    path = fsi.soft_impute_path(X, LAMS, tol=1e-9, callback=lambda progress: True)
    assert (len(path), path.stop_reason) == (1, "callback")


def test_one_warning_for_the_whole_path_and_none_from_walk():
    with pytest.warns(fsi.ConvergenceWarning, match="max_iter") as caught:
        fsi.soft_impute_path(X, LAMS, max_iter=1, tol=1e-9)
    assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not any(fit.converged for fit in walk(X, LAMS, max_iter=1, tol=1e-9))


def test_walk_is_lazy_and_holds_only_its_last_fit():
    lams = iter(LAMS)
    fits = walk(X, lams)
    first = weakref.ref(next(fits))
    next(fits)
    assert first() is None
    assert list(lams) == LAMS[2:]


@pytest.mark.parametrize("keep", ["best", "last"])
def test_keep_drops_fits_but_not_the_table(keep):
    whole = fsi.soft_impute_path(X, validation=HELD_OUT, keep="all")
    path = fsi.soft_impute_path(X, validation=HELD_OUT, keep=keep)
    kept = whole.best_index if keep == "best" else len(whole) - 1
    assert [i for i, fit in enumerate(path.fits) if fit is not None] == [kept]
    assert_same_fits([path[kept]], [whole[kept]])
    np.testing.assert_array_equal(path.validation_error, whole.validation_error)
    with pytest.raises(LookupError, match="not kept"):
        list(path)


def test_fits_past_the_memory_budget_are_served_from_disk(monkeypatch, tmp_path):
    whole = fsi.soft_impute_path(X, LAMS, keep="all")
    monkeypatch.setattr(keeping, "MEMORY_FOR_FITS", whole[0].u.nbytes + whole[0].v.nbytes)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    path = fsi.soft_impute_path(X, LAMS)
    on_disk = [isinstance(getattr(fit.u.base, "base", None), np.memmap) for fit in path]
    assert on_disk == [False, True, True, True, False]
    assert not list(tmp_path.iterdir())
    assert_same_fits(path, whole)
    assert_same_fits(pickle.loads(pickle.dumps(path)), whole)
    np.testing.assert_array_equal(path[2].predict([1], [2]), whole[2].predict([1], [2]))


@pytest.mark.parametrize("keep", ["auto", "best"])
def test_save_and_load(keep, tmp_path):
    path = fsi.soft_impute_path(X, validation=HELD_OUT, keep=keep)
    path.save(tmp_path / "path.fsi")
    loaded = fsi.load(tmp_path / "path.fsi")
    assert str(loaded) == str(path)
    assert_same_fits(*([fit for fit in each.fits if fit] for each in (loaded, path)))


def test_progress_bar_is_shown_on_request(capsys):
    fsi.soft_impute_path(X, LAMS)
    assert capsys.readouterr() == ("", "")
    fsi.soft_impute_path(X, LAMS, progress=True)
    assert "5/5" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lams": [3, 0]}, "hard_impute"),
        ({"lams": [3, -1]}, "lams must be positive"),
        ({"lams": [3, np.nan]}, "lams must be positive"),
        ({"lams": []}, "lams must be a list"),
        ({"lams": [3], "n_lams": 4}, "default grid"),
        ({"n_lams": 0}, "n_lams"),
        ({"lam_min_ratio": 1}, "lam_min_ratio"),
        ({"patience": 0}, "patience"),
        ({"keep": "some"}, "keep"),
        ({"validation": HELD_OUT[1:]}, "shape of X"),
        ({"validation": HELD_OUT * np.nan}, "no observed cells"),
        ({"resume": True}, "checkpoint"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        fsi.soft_impute_path(X, **options)


KILLED_JOB = """
import os, sys
import numpy as np
import fastsoftimpute as fsi

def die_in_the_fourth_fit(progress):
    if any("fit-002" in name for name in os.listdir("saved")):
        os._exit(9)

fsi.soft_impute_path(np.load("X.npy"), n_lams=8, offsets="both", checkpoint="saved",
                     callback=die_in_the_fourth_fit)
"""


def test_killed_job_resumes_to_the_same_bits(tmp_path):
    np.save(tmp_path / "X.npy", X)
    assert subprocess.run([sys.executable, "-c", KILLED_JOB], cwd=tmp_path).returncode == 9
    steps, all_steps = [], []
    options = {"n_lams": 8, "offsets": "both", "validation": HELD_OUT, "lam_min_ratio": 0.01}
    whole = fsi.soft_impute_path(X, callback=all_steps.append, **options)
    resumed = fsi.soft_impute_path(
        X, checkpoint=tmp_path / "saved", resume=True, callback=steps.append, tol=1e-3, **options
    )
    assert_same_fits(resumed, whole)
    np.testing.assert_array_equal(resumed.validation_error, whole.validation_error)
    assert len(steps) == sum(len(fit.history) for fit in whole[3:]) > 0


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"X": X + 1e-9}, "data"),
        ({"lams": LAMS[1:]}, "lams"),
        ({"tol": 1e-4}, "tol"),
        ({"seed": 1}, "seed"),
        ({"rank_max": 30}, "rank_max"),
        ({"offsets": "rows"}, "offsets"),
    ],
)
def test_checkpoint_of_another_problem_is_refused_and_left_alone(change, named, tmp_path):
    options = {"X": X, "lams": LAMS, "checkpoint": tmp_path, "resume": True}
    fsi.soft_impute_path(**options)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(ValueError, match=f"what differs: {named}\\)"):
        fsi.soft_impute_path(**options | change)
    with pytest.raises(FileExistsError, match="already holds a checkpoint"):
        fsi.soft_impute_path(**options | {"resume": False})
    assert before == {file: file.read_bytes() for file in tmp_path.iterdir()}


def test_a_fit_that_the_callback_cut_short_is_solved_again(tmp_path):
    options = {"checkpoint": tmp_path, "resume": True, "tol": 1e-8}
    fsi.soft_impute_path(X, LAMS, callback=lambda progress: True, **options)
    resumed = fsi.soft_impute_path(X, LAMS, **options)
    assert_same_fits(resumed, fsi.soft_impute_path(X, LAMS, tol=1e-8))


def test_damaged_checkpoint_is_named(tmp_path):
    fsi.soft_impute_path(X, LAMS, checkpoint=tmp_path)
    (tmp_path / "process-0.json").write_text("{")
    with pytest.raises(ValueError, match=r"process-0\.json is missing or damaged"):
        fsi.soft_impute_path(X, LAMS, checkpoint=tmp_path, resume=True)


def test_checkpoint_of_another_version_is_refused(monkeypatch, tmp_path):
    fsi.soft_impute_path(X, LAMS, checkpoint=tmp_path)
    monkeypatch.setattr("fastsoftimpute.selection.checkpoint.__version__", "99.0")
    with pytest.raises(ValueError, match="what differs: library version"):
        fsi.soft_impute_path(X, LAMS, checkpoint=tmp_path, resume=True)


@pytest.mark.parametrize(
    ("table", "lam", "options"),
    [(HELD_OUT, 10, {}), (X, 7, {}), (X, 10, {"offsets": "rows"}), (X, 10, {"rank_max": 1})],
)
def test_a_saved_fit_answers_only_its_own_solve(table, lam, options, tmp_path):
    Checkpoint(tmp_path, True, None, {}).minimise(fsi.Incomplete(X), 10)
    resumed = Checkpoint(tmp_path, True, None, {}).minimise(fsi.Incomplete(table), lam, **options)
    assert_same_fits([resumed], [next(walk(table, [lam], **options))])
