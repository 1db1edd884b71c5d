"""The thin layer over the engine: `Incomplete`, `soft_impute` and `Fit`."""
