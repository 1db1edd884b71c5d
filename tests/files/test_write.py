"""What is written is checked with other libraries' readers."""

import datetime
import errno

import fastsoftimpute as fsi
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import scipy.io

LABELS = ["=1+1", "007", "NA", 'a "b", c\nd', "http://example.com", "Zoë", "x\ry"]


@pytest.fixture
def table(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(7, 2)), columns=["a", "b"])
    frame.insert(1, "=name", LABELS)
    frame.loc[[1, 4], "a"] = np.nan
    frame.to_csv(tmp_path / "in.csv", index=False, quoting=1)
    return fsi.read_table(tmp_path / "in.csv")


@pytest.mark.parametrize("name", ["o.csv", "o.TSV", "o.csv.gz", "o.tsv.xz", "o.parquet", "o.xlsx"])
def test_a_filled_table_keeps_its_labels_order_and_observed_bits(table, tmp_path, name):
    path = tmp_path / name
    table.write(path, np.full((7, 2), 1 / 3))
    if "parquet" in name:
        frame = pd.read_parquet(path)
    elif "xlsx" in name:
        frame = pd.read_excel(path, engine="openpyxl", keep_default_na=False)
    else:
        separator = "\t" if "tsv" in name.lower() else ","
        frame = pd.read_csv(path, sep=separator, na_filter=False, dtype=str)
        assert (frame.columns[1], frame.iloc[0, 1]) == ("'=name", "'=1+1")
        frame = frame.rename(columns={"'=name": "=name"}).replace("'=1+1", "=1+1")
    assert list(frame) == ["a", "=name", "b"]
    # openpyxl leaves the workbook's escape for a carriage return as it is.
    assert frame["=name"].str.replace("_x000D_", "\r").tolist() == LABELS
    np.testing.assert_array_equal(
        frame[["a", "b"]].astype(float), np.nan_to_num(table.values, nan=1 / 3)
    )


def test_text_in_a_workbook_is_neither_formula_nor_link(table, tmp_path):
    table.write(tmp_path / "o.xlsx", np.zeros((7, 2)))
    cells = openpyxl.load_workbook(tmp_path / "o.xlsx").active["B"]
    assert [cell.value for cell in cells[:3]] == ["=name", "=1+1", "007"]
    assert {(cell.data_type, cell.hyperlink) for cell in cells} == {("s", None)}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("T\n\n;a;b;\nx;1,50;4\ny;..;1.000,5;\n", ",a,b\nx,1.50,4\ny,9,1000.5\n"),
        ("1.0,\n3,4e0\n", "1.0,9\n3,4e0\n"),
        ("n,a,a\nx,1,\ny,2,3\nTotal,3,\n", "n,a,a\nx,1,9\ny,2,3\nTotal,3,\n"),
    ],
)
def test_text_output_has_the_digits_as_typed(tmp_path, content, expected):
    (tmp_path / "in").write_text(content)
    fsi.read_table(tmp_path / "in").write(tmp_path / "o.csv", np.full((2, 2), 9))
    assert (tmp_path / "o.csv").read_text() == expected


def test_parquet_keeps_types_and_index(tmp_path):
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None], "Int64"),
            "k": [5, 6],
            "at": pd.to_datetime(["2020-01-02", None]),
        },
        index=pd.Index([70, 30], name="who"),
    )
    frame.to_parquet(tmp_path / "in")
    fsi.read_table(tmp_path / "in").write(tmp_path / "o.parquet", np.full((2, 2), 2.5))
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "o.parquet"), frame.assign(n=[1, 2.5]))


def test_workbooks_keep_dates_and_ids(tmp_path):
    days = [datetime.datetime(2020, 1, 2), datetime.datetime(2020, 1, 3, 4, 5)]
    frame = pd.DataFrame({"id": [17, 5], "at": days, "ok": [True, False], 1960: [1.5, None]})
    frame.to_excel(tmp_path / "in.xlsx", index=False)
    table = fsi.read_table(tmp_path / "in.xlsx")
    table.write(tmp_path / "o.xlsx", [[0], [2.5]])
    rows = list(openpyxl.load_workbook(tmp_path / "o.xlsx").active.values)
    assert rows[0] == ("id", "at", "ok", 1960)
    assert rows[1:] == [(17, days[0], True, 1.5), (5, days[1], False, 2.5)]
    table.write(tmp_path / "o.csv", [[0], [2.5]])
    assert (tmp_path / "o.csv").read_text().endswith("\n5,2020-01-03 04:05:00,False,2.5\n")


def test_text_becomes_numbers_in_parquet_only_where_nothing_is_lost(tmp_path):
    (tmp_path / "in").write_text("user,item,rating,version\n1,007,4.0,1.10\n2,7,2.5,1.1\n")
    fsi.read_pairs(tmp_path / "in").write(tmp_path / "o.parquet", [1, 2])
    assert pd.read_parquet(tmp_path / "o.parquet").iloc[0].tolist() == [1, "007", 4, "1.10", 1]


def test_matrix_market_takes_numbers_only(table, tmp_path):
    fsi.write_table(tmp_path / "o.mtx", {"a": [1 / 3, 2], "b": [3, 4]})
    np.testing.assert_array_equal(scipy.io.mmread(tmp_path / "o.mtx"), [[1 / 3, 3], [2, 4]])
    with pytest.raises(ValueError, match="no place for the columns =name"):
        table.write(tmp_path / "o.mtx", table.values)


def test_formats_that_cannot_be_written_are_refused(tmp_path):
    with pytest.raises(ValueError, match="which format"):
        fsi.write_table(tmp_path / "o.xls", {"a": [1]})
    with pytest.raises(ValueError, match="do not fit"):
        fsi.write_table(tmp_path / "o.xlsx", {"a": np.zeros(2**20)})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch, failure):
    def fail(*_):
        raise failure

    path = tmp_path / "o.csv"
    path.write_text("old")
    monkeypatch.setattr("fastsoftimpute.files.sheet.as_text", fail)  # after the header
    with pytest.raises(type(failure)):
        fsi.write_table(path, {"a": [1]})
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_a_spreadsheet_runs_no_label_and_our_readers_give_it_back(tmp_path):
    run = ["=1+1", "@SUM(A1)", "+A1", "-2+3", "\t=1", " =1", "'=1", "-1+cmd|' /C calc'!A0"]
    plain = ["-5 degrees", "+1.5e-3", "-", "a=b", "'quoted'", "+44 20 7946"]
    fsi.write_table(tmp_path / "o.csv", {"=n": run + plain, "x": [-1.5] * 14})
    frame = pd.read_csv(tmp_path / "o.csv")
    assert frame["'=n"].tolist() == ["'" + label for label in run] + plain
    assert fsi.read_table(tmp_path / "o.csv").labels["=n"].to_pylist() == run + plain


def test_dates_before_1900_are_kept_in_a_workbook(tmp_path):
    days = [datetime.date(1850, 3, 4), datetime.date(1899, 12, 31), datetime.date(1950, 1, 2)]
    fsi.write_table(tmp_path / "o.xlsx", {"day": days, "x": [1.5, 2, 3]})
    assert fsi.read_table(tmp_path / "o.xlsx").labels["day"].to_pylist() == list(map(str, days))


MIXED = "id,n,x,lead,kind,to\n1,3,1.25,0.7,a,NA\n2,,,<0.2,NA,DE\n3,5,2.5,<0.5,None,\nTotal,8,,,,\n"
FILLS = {"n": [0, 3.6, 0], "x": [0, 1 / 3, 0], "lead": [0, 0.1999, 0.31], "kind": ["", "a", ""]}


def test_a_mixed_table_gets_fills_of_each_columns_kind_and_digits(file, tmp_path):
    table = fsi.read_table(file(MIXED))
    assert table.frame["kind"].to_pylist() == ["a", None, "None"]
    assert table.frame["to"].to_pylist() == ["NA", "DE", None]
    np.testing.assert_array_equal(table.limits["lead"], [np.nan, 0.2, 0.5])
    table.write(tmp_path / "o.csv", pa.table(FILLS))
    lines = (tmp_path / "o.csv").read_text().splitlines()
    assert lines[1:] == [
        "1,3,1.25,0.7,a,NA",
        "2,4,0.33,0.19,a,DE",
        "3,5,2.5,0.3,None,",
        "Total,8,,,,",
    ]
    table.write(tmp_path / "o.parquet", pa.table(FILLS), below={"n": 4})
    assert pd.read_parquet(tmp_path / "o.parquet").n.tolist() == [3, 3.6, 5, 8]
    with pytest.raises(ValueError, match="lead is not under"):
        table.write(tmp_path / "o.csv", np.ones((3, 3)))


def test_a_cell_that_is_not_filled_keeps_its_limit(file, tmp_path):
    table = fsi.read_table(file(MIXED))
    table.write(tmp_path / "o.csv", table.frame)
    np.testing.assert_array_equal(
        fsi.read_table(tmp_path / "o.csv").limits["lead"], [np.nan, 0.2, 0.5]
    )


@pytest.mark.parametrize("name", ["o.csv", "o.parquet", "o.xlsx"])
def test_draws_follow_the_table_with_its_gaps(file, tmp_path, name):
    fsi.read_table(file(MIXED)).write_draws(tmp_path / name, [pa.table(FILLS)] * 2)
    read = {"o.csv": pd.read_csv, "o.parquet": pd.read_parquet, "o.xlsx": pd.read_excel}[name]
    frame = read(tmp_path / name)
    assert frame.iloc[:, :2].to_dict("list") == {
        ".imp": [0, 0, 0, 1, 1, 1, 2, 2, 2],
        ".id": [1, 2, 3] * 3,
    }
    np.testing.assert_array_equal(frame.n, [3, np.nan, 5] + [3, 4, 5] * 2)
    np.testing.assert_array_equal(frame.lead[:6], [0.7, np.nan, np.nan, 0.7, 0.19, 0.3])
    assert frame.kind[:5].isna().tolist()[::3] == [False, False]
    assert frame.kind.isna()[1]


def test_parquet_columns_keep_their_types_when_filled(tmp_path):
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None], "Int8"),
            "x": np.array([0.1, np.nan], "f4"),
            "ok": pd.array([True, None]),
            "k": pd.Categorical(["b", None], ["b", "a"]),
        }
    )
    frame.to_parquet(tmp_path / "in")
    filled = frame.fillna({"n": 2, "x": 0.5, "ok": False, "k": "b"})
    fsi.read_table(tmp_path / "in").write(tmp_path / "o.parquet", pa.table(filled.assign(n=2.2)))
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "o.parquet"), filled)


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "txt.bz2", "parquet", "xlsx", "mtx", "mtx.xz"])
@pytest.mark.parametrize("seed", range(12))
def test_random_tables_come_back_with_the_same_gaps(tmp_path, ending, seed):
    rng = np.random.default_rng(seed)
    size, width = rng.integers(3, 25), rng.integers(1, 6)
    values = rng.normal(size=(size, width)) * 10.0 ** rng.integers(-9, 9, width)
    values[1:-1][rng.random((size - 2, width)) < 0.3] = np.nan
    columns = {f"x{j}": values[:, j] for j in range(width)}
    pieces = [*"aé7 ,;|\t\n\"'=+-@\\#%", "::", "NA"]
    labels = ["".join(rng.choice(pieces, rng.integers(4))) + "z" for _ in range(size)]
    labelled = seed % 3 and "mtx" not in ending
    path = tmp_path / f"o.{ending}"
    fsi.write_table(path, {"name": labels, **columns} if labelled else columns)
    table = fsi.read_table(path)
    np.testing.assert_array_equal(table.values, values)
    assert table.labels.to_pydict() == ({"name": labels} if labelled else {})
