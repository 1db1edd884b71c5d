"""Seeded tables, with NaN in the gaps, that several test files use."""

import numpy as np


def noisy_low_rank(m, n, share=0.6, rank=3, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=(m, rank)) @ rng.normal(size=(rank, n)) + rng.normal(0, noise, (m, n))
    return np.where(rng.random((m, n)) < share, table, np.nan)


def with_offsets(table, seed=0):
    rng = np.random.default_rng([seed, 1])
    return table + 3 + rng.normal(size=(len(table), 1)) + rng.normal(size=table.shape[1])


def heavy_tailed(m, n, share, seed=0):
    """A few rows and columns hold most of the entries, and some hold none."""
    rng = np.random.default_rng([seed, 2])
    odds = np.outer(rng.lognormal(0, 1.2, m), rng.lognormal(0, 1.2, n))
    seen = rng.random((m, n)) < share * odds / odds.mean()
    return np.where(seen, noisy_low_rank(m, n, 1, rank=5, noise=1, seed=seed), np.nan)


def block_diagonal(*blocks):
    table = np.full(np.sum([block.shape for block in blocks], axis=0), np.nan)
    i = j = 0
    for block in blocks:
        table[i : i + block.shape[0], j : j + block.shape[1]] = block
        i, j = i + block.shape[0], j + block.shape[1]
    return table


def with_spectrum(m, n, values, seed=0):
    """A full table with these singular values, and zeros for the rest."""
    rng = np.random.default_rng(seed)
    u, v = (np.linalg.qr(rng.normal(size=(size, len(values))))[0] for size in (m, n))
    return (u * values) @ v.T


def entry_weights(table, spread=1.0, seed=0):
    return np.random.default_rng([seed, 3]).lognormal(0, spread, table.shape)


def triplets(table):
    rows, cols = np.nonzero(~np.isnan(table))
    return rows, cols, table[rows, cols]
