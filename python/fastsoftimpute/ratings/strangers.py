"""What a user with no ratings says of an item, given that they rate it.

The variational fit knows who tends to rate what, so its average user is not an item's average
rater: those who seek out a niche film like it more than others would. A stranger who is asked about
it is such a rater. The difference goes into the item's bias, and one more factor, which is 1 for a
user who has ratings, takes it out again.
"""

import math
from dataclasses import replace

import numpy as np

from ..core.arrays import Floats
from ..core.incomplete import Incomplete
from .priors import with_ones
from .rating_models import VariationalRatings
from .scoring import Bilinear

STANDARD_ERRORS = 3  # by which the differences must exceed chance


def for_strangers(
    model: VariationalRatings, X: Incomplete, features: Floats, n_threads: int | None
) -> VariationalRatings:
    """Add that factor, if the ratings `X`, by users with these `features`, call for it."""
    if features.shape[1]:
        parts = with_ones(features) @ model.cold_users - model.origin
        ratings = Bilinear(slice(None), model.items, model.bias)
        errors = X.values - ratings.at(parts, X.rows, X.cols, n_threads)
    else:
        errors = X.values - model.bias[X.cols]
    counts, sums = X.sum_across([np.bincount(X.cols, x, X.shape[1]) for x in (None, errors)])
    noise, n = X.sum_across(errors @ errors)[0] / counts.sum(), np.count_nonzero(counts)
    excess = (sums**2 / counts.clip(1)).sum() - n * noise
    if excess <= STANDARD_ERRORS * math.sqrt(2 * n) * noise:
        return model
    # The ridge of random effects: the noise's variance over theirs.
    shifts = sums / (counts + noise * counts.sum() / excess)

    at = len(model.origin) - 1
    inserted = {
        "items": -shifts,
        "warm_users": np.arange(len(model.warm_users)) == 0,
        **dict.fromkeys(["precision", "item_precision"], np.inf),
        **dict.fromkeys(["variances", "new_variances", "user_spreads", "origin"], 0.0),
        **dict.fromkeys(["cold_users", "cold_items", "average_item"], 0.0),
    }
    fields = {k: np.insert(getattr(model, k), at, x, axis=-1) for k, x in inserted.items()}
    return replace(model, bias=model.bias + shifts, offsets=model.offsets + shifts, **fields)
