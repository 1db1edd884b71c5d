"""The recommender and its attributes. Each of its jobs has a module of its own."""

from typing import Any

import numpy as np

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.ids import Labels
from ..path.table import Path
from ..selection.report import Report
from .fitting import Fitting
from .model import Feedback
from .saving import Saving
from .serving import Serving
from .updating import Updating


class Recommender(Fitting, Serving, Updating, Saving):
    """Lists items for users, and predicts their ratings, from ratings or from choices.

    Any number of threads may ask while others update or fit: each call sees one whole model.

    Args:
        lam: The weight of the penalty, or "auto" to choose it on held-out events.
        feedback: "explicit" for ratings, or "implicit" for choices, whose values are counts. "auto"
            means choices if there are no values or they are all one positive number.
        method: For ratings: "soft", or that fit "unshrunk", or carried on to "hard" thresholding.
        rank_max: A bound on the rank. With `lam="auto"` the rank is also bounded where more of it
            no longer helps. `report_` says if a bound binds; nothing warns.
        rating_range: `(least, most)`. A rating outside it is an error, and predictions are clipped
            to it. By default they are clipped to the data's range.
        duplicates: What to do if a user rates an item twice: "error", "mean" or "last". Under
            "error", repeated choices add up.
        weighting, offset_ridge: As for `soft_impute`.
        choice_settings: The `choice_settings_` of an earlier model, to skip the search for them.
        tol: As for `soft_impute`. By default 0.001, or what predictions need if a bound binds.
        n_threads: By default all that the process may use. The result does not depend on it.
        random_state: Seeds the held-out events and the solver.
        progress: Whether to show a bar. By default it appears in a terminal after two seconds.
        comm: An mpi4py communicator. Every process then calls every method, each with its own
            share of the events or its own questions, which may be none.
    """

    @property
    def users_(self) -> Labels:
        """The users' ids: the rows of `fit_`, then any added. With `comm`, this process's."""
        return self._state.users.ids

    @property
    def items_(self) -> Labels:
        """The items' ids: the columns of `fit_`, then any added."""
        return self._state.items.ids.copy()

    @property
    def user_factors_(self) -> Floats:
        """A row for each of `users_`, whose products with `item_factors_` are the low-rank term."""
        state = self._state
        return state.users.get(state.users.ids, history=False).vectors[:, state.model.user_part]

    @property
    def item_factors_(self) -> Floats:
        """A row for each of `items_`."""
        return np.array(self._state.model.item_factors, np.float64)

    @property
    def feedback_(self) -> Feedback:
        """Whether the events were taken for ratings, "explicit", or for choices, "implicit"."""
        return self._state.feedback

    @property
    def lam_(self) -> float:
        return self.report_.lam

    @property
    def rank_(self) -> int:
        return self._state.fit.rank

    @property
    def choice_settings_(self) -> dict[str, Any] | None:
        """The settings of the model of who chooses what."""
        return self._state.model.choice_settings

    @property
    def fit_(self) -> Fit:
        """The low-rank fit to all the ratings, or to all the choices."""
        return self._state.without_removed().fit

    @property
    def report_(self) -> Report:
        """The held-out quality beside that of a baseline. Print it."""
        return self._state.report

    @property
    def path_(self) -> Path | None:
        """The table of the search for λ, with `fit_` as its best; None if there was no search."""
        return self._state.without_removed().path

    @property
    def heldout_(self) -> tuple[Floats, Floats] | None:
        """Some held-out ratings and their predictions; None if there are none."""
        return self._state.heldout

    @property
    def rating_range_(self) -> tuple[float, float]:
        """The range to which predictions are clipped."""
        return self._state.rating_range

    @property
    def n_ratings_(self) -> int:
        """The number of distinct pairs of user and item that were fitted."""
        return self._state.n_ratings
