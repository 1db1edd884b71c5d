"""What the name of a column says about its contents."""

import re
from typing import Literal

from .sheet import words

Role = Literal["user", "item", "rating"]

_ROLES: dict[Role, str] = {
    "user": "user|uid|username|customer|cust|reviewer|rater|member|client|visitor|row",
    "item": "item|iid|movie|film|product|book|isbn|asin|song|track|artist|anime|game|joke|business"
    "|article|recipe|col|column",
    "rating": "rating|score|stars|value|overall|grade|vote",
}
_KEYS = {"id", "uid", "uuid", "key", "code", "zip", "zipcode", "postcode", "fips", "isbn", "phone"}
_KEYS_ALONE = {"index", "row", "rownames", "name", "label", "subject", "patient"}
_KEYS_ALONE |= {"participant", "respondent", "sample", "user", "customer", "item", "sku", "seqn"}
_TIMES = {"date", "datetime", "timestamp"}
_REMARKS = {"note", "notes", "comment", "comments", "remark", "remarks", "description"}


def role(name: str) -> Role | None:
    """Return the part that a column of this name plays in a list of ratings."""
    parts = words(name)
    for part, pattern in _ROLES.items():
        # "Book-Rating" is a rating and "movie_id" an item, but "rating_date" and "user_age" not.
        tested = "".join(parts[-1:] if part == "rating" else parts)
        if re.fullmatch(f"({pattern})(s|_?id|idx|index|name|key|no|title)?", tested):
            return part
    return None


def is_row_names(name: str) -> bool:
    """Return whether this is what pandas and R call the row names that they wrote themselves."""
    return re.fullmatch(r"|Unnamed: 0|\.\.\.1|__index_level_\d+__", name.strip()) is not None


def is_key(name: str) -> bool:
    """Return whether a column of this name identifies rows, even if it holds numbers."""
    parts = words(name) or [""]
    if parts[-1] in _KEYS or parts[0] == "id" or "".join(parts) in _KEYS_ALONE:
        return True
    return len(parts) == 1 and parts[0].endswith("id") and parts[0][:-2] in _KEYS_ALONE


def is_time(name: str) -> bool:
    return not _TIMES.isdisjoint(words(name))


def is_remark(name: str) -> bool:
    return not _REMARKS.isdisjoint(words(name))


def is_total(label: str) -> bool:
    """Return whether a row with this label sums up the rows above it."""
    return "".join(words(label)) in {"total", "totals", "grandtotal", "sum", "average", "mean"}


def is_footnote(label: str) -> bool:
    """Return whether a row with this label and no other cell is a remark under the table."""
    return (
        re.match(r"\s*([*#©]|(source|note|data from|last updated)[^:]*:)", label.lower())
        is not None
    )
