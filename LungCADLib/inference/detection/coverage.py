"""Lung that cannot be searched: it is cut off, blank or airless."""

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.anatomy import LEFT, PARTS_OF, RIGHT, Lobe
from LungCADLib.imaging.geometry import Grid, Volume

MAX_CUT_MM2 = 500.0  # a smaller cross-section at the scan's edge is the tip of a recess
AIRLESS_FROM_HU = -200
MIN_AIRLESS_ML = 100.0  # less is a little atelectasis
MIN_SIDE_SHARE = 0.05  # of all aerated lung
OTHER_SIDE_MM = 130.0  # from the middle of one lung to well into the other
BLANK_WITHIN_HU = 0.01


def cut_off_parts(aerated: Volume, scan_grid: Grid, absent: str) -> tuple[str, ...]:
    """Which parts of the lungs run into the edge of the scan, or lie wholly beyond it."""
    spacing_mm = aerated.grid.spacing_mm[0]
    points = scan_grid.to_kji(aerated.grid.to_lps(np.argwhere(aerated.values)))
    reach = spacing_mm / scan_grid.spacing_mm
    at_start, at_end = points < reach, points > np.array(scan_grid.shape) - 1 - reach
    touching = {
        "bases": at_start[:, 0].sum(),
        "apices": at_end[:, 0].sum(),
        "sides": (at_start[:, 1:] | at_end[:, 1:]).any(axis=1).sum(),
    }
    is_cut = {part: count * spacing_mm**2 > MAX_CUT_MM2 for part, count in touching.items()}
    if absent:
        across = points[:, 2] if absent == "right" else scan_grid.shape[2] - 1 - points[:, 2]
        is_cut["sides"] |= np.median(across) * scan_grid.spacing_mm[2] < OTHER_SIDE_MM
    return tuple(part for part in is_cut if is_cut[part])


def is_blanked(aerated: Volume, hu: Volume) -> bool:
    """Whether aerated lung meets a plane of one value, which no scanned tissue is.

    It must reach beyond the lungs' box, as a lost slice or padding does: a bulla that was clipped
    to the lowest value does not.
    """
    around = hu.cropped(hu.grid.region_around(aerated.grid.padded(2)))
    most_voxels = MAX_CUT_MM2 / hu.grid.spacing_mm[0] ** 2
    for axis in range(3):
        planes = np.moveaxis(around.values, axis, 0)
        is_lung = np.moveaxis(aerated.placed_on(around.grid), axis, 0) > 0
        is_flat = np.zeros(planes.shape, bool)
        steps = np.abs(np.diff(planes, axis=1))[:, :, 1:] + np.abs(np.diff(planes, axis=2))[:, 1:]
        is_flat[:, 1:, 1:] = steps < BLANK_WITHIN_HU
        is_lung &= ~is_flat
        for index in np.flatnonzero(is_flat.sum(axis=(1, 2)) > most_voxels):
            beside = is_flat[index] & is_lung[max(index - 2, 0) : index + 3].any(axis=0)
            if beside.sum() > most_voxels:
                labels, _ = ndimage.label(is_flat[index])
                edges = np.concatenate([labels[[1, -1]].ravel(), labels[:, [1, -1]].ravel()])
                if np.isin(labels[beside], edges).sum() > most_voxels:
                    return True
    return False


def airless_lobes(parts: Volume, hu: Volume) -> tuple[Lobe, ...]:
    is_dense = hu.placed_on(parts.grid) >= AIRLESS_FROM_HU
    lobes = {lobe: is_dense[np.isin(parts.values, values)] for lobe, values in PARTS_OF.items()}
    least = 1000 * MIN_AIRLESS_ML / parts.grid.voxel_volume_mm3
    return tuple(lobe for lobe, dense in lobes.items() if dense.sum() > max(least, dense.size / 2))


def aerated_part(lungs: Volume, hu: Volume) -> Volume:
    return Volume(lungs.values * (hu.placed_on(lungs.grid) < AIRLESS_FROM_HU), lungs.grid)


def absent_side(aerated: Volume) -> str:
    """The side, if any, with next to no aerated lung."""
    least = MIN_SIDE_SHARE * np.count_nonzero(aerated.values)
    for name, label in (("right", RIGHT), ("left", LEFT)):
        if np.count_nonzero(aerated.values == label) <= least:
            return name
    return ""
