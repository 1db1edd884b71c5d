"""Models that earlier versions saved still open, and give the answers that they gave then."""

import json
import runpy
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pytest
from fastsoftimpute.persistence.migrations import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "saved_models"
answers = runpy.run_path(str(FOLDER / "write.py"))["answers"]


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.fsi")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_saved_model_gives_its_old_answers(path):
    found = answers(path.stem, fsi.load(path))
    # From format 2, some models work in float32, which rounds differently on other processors.
    error = 1e-9 if path.parent.name == "format-1" or path.stem in ("fit", "path") else 1e-4
    for key, expected in json.loads(path.with_suffix(".json").read_text()).items():
        np.testing.assert_allclose(
            np.asarray(found[key], float), expected, error, error, err_msg=key
        )


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_format_has_a_file_of_each_class(version):
    names = {path.stem for path in FOLDER.glob(f"format-{version}/*.fsi")}
    assert names >= {"fit", "path", "imputer", "recommender"}
