"""Seeded panels whose effects are known."""

import numpy as np
import pandas as pd

EFFECT = 2.0


def long(outcome, treated, **covariates):
    unit, time = np.indices(outcome.shape)
    tables = {"unit": unit, "time": time, "outcome": outcome, "treatment": treated.astype(int)}
    return pd.DataFrame({name: x.ravel() for name, x in (tables | covariates).items()})


def panel(starts=(9, 9), controls=6, periods=12, noise=0.2, seed=0):
    """One factor and a covariate of coefficient 1.5. The first units are treated from `starts`."""
    rng = np.random.default_rng(seed)
    shape = len(starts) + controls, periods
    treated = np.arange(periods) >= np.r_[starts, [periods] * controls][:, None]
    common = np.outer(rng.normal(size=shape[0]), rng.normal(size=periods))
    levels = 5 * rng.normal(size=(shape[0], 1)) + rng.normal(size=periods)
    price = rng.normal(size=shape) + common
    outcome = levels + common + noise * rng.normal(size=shape) + EFFECT * treated
    return long(outcome, treated, price=price, with_price=outcome + 1.5 * price)
