"""Check that an installed fastsoftimpute is whole, and that its command fills the given table."""

import csv
import sys
from importlib import metadata
from pathlib import Path

import fastsoftimpute


def read_cells(path: Path) -> list[str]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return [cell for row in csv.reader(file) for cell in row]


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
    assert len(before) == len(after)
    assert all(old in ("", new) for old, new in zip(before, after, strict=True))
    assert after.count("") < before.count("")
    print(f"Filled {before.count('') - after.count('')} gaps on {fastsoftimpute.kernel_level()}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
