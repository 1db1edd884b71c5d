"""Settings for files that do not speak for themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The keywords that every reader takes. None leaves the choice to the reader.

    Attributes:
        separator: What stands between the cells of a line; " " stands for any run of spaces.
        decimal: The decimal mark.
        header: Whether the first row, after `skip`, names the columns.
        skip: The number of lines or rows to ignore at the top.
        gaps: More texts that stand for a missing number.
        sheet: The name of a workbook's sheet.
        encoding: The name of a Python codec.
        n_threads: 1 reads on one thread. Any other number uses as many as PyArrow's pool has.
    """

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    skip: int = 0
    gaps: Sequence[str] = ()
    sheet: str | None = None
    encoding: str | None = None
    n_threads: int | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}")
        if self.separator is not None and (
            not self.separator or set(self.separator) & set('"\r\n')
        ):
            raise ValueError(f"{self.separator!r} cannot be a separator")
        if self.skip < 0:
            raise ValueError(f"skip must be at least 0, not {self.skip}")
        if isinstance(self.gaps, str):
            object.__setattr__(self, "gaps", (self.gaps,))
