"""Small synthetic ratings with a known truth, for the tests of Recommender."""

from typing import NamedTuple

import numpy as np


class Stars(NamedTuple):
    users: np.ndarray
    items: np.ndarray
    ratings: np.ndarray

    def take(self, keep):
        return Stars(*(column[keep] for column in self))


def make_stars(m=150, n=60, share=0.4, rank=3, noise=0.2, seed=0):
    """Return shuffled ratings of a share of the cells, and the table of their expected values."""
    rng = np.random.default_rng(seed)
    tastes = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, n)) * 0.6 / max(rank, 1) ** 0.5
    truth = 3 + rng.normal(0, 0.3, (m, 1)) + rng.normal(0, 0.3, n) + tastes
    users, items = np.divmod(rng.permutation(m * n)[: round(share * m * n)], n)
    return Stars(users, items, truth[users, items] + rng.normal(0, noise, len(users))), truth


def table_of(model, users, items):
    """Return the model's prediction for every pair of the given ids."""
    pairs = [user for user in users for _ in items], list(items) * len(users)
    return model.predict(*pairs).reshape(len(users), len(items))


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))
