"""Fast, certified matrix completion by nuclear-norm regularisation."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._core import kernel_level as kernel_level
    from ._core import kernel_levels as kernel_levels
    from .core.fit import Fit as Fit
    from .core.incomplete import Incomplete as Incomplete
    from .core.linalg import SparsePlusLowRank as SparsePlusLowRank
    from .core.linalg import partial_svd as partial_svd
    from .core.scaling import Scaling as Scaling
    from .core.solve import ConvergenceWarning as ConvergenceWarning
    from .core.solve import lambda_max as lambda_max
    from .core.solve import soft_impute as soft_impute
    from .files.options import ReadOptions as ReadOptions
    from .files.rating_rows import Pairs as Pairs
    from .files.rating_rows import Ratings as Ratings
    from .files.rating_rows import read_pairs as read_pairs
    from .files.rating_rows import read_ratings as read_ratings
    from .files.sheet import FileError as FileError
    from .files.table import Table as Table
    from .files.table import read_table as read_table
    from .files.writing import write_table as write_table
    from .methods.biscaling import biscale as biscale
    from .methods.biscaling_sparse import biscale_sparse as biscale_sparse
    from .methods.nonconvex import concave_impute as concave_impute
    from .methods.nonconvex import hard_impute as hard_impute
    from .methods.nonconvex import hard_impute_path as hard_impute_path
    from .methods.unshrinking import unshrink as unshrink
    from .panel.effect import panel_effect as panel_effect
    from .panel.plots import plot_effect as plot_effect
    from .panel.result import PanelEffect as PanelEffect
    from .path.grid import soft_impute_path as soft_impute_path
    from .path.plots import plot_heldout as plot_heldout
    from .path.plots import plot_path as plot_path
    from .path.plots import plot_spectrum as plot_spectrum
    from .path.table import Path as Path
    from .persistence.storage import ModelFileError as ModelFileError
    from .persistence.storage import load as load
    from .ratings.evaluation import Evaluation as Evaluation
    from .ratings.evaluation import evaluate as evaluate
    from .ratings.recommender import Recommender as Recommender
    from .ratings.serving import Recommendations as Recommendations
    from .selection.report import BaselineWarning as BaselineWarning
    from .selection.report import Report as Report
    from .tables.imputer import SoftImputer as SoftImputer
    from .tables.plots import plot_fills as plot_fills
    from .tables.plots import plot_gaps as plot_gaps
    from .tables.pooling import Pooled as Pooled
    from .tables.pooling import pool as pool
    from .tables.report import TableReport as TableReport

__version__ = "0.2.0"

# Each name is imported on first use, so that a program pays only for the libraries it needs.
_MODULES = {
    "BaselineWarning": "selection.report",
    "ConvergenceWarning": "core.solve",
    "Evaluation": "ratings.evaluation",
    "FileError": "files.sheet",
    "Fit": "core.fit",
    "Incomplete": "core.incomplete",
    "ModelFileError": "persistence.storage",
    "Pairs": "files.rating_rows",
    "PanelEffect": "panel.result",
    "Path": "path.table",
    "Pooled": "tables.pooling",
    "Ratings": "files.rating_rows",
    "ReadOptions": "files.options",
    "Recommendations": "ratings.serving",
    "Recommender": "ratings.recommender",
    "Report": "selection.report",
    "Scaling": "core.scaling",
    "SoftImputer": "tables.imputer",
    "SparsePlusLowRank": "core.linalg",
    "Table": "files.table",
    "TableReport": "tables.report",
    "biscale": "methods.biscaling",
    "biscale_sparse": "methods.biscaling_sparse",
    "concave_impute": "methods.nonconvex",
    "evaluate": "ratings.evaluation",
    "hard_impute": "methods.nonconvex",
    "hard_impute_path": "methods.nonconvex",
    "kernel_level": "_core",
    "kernel_levels": "_core",
    "lambda_max": "core.solve",
    "load": "persistence.storage",
    "panel_effect": "panel.effect",
    "partial_svd": "core.linalg",
    "plot_effect": "panel.plots",
    "plot_fills": "tables.plots",
    "plot_gaps": "tables.plots",
    "plot_heldout": "path.plots",
    "plot_path": "path.plots",
    "plot_spectrum": "path.plots",
    "pool": "tables.pooling",
    "read_pairs": "files.rating_rows",
    "read_ratings": "files.rating_rows",
    "read_table": "files.table",
    "soft_impute": "core.solve",
    "soft_impute_path": "path.grid",
    "unshrink": "methods.unshrinking",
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
