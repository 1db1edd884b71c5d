"""A seeded moment of what `python -m tests.files.fuzz` does for minutes."""

import pytest

from .fuzz import SAMPLES, failure


@pytest.mark.parametrize("parser", SAMPLES)
def test_damaged_files_raise_only_file_errors(tmp_path, parser):
    assert [fault for seed in range(80) if (fault := failure(parser, seed, tmp_path))] == []
