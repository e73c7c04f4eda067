"""Find the lungs by their air, then close over whatever is cut into their surface."""

from typing import TYPE_CHECKING

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from LungCADLib.anatomy import LEFT, RIGHT, Lungs
from LungCADLib.errors import ScanError
from LungCADLib.scans.geometry import AXIAL_AXES, Array, Grid, Volume, bounding_region

if TYPE_CHECKING:
    from LungCADLib.models import Model

SPACING_MM = 3.0
AERATED_BELOW_HU = -350
DENSE_LUNG_BELOW_HU = -250  # right beside aerated lung, this is fibrosis or ground glass
# A ball of this radius cannot enter the dent that a nodule or mass of up to 40 mm leaves.
CLOSING_RADIUS_MM = 20.0
MIN_LUNG_ML = 100.0
MAX_AIRWAY_MM2 = 900.0
MAX_CUT_MM2 = 500.0  # a smaller cross-section at the scan's edge is the tip of a recess


def segment_lungs(hu: Volume, segmenter: "Model | None" = None) -> Lungs:
    """Segment both lungs, or the only one, with vessels and pleural lesions filled in.

    Args:
        segmenter: A site's trained network, which then takes the place of the threshold.

    Raises:
        ScanError: The scan shows no lungs.
    """
    grid = Grid.covering(*hu.grid.bounds_lps_mm(), SPACING_MM)
    smooth = ndimage.gaussian_filter(hu.resampled(grid).values, 0.6)
    body = _body(smooth >= AERATED_BELOW_HU)
    air = (
        _predicted(hu, segmenter, grid)
        if segmenter
        else _lung_like(smooth, _enclosed_by(body), grid)
    )
    if not air.any():
        raise ScanError(
            "No lungs were found in this scan. For a crop of a chest CT, turn the lung filter off "
            "(--no-lung-filter)."
        )
    region = bounding_region(air)
    midline_i = ndimage.center_of_mass(body[region[0]])[2] - region[2].start
    aerated = _without_trachea(air[region], midline_i)
    labels = np.zeros(aerated.shape, np.uint8)
    sides = _split_sides(aerated, midline_i)
    for label, lung in sides.items():
        labels[_closed(lung)] = label
    for label, lung in sides.items():
        labels[lung] = label
    on_grid = Volume(labels, grid.cropped(region))
    return Lungs(on_grid, _cut_off_at(on_grid.placed_on(grid) > 0, hu, grid))


def lungs_if_any(hu: Volume, segmenter: "Model | None" = None) -> Lungs | None:
    """For work that can do without them, as on a crop."""
    try:
        return segment_lungs(hu, segmenter)
    except ScanError:
        return None


def distance_to_mm(mask: Array) -> Array:
    """The distance from each voxel of a lung grid to `mask`; zero or less inside it."""
    image = sitk.GetImageFromArray(mask.view(np.uint8))
    voxels = sitk.SignedMaurerDistanceMap(image, squaredDistance=False, useImageSpacing=False)
    return sitk.GetArrayFromImage(voxels) * SPACING_MM


def whole_scan_grid(scan_grid: Grid, voxels: int) -> Grid:
    """The lung segmenter's input: the whole scan, squeezed into a cube."""
    low, high = scan_grid.bounds_lps_mm()
    return Grid.centered((low + high) / 2, voxels, AXIAL_AXES * ((high - low) / (voxels - 1))[::-1])


def _predicted(hu: Volume, segmenter: "Model", grid: Grid) -> Array:
    cube = hu.resampled(whole_scan_grid(hu.grid, segmenter.recipe.patch_voxels))
    logits = np.mean([member(cube.values[None])[0] for member in segmenter.members], axis=0)
    labels, _ = ndimage.label(Volume(logits, cube.grid).resampled(grid).values > 0)
    is_large = np.bincount(labels.ravel()) * grid.voxel_volume_mm3 >= 1000 * MIN_LUNG_ML
    return is_large[labels] & (labels > 0)


def _body(tissue: Array) -> Array:
    # Opening within each slice parts the patient from the table, blankets and leads.
    labels, count = ndimage.label(ndimage.binary_opening(tissue, np.ones((1, 3, 3), bool)))
    sizes = np.bincount(labels.ravel(), minlength=count + 1)
    sizes[0] = 0
    return (sizes > 0.1 * sizes.max())[labels]


def _enclosed_by(body: Array) -> Array:
    """Voxels with body on two opposite sides. Unlike filling holes, this keeps a lung that the
    field of view cuts open."""
    enclosed = np.zeros_like(body)
    for axis in (1, 2):
        before = np.logical_or.accumulate(body, axis)
        after = np.flip(np.logical_or.accumulate(np.flip(body, axis), axis), axis)
        enclosed |= before & after
    return enclosed


def _lung_like(smooth_hu: Array, enclosed: Array, grid: Grid) -> Array:
    """The large air spaces, less bowel gas and the air between an arm and the chest."""
    air = smooth_hu < AERATED_BELOW_HU
    labels, count = ndimage.label(air & enclosed)

    def count_by_label(selected: Array) -> Array:
        return np.bincount(labels[selected & (labels > 0)], minlength=count + 1)

    interior = ndimage.binary_erosion(labels > 0, iterations=2)
    tissue_share = count_by_label(interior & (smooth_hu > -950)) / np.maximum(
        count_by_label(interior), 1
    )
    is_open = count_by_label(ndimage.binary_dilation(air & ~enclosed)) > 0
    voxels = count_by_label(air)
    volume_ml = voxels * grid.voxel_volume_mm3 / 1000
    # Emphysema can leave a lung almost empty, but nothing else in the body holds a litre of air.
    is_lung = (volume_ml >= MIN_LUNG_ML) & np.where(
        volume_ml >= 1000, ~is_open | (tissue_share > 0.02), tissue_share > 0.15
    )
    if not is_lung.any():
        return is_lung[labels]
    # A space much smaller than the main one must also be shut in, and lie at the same level.
    main = (voxels * is_lung).argmax()
    main_k = np.nonzero(labels == main)[0]
    level = np.zeros_like(air)
    level[int(np.percentile(main_k, 20)) : int(np.percentile(main_k, 98)) + 1] = True
    is_lung &= (count_by_label(level) > 0.2 * voxels) & (~is_open | (voxels > 0.25 * voxels[main]))
    return ndimage.binary_dilation(
        is_lung[labels], iterations=2, mask=smooth_hu < DENSE_LUNG_BELOW_HU
    )


def _without_trachea(air: Array, midline_i: float) -> Array:
    """Drop small cross-sections near the midline, in the upper part of the air spaces."""
    within_slice = np.zeros((3, 3, 3), bool)
    within_slice[1] = True
    labels, count = ndimage.label(air, within_slice)
    k, _, i = np.nonzero(air)
    voxels = np.maximum(np.bincount(labels[air], minlength=count + 1), 1)
    mean_k, mean_i = (np.bincount(labels[air], index, count + 1) / voxels for index in (k, i))
    is_airway = (
        (voxels * SPACING_MM**2 < MAX_AIRWAY_MM2)
        & (np.abs(mean_i - midline_i) * SPACING_MM < 25)
        & (mean_k > np.median(k))
    )
    return air & ~is_airway[labels]


def _split_sides(aerated: Array, midline_i: float) -> dict[int, Array]:
    """Erode until the lungs part, then give each voxel to the nearer one."""
    depth_mm = distance_to_mm(np.pad(~aerated, 1, constant_values=True))[1:-1, 1:-1, 1:-1]
    on_left = np.broadcast_to(np.arange(aerated.shape[2]) > midline_i, aerated.shape)
    for least_mm in (share * min(depth_mm.max(), 30) for share in (0.2, 0.35, 0.5, 0.7)):
        labels, count = ndimage.label(depth_mm > least_mm)
        voxels = np.bincount(labels[labels > 0], minlength=count + 1)
        left_share = np.bincount(labels[on_left], minlength=count + 1) / np.maximum(voxels, 1)
        is_seed = voxels > 0.02 * voxels.max()
        if np.all(np.abs(left_share[is_seed] - 0.5) > 0.4):
            break
    seeds = {
        RIGHT: (is_seed & (left_share <= 0.5))[labels],
        LEFT: (is_seed & (left_share > 0.5))[labels],
    }
    if not all(seed.any() for seed in seeds.values()):
        return {RIGHT if seeds[RIGHT].any() else LEFT: aerated}
    nearer_left = distance_to_mm(seeds[LEFT]) < distance_to_mm(seeds[RIGHT])
    return {RIGHT: aerated & ~nearer_left, LEFT: aerated & nearer_left}


def _cut_off_at(lungs: Array, hu: Volume, grid: Grid) -> tuple[str, ...]:
    """Which parts of the lungs run into the edge of the scan."""
    points = hu.grid.to_kji(grid.to_lps(np.argwhere(lungs)))
    reach = 0.9 * SPACING_MM / hu.grid.spacing_mm
    at_start, at_end = points < reach, points > np.array(hu.grid.shape) - 1 - reach
    touching = {
        "bases": at_start[:, 0].sum(),
        "apices": at_end[:, 0].sum(),
        "sides": (at_start[:, 1:] | at_end[:, 1:]).any(axis=1).sum(),
    }
    return tuple(part for part, count in touching.items() if count * SPACING_MM**2 > MAX_CUT_MM2)


def _closed(aerated: Array) -> Array:
    region = bounding_region(aerated)
    margin = int(CLOSING_RADIUS_MM / SPACING_MM) + 2
    padded = np.pad(aerated[region], margin)
    out_of_reach = distance_to_mm(padded) > CLOSING_RADIUS_MM
    # A mass wider than the ball, with lung all around it, is left as a hole.
    filled = ndimage.binary_fill_holes(padded | (distance_to_mm(out_of_reach) > CLOSING_RADIUS_MM))
    closed = np.zeros_like(aerated)
    closed[region] = filled[(slice(margin, -margin),) * 3]
    return closed
