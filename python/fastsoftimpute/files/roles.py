"""Which columns of a list are the user, the item, the value and the time."""

import re
from collections.abc import Callable

import pyarrow as pa

from ..core.labels import label_kind, noun, words
from .numbers import parse
from .sheet import FileError, Sheet, as_text, matches
from .wording import listed

PARTS = "user", "item", "rating"
_IDS = {
    "user": "user|uid|customer|member|client|visitor|reviewer|rater|row",
    "item": "item|iid|sku|product|movie|book|isbn|article|song|track|artist|col|column",
}
_NOUNS = {
    "rating": "ratings?|score|stars|value|grade|vote",
    "count": "counts?|(play|click|view|visit|purchase)(s|count)|quantity|qty|weight",
    "time": "ts|time|timestamp|datetime|date|at|epoch",
    "price": r"\w*price|cost|amount|revenue|spend",
}
_NUMBER = r"^\s*[-+−]?[\d.,]+([eE].\d+)?\s*$"
_DATE = r"^\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})(\D|$)"


def role(name: str) -> str | None:
    """Return the part that a name suggests: "movie_id" is an item, but "user_age" is no user."""
    for part, pattern in _IDS.items():
        if re.fullmatch(
            f"({pattern})(s|id|idx|index|name|key|code|no|number|title|description)?",
            "".join(words(name)),
        ):
            return part
    return next(
        (part for part, pattern in _NOUNS.items() if re.fullmatch(pattern, noun(name))), None
    )


def is_row_names(name: str) -> bool:
    """Return whether this is what pandas and R call the row names that they wrote themselves."""
    return re.fullmatch(r"|Unnamed: 0|\.\.\.1|__index_level_\d+__", name.strip()) is not None


def is_corner(name: str) -> bool:
    """Return whether a row that starts so is a header, even if the rest of it is numbers."""
    keys = "id", "code", "name", "index", "sample", "subject"
    return role(name) in ("user", "item", "time") or noun(name) in keys


class Roles:
    """Judges a sheet's columns by their first values and by their names."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.names = sheet, sheet.cells.column_names
        self.columns = sheet.cells.slice(0, 1000).columns
        self.named = [role(name) for name in self.names]

    def ids(self, usage: str) -> list[int]:
        """Return the user's and the item's column: by name, or else the likeliest in order."""
        chosen = {part: j for part in _IDS if (j := self._called(part, usage)) is not None}
        needed = [part for part in _IDS if part not in chosen]
        spare = [j for j, part in enumerate(self.named) if part in (None, "time")] if needed else []
        after = max(chosen.values(), default=-1)
        unlikely: tuple[Callable[[int], bool], ...] = (
            lambda j: self.sheet.has_header and is_row_names(self.names[j]),
            lambda j: self.names[j].lower() in ("id", "index"),
            lambda j: bool(chosen) and not self._is_key(j),
            lambda j: j < after,
        )
        for test in unlikely:
            likely = [j for j in spare if not test(j)]
            spare = likely if len(likely) >= len(needed) else spare
        timeless = [j for j in spare if not self.is_time(j, epochs=False)]
        dated = len(needed) == 2 and len(spare) > 2 and spare[1] not in timeless
        if dated and self._is_numeric(spare[2]):  # as in a panel
            if len(timeless) > 2:
                date = self.sheet.titles()[spare[1]]
                raise FileError(f"{date} may or may not be the item; give {usage}")
            timeless.insert(1, spare[1])
        if len(timeless) < len(needed):
            raise FileError(
                f"expected a user and an item, but found only {listed(self.sheet.titles())} "
                f"({', '.join(self.sheet.notes)}); give --separator or {usage}"
            )
        if len(needed) == 2 and len(timeless) > 7:
            raise FileError(
                f"cannot tell which of the {len(self.names)} columns is the user; give {usage}, "
                "or use `impute` for a table with a column for each item"
            )
        chosen.update(zip(needed, timeless, strict=False))
        return [chosen["user"], chosen["item"]]

    def value(self, ids: list[int], usage: str) -> int | None:
        """Return the column of ratings or counts, if there is one."""
        if (named := self._called("rating", usage)) is not None:
            return named
        spare = [j for j, x in enumerate(self.named) if x in ("count", None) and j not in ids]
        for j in sorted(spare, key=lambda j: (self.named[j] is None, j < max(ids))):
            name, values = self.names[j], parse([self.columns[j]], ".", ())[0].values
            label = label_kind(name, values) or (self.sheet.has_header and is_row_names(name))
            unlikely = label or self._is_key(j) or self.is_time(j) or not self._is_numeric(j)
            if not unlikely and (self.named[j] or not self._is_attribute(j, ids)):
                return j
        return None

    def is_time(self, j: int, epochs: bool = True) -> bool:
        """Seconds or their fractions since 1970 look like ids, so `epochs` may be left aside."""
        if pa.types.is_temporal(self.columns[j].type) or self.named[j] == "time":
            return True
        pattern = _DATE + (r"|^\s*([3-9]|[12]\d)\d{8}(\d{3})*(\.\d*)?\s*$" if epochs else "")
        numbered = self.named[j] or self._is_key(j)
        return not numbered and bool(matches(as_text(self.columns[j]), pattern).mean() > 0.9)

    def _is_key(self, j: int) -> bool:
        return noun(self.names[j]).endswith(("id", "code", "key"))

    def _is_numeric(self, j: int) -> bool:
        return bool(matches(as_text(self.columns[j]), _NUMBER).mean() >= 0.5)

    def _is_attribute(self, j: int, ids: list[int]) -> bool:
        """Return whether column j varies, but never within an id, as a price or an age does."""
        rows = set(zip(*(as_text(self.columns[k]).to_pylist() for k in (*ids, j)), strict=True))
        sizes = [(len({(x[k], x[2]) for x in rows}), len({x[k] for x in rows})) for k in (0, 1)]
        fixed = any(pairs == keys < len(rows) - 20 for pairs, keys in sizes)
        return fixed and len({row[2] for row in rows}) > 2

    def _called(self, part: str, usage: str) -> int | None:
        rivals = [j for j, x in enumerate(self.named) if x == part]
        rivals = [j for j in rivals if noun(self.names[j]).endswith(("id", "rating"))] or rivals
        if len(rivals) > 1:
            names = " or ".join(self.names[j] for j in rivals)
            raise FileError(f"the {part} may be {names}; give {usage}")
        return rivals[0] if rivals else None
