"""OptSpace (Keshavan, Montanari and Oh), as the gemelli package implements it."""

import numpy as np
from exchange import Job

job = Job("gemelli")

from gemelli.optspace import OptSpace  # noqa: E402

np.random.seed(0)  # noqa: NPY002 (its partial SVD starts from NumPy's global generator)
u, core, v = job.time(lambda: OptSpace(**job.settings).solve(job.arrays["table"].copy()))
job.finish(left=u @ core, right=v)
