"""What is written is checked with other libraries' readers."""

import datetime
import errno

import fastsoftimpute as fsi
import numpy as np
import openpyxl
import pandas as pd
import pyarrow.compute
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
    def fail(*_, **__):
        raise failure

    path = tmp_path / "o.csv"
    path.write_text("old")
    monkeypatch.setattr(pyarrow.compute, "binary_join_element_wise", fail)  # after the header
    with pytest.raises(type(failure)):
        fsi.write_table(path, {"a": [1]})
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"
