"""Adds models in the current file format, with their answers, for later versions to open.

    python tests/saved_models/write.py

The files of a format are written once, and never changed.
"""

import json
from pathlib import Path

import fastsoftimpute as fsi
import numpy as np
import pandas as pd
from fastsoftimpute.persistence.migrations import FORMAT_VERSION

COLUMNS = ["height", "weight", "größe", 1960, "score", "seven"]
USERS = ["007", "7", 7, 2**40, *(f"u{i}" for i in range(20))]


def mixed_table():
    """Return a table with a category, and a step that brings trees into its model."""
    rng = np.random.default_rng(1)
    x, y = rng.normal(size=(2, 300))
    table = pd.DataFrame({"x": x, "y": y, "step": np.sign(x * y) + rng.normal(0, 0.1, 300)})
    return table.assign(high=np.where(x > 0, "yes", "no")).mask(rng.random((300, 4)) < 0.1)


def make_models():
    rng = np.random.default_rng(0)
    X = 3 + rng.normal(size=(24, 2)) @ rng.normal(size=(2, 6)) + 0.1 * rng.normal(size=(24, 6))
    X[rng.random(X.shape) < 0.15] = np.nan
    rows, cols = np.nonzero(~np.isnan(X))
    recommender = fsi.Recommender().fit([USERS[i] for i in rows], cols + 100, X[rows, cols])
    table = pd.DataFrame(X, columns=COLUMNS).assign(seven=7.0)
    sizes = {"item": range(6), "size": ["small", "large"] * 3}
    chosen = X[rows, cols] > 3
    return {
        "choices": fsi.Recommender().fit(rows[chosen], cols[chosen], item_features=sizes),
        "table": fsi.SoftImputer().fit(mixed_table()),
        "fit": fsi.soft_impute(fsi.biscale(X, row_scale=False), 1, offsets="both", weighting=0.5),
        "path": fsi.soft_impute_path(X, n_lams=2),
        "imputer": fsi.SoftImputer(method="unshrunk", bounds={"score": (2, 4)}).fit(table),
        "recommender": recommender.add_users("added", [100, 101], [1.0, 5.0]),
    }


def answers(name, model):
    """Return what a model says, as numbers. New rows reach the parts that others do not."""
    if name == "fit":
        return {"values": model.to_dense(), "figures": [model.lam, model.objective, model.gap]}
    if name == "path":
        return {"values": [fit.to_dense() for fit in model], "errors": model.training_error}
    if name == "table":
        new = pd.DataFrame({"x": [1, None, -1], "y": [None, 2, 1], "step": [1, -1, None]})
        new["high"] = ["yes", "no", None]
        filled, (low, _) = model.transform(new), model.intervals(new)
        return {
            "numbers": filled.iloc[:, :3],
            "labels": filled.high == "no",
            "low": low.iloc[:, :3],
        }
    if name == "choices":
        model.update_users(0, [5]).add_items(item_features={"item": [6], "size": ["large"]})
        return {"scores": model.predict(np.repeat(range(7), 7), [*range(7)] * 7)}
    report = model.report_
    said = {
        "report": [report.lam, report.rank, report.heldout_rmse, report.baseline_rmse],
        "path": model.path_.validation_error,
        "heldout": np.sum(model.heldout_, axis=1),
    }
    if name == "imputer":
        new = pd.DataFrame(np.where(np.eye(6), 8.0, np.nan), columns=COLUMNS[::-1])
        return {**said, "filled": model.transform(new)}
    users = [*USERS[:4], "added", "new"]
    model.add_users("new", [102, 103], [4.0, 2.0])
    return {
        **said,
        "predicted": model.predict(np.repeat(np.array(users, object), 6), [*range(100, 106)] * 6),
        "recommended": model.recommend(["added", "new"], 3).items,
    }


def main():
    folder = Path(__file__).parent / f"format-{FORMAT_VERSION}"
    folder.mkdir()
    for name, model in make_models().items():
        model.save(folder / f"{name}.fsi")
        said = {key: np.asarray(x).tolist() for key, x in answers(name, model).items()}
        (folder / f"{name}.json").write_text(json.dumps(said) + "\n")


if __name__ == "__main__":
    main()
