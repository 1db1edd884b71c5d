"""fancyimpute's `SoftImpute`: the 2010 iteration with a dense SVD."""

import numpy as np
from exchange import Job

job = Job("fancyimpute")

from fancyimpute import SoftImpute  # noqa: E402

table = np.ascontiguousarray(job.arrays["table"])
job.finish(filled=job.time(lambda: SoftImpute(verbose=False, **job.settings).fit_transform(table)))
