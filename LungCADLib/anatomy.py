"""The lungs of a scan, and which lobe a point is likely to lie in."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

import numpy as np

from LungCADLib.scans.geometry import Array, Grid, Point, Volume, as_point, bounding_region

RIGHT, LEFT = 1, 2

# The usual course of the fissures, as shares of a lung's height (from its base) and depth (from
# its front). Fissures are not traced in the image, so near one the estimate may be wrong.
OBLIQUE_FISSURE_HEIGHTS = (0.0, 0.15, 0.5, 0.7, 0.8)
OBLIQUE_FISSURE_DEPTHS = (0.15, 0.25, 0.55, 0.78, 1.05)
HORIZONTAL_FISSURE_HEIGHT = 0.5


class Lobe(StrEnum):
    RIGHT_UPPER = "RUL"
    RIGHT_MIDDLE = "RML"
    RIGHT_LOWER = "RLL"
    LEFT_UPPER = "LUL"
    LEFT_LOWER = "LLL"

    @property
    def side(self) -> str:
        return self.name.lower().split("_")[0]

    @property
    def level(self) -> str:
        return self.name.lower().split("_")[1]

    @property
    def words(self) -> str:
        return f"{self.side} {self.level} lobe"


@dataclass(frozen=True)
class Lungs:
    """Both lungs, with their vessels and any lesion on the pleura.

    Attributes:
        labels: 0, `RIGHT` or `LEFT` on an upright grid.
        cut_off: The parts ("apices", "bases", "sides") that run out of the scan.
    """

    labels: Volume
    cut_off: tuple[str, ...] = ()

    @cached_property
    def mask(self) -> Volume:
        return Volume(self.labels.values > 0, self.labels.grid)

    def bounds_lps_mm(self, label: int | None = None) -> tuple[Array, Array]:
        mask = self.mask.values if label is None else self.labels.values == label
        return self.labels.grid.cropped(bounding_region(mask)).bounds_lps_mm()

    def touches(self, low_lps_mm: Array, high_lps_mm: Array) -> bool:
        """Whether a box overlaps the lungs at all."""
        box = Grid.covering(low_lps_mm, high_lps_mm, self.labels.grid.spacing_mm[0])
        return bool(self.mask.resampled(box, outside=0).values.any())

    def adjoins(self, lesion: Volume) -> bool:
        """Whether any of a lesion's mask lies in the lungs, or within a coarse voxel of them."""
        return bool(self.mask.resampled(lesion.grid, outside=0).values[lesion.values].any())

    def lobe_at(self, point_lps_mm: Point) -> Lobe:
        """Estimate a lobe from the point's place within the nearest lung."""
        label = self._nearest_label(point_lps_mm)
        low, high = self.bounds_lps_mm(label)
        _, depth, height = (point_lps_mm - low) / np.maximum(high - low, 1)
        is_lower = depth > np.interp(height, OBLIQUE_FISSURE_HEIGHTS, OBLIQUE_FISSURE_DEPTHS)
        if label == LEFT:
            return Lobe.LEFT_LOWER if is_lower else Lobe.LEFT_UPPER
        if is_lower:
            return Lobe.RIGHT_LOWER
        return Lobe.RIGHT_MIDDLE if height < HORIZONTAL_FISSURE_HEIGHT else Lobe.RIGHT_UPPER

    def including(self, lesion: Volume) -> "Lungs":
        """With the mask of a lesion that is too large to have been closed over."""
        grid = self.labels.grid
        labels = self.labels.values.copy()
        region = grid.region_around(lesion.grid)
        inside = lesion.resampled(grid.cropped(region), outside=0).values >= 0.5
        labels[region][inside] = self._nearest_label(as_point(lesion.grid.center_lps_mm))
        return replace(self, labels=Volume(labels, grid))

    def _nearest_label(self, point_lps_mm: Point) -> int:
        voxels, labels = self._occupied
        offsets = voxels - self.labels.grid.to_kji(point_lps_mm).astype(np.float32)
        return int(labels[np.einsum("ij,ij->i", offsets, offsets).argmin()])

    @cached_property
    def _occupied(self) -> tuple[Array, Array]:
        return np.argwhere(self.mask.values).astype(np.float32), self.labels.values[
            self.mask.values
        ]
