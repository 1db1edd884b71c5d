"""implicit's alternating least squares, with its default conjugate gradients."""

import numpy as np
from exchange import Job

job = Job("implicit")

from implicit.cpu.als import AlternatingLeastSquares  # noqa: E402
from scipy.sparse import csr_matrix  # noqa: E402
from threadpoolctl import threadpool_limits  # noqa: E402

threadpool_limits(1, "blas")  # as implicit asks: it threads its own loops
rows, cols, shape = job.indices("rows", "cols", "shape")
chosen = csr_matrix((np.ones(len(rows), np.float32), (rows, cols)), tuple(shape))


def fit() -> AlternatingLeastSquares:
    model = AlternatingLeastSquares(num_threads=job.threads, random_state=0, **job.settings)
    model.fit(chosen, show_progress=False)
    return model


model = job.time(fit)
job.finish(left=model.user_factors, right=model.item_factors)
