"""The recommender's commands on choices, features and updates. The estimator is the reference."""

import json
import subprocess
import sys
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import pytest
from fastsoftimpute.ratings.evaluation import evaluate

from tests.cli.test_cli import frame_of, run  # noqa: F401
from tests.ratings.clubs import ITEM_FEATURES, ITEMS, USERS, fit_clubs

# ruff: noqa: F811


@pytest.fixture
def model(tmp_path):
    model = fit_clubs(item_features=ITEM_FEATURES)
    model.save(tmp_path / "m")
    return model


def write(name, **columns):
    pd.DataFrame({"user": USERS, "item": ITEMS, **columns}).to_csv(name, index=False)


def assert_lists(output, expected):
    found = frame_of(output.out)
    assert (list(found.item), list(found.score)) == (list(expected.items), list(expected.scores))


@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"rating": 1},
        {"ts": 1_700_000_000 + ITEMS},
        {"price": ITEMS + 0.99},
        {"plays": 1 + ITEMS % 4},
    ],
    ids=lambda columns: "".join(columns),
)
def test_rows_with_no_rating_are_choices_with_personal_lists(run, columns):
    write("e.csv", **columns)
    assert json.loads(run("fit e.csv -o m --rank-max 4 --json").out)["feedback"] == "implicit"
    lists = frame_of(run("recommend m -n 2").out)
    assert np.mean(lists.user % 3 == lists.item % 3) > 0.9
    assert "Choices: " in run("info m").out


def test_the_last_rating_is_the_latest_by_time(run):
    rows = "1,a,5,1700000000\n1,a,1,1600000000\n1,b,3,1600000001\n2,a,4,1600000002\n"
    Path("e.csv").write_text("user,item,rating,timestamp\n" + rows)
    run("fit e.csv --duplicates last -o m")
    assert fsi.load("m").rating_range_ == (3, 5)


def test_the_summary_shows_ids_of_each_role_and_how_to_swap_them(run):
    Path("e.csv").write_text("B01,A7,1\nB02,A8,2\nB01,A9,5\nB03,A7,4\n")
    summary = run("fit e.csv").err
    assert all(words in summary for words in ("Users such as B01", "A7", "--columns 2,1,3"))


def test_ids_that_a_spreadsheet_rounded_are_refused(run):
    Path("e.csv").write_text("user,isbn,rating\n1,9.78E+12,5\n2,9.78E+12,1\n1,034500001X,3\n")
    assert "rounded" in run("fit e.csv", 1).err
    with pytest.raises(ValueError, match="rounded"):
        fsi.Recommender().fit([1, 2], np.array([2.0**60, 2.0**60 + 1]), [5, 1])


def test_a_file_of_features_serves_an_item_that_no_one_has_chosen(run):
    write("e.csv")
    more = {"item": [*ITEM_FEATURES["item"], 99], "club": [*ITEM_FEATURES["club"], "b"]}
    pd.DataFrame(more).to_csv("f.csv", index=False)
    run("fit e.csv --item-features f.csv --rank-max 4 -o m")
    assert (frame_of(run("similar m --item 99 -n 3").out).item % 3 == 1).all()
    assert "also an input" in run("fit e.csv --item-features f.csv -o f.csv", 1).err


def test_lists_are_those_of_the_estimator(run, model):
    best = model.recommend(3, 1).items[0]
    assert_lists(run(f"recommend m --user 3 --exclude {best}"), model.recommend(3, exclude=[best]))
    assert_lists(run("recommend m --item 1 --item 4 -n 3"), model.recommend_for([1, 4], n=3))
    assert_lists(
        run("similar m --item 5 --among 2 --among 8"), model.similar_items(5, 2, among=[2, 8])
    )
    assert_lists(run("explain m --user 3 --item 6 -n 2"), model.explain(3, 6, 2))
    assert len(frame_of(run("similar m -n 2").out)) == 2 * len(model.items_)
    assert "does not know the item x" in run("similar m --item x", 1).err
    assert "fitted to choices" in run("recommend m --by rating", 1).err


def test_update_adds_events_users_and_items_and_removes_users(run, model):
    Path("e.csv").write_text("user,item\n3,1\nann,2\nbob,5\nann,new\n3,new\n")
    output = run("update m e.csv --remove-user 7 -o m")
    assert "Users: 91 (were 90)" in output.err
    assert "warning" not in output.err
    model.update_users([3, "ann", "bob"], [1, 2, 5]).add_items(["ann", 3], "new").remove_users(7)
    np.testing.assert_array_equal(fsi.load("m").recommend().scores, model.recommend().scores)


def test_evaluate_scores_a_model_or_splits_the_events(run, model):
    Path("t.csv").write_text("user,item\n0,30\n1,31\n999,2\n")
    expected = evaluate(model, [0, 1, 999], [30, 31, 2], n=5)
    assert json.loads(run("evaluate m t.csv -n 5 --json").out) == expected.to_dict()
    assert "leave out MODEL" in run("evaluate m t.csv --rank-max 3", 1).err
    write("e.csv", ts=1_700_000_000 + np.random.default_rng(0).permutation(len(USERS)))
    assert "the latest 20%" in run("evaluate e.csv --rank-max 4").out


@pytest.mark.parametrize("command", [["info"], ["recommend", "--user", "3"]])
def test_reading_a_model_imports_no_solver_or_frame_library(command, model, tmp_path):
    program = (
        "import sys; from fastsoftimpute.cli import main; main();"
        "print({'scipy', 'sklearn', 'pandas', 'narwhals', 'tqdm'} & set(sys.modules))"
    )
    words = [sys.executable, "-c", program, *command, tmp_path / "m"]
    assert subprocess.check_output(words, text=True).endswith("set()\n")
