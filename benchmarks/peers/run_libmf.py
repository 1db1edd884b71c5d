"""LIBMF, through its Python package: stochastic gradient descent on the factors."""

import numpy as np
from exchange import Job

job = Job("libmf")

from libmf.mf import MF  # noqa: E402

# The package's default penalty is L1, unlike LIBMF's own.
settings = {"lambda_p1": 0.0, "lambda_q1": 0.0, "quiet": True, "copy_data": False}
settings |= {"nr_threads": job.threads, "nr_bins": max(20, 2 * job.threads + 1), **job.settings}
triplets = np.column_stack([job.arrays[name] for name in ("rows", "cols", "values")])
triplets = np.ascontiguousarray(triplets, np.float32)


def fit() -> MF:
    model = MF(**settings)
    model.fit(triplets)
    return model


model = job.time(fit)
if "test_rows" in job.arrays:
    # `predict` reads all the rows and then all the columns, whatever the array's strides.
    job.finish(predictions=model.predict(np.array(job.indices("test_rows", "test_cols")).T))
else:
    job.finish(left=model.p_factors(), right=model.q_factors())
