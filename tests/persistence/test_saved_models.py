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


@pytest.mark.parametrize("name", ["fit", "path", "imputer", "recommender"])
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION))
def test_a_saved_model_gives_its_old_answers(version, name):
    path = FOLDER / f"format-{version}" / f"{name}.fsi"
    found = answers(name, fsi.load(path))
    for key, expected in json.loads(path.with_suffix(".json").read_text()).items():
        np.testing.assert_allclose(np.asarray(found[key], float), expected, 1e-9, 1e-9, err_msg=key)
