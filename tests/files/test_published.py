"""Tables as their sources publish them: among metadata, with odd cells, in declared formats."""

import io
import json
import zipfile
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from fastsoftimpute.cli import main
from fastsoftimpute.files.columns import read_columns
from numpy.testing import assert_array_equal

nan = np.nan
AWKWARD = Path(__file__).with_name("awkward")
BODY = "p,1.5,2\nq,,4\nr,5,6.5\ns,7,8\n"
VALUES = [[1.5, 2], [nan, 4], [5, 6.5], [7, 8]]


@pytest.mark.parametrize(
    ("name", "columns", "size", "first", "note"),
    [
        ("survey_three_headers.csv", "Q1 Q2 Q3", 8, [1, 2, 1], "2 extra header rows skipped"),
        ("v13.gct", "S1 S2 S3", 5, [1.1, 1.4, 0.9], "1 extra header row skipped"),
        ("geo_series_matrix.txt", "GSM1 GSM2 GSM3", 6, [1.1, 1.4, 0.9], "6 title rows skipped"),
        ("eurostat.tsv", "2019 2020 2021", 5, [10.1, 10.9, 11.4], "3 status letters dropped"),
        ("tiny.arff", "a b", 5, [1, 2.1], "ARFF"),
        ("tiny.dta", "a b", 4, [1.5, 2], "dta file"),
    ],
)
def test_the_command_needs_no_option(tmp_path, capfd, name, columns, size, first, note):
    assert main(["impute", str(AWKWARD / name), "-o", str(tmp_path / "o.csv"), "--json"]) == 0
    assert note in json.loads(capfd.readouterr().out)["notes"]
    filled = pd.read_csv(tmp_path / "o.csv").rename(columns=str.strip)[columns.split()]
    assert (len(filled), filled.iloc[0].tolist()) == (size, first)
    assert np.isfinite(filled.to_numpy(float)).all()


@pytest.mark.parametrize(
    "content",
    [
        "id,a,b\n,kg,cm\n" + BODY,
        "id,a,b\nWho,Mass,Height\n\n{x},{y},{z}\n" + BODY,
        "# a remark, with, commas\n" * 300 + "id,a,b\n" + BODY,
        "".join(f"Prose{', and so on' * (i % 9)}\n" for i in range(30)) + "\nid,a,b\n" + BODY,
        'The "Big" Survey,"2020\nOne, two, three, four\n\nid,a,b\n' + BODY,
        'Notes on "a b\n\nData:  id  a  b\n' + BODY.replace(",,", ",?,").replace(",", " "),
        "# Made by a tool\n#id,a,b\n" + BODY,
        "Station,lat,lon\nX,52.1,4.3\n\nid,a,b\n" + BODY,
        "Rows,,\nid,a,b\n" + BODY,
        "#1.3\n4,2,0,2\nid,a,b\ntissue,liver,lung\ndose,10,20\n" + BODY,
        "id,a,b\n" + BODY.replace("r,", "# a break, to recalibrate\nEurope\nr,"),
        "id,a,b\n" + BODY.replace("r,", "id,a,b\nr,"),
        "id,a,b\n" + BODY + '"---"\n"Query date: 2 May 2020"\n1,"A footnote"\n',
        "id,a,b\n" + BODY + ",,\nSpecial values,,\n:,not available,\n",
        "id,a,b\n" + BODY + "\nsummary,low,high\nall,1,8\n",
        "# id a b\n" + BODY.replace(",,", ",nan,").replace(",", "   "),
        'a b id\n1.5  2\t"p p"\n?  4\t"q"\n5  6.5\t"r"\n7  8\t"s"\n',
        "Gain,5\nMode,fast\nSpeed,2\nLamp,1\nid,a,b\n" + BODY,
    ],
    ids=lambda content: ascii(content[:30]),
)
def test_the_table_is_found_among_metadata(file, content):
    table = fsi.read_table(file(content))
    assert table.columns == ["a", "b"]
    assert_array_equal(table.values, VALUES)


def test_years_name_the_columns_under_metadata_with_numbers(file):
    table = fsi.read_table(file("Key,Code,Size\nSeries,17,4\n\nplace,2019,2020\n" + BODY))
    assert table.columns == ["2019", "2020"]
    assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize(
    "content",
    [
        "id,a,b\nx,1,2\ny,lost,broken\n" + BODY,
        "id,a\nx,absent\ny,2\nz,3\n",
        "id,a,b\nx,ND,ND\ny,1,2\nz,3,ND\n" + BODY,
        "id,a,b\n" + BODY + "t,9\n",
    ],
)
def test_a_faulty_record_is_not_taken_for_metadata(file, content):
    with pytest.raises(fsi.FileError, match=r"line \d"):
        fsi.read_table(file(content))


def test_colons_are_gaps_and_letters_follow_numbers(file):
    values = fsi.read_table(AWKWARD / "eurostat.tsv").values
    assert_array_equal(values[1:4], [[nan, 7.2, 7.7], [4, nan, 4.6], [12.2, 12.3, 13]])
    assert fsi.read_table(file("flat,rent\n1 b,5\n2 c,\n")).columns == ["rent"]


def test_codes_of_which_some_are_numbers_are_text(file):
    rows = "".join(f"{'PC ' * (i % 4 == 0)}{17000 + i},{i / 2}\n" for i in range(60))
    assert fsi.read_table(file("ticket,fare\n" + rows)).columns == ["fare"]


def test_rows_may_end_at_their_last_filled_cell_if_many_do(file):
    table = fsi.read_table(file("id,a,b,flag,why\n" + BODY * 2 + "t,1,2,+\nu,3,4,+,late\n"))
    assert_array_equal(table.values, [*VALUES, *VALUES, [1, 2], [3, 4]])


def test_lists_pass_through():
    table = fsi.read_table(AWKWARD / "protein_groups.txt")
    assert (table.passed, len(table.columns)) == ({"Peptide counts (all)": "lists"}, 3)


def test_columns_are_judged_by_their_values_before_their_names(file):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "dose": range(1, 13),
            "pid": rng.permutation(500)[:12],
            "dob": 19700101 + 10000 * rng.integers(30, size=12),
            "sales_to_date": rng.integers(20_000, 50_000, 12),
            "lines_of_code": rng.integers(100, 999, 12),
        }
    )
    table = fsi.read_table(file(frame.to_csv(index=False)))
    assert table.columns == ["dose", "sales_to_date", "lines_of_code"]
    assert table.passed == {"pid": "an id", "dob": "a date"}


@pytest.mark.parametrize("rows", [2, 120_000])
def test_long_and_quoted_cells_do_not_depend_on_the_size_of_the_file(file, rows):
    texts = ["x" * 200_000, 'a\t"b"\nc', "y" * 2_500_000]
    frame = pd.DataFrame({"text": ["plain"] * rows + texts, "a": 1.5})
    table = fsi.read_table(file(frame.to_csv(sep="\t", index=False)))
    assert table.labels["text"][rows:].to_pylist() == texts


@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
@pytest.mark.parametrize("stray", [b"\xe9", b"\x81"])
def test_a_stray_byte_in_utf8_is_refused_with_its_line(file, mark, stray):
    content = mark + "n,a\nZoë,1\nx,2\nRen".encode() + stray + b",3\n"
    with pytest.raises(fsi.FileError, match=r"line 4: .*--encoding"):
        fsi.read_table(file(content))


def test_arff_with_quoted_names_text_and_numbered_levels(file):
    content = (
        "@RELATION r\n@ATTRIBUTE 'a b' REAL\n@attribute s string\n@attribute k {1,2}\n@DATA\n"
        "1.5, 'it\\'s, well', 2\n% a, b, c\n?, x, ?\n\n3,?,1\n"
    )
    expected = {"a b": [1.5, None, 3], "s": ["it's, well", "x", None], "k": ["2", None, "1"]}
    assert fsi.read_table(file(content)).frame.to_pydict() == expected
    with pytest.raises(fsi.FileError, match="line 9"):
        fsi.read_table(file(content.replace("\n\n", "\n1,2\n")))


@pytest.mark.parametrize("kind", ["sav", "dta", "xport"])
def test_value_labels_and_declared_missing_codes(tmp_path, kind):
    code = {"sav": 99, "dta": "a", "xport": nan}[kind]
    frame = pd.DataFrame({"age": [30, code, 50], "sex": [2, 1, nan], "mood": [1, 5, 9.0]})
    labels = {"variable_value_labels": {"sex": {1: "m", 2: "f"}, "mood": {1: "low", 9: "high"}}}
    options = {
        "sav": {"missing_ranges": {"age": [99]}, **labels},
        "dta": {"missing_user_values": {"age": ["a"]}, **labels},
    }
    getattr(pyreadstat, f"write_{kind}")(frame, tmp_path / "t", **options.get(kind, {}))
    sex = [2, 1, None] if kind == "xport" else ["f", "m", None]
    expected = {"age": [30, None, 50], "sex": sex, "mood": [1, 5, 9]}
    assert fsi.read_table(tmp_path / "t").frame.to_pydict() == expected


def test_a_workbook_in_an_archive(file):
    book, archive = io.BytesIO(), io.BytesIO()
    pd.DataFrame(VALUES, columns=["a", "b"]).to_excel(book, index=False)
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("t.xlsx", book.getvalue())
    assert_array_equal(fsi.read_table(file(archive.getvalue())).values, VALUES)


def test_matrix_market_signs(file):
    content = "%%MatrixMarket matrix coordinate real general\n1 2 2\n1 1 +1.5\n1 2 2e+1\n"
    assert_array_equal(fsi.read_table(file(content)).values, [[1.5, 20]])
    for fault in ("4-2", "1.2.3", "4 2"):
        with pytest.raises(fsi.FileError, match=f"line 3: '1 1 {fault}'"):
            fsi.read_table(file(content.replace("+1.5", fault)))


@pytest.mark.parametrize("rest", ["general\n0 0\n1\n", "symmetric\n1 3\n1\n2\n3\n"])
def test_matrix_market_sizes_that_cannot_be(file, rest):
    with pytest.raises(fsi.FileError, match="size line"):
        fsi.read_table(file("%%MatrixMarket matrix array real " + rest))


def test_named_columns_of_a_long_file(file):
    path = file("Title\n\nunit;when;y;on;x\n007;2020Q1;1,5;FALSE;a\n7;2020Q2;-9;TRUE;1\n")
    cells, _ = read_columns(path, ["Y", 1, "when", "on"], ids=["unit"], gaps=["-9"])
    expected = {"y": [1.5, None], "unit": ["007", "7"], "when": ["2020Q1", "2020Q2"]}
    assert cells.to_pydict() == {**expected, "on": [False, True]}
    with pytest.raises(fsi.FileError, match=r"line 4, column 5 \(x\): 'a'"):
        read_columns(path, ["x"])


def test_features_keep_their_codes_and_survive_a_word_among_numbers(file):
    cells, notes = read_columns(file("id,zip,year\n1,02139,1990\n2,94110,unknown\n"), ids=[1])
    assert cells.to_pydict() == {"id": [1, 2], "zip": ["02139", "94110"], "year": [1990, None]}
    assert "1 word in year taken for gaps" in notes
