"""The recommender's settings and attributes. Each of its jobs has a module of its own."""

import threading
from typing import TYPE_CHECKING, Any, Literal

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.ids import Labels, join
from ..core.incomplete import Duplicates
from ..core.solve import OFFSET_RIDGE
from ..path.table import Path
from ..selection.report import Report
from ..selection.settings import Method

if TYPE_CHECKING:
    pass

from .fitting import Fitting
from .saving import SETTINGS, Saving
from .serving import Serving
from .updating import Updating


class Recommender(Fitting, Serving, Updating, Saving):
    """Predicts a rating as a mean, plus the user's and the item's offsets, plus a low-rank term.

    Args:
        lam: The weight of the penalty, or "auto" to choose it on held-out ratings.
        method: "soft", or that fit "unshrunk", or carried on to "hard" thresholding.
        rank_max: A bound on the rank. With `lam="auto"` the rank is also bounded where more of it
            no longer lowers the held-out error. `report_` says if a bound binds; nothing warns.
        rating_range: `(least, most)`, to which predictions are clipped. By default, the data's.
        duplicates: What to do if a user rates an item twice: "error", "mean" or "last".
        weighting, offset_ridge: As for `soft_impute`.
        tol: As for `soft_impute`. By default 0.001, or what predictions need if a bound binds.
        n_threads: By default all that the process may use. The result does not depend on it.
        random_state: Seeds the held-out ratings and the solver.
        progress: Whether to show a bar. By default it appears in a terminal after two seconds.
        comm: An mpi4py communicator. Every process then calls every method, each with its own
            share of the ratings or its own questions, which may be none.

    Attributes:
        users_, items_: The ids, in the order of the rows and columns of `fit_`. Users from
            `add_users` come last. With `comm`, the users are those that this process holds.
        lam_, rank_, fit_: What was chosen, and the fit to all the ratings.
        report_: The held-out error beside that of means alone. Print it.
        path_: The table of the search for λ, with `fit_` as its best; None if `lam` was given.
        heldout_: Some held-out ratings and their predictions; None if `lam` was given.
        rating_range_, n_ratings_: The range of predictions, and the number of ratings fitted.
    """

    def __init__(
        self,
        lam: float | Literal["auto"] = "auto",
        *,
        method: Method = "soft",
        rank_max: int | None = None,
        rating_range: tuple[float, float] | None = None,
        duplicates: Duplicates = "error",
        weighting: float = 0.5,
        offset_ridge: float = OFFSET_RIDGE,
        tol: float | None = None,
        n_threads: int | None = None,
        random_state: Any = 0,
        progress: bool | None = None,
        comm: Any = None,
    ) -> None:
        self.lam = lam
        self.method = method
        self.rank_max = rank_max
        self.rating_range = rating_range
        self.duplicates = duplicates
        self.weighting = weighting
        self.offset_ridge = offset_ridge
        self.tol = tol
        self.n_threads = n_threads
        self.random_state = random_state
        self.progress = progress
        self.comm = comm
        self._writing = threading.RLock()

    @property
    def lam_(self) -> float:
        return self.report_.lam

    @property
    def rank_(self) -> int:
        return self.fit_.rank

    @property
    def users_(self) -> Labels:
        return join(part.ids for part in self._state.held)

    @property
    def items_(self) -> Labels:
        return self._state.items.labels.copy()

    @property
    def fit_(self) -> Fit:
        return self._state.fit

    @property
    def report_(self) -> Report:
        return self._state.report

    @property
    def path_(self) -> Path | None:
        return self._state.path

    @property
    def heldout_(self) -> tuple[Floats, Floats] | None:
        return self._state.heldout

    @property
    def rating_range_(self) -> tuple[float, float]:
        return self._state.rating_range

    @property
    def n_ratings_(self) -> int:
        return self._state.n_ratings

    def __repr__(self) -> str:
        default = Recommender()
        values = {name: getattr(self, name) for name in SETTINGS}
        changed = (f"{k}={x!r}" for k, x in values.items() if repr(x) != repr(getattr(default, k)))
        return f"Recommender({', '.join(changed)})"
