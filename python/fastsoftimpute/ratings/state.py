"""What a fitted recommender holds. It is never changed, only replaced, so readers need no lock."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

from ..core.arrays import Floats
from ..core.fit import Fit
from ..core.ids import Index
from ..path.table import Path
from ..selection.report import Report
from .catalogue import Catalogue
from .model import Feedback, Model
from .profiles import Profiles
from .users import Users


@dataclass(frozen=True, eq=False, kw_only=True)
class State:
    """The users and the items, and the record of their fit.

    Attributes:
        units: The value that counts as one choice, and the fitted events' mean weight. Later
            events are divided by them, as the fitted ones were.
        features: The keywords, "user_features" and "item_features", that the fit was given.
        tuning: What the search chose, for a later refit.
    """

    users: Users
    items: Catalogue
    fit: Fit
    report: Report
    path: Path | None
    heldout: tuple[Floats, Floats] | None
    rating_range: tuple[float, float]
    n_ratings: int
    units: tuple[float, float]
    features: list[str]
    tuning: dict[str, Any] | None

    @property
    def model(self) -> Model:
        return self.items.model

    @property
    def feedback(self) -> Feedback:
        return self.model.feedback

    def with_fit_rows(self, pick: Callable[[Floats], Floats]) -> "State":
        """Return the state with `pick` applied to each array of the fit that has a row a user."""
        arrays = {name: getattr(self.fit, name) for name in ("u", "row_offsets", "row_penalty")}
        changes: dict[str, Any] = {name: pick(x) for name, x in arrays.items() if x is not None}
        fit, path = replace(self.fit, **changes), self.path
        if path is not None:
            path = replace(path, fits=tuple(kept and fit for kept in path.fits))
        return replace(self, fit=fit, path=path)

    def without_removed(self) -> "State":
        """Return the state with no row of the fit for a user who has been removed."""
        kept = self.users.kept
        return self if kept.all() else self.with_fit_rows(lambda rows: rows[kept])

    def to_fields(self) -> dict[str, Any]:
        """Return what is saved."""
        fitted, added = self.users.settled()
        return _fields_of(self.without_removed()) | {
            "users": {"fitted": _fields_of(fitted), "added": _fields_of(added)},
            "items": {"ids": self.items.ids, "counts": self.items.counts},
            "model": self.model.to_state(),
        }

    @classmethod
    def from_fields(cls, saved: dict[str, Any]) -> "State":
        fitted, added = (Profiles(**saved["users"][part]) for part in ("fitted", "added"))
        model, items = Model.from_state(saved["model"]), saved["items"]
        parts: dict[str, Any] = {
            "users": Users(fitted).updated(added),
            "items": Catalogue(model, Index(items["ids"]), items["counts"]),
        }
        return cls(**{field.name: saved[field.name] for field in fields(cls)} | parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_fields, (self.to_fields(),)  # so a pickle has no removed user either


def _fields_of(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in fields(value)}
