"""Which of a path's fits are kept, and where."""

import tempfile
from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from ..core.fit import Fit

Keep = Literal["auto", "all", "best", "last"]

MEMORY_FOR_FITS = 2**29  # bytes of factors that keep="auto" holds in memory


class KeptFits:
    """The fits of a path so far, with None for those that `keep` drops."""

    def __init__(self, keep: Keep) -> None:
        if keep not in get_args(Keep):
            raise ValueError(f'keep must be "auto", "all", "best" or "last", not {keep!r}')
        self.fits: list[Fit | None] = []
        self._keep, self._bytes_held = keep, 0

    def add(self, fit: Fit, is_best: bool) -> None:
        if self._keep == "best" and not is_best:
            self.fits.append(None)
            return
        if self._keep in ("best", "last"):
            self.fits = [None] * len(self.fits)
        elif self._keep == "auto" and self.fits:
            previous = self.fits[-1]  # the newest is in memory anyway, as the next warm start
            if previous is not None and previous.rank > 0:
                self._bytes_held += previous.u.nbytes + previous.v.nbytes
                if self._bytes_held > MEMORY_FOR_FITS:
                    self.fits[-1] = _on_disk(previous)
        self.fits.append(fit)


def _on_disk(fit: Fit) -> Fit:
    """Map the factors from a file with no name, which vanishes with them or with the process."""
    with tempfile.TemporaryFile() as file:
        try:
            file.write(np.ascontiguousarray(fit.u).data)
            file.write(np.ascontiguousarray(fit.v).data)
            file.flush()
        except OSError as error:
            raise OSError(
                error.errno,
                f"{error.strerror}: the fits of this path do not fit in {tempfile.gettempdir()}; "
                'set TMPDIR, or pass keep="best" or "last"',
            ) from None
        both = np.asarray(np.memmap(file, np.float64, "c", shape=(sum(fit.shape), fit.rank)))
    return replace(fit, u=both[: len(fit.u)], v=both[len(fit.u) :])
