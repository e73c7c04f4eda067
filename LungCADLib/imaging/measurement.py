"""Size and density of an outlined lesion or of its solid core."""

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np
from scipy import ndimage

from LungCADLib.common.rounding import mean_diameter
from LungCADLib.imaging.axes import Axis, measure_axes
from LungCADLib.imaging.geometry import Array, Volume
from LungCADLib.imaging.masks import largest_part
from LungCADLib.imaging.outline import FULL, Outline
from LungCADLib.imaging.planes import PlaneSize, largest_plane

SOLID_FROM_HU = -300
PLAIN_CORE_FROM_HU = -150
MIN_PLAIN_CORE_MM3 = 14.0  # a sphere of 3 mm
CALCIUM_FROM_HU = 200
MIN_CALCIUM_MM3 = 3.0
MIN_MEASURABLE_VOXELS = 3


@dataclass(frozen=True)
class Measurement:
    """An outline and what was measured on it.

    Attributes:
        may_hold_calcium: Part of it is as dense as calcium. Contrast and sharp kernels do that too.
    """

    outline: Outline
    long_axis: Axis
    short_axis: Axis
    mean_hu: float
    may_hold_calcium: bool

    @property
    def long_axis_mm(self) -> float:
        return self.long_axis.length_mm

    @property
    def short_axis_mm(self) -> float:
        return self.short_axis.length_mm

    @property
    def mean_diameter_mm(self) -> float:
        return (self.long_axis_mm + self.short_axis_mm) / 2

    @property
    def reported_mean_mm(self) -> Decimal:
        return mean_diameter(self.long_axis_mm, self.short_axis_mm)

    @cached_property
    def any_plane(self) -> PlaneSize:
        """As the guidelines measure. It is derived, so stored results of any age have it."""
        return largest_plane(self.outline, self.long_axis, self.short_axis)

    @property
    def volume_mm3(self) -> float:
        return self.outline.volume_mm3

    @property
    def mass_mg(self) -> float:
        """Air weighs nothing, and water a milligram per mm³."""
        return self.volume_mm3 * max(self.mean_hu + 1000, 1) / 1000

    @property
    def too_small_to_measure(self) -> bool:
        return int(self.outline.mask.values.sum()) < MIN_MEASURABLE_VOXELS


def measure(outline: Outline, hu: Volume) -> Measurement:
    inside_hu = hu.placed_on(outline.grid)[outline.mask.values]
    dense_mm3 = np.count_nonzero(inside_hu >= CALCIUM_FROM_HU) * outline.grid.voxel_volume_mm3
    return Measurement(
        outline,
        *measure_axes(outline),
        mean_hu=float(inside_hu.mean()),
        may_hold_calcium=bool(dense_mm3 >= MIN_CALCIUM_MM3),
    )


def solid_core(outline: Outline, hu: Volume) -> Measurement:
    """The largest solid part of a part-solid nodule; failing one, its densest part."""
    inside, smooth = outline.mask.values, smoothed_hu(outline, hu)
    solid = inside & (smooth >= min(SOLID_FROM_HU, np.percentile(smooth[inside], 90)))
    core = Outline.trimmed(FULL * largest_part(solid), outline.grid)
    assert core is not None
    return measure(core, hu)


def has_plain_core(outline: Outline, hu: Volume) -> bool:
    """Whether some part is too dense and too thick to be ground glass or a vessel's flank."""
    is_dense = outline.mask.values & (smoothed_hu(outline, hu) >= PLAIN_CORE_FROM_HU)
    return bool(np.count_nonzero(is_dense) * outline.grid.voxel_volume_mm3 >= MIN_PLAIN_CORE_MM3)


def has_dense_part(outline: Outline, hu: Volume) -> bool:
    """For a nodule too small to smooth: whether any voxel of it is solid."""
    return bool(hu.placed_on(outline.grid)[outline.mask.values].max() >= SOLID_FROM_HU)


def shell(outline: Outline, from_mm: float, to_mm: float) -> Volume:
    """The mask of what lies between two distances from an outline."""
    grid = outline.grid.padded(int(to_mm / outline.grid.spacing_mm.min()) + 1)
    distance_mm = ndimage.distance_transform_edt(~outline.mask.placed_on(grid), grid.spacing_mm)
    return Volume((distance_mm > from_mm) & (distance_mm <= to_mm), grid)


def shell_hu(outline: Outline, hu: Volume, from_mm: float, to_mm: float) -> Array:
    around = shell(outline, from_mm, to_mm)
    return hu.resampled(around.grid).values[around.values]


def smoothed_hu(outline: Outline, hu: Volume) -> Array:
    """On the outline's grid. Smoothing keeps noise and thin vessels from passing for solid tissue."""
    around = hu.resampled(outline.grid.padded(2)).values
    return ndimage.gaussian_filter(around, 0.6 / outline.grid.spacing_mm)[2:-2, 2:-2, 2:-2]
