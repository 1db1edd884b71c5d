"""Check that an installed fastsoftimpute is whole, and that its command fills the given table."""

import csv
import math
import sys
from importlib import metadata
from pathlib import Path

import fastsoftimpute


def read_cells(path: Path) -> dict[tuple[str, str], str]:
    """Return the cells of a World Bank table by country and year."""
    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = (row for row in csv.reader(file) if any(row[2:]))
    years = [(j, name) for j, name in enumerate(header) if name.isdigit()]
    return {(row[0], year): row[j] for row in rows for j, year in years}


def main(table: Path) -> None:
    assert Path(fastsoftimpute.__file__).is_relative_to(sys.prefix), fastsoftimpute.__file__
    package = metadata.distribution("fastsoftimpute")
    assert package.version == fastsoftimpute.__version__
    wanted = {"_core.pyi", "py.typed", "LICENSE", "NOTICE", "pybind11.txt"}
    missing = wanted - {file.name for file in package.files or []}
    assert not missing, f"the package lacks {missing}"

    # The command runs in this process, and so under the same emulator, if there is one.
    filled = Path("filled.csv")
    sys.argv = ["fastsoftimpute", "impute", str(table), "-o", str(filled)]
    assert not package.entry_points["fastsoftimpute"].load()()
    before, after = read_cells(table), read_cells(filled)
    assert before.keys() == after.keys()
    gaps = [cell for cell, text in before.items() if not text]
    assert gaps
    assert all(math.isfinite(float(after[cell])) for cell in gaps)
    assert all(after[cell] == text for cell, text in before.items() if text)
    print(f"Filled {len(gaps)} gaps with the {fastsoftimpute.kernel_level()} kernels")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
