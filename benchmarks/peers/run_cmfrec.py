"""cmfrec's `CMF`: alternating least squares by conjugate gradients."""

from exchange import Job

job = Job("cmfrec")

from cmfrec import CMF  # noqa: E402
from scipy.sparse import coo_array  # noqa: E402

rows, cols, shape = job.indices("rows", "cols", "shape")
matrix = coo_array((job.arrays["values"].astype("float32"), (rows, cols)), tuple(shape))
model = job.time(lambda: CMF(nthreads=job.threads, **job.settings).fit(matrix))
if "test_rows" in job.arrays:
    job.finish(predictions=model.predict(*job.indices("test_rows", "test_cols")))
else:
    job.finish(left=model.A_, right=model.B_)
