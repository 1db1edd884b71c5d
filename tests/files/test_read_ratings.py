"""Lists of ratings and of pairs."""

import gzip
import uuid
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

AWKWARD = Path(__file__).with_name("awkward")
ROWS = [(1, "007", 4.5), (2, "7", 3.0), (1, "NA", 0.0), (30, "7", 1.5)]
FRAME = pd.DataFrame(ROWS, columns=["userId", "movieId", "rating"]).assign(timestamp=978300760)


def text(frame=FRAME, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n", **options})


def ids(coded):
    return coded.labels[coded.codes].tolist()


def rows(ratings):
    return list(zip(ids(ratings.users), ids(ratings.items), ratings.values.tolist(), strict=True))


SAVED = {
    "clean": text(),
    "no header": text(header=False),
    "tabs": text(sep="\t", header=False),
    "spaces": text(sep=" ", header=False),
    "double colon": text(sep="\t", header=False).replace("\t", "::"),
    "decimal commas": text(sep=";", decimal=",", header=False),
    "BOM and CRLF, no header": text(header=False, lineterminator="\r\n").encode("utf-8-sig"),
    "gzip": gzip.compress(text().encode()),
    "index": text(index=True),
    "index and other names": text(FRAME.set_axis(list("abcd"), axis=1), index=True),
    "reversed": text(FRAME.iloc[:, ::-1]),
    "other names": text(FRAME.set_axis(["User-ID", "ISBN", "Book-Rating", "when"], axis=1)),
    "names beside ids": text(FRAME.assign(user_name="x", movie_title="y").iloc[:, ::-1]),
    "title": "Our ratings\n\n" + text(),
    "title, no header": "Our ratings\n\n" + text(header=False),
    "a line of counts": "3 3 4\n" + text(sep="\t", header=False),
    "lines of counts": "3\n3\n4\n" + text(header=False),
    "counts in words": "3 users\n3 items\n" + text(sep=" ", header=False),
    "remarks": "% bip weighted\n% 4 3 3\n" + text(sep=" ", header=False) + "% end\n",
    "a footer": text() + "\n(4 rows)\nExported 2020-01-02, 14:00\n",
    "a padded footer": text() + ",,,\nSource: ours,,,\n",
    "the header again": text(FRAME[:2]) + text(FRAME[2:]),
    "blank rows": text().replace("\n", "\n,,,\n\n"),
    "trailing separators": text().replace("\n", ",\n"),
    "spaces round cells": text().replace(",", " , "),
    "ids through floats": text(FRAME.astype({"userId": float})),
    "an id as a power of ten": text().replace("30,", "3e+01,"),
    "a row with no rating": text() + "99,8,NA,5\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_text_as_people_save_it(file, way):
    ratings = fsi.read_ratings(file(SAVED[way]))
    assert rows(ratings) == ROWS
    assert (len(ratings.users.labels), len(ratings.items.labels)) == (3, 3)


def test_parquet_and_workbooks(tmp_path):
    FRAME.astype({"movieId": "category"}).to_parquet(tmp_path / "a")
    FRAME.to_excel(tmp_path / "b.xlsx")
    for path in tmp_path.iterdir():
        assert rows(fsi.read_ratings(path)) == ROWS


@pytest.mark.parametrize("first", ["1,2,3", "a7,b3,4", "0,1,2", "1990,1991,1992", "user1,item1,5"])
def test_a_first_row_of_data_is_not_a_header(file, first):
    assert len(fsi.read_ratings(file(f"{first}\n5,6,1\n7,8,2\n")).values) == 3


def test_unknown_names_are_taken_in_order_unless_columns_are_given(file):
    path = file("State;Year;Packs;treated\nOhio;1970;89.8;0\nUtah;1970;65.5;1\n")
    assert fsi.read_ratings(path).columns == ["State", "Year", "Packs"]
    swapped = fsi.read_ratings(path, columns=["year", 1, "treated"])
    assert rows(swapped) == [(1970, "Ohio", 0), (1970, "Utah", 1)]


def test_the_items_of_a_panel_are_dates(file):
    assert rows(fsi.read_ratings(file("shop,date,sales\n1,2020-01-02,3\n"))) == [
        (1, "2020-01-02", 3)
    ]


def test_later_files_are_matched_to_the_first_by_name(file):
    files = [file("a,b,c\n1,2,3\n", "first"), file("c,a,b\n6,4,5\n", "second")]
    assert rows(fsi.read_ratings(files)) == [(1, 2, 3), (4, 5, 6)]


def test_ids_are_integers_only_if_nothing_is_lost(file):
    path = file(f"{2**63 - 1},{2**63},1\n-3,5,2\n")
    assert rows(fsi.read_ratings(path)) == [(2**63 - 1, str(2**63), 1), (-3, "5", 2)]
    assert ids(fsi.read_ratings(path, text_ids=True).users) == [str(2**63 - 1), "-3"]


def test_an_accent_is_one_id_however_it_is_stored(file):
    assert ids(fsi.read_ratings(file("Zo\u00eb,1,1\nZoe\u0308,2,1\n")).users) == ["Zoë", "Zoë"]


def test_many_blocks_and_files_agree_with_pandas(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(0, [10**12, 900, 6], (300_000, 3)), columns=list("uir"))
    frame[:-10].to_csv(tmp_path / "a.csv", index=False)
    frame[-10:].to_parquet(tmp_path / "b.parquet")
    users, items, values = fsi.read_ratings(tmp_path)
    read = np.column_stack([users.labels[users.codes], items.labels[items.codes], values])
    np.testing.assert_array_equal(read, frame)


def test_the_netflix_layout(file):
    content = "1:\r\n11,3,2005-09-06\r\n12,5,2005-05-13\r\n2:\r\n10:\r\n\r\n11,4,2005-10-19\r\n"
    assert rows(fsi.read_ratings(file(content))) == [(11, 1, 3), (12, 1, 5), (11, 10, 4)]
    with pytest.raises(fsi.FileError, match=r"line 7.*'4x'"):
        fsi.read_ratings(file(content.replace(",4,", ",4x,")))
    for content in ("1:\n11\n12\n3:\n11\n", "1:\n11,2005-01-02\n12,2005-01-02\n3:\n11,2005-01-02"):
        pairs = fsi.read_pairs(file(content))
        assert (ids(pairs.users), ids(pairs.items)) == ([11, 12, 11], [1, 1, 3])


def test_symmetric_matrix_market(file):
    path = file("%%MatrixMarket matrix coordinate integer symmetric\n3 3 2\n2 1 5\n3 3 0\n")
    assert sorted(rows(fsi.read_ratings(path))) == [(1, 2, 5), (2, 1, 5), (3, 3, 0)]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("1,2,3\n1,3,4x\n2,2,5\n", {}, "line 2, column 3: the rating '4x'"),
        ("1,2,3\n1,3,<4\n2,2,5\n", {}, "line 2, column 3: the rating '<4'"),
        ("1,2,4x\n1,3,4\n2,2,5\n", {}, "line 1, column 3: the rating '4x'"),
        ("1,2,3\n1,3\n2,2,5\n", {}, "line 2, column 3"),
        ("1,2,3\n,3,4\n", {}, "line 2, column 1: the user is missing"),
        ("".join(f"{i},2,3\n" for i in range(10)) + "NA,2,3", {}, "line 11.*user is missing"),
        ("1\n3\n", {}, "found only"),
        ("1,4.5,2\n2,3.5,3\n", {}, "odd item id"),
        ("u,i,r\n1,2,3\nTotal,2,3\n", {}, "line 3.*totals"),
        ("user,item,score,stars\n1,2,3,4\n", {}, "score or stars"),
        ("item,rating,timestamp\n1,2,3\n", {}, "found only"),
        ("shop,date,a,b\n1,2020-01-02,3,4\n", {}, "date may or may not be the item"),
        ("u,a,b,c,d,e,f,g\n1,2,3,4,5,1,2,3\n", {}, "impute"),
        ("u,i,r\n1,2,3\n", {"columns": ["u", "i", "x"]}, "no column is called 'x'.*u, i, r"),
        ("u,i,r\n1,2,3\n", {"columns": ["u", "u", "r"]}, "different"),
    ],
)
def test_faults_are_named(file, content, options, message):
    with pytest.raises(fsi.FileError, match=message):
        fsi.read_ratings(file(content), **options)


@pytest.mark.parametrize("header", ["", "user,item\n", "who,what\n"])
def test_pairs_of_words_with_or_without_a_header(file, header):
    path = file(header + "ann,Up\nbob,Jaws\n")
    pairs = fsi.read_pairs(path, is_known=lambda user, item: user in ("ann", "bob"))
    assert (ids(pairs.users), ids(pairs.items)) == (["ann", "bob"], ["Up", "Jaws"])


def test_a_first_pair_that_the_model_knows_is_data(file):
    pairs = fsi.read_pairs(file("ann,new\nbob,7\ncy,8\n"), is_known=lambda user, _: user == "ann")
    assert ids(pairs.users) == ["ann", "bob", "cy"]


def test_counts_that_are_as_wide_as_the_ratings_are_no_rating(file):
    body = "".join(f"{i % 4} {i} {i % 5}\n" for i in range(12))
    ratings = fsi.read_ratings(file("4 12 12\n" + body))
    assert rows(ratings) == [(i % 4, i, i % 5) for i in range(12)]
    assert "1 title row skipped" in ratings.notes


@pytest.mark.parametrize("header", ["", "user,item\n", "# made, today\nuser,item\n"])
def test_a_tag_is_no_remark(file, header):
    assert ids(fsi.read_ratings(file(header + "#news,a\n*b*,c\n")).users) == ["#news", "*b*"]


def test_quotes_after_backslashes():
    ratings = fsi.read_ratings(AWKWARD / "backslash_quotes.csv")
    assert rows(ratings)[:2] == [(1, "0100000001", 5), (1, '0100000002"', 3)]


def test_quotes_are_ordinary_where_tabs_need_none(file):
    path = file('1\t"Weird" Al\t3\n2\tBach\t4\n3\t"Open\t5\n4\tBach\t1\n')
    assert ids(fsi.read_ratings(path).items) == ['"Weird" Al', "Bach", '"Open', "Bach"]


@pytest.mark.parametrize(
    ("header", "rest", "timed"),
    [
        ("", "", False),
        ("user,item", "", False),
        ("who,what", "", False),
        ("user,item,ts", ",17{i}", True),
        ("", ",17000000{i:02}", True),
        ("", ",17000000{i:02}000", True),
        ("user,item,day", ",2020-01-{j:02}", True),
        ("user,item,price", ",{i}.99", False),
        ("", ",{j}.99", False),
        ("user,item,orderid", ",{j}", False),
        ("user,item,event", ",view", False),
        ("user,item,session_id", ",{i}", False),
    ],
)
def test_a_time_or_a_price_is_never_a_rating(file, header, rest, timed):
    lines = [f"u{i // 4},i{i % 7}" + rest.format(i=i, j=i % 7 + 1) for i in range(40)]
    choices = fsi.read_ratings(file("\n".join([header, *lines])))
    assert (choices.values, len(choices.users.codes)) == (None, 40)
    assert (choices.times is not None) == timed


def test_unusual_names_are_placed_by_their_values(file):
    content = "review_id,user_id,shop_id,liked,when\nr1,a,s1,4,2020-01-02\nr2,b,s1,2,2020-01-03"
    ratings = fsi.read_ratings(file(content))
    assert (ratings.columns, ratings.time_column) == (["user_id", "shop_id", "liked"], "when")
    assert not ratings.are_counts
    assert fsi.read_ratings(file("user,item,price,plays\n1,2,0.99,30\n")).are_counts


@pytest.mark.parametrize(
    "days",
    [
        ["2020-01-02", "2020-01-13"],
        ["2020-01-02T01:00:00+01:00", "2020-01-13T00:00:00Z"],
        ["1/2/2020 0:00", "1/13/2020 0:00"],
        ["02/01/2020", "13/01/2020"],
        [" 1577923200", " 1578873600"],
    ],
)
def test_times_are_seconds(file, days):
    path = file("user,item,rating,date\n1,2,3,{}\n1,2,4,{}\n".format(*days))
    assert fsi.read_ratings(path).times.tolist() == [1577923200, 1578873600]


def test_dates_that_can_be_read_two_ways_are_not_used(file):
    path = file("user,item,rating,date\n1,2,3,01/02/2020\n1,2,4,02/01/2020\n")
    ratings = fsi.read_ratings(path)
    assert ratings.times is None
    assert "unclear order" in ratings.notes[-1]
    with pytest.raises(fsi.FileError, match="yyyy-mm-dd"):
        fsi.read_ratings(path, time="date")


def test_the_summary_shows_ids_and_how_to_swap_them():
    lines = fsi.read_ratings(AWKWARD / "item_first.csv").describe()
    assert lines[1].startswith("Users such as B000ZZ000X")
    assert lines[-1].endswith("--columns 2,1,3")


def test_rounded_ids_are_refused(file, tmp_path):
    pd.DataFrame({"user": [1, 2.0**53], "item": [1, 2]}).to_parquet(tmp_path / "floats")
    texts = file("1,2\n3,9007199254740992.0\n", "a"), file("1,2\n3,1.2345678901234568e+17\n", "b")
    for path in (AWKWARD / "rounded_ids.csv", tmp_path / "floats", *texts):
        with pytest.raises(fsi.FileError, match=r"(line|row) 2.*have been rounded"):
            fsi.read_ratings(path)


@pytest.mark.parametrize("kind", [pa.binary(), pa.binary(16), getattr(pa, "uuid", pa.binary)()])
def test_a_folder_as_spark_writes_it(tmp_path, kind):
    users = [uuid.UUID(int=2**127 + k) for k in range(2)]
    cells = pa.table({"user": pa.array([x.bytes for x in users], kind), "rating": [4, 5]})
    for folder in ("year=2020/item=a%2Fb", "year=2021/item=c", "_temporary", "backup"):
        (tmp_path / folder).mkdir(parents=True)
        pq.write_table(cells[:0], tmp_path / folder / "part-0.parquet")
        pq.write_table(cells, tmp_path / folder / "part-1.parquet")
        (tmp_path / folder / "part-2.parquet").touch()
        (tmp_path / folder / ".part-1.parquet.crc").write_bytes(b"crc")
    (tmp_path / "_SUCCESS").touch()
    expected = [
        (str(u), item, r) for item in ("a/b", "c") for u, r in zip(users, (4, 5), strict=True)
    ]
    assert rows(fsi.read_ratings(tmp_path)) == expected
    table = fsi.read_table(tmp_path)
    assert (table.columns, table.labels["year"].to_pylist()) == (
        ["rating"],
        ["2020"] * 2 + ["2021"] * 2,
    )
    table.write(tmp_path / "_o.csv", table.values)
    assert (tmp_path / "_o.csv").read_text().splitlines()[1] == f"{users[0]},4,a/b,2020"
