"""Whether a column of numbers measures something, or only labels its rows."""

import re
from itertools import takewhile

import numpy as np

from .arrays import Floats

_PREPOSITIONS = {"of", "to", "per", "since", "until", "by", "for", "from"}
_ID_NOUNS = {"id", "uid", "uuid", "key", "code", "zip", "zipcode", "postcode", "phone"}
_DATE_NOUNS = {"date", "datetime", "timestamp", "dob", "birthdate"}
# These name measurements too, as "acid", "wave number" and "price index" do.
_MAYBE_ID = re.compile(r"\w*(id|num)|no|nr|number|index|rownames|subject|patient|sample|user")


def words(name: str) -> list[str]:
    """Split a column's name: "userId", "User ID" and "user_id" all give ["user", "id"]."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def noun(name: str) -> str:
    """Return what a name is about: "id" for "patient_id", but "sales" for "sales_to_date"."""
    parts = words(name) or [""]
    if parts[0] in ("id", "date"):
        return parts[0]
    return [parts[0], *takewhile(lambda word: word not in _PREPOSITIONS, parts[1:])][-1]


def label_kind(name: str, values: Floats, first: bool = False) -> str | None:
    """Return "an id", "a date" or "a row number", or None for a measurement. Gaps are NaN.

    The values must fit the kind. The name decides only between the kinds that they fit.
    """
    seen, what = values[~np.isnan(values)], noun(name)
    if not len(seen):
        return None
    if what in _DATE_NOUNS and np.abs(seen).max() > 1000:  # days or seconds from some origin
        return "a date"
    if np.any(seen != np.round(seen)):
        return None
    least, most, complete = seen.min(), seen.max(), len(seen) == len(values)
    if least > 1800_00_00 and most < 2200_00_00 and len(seen) > 3:
        month, day = np.divmod(seen % 10_000, 100)
        if np.all((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)):
            return "a date"
    if what in _ID_NOUNS or words(name) in (["index"], ["row"]):
        return "an id"
    if not complete:  # ids are seldom missing, and a column that is passed through is not filled
        return None
    if words(name) == ["year"] or (what in ("time", "ts", "at") and least > 1e8):
        return "a date"
    distinct = (first or least > 2200) and len(np.unique(seen)) == len(seen)
    # A short count under a name, such as a dose of 1 to 12, is more likely a measurement.
    if distinct and most - least < 2 * len(seen) and len(seen) >= (30 if name.strip() else 10):
        return "a row number"
    if _MAYBE_ID.fullmatch(what) and len(words(name)) <= 2 and least >= 0:
        same_width = least >= 100 and len(str(int(least))) == len(str(int(most)))
        if same_width or np.all(np.diff(seen) >= 0) or len(np.unique(seen)) == len(seen):
            return "an id"
    return None
