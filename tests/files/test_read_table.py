"""One table, saved in many ways, gives the same numbers; a faulty one gives a precise error."""

import bz2
import gzip
import lzma

import fastsoftimpute as fsi
import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

nan = np.nan
NAMES = ["Côte d’Ivoire", "NA", 'The "Bahamas"', "Korea, Rep.", "Peru"]
VALUES = np.array(
    [[1.5, 1200.25, 3], [nan, 2300.5, -4], [2.5, 900.75, nan], [0.125, nan, 7], [4, 15, 8]]
)
FRAME = pd.DataFrame(VALUES, columns=["a", "b", "c"]).assign(name=NAMES)[["name", "a", "b", "c"]]


def text(**options):
    return FRAME.to_csv(**{"index": False, "lineterminator": "\n", **options})


def inserted(line, at):
    lines = text().splitlines(keepends=True)
    return "".join([*lines[:at], line, *lines[at:]])


def as_r(separator, corner, quote='""', decimal="."):
    """As R writes with row names: write.csv has a corner cell, and write.table has none."""
    rows = [[*(['""'] if corner else []), *(f'"{name}"' for name in FRAME)]]
    for i, (name, values) in enumerate(zip(NAMES, VALUES, strict=True), 1):
        numbers = ["NA" if np.isnan(x) else f"{x:g}".replace(".", decimal) for x in values]
        rows.append([f'"{i}"', '"' + name.replace('"', quote) + '"', *numbers])
    return "".join(separator.join(row) + "\n" for row in rows)


SAVED = {
    "clean": text(),
    "tab": text(sep="\t"),
    "bar": text(sep="|"),
    "semicolon": text(sep=";"),
    "decimal commas": text(sep=";", decimal=","),
    "quoted decimal commas": text(decimal=","),
    "double colon": text(sep="\t").replace("\t", "::"),
    "thousands": text().replace("1200.25", '"1,200.25"'),
    "thousands points": text(sep=";", decimal=",").replace("1200", "1.200"),
    "thousands spaces": text(sep=";", decimal=",").replace("1200", "1\u00a0200"),
    "typographic minus": text().replace("-4", "−4"),
    "exponents": text(float_format="%.8E"),
    "all quoted": text(quoting=1),
    "space after separator": text(quoting=1).replace('","', '", "'),
    "CR": text().replace("\n", "\r"),
    "no last line end": text().rstrip(),
    "blank line": inserted("\n", 2),
    "line of spaces": inserted("  \n", 2),
    "blank row": inserted(",,,\n", 2),
    "row of dashes": inserted(",-,-,-\n", 1),
    "blank rows at the end": text() + ",,,\n,,,\n\n",
    "title": "Prices, 2020\n\n" + text(),
    "padded title": "Prices in 2020,,,\n,,,\n" + text(),
    "export details": '"Source","Us",\n\n"Years",2019,2020\n"Rows",5,\n\n' + text(),
    "title over decimal commas": "Prices, 2020\n" + text(sep=";", decimal=","),
    "group names": ",first,,second\n" + text(),
    "separator line": "sep=;\n" + text(sep=";"),
    "trailing separators": text().replace("\n", ",\n"),
    "trailing separators in the header": text().replace("\n", ",,\n", 1),
    "trailing separators in the data": text().replace("\n", ",\n").replace(",\n", "\n", 1),
    "totals": text() + "Total,8.125,4416.5,14\n",
    "footnote": text() + ",,,\nSource: ours,,,\n",
    "Excel CSV UTF-8": text(lineterminator="\r\n").encode("utf-8-sig"),
    "Excel CSV": text(lineterminator="\r\n").encode("cp1252"),
    "Excel CSV, German": text(sep=";", decimal=",", lineterminator="\r\n").encode("cp1252"),
    "Excel Unicode text": text(sep="\t", lineterminator="\r\n").encode("utf-16"),
    "R write.csv": as_r(",", corner=True),
    "R write.csv2": as_r(";", corner=True, decimal=","),
    "R write.table": as_r(" ", corner=False, quote='\\"'),
    "R write.table with tabs": as_r("\t", corner=False, quote='\\"'),
    "R write.table with decimal commas": as_r(" ", corner=False, quote='\\"', decimal=","),
    "pandas with its index": text(index=True),
    "gzip": gzip.compress(text().encode()),
    "bzip2": bz2.compress(text().encode()),
    "xz": lzma.compress(text().encode()),
    **{
        f"gap {gap}": text(na_rep=gap)
        for gap in ["NA", "N/A", "n/a", "NaN", "null", "NULL", "#N/A", "..", "?", " "]
    },
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table [1].csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return fsi.read_table(path, **options)

    return read


def assert_is_the_table(table):
    assert table.columns == ["a", "b", "c"]
    assert_array_equal(table.values, VALUES)
    assert table.labels["name"].to_pylist() == NAMES


@pytest.mark.parametrize("way", SAVED)
def test_text_as_people_save_it(read, way):
    assert_is_the_table(read(SAVED[way]))


@pytest.mark.parametrize(
    "save",
    [
        lambda path: FRAME.to_parquet(path),
        lambda path: FRAME.set_axis([9, 3, 5, 1, 2]).to_parquet(path),
        lambda path: FRAME.set_index("name").to_parquet(path),
        lambda path: FRAME.astype({"c": "Int64", "name": "category"}).to_parquet(path),
        lambda path: FRAME.to_csv(path, compression="zip"),
        lambda path: FRAME.to_excel(path),
        lambda path: FRAME.to_excel(path, index=False, na_rep="NA"),
        lambda path: FRAME.to_excel(path, index=False, startrow=3, startcol=2),
    ],
)
def test_binary_formats_are_known_by_their_contents(tmp_path, save):
    save(tmp_path / "table.xlsx")
    assert_is_the_table(fsi.read_table(tmp_path / "table.xlsx"))


@pytest.mark.parametrize("seed", range(40))
def test_random_tables_come_back_bit_for_bit(read, seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(3, 30), rng.integers(2, 9)
    values = rng.normal(size=shape) * 10.0 ** rng.integers(-8, 9, shape[1])
    values[1:-1][rng.random((shape[0] - 2, shape[1])) < 0.3] = nan
    separator, decimal = [(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ",")][seed % 5]
    frame = pd.DataFrame(values, columns=[f"x{j}" for j in range(shape[1])] if seed % 3 else None)
    header = bool(rng.integers(2))
    saved = frame.to_csv(sep=separator, decimal=decimal, header=header, index=header and seed % 2)
    assert_array_equal(read(saved).values, values)


def test_the_example_keeps_four_labels_and_models_its_years(request):
    path = request.config.rootpath / "examples" / "fertility.csv"
    table, expected = fsi.read_table(path), pd.read_csv(path, skiprows=4, dtype=str)
    assert table.columns == [str(year) for year in range(1960, 2018)]
    assert table.labels.to_pydict() == expected.iloc[:, :4].to_dict("list")
    assert_array_equal(table.values, expected[table.columns].astype(float))


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        ("1960,1961,1962\n1.5,2,3\n4,,6\n", ["1960", "1961", "1962"]),
        ("1990,2000\n5,7\n4,\n", ["1990", "2000"]),
        ("country,1960,1961\nPeru,1,2\nChad,4,\n", ["1960", "1961"]),
        ("firm,2001,2002,2003\nA,1990,2010,1850\nB,2100,,1999\n", ["2001", "2002", "2003"]),
        ("0,1,2\n1.5,2.5,3.5\n4.5,,6.5\n", ["0", "1", "2"]),
        (",17,5,230\nann,1,2,3\nbob,4,,5\n", ["17", "5", "230"]),
        ("user,17,5,230\n8,1,2,3\n3,4,,5\n", ["17", "5", "230"]),
        ("leaf,400,410,420\nA,0.1,0.2,0.3\nB,0.2,,0.4\n", ["400", "410", "420"]),
    ],
)
def test_numbers_can_name_columns(read, content, columns):
    table = read(content)
    assert (table.columns, len(table.values)) == (columns, 2)


@pytest.mark.parametrize(
    "content",
    [
        "1,2,3\n4,,6\n7,8,9\n",
        "1.5,,3\n4,5,6\n7,8,9\n",
        "1.5,,\n4,5,6\n7,8,9\n",
        ",2.5,3\n4,5,6\n7,8,9\n",
        "NA,NA,NA\n4,5,6\n7,8,9\n",
        "Ann,,3\nBob,5,6\nCy,8,9\n",
        "1,5;2,5;3,5\n2,5;1,5;4,5\n3,5;1,0;2,0\n",
        " 1.5e+00  2.0e+00 nan\n-4.0e+00  5.0e+00 6\n 7.0e+00 -8.0e+00 9\n",
        "1.5\n2.5\nNA\n",
    ],
)
def test_a_table_without_a_header_loses_no_row(read, content):
    table = read(content)
    assert len(table.values) == 3
    assert "no header" in table.notes


def test_a_row_of_gaps_is_kept_where_only_its_position_identifies_it(read):
    assert_array_equal(read("a,b\n1,2\n,\n3,4\n,\n").values, [[1, 2], [nan, nan], [3, 4]])


def test_labels_dates_and_ids_are_not_modelled(read):
    content = (
        "Patient ID,ward,visit date,year,seen,ref,ok,notes,kg,cm\n"
        "17,007,43831,2020,2020-01-31,12345678901234567891,TRUE,,70.5,\n"
        ",12,43832,2021,31/01/2020,2,FALSE,,,181\n"
    )
    table = read(content)
    assert table.columns == ["kg", "cm"]
    assert table.labels["ward"].to_pylist() == ["007", "12"]
    assert read(content, keep=["CM"]).columns == ["kg"]
    assert read(content, columns=["year", 9]).columns == ["year", "kg"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n1,2,3\n\n4,5\n7,8,9\n", "line 4, column 3: the row has 2 cells"),
        ("a,b,c\n1,2,3\n4,5,6,7\n7,8,9\n", "line 3, column 4: the row has 4 cells"),
        ("full name,a,b\nA B,1,2\nC D,3\nE F,5,6\n", "line 3, column 3"),
        ("1,2\n4,5,6\n7,8,9\n", "line 1, column 3"),
        ("a,b\n" + "1,2\n" * 500 + "3\n", "line 502, column 2"),
        ('Title\n\nn,b\n"two\nlines",1\n\n,\nx,12x\ny,3\n', r"line 8, column 2 \(b\): '12x'"),
        ("1,12x,3\n4,5,6\n7,8,9\n", "line 1, column 2: '12x'"),
        ("a,b\n1,inf\n2,3\n", "line 2, column 2"),
        ("a,b\n1,$5\n2,\n3,$7.50\n", r"line 2, column 2 \(b\): '\$5'.*--keep"),
        ("a,b\n1,5%\n2,\n3,7%\n", "'5%'"),
        ("a,b\n1,<LOD\n2,<LOD\n3,<LOD\n4,0.5\n5,0.7\n", "'<LOD'.*--gap"),
        ("a,b\n1,2\nkg,cm\n3,4\n5,6\n", "line 3, column 1"),
        ("a,b\n" + "1,x\n" * 300 + '2,"y\n3,z\n', "line 302: a quote"),
        ("a;b\n1.234;5\n;6\n", r"line 2, column 1 \(a\): '1.234'.*--decimal"),
        ("a\tb\n1,234\t5\n\t6\n", "--decimal"),
        ("0,1,2\n3,4,5\n1,,2\n", "--header or --no-header"),
        ("a,b\nx,y\nz,w\n", "no column of numbers"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], "damaged"),
        (b"PAR1\0\0 and then nothing", "Parquet"),
        (b"PK\x03\x04 and then nothing", "workbook"),
        (bytes(range(256)) * 20, "text"),
    ],
    ids=lambda value: ascii(value[:24]),
)
def test_faults_are_named(read, content, message):
    with pytest.raises(fsi.FileError, match=message) as caught:
        read(content)
    assert "table [1].csv: " in str(caught.value)


@pytest.mark.parametrize(
    ("content", "options", "values"),
    [
        ("a;b\n1.234;5\n", {"decimal": ","}, [[1234, 5]]),
        ("a;b\n1.234;5\n", {"decimal": "."}, [[1.234, 5]]),
        ("0,1,2\n3,4,5\n", {"header": True}, [[3, 4, 5]]),
        ("0,1,2\n3,4,5\n", {"header": False}, [[0, 1, 2], [3, 4, 5]]),
        ("a,b\nkg,cm\n1,2\n", {"skip": 1}, [[1, 2]]),
        ("a~b\n1~2\n", {"separator": "~"}, [[1, 2]]),
        ("a,b\n-99.0,2\n1,lost\n", {"gaps": ["-99", "Lost"]}, [[nan, 2], [1, nan]]),
        ("名前,b\nあ,2\n".encode("shift_jis"), {"encoding": "shift_jis"}, [[2]]),
    ],
)
def test_options_settle_what_the_file_does_not(read, content, options, values):
    assert_array_equal(read(content, **options).values, values)


def test_the_sheet_with_numbers_is_chosen_and_errors_name_its_rows(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Read me first"])
    data = book.create_sheet("Data")
    for row in (["Title"], [], ["a", "b"], [1, 2], [3, "#N/A"], [5, 6]):
        data.append(row)
    book.save(path)
    assert_array_equal(fsi.read_table(path).values, [[1, 2], [3, nan], [5, 6]])
    book.copy_worksheet(data)["B5"] = "12x"
    book.save(path)
    with pytest.raises(fsi.FileError, match=r"Data, Data Copy.*--sheet"):
        fsi.read_table(path)
    with pytest.raises(fsi.FileError, match=r"row 5, column 2 \(b\): '12x'"):
        fsi.read_table(path, sheet="data copy")


def test_symmetric_matrix_market_gives_both_triangles_and_keeps_zeros(read):
    content = "%%MatrixMarket matrix coordinate real symmetric\n%\n3 3 2\n2 1 1.5\n3 3 0\n"
    assert_array_equal(read(content).values, [[nan, 1.5, nan], [1.5, nan, nan], [nan, nan, 0]])
    for fault, message in [("1.5x", "line 4"), ("1,5", "line 4"), ("", "MatrixMarket")]:
        with pytest.raises(fsi.FileError, match=message):
            read(content.replace("1.5", fault))
