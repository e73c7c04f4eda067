"""Masks grown from a few coordinates, on an upright, isotropic grid. They teach the networks."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from LungCADLib.imaging.geometry import Array, Grid, Point, Volume
from LungCADLib.imaging.masks import largest_part

AERATED_BELOW_HU = -450
WIDER_THAN_AIRWAYS_MM = 14.0
LUNG_CLOSING_MM = 6.0
LESION_FROM_HU = -600


def ellipsoid(grid: Grid, center_lps_mm: Point, radii_mm: Point) -> Array:
    low, high = grid.bounds_lps_mm()
    z, y, x = np.ix_(*map(np.linspace, low[::-1], high[::-1], grid.shape))
    axes = zip((x, y, z), center_lps_mm, radii_mm, strict=True)
    return np.asarray(sum(((at - center) / radius) ** 2 for at, center, radius in axes)) <= 1


def distance_mm(mask: Array, grid: Grid) -> Array:
    """From each voxel to `mask`; zero or less inside it."""
    image = sitk.GetImageFromArray(mask.view(np.uint8))
    voxels = sitk.SignedMaurerDistanceMap(image, squaredDistance=False, useImageSpacing=False)
    return sitk.GetArrayFromImage(voxels) * grid.spacing_mm[0]


def closed(mask: Array, grid: Grid, radius_mm: float) -> Array:
    return mask | (distance_mm(distance_mm(mask, grid) > radius_mm, grid) > radius_mm)


def grown_lesion(hu: Volume, bounds: Array) -> Array:
    """The dense part of what lies within `bounds`, with its cavities and without thin vessels."""
    dense = ndimage.binary_opening(bounds & (hu.values > LESION_FROM_HU))
    return ndimage.binary_fill_holes(closed(largest_part(dense), hu.grid, 4.0)) & bounds


def grown_lungs(hu: Volume, trachea_lps_mm: Point) -> tuple[Array, Array, Array]:
    """The right lung, the left lung and the airways.

    The air is flooded from the trachea, from the depth of each lung and from any other wide gas.
    """
    grid, trachea = hu.grid, hu.grid.nearest_index(trachea_lps_mm)
    air = hu.values < AERATED_BELOW_HU
    in_slice = np.zeros((3, 3, 3), bool)
    in_slice[1] = True
    sections, _ = ndimage.label(air, in_slice)
    air &= ~np.isin(sections, sections[:, [0, -1]][:, :, [0, -1]])  # the room reaches the corners
    spongy = ndimage.binary_closing(air) & (ndimage.uniform_filter(hu.values, 3) < -300)
    cores, count = ndimage.label(distance_mm(~spongy, grid) > WIDER_THAN_AIRWAYS_MM)
    numbers = np.arange(1, count + 1)
    on_right = np.array(ndimage.center_of_mass(cores > 0, cores, numbers))[:, 2] < trachea[2]
    voxels = np.bincount(cores.ravel())[1:]
    right, left = (numbers[(voxels * side).argmax()] for side in (on_right, ~on_right))
    seeds = np.select([cores == right, cores == left, ~air & (hu.values > -200)], [1, 2, 4])
    seeds[ndimage.binary_dilation(ellipsoid(grid, trachea_lps_mm, (4, 4, 8))) & air] = 3
    # Capped, so that tissue claims nothing before all the air is shared out.
    relief = np.minimum(hu.values, AERATED_BELOW_HU).astype(np.int16)
    basins = sitk.GetArrayFromImage(
        sitk.MorphologicalWatershedFromMarkers(
            sitk.GetImageFromArray(np.where(air, relief, np.int16(0))),
            sitk.GetImageFromArray(seeds.astype(np.uint8)),
            markWatershedLine=False,
        )
    )
    right, left, airways = (largest_part(air & (basins == number)) for number in (1, 2, 3))
    right, left = (
        ndimage.binary_fill_holes(closed(lung, grid, LUNG_CLOSING_MM)) & ~other
        for lung, other in ((right, left), (left, right))
    )
    return right, left & ~right, airways & ~right & ~left
