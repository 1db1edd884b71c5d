"""Small files that imply huge ones are refused, in a process that could not hold them."""

import bz2
import gzip
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import fastsoftimpute as fsi
import pyarrow as pa
import pyarrow.csv
import pytest
import xlsxwriter

READER = """
import resource, sys, fastsoftimpute as fsi
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
for path in sys.argv[1:]:
    try:
        fsi.read_table(path, n_threads=1)
    except fsi.FileError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on memory")
def test_refusals_under_a_cap_on_memory(file, tmp_path):
    block = b"0" * 10**7
    file(bz2.compress(block) * 1000, "a.bz2")
    file(gzip.compress(block) * 1000, "b.gz")
    file("%%MatrixMarket matrix coordinate real general\n90000 90000 1\n1 1 2\n", "c.mtx")
    file("%%MatrixMarket matrix coordinate real general\n1 900000000 1\n1 1 2\n", "d.mtx")
    file("a," * 50_000 + "\n" + "1," * 50_000 + "\n" * 50_000 + "1", "e.csv")
    with xlsxwriter.Workbook(tmp_path / "f.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1048576", 2)
    with zipfile.ZipFile(tmp_path / "g.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("t.csv", block)
        archive.filelist[0].file_size = 10**11
    paths = sorted(tmp_path.iterdir())
    environment = {**os.environ, "PYTHONPATH": str(Path(fsi.__file__).parents[1])}
    command = [sys.executable, "-c", READER, *paths]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert ["past the limit" in line for line in done.stdout.splitlines()] == [True] * len(paths)


def test_one_thread_keeps_arrow_out_of_its_pool(file, monkeypatch):
    def spy(source, options, *rest, read=pyarrow.csv.read_csv):
        asked.append(options.use_threads)
        return read(source, options, *rest)

    asked = []
    monkeypatch.setattr(pa.csv, "read_csv", spy)
    fsi.read_ratings(file("1,2,3\n"), n_threads=1)
    assert set(asked) == {False}
    fsi.read_ratings(file("1,2,3\n"))
    assert asked[-1]
