"""The commands, as users run them. The estimators are the reference for the numbers."""

import io
import json
import os
import pkgutil
import subprocess
import sys
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import pytest
from fastsoftimpute.cli import commands, main

COMMANDS = [name for _, name, _ in pkgutil.iter_modules(commands.__path__)]


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        try:
            code = main(line.split() if isinstance(line, str) else line)
        except SystemExit as stop:
            code = stop.code
        output = capfd.readouterr()
        assert code == status, output.err
        return output

    return run


def run_process(*arguments, **options):
    environment = {**os.environ, "PYTHONPATH": str(Path(fsi.__file__).parents[1])}
    command = [sys.executable, *arguments]
    return subprocess.run(command, capture_output=True, env=environment, check=True, **options)


def frame_of(text):
    return pd.read_csv(io.BytesIO(text.encode()), engine="pyarrow")  # which rounds correctly


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 8))
    values[rng.random(values.shape) < 0.2] = np.nan
    frame = pd.DataFrame(values, columns=list("abcdefgh"))
    frame.assign(site=[f"s{i}" for i in range(40)]).to_csv(tmp_path / "t.csv", index=False)
    return frame


@pytest.fixture
def ratings(tmp_path):
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((40, 25)) < 0.6)
    values = (3 + rng.normal(size=(40, 2)) @ rng.normal(size=(2, 25)))[users, items].round(1)
    frame = pd.DataFrame({"user": users + 1, "item": [f"{j:03}" for j in items], "rating": values})
    frame.to_csv(tmp_path / "r.csv", index=False)
    return frame


def test_impute_prints_the_table_and_says_what_it_did(run, table):
    output = run("impute t.csv")
    filled, imputer = frame_of(output.out), fsi.SoftImputer()
    pd.testing.assert_frame_equal(filled[table.columns], imputer.fit_transform(table))
    assert filled.site[39] == "s39"
    assert "Modelled 8 columns: a, b, c, d, e, f, g, h\nPassed through 1 column: site" in output.err
    assert output.err.count(str(imputer.report_)) == 1


def test_impute_with_json_a_plot_and_a_saved_model(run, table):
    facts = json.loads(run("impute t.csv -o f.parquet --json --plot p.png --save m --keep h").out)
    assert facts["passed_through"] == ["h", "site"]
    assert facts["filled"] == table.iloc[:, :7].isna().sum().sum()
    assert facts["heldout_rmse"] < facts["baseline_rmse"]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")
    assert pd.read_parquet("f.parquet").a.notna().all()
    assert json.loads(run("info m --json").out)["lam"] == facts["lam"]


def test_the_example_comes_back_filled(run, request):
    source = request.config.rootpath / "examples" / "fertility.csv"
    output = run(["impute", str(source), "-o", "f.csv"])
    before, after = pd.read_csv(source, skiprows=4).iloc[:, :-1], pd.read_csv("f.csv")
    assert after.notna().all().all()
    pd.testing.assert_frame_equal(after.mask(before.isna()), before)
    assert "Held-out RMSE" in output.err
    assert "warning: No value is observed in columns '2016', '2017'" in output.err


def test_fit_predict_recommend_and_info_agree_with_the_estimator(run, ratings):
    facts = json.loads(run("fit r.csv -o m --json").out)
    model = fsi.Recommender().fit(ratings.user, ratings.item, ratings.rating)
    assert (facts["lam"], facts["ratings"], facts["users"]) == (model.lam_, len(ratings), 40)

    Path("p.csv").write_text('note,item,user\n"a, b",007,3\nc,7,3\nd,007,stranger\ne,007,3\n')
    output = run("predict m p.csv")
    assert output.out.startswith('note,item,user,prediction\n"a, b",007,3,')
    expected = model.predict([3, 3, -1, 3], ["007", "7", "007", "007"])
    np.testing.assert_array_equal(frame_of(output.out).prediction, expected)
    assert "1 pair with an unknown user" in output.err

    best = frame_of(run("recommend m --user 3 -n 4").out)
    items, scores = model.recommend([3], 4)
    assert [f"{item:03}" for item in best.item] == items[0].tolist()
    np.testing.assert_array_equal(best.score, scores[0])
    assert len(frame_of(run("recommend m -n 99").out)) == 40 * 25 - len(ratings)
    assert "does not know the user 03" in run("recommend m --user 03").err
    assert str(model.report_) in run("info m").out


@pytest.mark.parametrize("kind", [int, str, float])
def test_a_model_from_python_is_matched_by_the_text_of_its_ids(run, ratings, kind):
    model = fsi.Recommender(lam=2.0).fit(ratings.user.astype(kind), ratings.item, ratings.rating)
    model.save("m")
    Path("p").write_text("3\t007\n")
    predicted = frame_of(run("predict m p").out)
    assert list(predicted) == ["user", "item", "prediction"]
    assert predicted.prediction[0] == model.predict([kind(3)], ["007"])[0]


def test_info_describes_fits_and_paths(run):
    X = np.arange(12.0).reshape(3, 4)
    fsi.soft_impute(X, 5.0).save("fit")
    fsi.soft_impute_path(X, [9.0, 5.0]).save("path")
    assert json.loads(run("info fit --json").out)["rank"] == 1
    assert "Lams: [9.0, 5.0]" in run("info path").out


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "COMMAND"),
        ("impute t.csv --lam -1", 2, "above 0"),
        ("impute t.csv --nonsense", 2, "--nonsense"),
        ("recommend m -n 0", 2, "at least 1"),
        ("impute absent.csv", 1, "absent.csv: No such file"),
        ("impute t.csv -o t.csv", 1, "also an input"),
        ("impute t.csv -o ./t.csv", 1, "also an input"),
        ("fit . -o r.csv", 1, "also an input"),
        ("impute t.csv -o absent/f.csv", 1, "no folder absent"),
        ("impute t.csv -o f.docx", 1, "which format"),
        ("impute t.csv -o f.csv --save f.csv", 1, "same name"),
        ("impute t.csv --plot p.png --lam 1", 1, "--plot"),
        ("impute t.csv --columns site", 1, "no column of numbers"),
        ("impute t.csv --encoding klingon", 1, "klingon"),
        ("fit r.csv r.csv", 1, "--duplicates"),
        ("fit r.csv --columns user", 1, "USER,ITEM,RATING"),
        ("predict r.csv r.csv", 1, "r.csv"),
        ("info r.csv", 1, "r.csv"),
    ],
)
@pytest.mark.usefixtures("table", "ratings")
def test_a_mistake_gives_one_line_and_changes_nothing(run, line, status, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    output = run(line, status)
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert message in output.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.usefixtures("ratings", "table")
def test_a_truncated_model_or_one_of_another_kind_is_refused(run):
    run("fit r.csv -o m --lam 2")
    Path("cut").write_bytes(Path("m").read_bytes()[:-40])
    assert "cut" in run("recommend cut", 1).err
    run("impute t.csv --save m --lam 2")
    assert "holds a SoftImputer" in run("recommend m", 1).err


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_examples(run, command):
    assert f"examples:\n  fastsoftimpute {command} " in run([command, "--help"]).out


def test_help_imports_nothing_heavy():
    log = run_process("-X", "importtime", "-m", "fastsoftimpute", "fit", "--help", text=True).stderr
    imported = {line.split("|")[-1].strip().split(".")[0] for line in log.splitlines()}
    assert "argparse" in imported
    assert not imported & {"numpy", "scipy", "sklearn", "pyarrow", "tqdm", "bs4", "pandas"}


def test_standard_input_to_standard_output():
    done = run_process(
        "-m", "fastsoftimpute", "impute", "-", "-q", input="n;a\né;7\nx;\ny;7\n".encode()
    )
    assert (done.stdout.decode(), done.stderr) == ("n,a\né,7\nx,7\ny,7\n", b"")


def test_threads_reach_the_libraries_and_pandas_is_not_imported():
    script = (
        "import sys; from fastsoftimpute.cli import main; main(); import pyarrow;"
        "print(pyarrow.cpu_count(), 'pandas' in sys.modules, file=sys.stderr)"
    )
    done = run_process("-c", script, "impute", "-", "-q", "--threads", "1", input=b"a\n7\nNA\n8\n")
    assert done.stderr.split()[-2:] == [b"1", b"False"]
