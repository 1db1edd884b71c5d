"""Predicts the treated units' untreated outcomes, from all the units and from each fold."""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Floats, Indices
from .cells import Mask
from .covariates import Coefficients, fit_coefficients
from .design import Design
from .folds import donors_of, is_sampled, make_folds
from .models import PILOT, Candidate, Training
from .weighing import weigh

ROUGH, SETTLED = 1e-2, 3e-4  # tolerances of the covariates' coefficients


class Counterfactual:
    """The average of the candidates' predictions for a design's treated units.

    Args:
        nuclear: Whether to fit Athey et al.'s estimator: one λ, with every unit in the fit.
        candidates: Those to weigh. By default a search finds them.

    Attributes:
        candidates, weights, placebos: See `Choice`.
        coefficients: Those of the covariates.
        pilot: A model whose variances say how hard a prediction is.
        predicted: A table of the treated units by periods. Their untreated cells are as observed.
        kept, replicates: For each fold, the units that it keeps and its predictions of the targets.
        kept_share: The share of all units that a fold keeps.
    """

    def __init__(
        self,
        design: Design,
        nuclear: bool,
        candidates: Sequence[Candidate] | None,
        seed: int,
        n_threads: int | None,
    ) -> None:
        self.design, self._nuclear, self._n_threads = design, nuclear, n_threads
        everyone = np.ones(len(design.units), bool)
        self._trained = everyone if nuclear else donors_of(design)
        folds = make_folds(design, self._trained, seed)

        def adjust(candidate: Candidate, start: Floats | None, tol: float) -> Coefficients:
            found = fit_coefficients(
                design, lambda table: candidate(self._training(table, everyone)), start, tol
            )
            self._adjusted = design.adjusted(found.values)
            self._whole = self._training(self._adjusted, everyone)
            return found

        # The search needs coefficients, and the best coefficients need the search's best model.
        known = candidates[0] if candidates and len(candidates) == 1 else None
        slopes = adjust(known, None, SETTLED) if known else adjust(PILOT, None, ROUGH)
        self.pilot = PILOT(self._whole)
        trainings = {
            fold: self._training(design.adjusted(slopes.of(fold.kept)), fold.kept)
            for fold in folds
            if len(fold.controls)
        }
        self.candidates, self.weights, self.placebos = weigh(
            trainings, self._whole, self._adjusted, design, nuclear, candidates
        )
        if len(design.covariates) and not known:
            trainings = {}
            slopes = adjust(max(self.weights, key=self.weights.__getitem__), slopes.values, SETTLED)
        self.coefficients = slopes.values
        self.predicted = self._predict(self._whole, slopes.values)

        targets = design.targets[design.cases]
        whole = self.predicted.copy()
        self.kept = np.reshape([fold.kept[design.cases] for fold in folds], (-1, len(targets)))
        self.kept_share = float(np.mean([fold.kept for fold in folds])) if folds else 0.0
        self.replicates = np.empty((len(folds), targets.sum()))
        for k, fold in enumerate(folds):
            values = slopes.of(fold.kept)
            training = trainings.pop(fold, None)
            training = training or self._training(design.adjusted(values), fold.kept)
            predicted = self._predict(training, values)
            predicted = np.where(np.isnan(predicted), whole, predicted)
            self.replicates[k] = predicted[targets]
            if not (nuclear or is_sampled(self._trained)):
                # As in a placebo, the unit must not have shaped the covariance that predicts it.
                left_out = (self._trained & ~fold.kept)[design.cases]
                self.predicted[left_out] = predicted[left_out]

    def volatility(self, units: Indices, visible: Mask) -> Floats:
        """Return the relative variance of these units, as those of their cells show it."""
        return self._whole.volatility(np.where(visible, self._adjusted[units], np.nan))

    def fitted(self) -> Floats:
        """Return `predicted`, but with each untreated cell predicted from the unit's others."""
        table, turns = self.predicted.copy(), 4
        visible = self.design.visible[self.design.cases]
        for turn in range(turns):
            hidden = np.arange(visible.shape[1]) % turns == turn
            predicted = self._predict(self._whole, self.coefficients, hidden)
            table[visible & hidden] = predicted[visible & hidden]
        return table

    def _training(self, adjusted: Floats, kept: Mask) -> Training:
        units = kept & self._trained
        share = units.sum() / self._trained.sum()
        tol = (1e-7 if share == 1 else 1e-4) if self._nuclear else 1e-3
        return Training(adjusted[units], share, tol, self._n_threads)

    def _predict(self, training: Training, values: Floats, hidden: Mask | bool = False) -> Floats:
        cases = self.design.cases
        explained = np.tensordot(values, self.design.covariates[:, cases], 1)
        rows = np.where(hidden, np.nan, self.design.untreated[cases] - explained)
        for candidate, weight in self.weights.items():
            explained += weight * candidate(training).predict(rows)
        return explained
