"""Row and column centres and scales, and the maps to and from standard units."""

from dataclasses import dataclass

from .arrays import Floats, Indices


@dataclass(frozen=True, eq=False)
class Scaling:
    """x[i, j] = row_center[i] + col_center[j] + row_scale[i] * col_scale[j] * z[i, j]."""

    row_center: Floats
    col_center: Floats
    row_scale: Floats
    col_scale: Floats

    def standardise(self, rows: Indices, cols: Indices, values: Floats) -> Floats:
        """Return z for the values x at the given cells."""
        centred = values - self.row_center[rows] - self.col_center[cols]
        return centred / (self.row_scale[rows] * self.col_scale[cols])

    def restore(self, rows: Indices, cols: Indices, values: Floats) -> Floats:
        """Return x for the values z at the given cells."""
        scaled = values * self.row_scale[rows] * self.col_scale[cols]
        return scaled + self.row_center[rows] + self.col_center[cols]
