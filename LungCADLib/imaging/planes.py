"""Size in whichever of the axial, coronal and sagittal planes shows a lesion largest."""

from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

import numpy as np

from LungCADLib.common.rounding import mean_diameter
from LungCADLib.imaging.axes import Axis, measure_axes
from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Grid
from LungCADLib.imaging.outline import FULL, Outline, sampling_mm

# Slices draw a round nodule out from head to foot. So another plane begins to count where it is
# larger by this much, plus this share of a slice, and counts in full from twice that.
MARGIN_MM = 0.15
MARGIN_SLICES = 0.2
# On thicker slices than this, what touches two looks as long as both: up to a slice is taken off.
THIN_SLICE_MM = 2.5
COARSEST_STEP_MM = 0.6


class Plane(StrEnum):
    AXIAL = "axial"
    CORONAL = "coronal"
    SAGITTAL = "sagittal"


# The order of x, y and z that makes each plane the axial one.
AS_AXIAL = {Plane.CORONAL: [0, 2, 1], Plane.SAGITTAL: [2, 1, 0]}


@dataclass(frozen=True)
class PlaneSize:
    long_axis_mm: float
    short_axis_mm: float
    plane: Plane

    @property
    def mean_mm(self) -> Decimal:
        return mean_diameter(self.long_axis_mm, self.short_axis_mm)


def largest_plane(outline: Outline, long_axis: Axis, short_axis: Axis) -> PlaneSize:
    """The given axial axes, unless the outline is clearly larger in another plane."""
    given_mm = np.array([long_axis.length_mm, short_axis.length_mm])
    axial = PlaneSize(long_axis.length_mm, short_axis.length_mm, Plane.AXIAL)
    slice_mm = np.abs(outline.grid.steps_mm[2]).max()
    margin_mm = MARGIN_MM + MARGIN_SLICES * slice_mm
    rough_mm = _rough_diameters_mm(outline)
    plane = max(AS_AXIAL, key=rough_mm.__getitem__)
    if (
        rough_mm[plane] - rough_mm[Plane.AXIAL] < margin_mm / 2
    ):  # as for most nodules, which saves measuring
        return axial
    stretch_mm = np.clip(2 * (slice_mm - THIN_SLICE_MM), 0, slice_mm)
    other_mm = np.sort(_lengths_mm(_turned(outline, AS_AXIAL[plane])) - [stretch_mm, 0])[::-1]
    if other_mm.mean() - given_mm.mean() <= margin_mm:
        return axial
    # Against the outline's own axes too: a reader who shortens them reveals no other plane.
    excess_mm = other_mm.mean() - max(given_mm.mean(), _lengths_mm(outline).mean())
    share = min(excess_mm / margin_mm - 1, 1)
    if share <= 0:
        return axial
    long_mm, short_mm = (given_mm + share * (other_mm - given_mm)).tolist()
    return PlaneSize(long_mm, short_mm, plane)


def _rough_diameters_mm(outline: Outline) -> dict[Plane, float]:
    """The mean diameter in each plane of an ellipsoid of like moments."""
    filled = outline.values > 0
    points = outline.grid.to_lps(np.argwhere(filled))
    spread = np.cov(points.T, bias=True, aweights=outline.values[filled]) + 0.05 * np.eye(3)
    form = np.linalg.inv(20 * spread)
    return {
        plane: float(np.mean(np.linalg.eigvalsh(form[np.ix_(axes, axes)]) ** -0.5))
        for plane, axes in zip(Plane, ([0, 1], [0, 2], [1, 2]), strict=True)
    }


def _lengths_mm(outline: Outline) -> Array:
    return np.array([axis.length_mm for axis in measure_axes(outline)])


def _turned(outline: Outline, order: list[int]) -> Outline:
    """On small cubic voxels, with the patient's axes swapped."""
    step_mm = max(min(COARSEST_STEP_MM, outline.grid.spacing_mm.min()), sampling_mm(outline.grid))
    fine = Grid.covering(*outline.grid.padded(1).bounds_lps_mm(), step_mm)
    occupancy = outline.fading_onto(fine)
    # The fullest voxels that hold its volume: a slice's fraction becomes a thickness.
    count = np.clip(round(outline.volume_mm3 / fine.voxel_volume_mm3), 1, occupancy.size)
    inside = occupancy >= np.partition(occupancy, -count, axis=None)[-count]
    values = inside.transpose([2 - axis for axis in order[::-1]]) * np.uint8(FULL)
    return Outline(values, Grid(values.shape, AXIAL_AXES * step_mm, np.zeros(3)))
