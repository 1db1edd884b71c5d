"""scikit-learn's imputers. The setting `imputer` names the class."""

from exchange import Job

job = Job("sklearn")

from sklearn import impute  # noqa: E402
from sklearn.experimental import enable_iterative_imputer  # noqa: E402, F401

imputer = getattr(impute, job.settings.pop("imputer"))(**job.settings)
job.finish(filled=job.time(lambda: imputer.fit_transform(job.arrays["table"])))
