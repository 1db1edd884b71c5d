"""Lists and counts in messages."""

from collections.abc import Sequence


def listed(names: Sequence[str], most: int = 8) -> str:
    """Return names for a message, without the middle of a long list."""
    return ", ".join(names if len(names) <= most else [*names[: most - 2], "...", names[-1]])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
