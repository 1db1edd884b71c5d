"""miceforest: one table, filled by chained LightGBM models. `iterations` is its only setting."""

from exchange import Job

job = Job("miceforest")

import miceforest  # noqa: E402
import pandas as pd  # noqa: E402

frame = pd.DataFrame(job.arrays["table"]).add_prefix("column")
frame = frame.astype(dict.fromkeys(frame.columns[job.arrays["levels"] > 0], "category"))


def fill():
    # Predictions, not draws: they are more accurate, and its matching fails on rare categories.
    kernel = miceforest.ImputationKernel(frame, mean_match_candidates=0, random_state=0)
    kernel.mice(job.settings["iterations"], num_threads=job.threads)
    return kernel.complete_data()


filled = job.time(fill)
job.finish(filled=filled.astype(float).to_numpy())
