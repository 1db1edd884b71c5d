"""What an estimator chose, and how well it predicts."""

import math
from dataclasses import asdict, dataclass
from typing import Any


class BaselineWarning(UserWarning):
    """Low rank predicted held-out entries no better than means did."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Report:
    """The quality of a fitted estimator. NaN marks what was not measured.

    Attributes:
        lam, rank, gap: Those of the final fit.
        heldout_rmse: The error on entries that were hidden while `lam` was chosen.
        baseline_rmse: The error of `baseline` on the same entries.
        heldout_ndcg, baseline_ndcg: For choices, the quality of lists in place of those errors.
        margin: How much of a difference between the two could be chance.
        model, baseline: What was chosen, and what it is compared with, in words.
        units: The units of both errors, in words; empty for those of the data.
        rank_bounded: Whether the rank stopped at a bound rather than at the convex minimum's.
    """

    lam: float
    rank: int
    gap: float
    heldout_rmse: float = math.nan
    baseline_rmse: float = math.nan
    heldout_ndcg: float = math.nan
    baseline_ndcg: float = math.nan
    margin: float = 0.0
    model: str = ""
    baseline: str = "plain means"
    units: str = ""
    rank_bounded: bool = False

    @property
    def beats_baseline(self) -> bool | None:
        """Whether the model is better than the baseline by the margin; None if not measured."""
        for gain in self.baseline_rmse - self.heldout_rmse, self.heldout_ndcg - self.baseline_ndcg:
            if not math.isnan(gain):
                return bool(gain > self.margin)
        return None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON takes them, with None for NaN."""
        fields = {**asdict(self), "beats_baseline": self.beats_baseline}
        return {k: None if isinstance(x, float) and math.isnan(x) else x for k, x in fields.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Report) and self.to_dict() == other.to_dict()  # NaN equals NaN

    def __hash__(self) -> int:
        return hash(tuple(self.to_dict().values()))

    def __str__(self) -> str:
        chosen = f"lambda {self.lam:.4g}, rank {self.rank}"
        if self.rank_bounded:
            chosen += " (bounded)"
        elif not math.isnan(self.gap):
            chosen += f", duality gap {self.gap:.1g}"
        if self.model:
            chosen = f"{self.model}: {chosen}"
        if self.beats_baseline is None:
            return f"{chosen}\nThe error was not measured: no entries were held out."
        scores = f"RMSE {self.heldout_rmse:.4g}, against {self.baseline_rmse:.4g}"
        if math.isnan(self.heldout_rmse):
            scores = f"nDCG {self.heldout_ndcg:.4g}, against {self.baseline_ndcg:.4g}"
        lines = [
            chosen,
            f"Held-out {scores} for {self.baseline}{f' (in {self.units})' if self.units else ''}.",
        ]
        if not self.beats_baseline:
            lines.append(f"Low rank does not beat {self.baseline} on these data.")
        return "\n".join(lines)
