"""A frame's labels, kept so that a fit is never applied to rows or columns in another order."""

import sys
from typing import Any, TypedDict

import numpy as np


class Axes(TypedDict):
    """The columns' names, and checksums of the set of row labels and of their order."""

    columns: list[str]
    rows: list[int] | None


def axes_of(data: Any) -> Axes | None:
    """Return the labels of a pandas, polars or PyArrow frame; None for anything else."""
    if not hasattr(type(data), "columns"):
        return None
    names = data.column_names if hasattr(type(data), "column_names") else data.columns
    rows = None
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        hashes = pandas.util.hash_pandas_object(data.index).to_numpy()
        rows = [int(hashes.sum()), int(hashes.cumsum().sum())]
    return {"columns": list(map(str, names)), "rows": rows}


def column_order(fitted: Axes | None, given: Axes | None, name: str) -> list[int] | None:
    """Return the place in `fitted` of each column of `given`; None if they go by position."""
    if fitted is None or given is None:
        return None
    ours, theirs = fitted["rows"], given["rows"]
    if ours and theirs and ours[0] == theirs[0] and ours[1] != theirs[1]:
        raise ValueError(
            f"{name} has the fitted frame's row labels in another order; "
            "restore the order, or pass an array to match by position"
        )
    if fitted["columns"] == given["columns"]:
        return None
    places = {column: j for j, column in enumerate(fitted["columns"])}
    order = [places.get(column, -1) for column in given["columns"]]
    if not np.array_equal(np.sort(order), np.arange(len(fitted["columns"]))):
        raise ValueError(
            f"the columns of {name} cannot be matched by name with the fitted frame's; "
            "rename them, or pass an array to match by position"
        )
    return order


def require_same_order(fitted: Axes | None, given: Axes | None, name: str) -> None:
    if column_order(fitted, given, name):
        raise ValueError(f"{name} has the fitted frame's columns in another order; restore it")
