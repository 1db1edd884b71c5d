"""Fast, certified matrix completion by nuclear-norm regularisation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._core import kernel_level as kernel_level
    from ._core import kernel_levels as kernel_levels
    from .biscaling import biscale as biscale
    from .biscaling_sparse import biscale_sparse as biscale_sparse
    from .estimators.imputer import SoftImputer as SoftImputer
    from .estimators.recommender import Recommender as Recommender
    from .estimators.report import BaselineWarning as BaselineWarning
    from .estimators.report import Report as Report
    from .files.options import ReadOptions as ReadOptions
    from .files.ratings import Pairs as Pairs
    from .files.ratings import Ratings as Ratings
    from .files.ratings import read_pairs as read_pairs
    from .files.ratings import read_ratings as read_ratings
    from .files.sheet import FileError as FileError
    from .files.table import Table as Table
    from .files.table import read_table as read_table
    from .files.writing import write_table as write_table
    from .fit import Fit as Fit
    from .incomplete import Incomplete as Incomplete
    from .linalg import SparsePlusLowRank as SparsePlusLowRank
    from .linalg import partial_svd as partial_svd
    from .nonconvex import concave_impute as concave_impute
    from .nonconvex import hard_impute as hard_impute
    from .nonconvex import hard_impute_path as hard_impute_path
    from .path import Path as Path
    from .path import soft_impute_path as soft_impute_path
    from .plots import plot_heldout as plot_heldout
    from .plots import plot_path as plot_path
    from .plots import plot_spectrum as plot_spectrum
    from .scaling import Scaling as Scaling
    from .solve import ConvergenceWarning as ConvergenceWarning
    from .solve import lambda_max as lambda_max
    from .solve import soft_impute as soft_impute
    from .storage import ModelFileError as ModelFileError
    from .storage import load as load
    from .unshrinking import unshrink as unshrink

__version__ = "0.1.0"

# Each name is imported on first use, so that a program pays only for the libraries it needs.
_MODULES = {
    "BaselineWarning": "estimators.report",
    "ConvergenceWarning": "solve",
    "FileError": "files.sheet",
    "Fit": "fit",
    "Incomplete": "incomplete",
    "ModelFileError": "storage",
    "Pairs": "files.ratings",
    "Path": "path",
    "Ratings": "files.ratings",
    "ReadOptions": "files.options",
    "Recommender": "estimators.recommender",
    "Report": "estimators.report",
    "Scaling": "scaling",
    "SoftImputer": "estimators.imputer",
    "SparsePlusLowRank": "linalg",
    "Table": "files.table",
    "biscale": "biscaling",
    "biscale_sparse": "biscaling_sparse",
    "concave_impute": "nonconvex",
    "hard_impute": "nonconvex",
    "hard_impute_path": "nonconvex",
    "kernel_level": "_core",
    "kernel_levels": "_core",
    "lambda_max": "solve",
    "load": "storage",
    "partial_svd": "linalg",
    "plot_heldout": "plots",
    "plot_path": "plots",
    "plot_spectrum": "plots",
    "read_pairs": "files.ratings",
    "read_ratings": "files.ratings",
    "read_table": "files.table",
    "soft_impute": "solve",
    "soft_impute_path": "path",
    "unshrink": "unshrinking",
    "write_table": "files.writing",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
