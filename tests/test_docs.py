"""Runs the ```python blocks of the README and of each page in docs/.

A page's blocks run in order, in one namespace, in a folder that holds only the examples. A block
that cannot run here is marked by the line `<!-- not run: the reason -->` just above its fence.
"""

import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n+)?```python\n((?:.*\n)*?)```", re.MULTILINE)
OPTIONAL = {"matplotlib", "mpi4py", "pandas", "polars", "statsmodels"}


def blocks(page):
    """Return the code of each block that runs, padded so that a traceback gives the page's line."""
    text = page.read_text(encoding="utf-8")
    found = [block for block in BLOCK.finditer(text) if not block[1]]
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in found]


PAGES = [
    page for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))] if blocks(page)
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    namespace = {"__name__": "__main__"}
    for code in blocks(page):
        try:
            exec(compile(code, str(page), "exec"), namespace)
        except ModuleNotFoundError as error:
            if error.name not in OPTIONAL:
                raise
            pytest.skip(f"{error.name} is not installed")


def test_the_picture_is_restored(tmp_path, monkeypatch):
    image = pytest.importorskip("matplotlib.image")
    down, across = np.mgrid[:60, :80]
    image.imsave(tmp_path / "in.png", np.sin(down / 9) * np.cos(across / 7))
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "out.png"), str(tmp_path / "in.png")])
    runpy.run_path(str(ROOT / "examples/restore_picture.py"), run_name="__main__")
    original, damaged, restored = np.hsplit(image.imread(tmp_path / "out.png"), 3)
    assert np.abs(restored - original).mean() < 0.05 * np.abs(damaged - original).mean()
