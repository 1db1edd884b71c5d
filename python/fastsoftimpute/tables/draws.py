"""Multiple imputation: complete tables whose gaps are drawn, not predicted.

Each draw refits the Gaussian to a bootstrap sample of the rows, which carries the model's own
uncertainty, and then takes values from donors, which keeps each column's type, shape and bounds.
A table with too few rows for that adds the hidden cells' errors to the fills.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _core
from ..core.arrays import Floats, as_count
from ..core.threads import serial_blas
from ..methods.gaussian import Gaussian
from .blend import MOST_CYCLES
from .curves import Variables
from .estimation import Estimator, cycles, unit_prior
from .frames import Table
from .model import Rows, TableModel
from .settings import side_by_side

Drawer = Callable[[np.random.Generator], Floats]

_SWEEPS = 2
_CENTRE_EFFORT, _DRAW_EFFORT = (0.05, 60), (0.05, 12)  # EM's tolerance and most steps
# The prior that predicts best would pull a regression's slopes towards 0, so the draws' prior has
# at most this share of the rows' weight, unless those are few for the variables.
_PRIOR_SHARE, _PRIOR_ROWS = 0.002, 20
# A later table can stand on its own feet with half the fitted rows, or this many for each variable.
_ROWS_PER_VARIABLE = 50


@serial_blas()
def sample(
    model: TableModel,
    table: Table,
    below: dict[int, Floats],
    m: int,
    seed: int,
    n_threads: int | None,
) -> list[Any]:
    """Return `m` tables of the kind of `table`."""
    seeds = np.random.SeedSequence(seed).spawn(as_count(m, "m", 1))
    _core.require_memory(8.0 * m * table.values.size, f"{m} draws of the table")
    encoding = model.encoding
    rows = Rows.of(encoding.align(table), below, slice(None))
    terms, upper = rows.encode(encoding)
    draw = _chained(model, rows, terms, upper, n_threads) or _from_errors(
        model, terms, upper, n_threads
    )
    whole = encoding.whole & encoding.numeric
    whole[list(below)] = False

    def complete(entropy: np.random.SeedSequence) -> Floats:
        values = draw(np.random.default_rng(entropy))
        values[:, whole] = np.round(values[:, whole])
        return model.finish(
            table, rows, np.where(whole, np.clip(values, *_inward(encoding.bounds)), values)
        )

    completed = side_by_side(complete, seeds, n_threads)
    return [model.like(table, completed.pop(0)) for _ in seeds]


def _inward(bounds: Floats) -> tuple[Floats, Floats]:
    """Return the whole numbers just inside the bounds, or the bounds if there are none."""
    low, high = np.ceil(bounds[0]), np.floor(bounds[1])
    return np.where(low <= high, low, bounds[0]), np.where(low <= high, high, bounds[1])


def _chained(
    model: TableModel, rows: Rows, terms: Floats, upper: Floats | None, n_threads: int | None
) -> Drawer | None:
    encoding, normal = model.encoding, model.calibration and model.calibration.normal
    variables = Variables.of(encoding, terms)
    table = variables.from_terms(terms)
    limits = None if upper is None else variables.from_terms(upper)
    (count, width), gaps = table.shape, np.isnan(table)
    if not 0 < width < count or count < min(model.rows / 2, _ROWS_PER_VARIABLE * width):
        return None
    if gaps.all(axis=0).any() or (not normal and cycles(table) > MOST_CYCLES):
        return None
    prior, weight = unit_prior(table), normal.prior_weight if normal else width / 2
    weight = min(weight, max(_PRIOR_SHARE * count, weight * _PRIOR_ROWS * width / count))
    start = normal.gaussian if normal else None
    estimator = Estimator(table, limits, encoding.owners[variables.sources])
    centre = estimator.fit(prior, weight, start, _CENTRE_EFFORT, n_threads)

    columns = np.flatnonzero(
        encoding.modelled & np.isnan(terms[:, encoding.starts[:-1]]).any(axis=0)
    )
    firsts = np.searchsorted(variables.terms, encoding.starts[columns])
    bounds = encoding.encode_limits(encoding.bounds)[:, encoding.starts[columns]]
    stops = firsts + np.diff(encoding.starts)[columns]
    described = list(zip(firsts.tolist(), stops.tolist(), *bounds.tolist(), strict=True))

    def draw(rng: np.random.Generator) -> Floats:
        weights = np.bincount(rng.integers(count, size=count), minlength=count).astype(np.float64)
        gaussian = estimator.fit(prior, weight, centre, _DRAW_EFFORT, 1, weights)
        order = rng.permutation(len(columns))
        drawn, donors = _core.draw_gaps(
            *(table, limits, weights, gaussian.mean, gaussian.covariance),
            _joint_draw(gaussian, table, limits, rng),
            [described[k] for k in order],
            _SWEEPS,
            int(rng.integers(2**63)),
        )
        values = encoding.decode(variables.to_terms(drawn, drawn))
        donors = donors.reshape(count, len(columns))
        at, k = np.nonzero(donors >= 0)
        values[at, columns[order[k]]] = rows.values[donors[at, k], columns[order[k]]]
        return values

    return draw


def _joint_draw(
    gaussian: Gaussian, table: Floats, upper: Floats | None, rng: np.random.Generator
) -> Floats:
    """Draw all of a row's gaps at once, which sweeps do slowly where columns are nearly collinear.

    For noise e with the Gaussian's covariance, e + E[x | x_O - e_O] has the conditional law.
    """
    noise = rng.standard_normal(table.shape) @ np.linalg.cholesky(gaussian.covariance).T
    limits = None if upper is None else upper - noise
    means = gaussian.condition(table - noise, upper=limits, n_threads=1).means
    return np.where(np.isnan(table), noise + means, table)


def _from_errors(
    model: TableModel, terms: Floats, upper: Floats | None, n_threads: int | None
) -> Drawer:
    encoding, calibration = model.encoding, model.calibrated("draws for so few rows")
    fills = model.blend.predict(terms, upper, n_threads)
    at, term = np.nonzero(np.isnan(terms) & encoding.numeric[encoding.owners])
    cols, centres = encoding.owners[term], fills[at, term]
    spreads = calibration.spreads(terms, upper, fills, encoding.owners, n_threads)[at, term]
    low, high = encoding.encode_limits(encoding.bounds)[:, term]
    high = high if upper is None else np.fmin(high, upper[at, term])
    least, most = (calibration.level(cols, (end - centres) / spreads) for end in (low, high))
    ladders = {
        j: category.probabilities(encoding.chances(fills[:, encoding.terms(j)], j)).cumsum(axis=1)
        for j, category in encoding.levels.items()
    }

    def draw(rng: np.random.Generator) -> Floats:
        drawn, levels = fills.copy(), least + (most - least) * rng.random(len(at))
        drawn[at, term] = centres + spreads * calibration.quantile(cols, levels)
        values = encoding.decode(drawn)
        for j, ladder in ladders.items():
            values[:, j] = np.count_nonzero(ladder[:, :-1] < rng.random((len(ladder), 1)), axis=1)
        return values

    return draw
