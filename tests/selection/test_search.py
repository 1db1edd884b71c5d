"""The search, apart from any model."""

import math

import pytest
from fastsoftimpute.selection.search import Patience, Search, geometric, vertex


def search_of_errors():
    """Return a search whose candidates are their own errors."""
    return Search([None], lambda error, fold, start: error, lambda errors: errors[0])


def test_each_fold_starts_from_its_own_last_model():
    search = Search(
        ["a", "b"],
        lambda candidate, fold, start: (start or fold) + candidate,
        lambda models: float(models[0].endswith("y")),
        lambda trial: {"second": trial.models[1]},
    )
    assert not search.run("xyz")
    assert (search.best.models, search.last.models) == (["ax", "bx"], ["axyz", "bxyz"])
    assert search.visit("w", search.best).models == ["axw", "bxw"]
    assert [(row["candidate"], row["error"], row["second"]) for row in search.table] == [
        ("x", 0, "bx"),
        ("y", 1, "bxy"),
        ("z", 0, "bxyz"),
        ("w", 0, "bxw"),
    ]


def test_a_trial_with_no_error_is_never_preferred():
    search = search_of_errors()
    search.run([math.nan, 2.0, math.nan])
    assert search.best.error == 2


@pytest.mark.parametrize(
    ("errors", "options", "visited"),
    [
        ([5, 4, 4, 3, 3, 3, 1], {}, 6),
        ([5, 4.99, 4.98, 1], {"fall": 0.01}, 3),
        ([5, 4, 4.5, 1], {"rise": 0.1}, 3),
        ([-0.1, -0.2, -0.201, -0.3, -0.2, -0.9], {"fall": 0.01, "rise": 0.1}, 5),
        ([5, 6, 6, 6, 7, 7, 1], {"counts": lambda trial: trial.error != 6}, 6),
    ],
)
def test_patience(errors, options, visited):
    search = search_of_errors()
    assert search.run(errors, Patience(2, **options))
    assert len(search.table) == visited


def test_vertex_of_a_parabola_in_the_logarithm():
    values = list(geometric(64, 0.5, 1 / 64))
    assert values == [64, 32, 16, 8, 4, 2, 1]
    assert vertex(values, [3 + math.log(x / 5) ** 2 for x in values]) == pytest.approx((5, 3), 1e-4)
    assert vertex(values, values) is None
