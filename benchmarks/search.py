"""The search for the fewest iterations with which a peer reaches a target."""

from collections.abc import Callable
from functools import cache
from typing import Protocol, TypeVar

MOST_ITERATIONS = 100


class Attempt(Protocol):
    @property
    def reached(self) -> bool: ...


A = TypeVar("A", bound=Attempt)


def fewest_iterations(
    attempt: Callable[[int], A], guess: int, lower_too: bool, most: int = MOST_ITERATIONS
) -> A:
    """Return the shortest run that reaches the target, or else the longest that is allowed.

    Unless `lower_too`, a `guess` that suffices is taken to be the least.
    """
    attempt = cache(attempt)
    short, enough = 0, guess
    while not attempt(enough).reached and enough < most:
        short, enough = enough, min(most, enough + 1 + enough // 2)
    if attempt(enough).reached and (lower_too or short):
        stride = 1  # the guess is usually close, so step down by 1, 2, 4, … before bisecting
        while enough - short > 1:
            middle = max(enough - stride, (short + enough) // 2)
            short, enough = (short, middle) if attempt(middle).reached else (middle, enough)
            stride *= 2
    return attempt(enough)
