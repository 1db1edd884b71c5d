"""Synthetic choices with a known truth: user u and item j are in the clubs u % 3 and j % 3."""

import fastsoftimpute as fsi
import numpy as np

SETTINGS = {"rank": 6}  # which skips the search
N_USERS, N_ITEMS = 90, 45
ITEM_FEATURES = {"item": range(N_ITEMS), "club": ["abc"[j % 3] for j in range(N_ITEMS)]}
USER_FEATURES = {"user": range(N_USERS), "club": ["abc"[u % 3] for u in range(N_USERS)]}

_same_club = np.arange(N_USERS)[:, None] % 3 == np.arange(N_ITEMS) % 3
CHOSEN = np.random.default_rng(0).random(_same_club.shape) < np.where(_same_club, 0.5, 0.02)
USERS, ITEMS = np.nonzero(CHOSEN)


def fit_clubs(*values, feedback="auto", **features):
    model = fsi.Recommender(feedback=feedback, choice_settings=SETTINGS)
    return model.fit(USERS, ITEMS, *values, **features)


def assert_same_lists(first, second):
    np.testing.assert_array_equal(first.items, second.items)
    np.testing.assert_allclose(first.scores, second.scores, rtol=1e-5, atol=1e-7)
