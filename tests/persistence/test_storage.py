import dataclasses
import datetime as dt
import enum
import errno
import io
import json
import uuid
import zipfile
from decimal import Decimal
from fractions import Fraction

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
import pytest
from fastsoftimpute.persistence import storage


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(20, 2)) @ rng.normal(size=(2, 8)) + 0.1 * rng.normal(size=(20, 8))
    return np.where(rng.random(table.shape) < 0.2, np.nan, table)


@pytest.fixture
def saved(table, tmp_path):
    fsi.soft_impute(table, 1.0).save(tmp_path / "model")
    return tmp_path / "model"


def assert_same(a, b):
    assert type(a) is type(b) or (isinstance(a, float) and isinstance(b, float))
    if dataclasses.is_dataclass(a):
        for field in dataclasses.fields(a):
            assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, tuple):
        for x, y in zip(a, b, strict=True):
            assert_same(x, y)
    elif isinstance(a, np.ndarray):
        assert (a.shape, a.dtype, a.tobytes()) == (b.shape, b.dtype, b.tobytes())
    else:
        np.testing.assert_equal(a, b)


def rewrite(path, changes):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, contents in members.items():
            archive.writestr(name, changes.get(name, lambda same: same)(contents))


def rewrite_document(path, **fields):
    rewrite(path, {"model.json": lambda old: json.dumps({**json.loads(old), **fields})})


@pytest.mark.parametrize(
    "make",
    [
        lambda X: fsi.soft_impute(X, 1.0),
        lambda X: fsi.soft_impute(X, 1e6),
        lambda X: fsi.soft_impute(X, 1.0, offsets="both", weighting=0.5),
        lambda X: fsi.soft_impute(fsi.biscale(X, row_scale=False), 1.0),
        lambda X: fsi.hard_impute(X, rank=2),
        lambda X: fsi.soft_impute_path(X, n_lams=3),
        lambda X: fsi.soft_impute_path(X, n_lams=3, keep="last"),
    ],
)
def test_every_field_comes_back(table, tmp_path, make):
    model = make(table)
    model.save(str(tmp_path / "model"))
    assert_same(fsi.load(tmp_path / "model"), model)


def test_ids_come_back_equal(tmp_path):
    ids = [
        *("007", "7", "", "a\0", "é\udc80", np.str_("x"), b"\xff", True, None),
        *(7, 2**70, np.uint64(2**63), 0.1, np.float32(0.1), float("inf"), 2j),
        *(Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=5), (1, ("a", 2.5)), frozenset([3])),
        *(dt.date(2020, 2, 29), dt.time(1, 2), dt.timedelta(-1, 2, 3), dt.datetime(2020, 1, 1, 3)),
        *(pd.Timestamp("2020-06-01", tz="UTC"), np.datetime64(1, "ns"), np.timedelta64(3, "h")),
        pd.Period("2020-06"),
    ]
    storage.save(np.fromiter(ids, object), tmp_path / "ids")
    loaded = fsi.load(tmp_path / "ids")
    assert loaded.tolist() == ids
    assert list(map(hash, loaded)) == list(map(hash, ids))


def test_what_cannot_be_saved_is_named_and_nothing_is_lost(saved):
    before = saved.read_bytes()
    with pytest.raises(TypeError, match="Colour"):
        storage.save([enum.Enum("Colour", "red").red], saved)
    assert saved.read_bytes() == before


def test_a_full_disk_leaves_the_old_model(table, saved, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "save", fail)
    with pytest.raises(OSError, match="No space"):
        fsi.soft_impute(table, 2.0).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_truncated_file_is_refused(saved):
    whole = saved.read_bytes()
    for length in range(0, len(whole), 97):
        saved.write_bytes(whole[:length])
        with pytest.raises(fsi.ModelFileError, match="truncated"):
            fsi.load(saved)


def test_a_changed_byte_is_refused_or_harmless(saved):
    whole, original = saved.read_bytes(), fsi.load(saved)
    for position in range(0, len(whole), 7):
        damaged = bytearray(whole)
        damaged[position] ^= 1 << position % 8
        saved.write_bytes(damaged)
        try:
            loaded = fsi.load(saved)
        except fsi.ModelFileError:
            continue
        assert_same(loaded, original)


def test_foreign_files_are_refused(tmp_path):
    np.savez(tmp_path / "arrays.npz", u=np.ones(3))
    pd.Series([1]).to_pickle(tmp_path / "series.pkl")
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    for path in tmp_path.iterdir():
        with pytest.raises(fsi.ModelFileError, match="not a fastsoftimpute model"):
            fsi.load(path)
    with pytest.raises(FileNotFoundError):
        fsi.load(tmp_path / "absent")


def test_a_later_format_says_to_upgrade(saved):
    rewrite_document(saved, version=storage.FORMAT_VERSION + 1, written_by="9.0")
    with pytest.raises(fsi.ModelFileError, match=r"upgrade to 9\.0"):
        fsi.load(saved)


def test_a_file_cannot_name_another_class(saved):
    rewrite_document(saved, model={"collections.Counter": {}})
    with pytest.raises(fsi.ModelFileError, match="unknown type"):
        fsi.load(saved)


def test_a_pickled_array_is_not_unpickled(saved):
    pickled = io.BytesIO()
    np.save(pickled, np.array([Fraction(1, 2)], object), allow_pickle=True)
    rewrite(saved, {"arrays/0.npy": lambda _: pickled.getvalue()})
    with pytest.raises(fsi.ModelFileError, match="allow_pickle"):
        fsi.load(saved)


@pytest.mark.filterwarnings("ignore")  # NumPy's, about what it takes for an old header
def test_any_change_in_the_header_of_a_large_array_is_refused(tmp_path):
    storage.save(np.arange(200_000.0).reshape(-1, 2), saved := tmp_path / "model")
    start = saved.read_bytes().index(b"\x93NUMPY")
    with saved.open("r+b", buffering=0) as file:
        for position in range(start, start + 80):
            file.seek(position)
            original = file.read(1)
            for byte in {b"(", b"9", b"'", b"\0"} - {original}:
                file.seek(position)
                file.write(byte)
                with pytest.raises(fsi.ModelFileError, match="damaged"):
                    fsi.load(saved)
            file.seek(position)
            file.write(original)
    assert fsi.load(saved).shape == (100_000, 2)
