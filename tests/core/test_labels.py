"""A column of numbers is judged by its values before its name."""

import numpy as np
import pytest
from fastsoftimpute.core.labels import label_kind

COUNTS = [1200, 85, 31000, np.nan, 430, 7700]


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("sales_to_date", COUNTS, None),
        ("salesToDate", [43831, 43900, 44012], None),
        ("lines_of_code", COUNTS, None),
        ("dose", range(1, 13), None),
        ("lipid", [180, np.nan, 210], None),
        ("paid", [5, 1, 5, 20], None),
        ("date", [1.5, 2.5], None),
        ("code", [1.5, 2.5], None),
        ("year", [2001, np.nan], None),
        ("year", [2001, 2002], "a date"),
        ("dob", [29251, np.nan, 31000], "a date"),
        ("date_of_birth", [310180, 120575], "a date"),
        ("x", [19800131, 19751205, np.nan, 20010704, 19990101], "a date"),
        ("created_at", [1.6e9, 1.7e9], "a date"),
        ("pid", [507, 12, 88], "an id"),
        ("pid", [1001, 1002, 1001], "an id"),
        ("Patient ID", [17, np.nan], "an id"),
        ("x", range(83732, 83800), "a row number"),
        ("", range(10), "a row number"),
    ],
)
def test_kinds(name, values, kind):
    assert label_kind(name, np.array(values, float), first=True) == kind
