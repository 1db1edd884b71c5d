"""From a matrix of events to a recommender's model."""

from dataclasses import dataclass
from typing import Any

from ..core.fit import Fit
from .choice_training import train_choices
from .job import Job, Outcome
from .model import Feedback
from .rating_training import train_ratings

__all__ = ["Outcome", "Trainer"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Trainer(Job):
    feedback: Feedback

    def fit(self, tuning: dict[str, Any] | None = None, warm_start: Fit | None = None) -> Outcome:
        """Fit, and search for the settings unless they are given or an earlier `tuning` holds.

        It holds until the number of events has doubled or halved.
        """
        if tuning is not None:
            fits = tuning.get("feedback", "explicit") == self.feedback and self.lam == "auto"
            if not (fits and tuning["n_ratings"] / 2 < self.size < tuning["n_ratings"] * 2):
                tuning = None
        train = train_choices if self.feedback == "implicit" else train_ratings
        outcome = train(self, tuning, warm_start)
        if outcome.tuning is None or tuning is not None:
            return outcome
        found = outcome.tuning | {"feedback": self.feedback, "n_ratings": self.size}
        return outcome._replace(tuning=found)
