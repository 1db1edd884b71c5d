"""The paper's data, U Vᵀ + noise with Gaussian factors, and its two measures of error."""

from typing import NamedTuple

import numpy as np

from ..judge import products
from ..workloads import Array, Entries

_BLOCK = 1 << 20  # entries at a time, so that no temporary array is as large as the data


class Truth(NamedTuple):
    """The matrix left @ right.T."""

    left: Array
    right: Array

    @classmethod
    def draw(cls, shape: tuple[int, int], rank: int, seed: int) -> "Truth":
        rng = np.random.default_rng([seed, 0])
        return cls(*(rng.standard_normal((size, rank)) for size in shape))

    def observe(self, count: int, snr: float, seed: int) -> Entries:
        """Return `count` noisy cells, chosen uniformly, in row order."""
        (m, rank), n = self.left.shape, len(self.right)
        rng = np.random.default_rng([seed, 1])
        rows, cols = np.empty(count, np.int32), np.empty(count, np.int32)
        values = np.empty(count)
        # Bands of rows take their share of the cells in turn, and each draws its own.
        edges = np.linspace(0, m, 2 + count // _BLOCK).astype(np.int64)
        shares = rng.multinomial(count, np.diff(edges) / m)
        stops = shares.cumsum()
        for top, bottom, share, stop in zip(edges[:-1], edges[1:], shares, stops, strict=True):
            band = np.s_[stop - share : stop]
            cells = np.sort(rng.choice((bottom - top) * n, share, replace=False, shuffle=False))
            rows[band], cols[band] = np.divmod(top * n + cells, n)
            values[band] = products(*self, rows[band], cols[band])
            values[band] += rng.normal(0, rank**0.5 / snr, share)
        return Entries(rows, cols, values, (m, n))

    def errors(self, entries: Entries, left: Array, right: Array) -> tuple[float, float]:
        """Return the test and training errors of Z = left @ right.T.

        The first is ‖U Vᵀ − Z‖² / ‖U Vᵀ‖² over the unobserved cells: each sum over all cells comes
        from the factors, less its sum over the entries. The second is ‖X − Z‖² / ‖X‖² over those.
        """

        def inner(a: tuple[Array, Array], b: tuple[Array, Array]) -> float:
            return float(np.sum((a[0].T @ b[0]) * (a[1].T @ b[1])))

        z = np.ascontiguousarray(left), np.ascontiguousarray(right)
        signal = inner(self, self)
        test, training = signal - 2 * inner(self, z) + inner(z, z), 0.0
        for start in range(0, entries.values.size, _BLOCK):
            rows, cols, values = (array[start : start + _BLOCK] for array in entries[:3])
            true, fitted = products(*self, rows, cols), products(*z, rows, cols)
            signal -= np.sum(true**2)
            test -= np.sum((true - fitted) ** 2)
            training += np.sum((values - fitted) ** 2)
        return float(test / signal), float(training / (entries.values @ entries.values))
