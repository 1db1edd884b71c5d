"""`fastsoftimpute impute` on mixed tables, with saved imputers, draws and detection limits."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fastsoftimpute.cli import main

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


def impute(*arguments):
    return main(["impute", *map(str, arguments)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("impute")
    assert impute(PENGUINS, "-q", "-o", folder / "filled.csv", "--save", folder / "model.fsi") == 0
    return folder


def test_categories_are_filled_and_numbers_keep_their_digits(folder):
    given, filled = pd.read_csv(PENGUINS), pd.read_csv(folder / "filled.csv")
    assert filled.notna().all(axis=None)
    assert filled.mask(given.isna()).astype(given.dtypes).equals(given)
    assert set(filled["sex"]) == {"female", "male"}
    assert (filled["body_mass_g"] % 1 == 0).all()
    assert filled["bill_depth_mm"].equals(filled["bill_depth_mm"].round(1))


def test_a_saved_imputer_fills_a_new_file(folder, tmp_path, capsys):
    new = pd.read_csv(PENGUINS).iloc[[3, 8, 0], ::-1].assign(ring=["a", None, "b"])
    new.to_csv(tmp_path / "new.csv", index=False)
    model = "--model", folder / "model.fsi"
    assert impute(tmp_path / "new.csv", *model, "-o", tmp_path / "out.csv", "--json") == 0
    assert json.loads(capsys.readouterr().out)["filled"] == 6
    filled = pd.read_csv(tmp_path / "out.csv")
    assert list(filled) == list(new)
    assert filled["sex"].tolist() == pd.read_csv(folder / "filled.csv")["sex"][[3, 8, 0]].tolist()
    new.drop(columns="island").to_csv(tmp_path / "new.csv", index=False)
    assert impute(tmp_path / "new.csv", *model) != 0
    assert "'island'" in capsys.readouterr().err
    assert impute(PENGUINS, *model, "--lam", 1) != 0
    assert "--lam is for a fit" in capsys.readouterr().err


def test_draws_are_one_long_table(folder, tmp_path):
    output = tmp_path / "draws.csv"
    assert impute(PENGUINS, "--model", folder / "model.fsi", "--draws", 3, "-q", "-o", output) == 0
    long = pd.read_csv(output)
    assert list(long)[:3] == [".imp", ".id", "species"]
    assert long.isna().sum(axis=1).groupby(long[".imp"]).sum().tolist() == [19, 0, 0, 0]
    assert long.query("`.id` == 4")["body_mass_g"].nunique() == 3


def test_each_fill_lies_under_its_own_limit(tmp_path, capsys):
    rng = np.random.default_rng(0)
    truth = np.exp(rng.normal(size=(120, 1)) + 0.3 * rng.normal(size=(120, 3))).round(2)
    limits = np.where(np.arange(120) % 2, 0.2, 0.5)
    under = truth[:, 0] < limits
    table = pd.DataFrame(truth, columns=["lead", "zinc", "iron"])
    table["lead"] = np.where(under, [f"<{x}" for x in limits], table["lead"].astype(str))
    table["zinc"] = table["zinc"].mask(table["zinc"] < 0.3)
    table.to_csv(tmp_path / "soil.csv", index=False)
    arguments = tmp_path / "soil.csv", "-q", "-o", tmp_path / "out.csv", "--below"
    for more in [], ["--draws", 1]:
        assert impute(*arguments, "zinc=0.3", *more) == 0
        filled = pd.read_csv(tmp_path / "out.csv")[-120:].reset_index()
        assert filled["lead"][under].between(0, limits[under], "neither").all()
        assert filled["zinc"][table["zinc"].isna()].between(0, 0.3, "neither").all()
    assert impute(*arguments, "tin=1") != 0
    assert "'tin'" in capsys.readouterr().err
