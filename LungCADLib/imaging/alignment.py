"""Where a point of the current scan lies in a prior, and back."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.geometry import Array, Grid, Point, as_point

STEP_MM = 0.05  # displacements are stored as whole multiples of this

Carry = Callable[[Array], Array]  # takes points of one scan to their place in another


@dataclass(frozen=True, eq=False)
class Alignment:
    """A shift, and on `grid` what is left of the displacement along x, y and z.

    Attributes:
        similarity: The correlation of the two scans' lung markings once aligned.
    """

    grid: Grid
    shift_mm: Point
    steps: tuple[Array, Array, Array]
    similarity: float

    @classmethod
    def of(cls, grid: Grid, displacement_mm: Array, similarity: float) -> "Alignment":
        """From displacements (k, j, i, 3)."""
        shift_mm = displacement_mm.mean(axis=(0, 1, 2))
        x, y, z = np.moveaxis(
            np.rint((displacement_mm - shift_mm) / STEP_MM).astype(np.int16), -1, 0
        )
        return cls(grid, as_point(shift_mm), (x, y, z), similarity)

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Alignment)
            and (self.grid, self.shift_mm) == (other.grid, other.shift_mm)
            and np.array_equal(self.steps, other.steps)
        )

    def carrying(self, *, from_prior: bool) -> Callable[[Array | Point], Array]:
        return self.to_current if from_prior else self.to_prior

    def to_prior(self, points_lps_mm: Array | Point) -> Array:
        points = np.asarray(points_lps_mm, float)
        indices = self.grid.to_kji(points).reshape(-1, 3).T
        steps = [
            ndimage.map_coordinates(one, indices, float, order=1, mode="nearest")
            for one in self.steps
        ]
        return points + self.shift_mm + STEP_MM * np.transpose(steps).reshape(points.shape)

    def to_current(self, points_lps_mm: Array | Point) -> Array:
        guess = np.asarray(points_lps_mm, float) - self.shift_mm
        for _ in range(20):
            guess = guess + 0.7 * (points_lps_mm - self.to_prior(guess))
        return guess
