"""What every result with an interval shares: its level, and a table in plain text."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any


def as_level(level: Any) -> float:
    """Return the coverage of an interval."""
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}")
    return float(level)


def text_table(columns: Mapping[str, Iterable[Any]]) -> str:
    """Align named columns: numbers, with four digits, to the right, and the rest to the left."""
    padded = []
    for name, column in columns.items():
        values = list(column)
        numeric = all(isinstance(value, Real) for value in values)
        cells = [name, *(f"{x:.4g}" if isinstance(x, float) else str(x) for x in values)]
        width = max(map(len, cells))
        padded.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*padded, strict=True))
