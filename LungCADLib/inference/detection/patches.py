"""The patch that the outliner and the rater see: zoomed so that every lesion fills it alike."""

from numpy.typing import ArrayLike

from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Grid

PATCH_VOXELS = 32
LESION_VOXELS = 18
MIN_SPACING_MM = 0.55


def patch_spacing_mm(lesion_size_mm: float) -> float:
    return max(MIN_SPACING_MM, lesion_size_mm / LESION_VOXELS)


def patch_grid(center_lps_mm: ArrayLike, spacing_mm: float, axes: Array = AXIAL_AXES) -> Grid:
    return Grid.centered(center_lps_mm, PATCH_VOXELS, axes * spacing_mm)
