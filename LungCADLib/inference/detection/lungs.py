"""Read a scan's anatomy off the chest network's output."""

import numpy as np
import torch
from scipy import ndimage

from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.anatomy import LEFT, RIGHT, Lungs, Part
from LungCADLib.imaging.geometry import Array, Grid, Volume, bounding_region, region_at
from LungCADLib.imaging.masks import largest_part
from LungCADLib.inference.detection import coverage
from LungCADLib.inference.models import Model, shipped_model
from LungCADLib.inference.networks.chest import POSE, SIDE_MULTIPLE, SPACING_MM, Cell, parts_of
from LungCADLib.inference.networks.unet import padded_to_multiple
from LungCADLib.inference.side_by_side import resampled_in_slabs

MIN_LUNG_ML = 100.0
PARTLY_AERATED_HU = -300  # such a voxel on the pleura holds lung that must be searched
FAT_HU = (-150, -40)
LOBE_ML = 400.0
MIN_PIECE_ML = 10.0  # such as an apex that a tumour parts from the rest
MIN_AERATED_SHARE = 0.1
PIECE_REACH_VOXELS = 12
# From front to back and from side to side. A smaller crop does not show which lung it is of.
MIN_CHEST_MM = (110.0, 80.0)
MIN_ML_FOR_POSE = 500.0
SURE_POSE_LOGIT = 1.5
MIN_AORTA_VOXELS = 40
LUMEN_PERCENTILE = 85


def segment_lungs(hu: Volume, chest: Model | None = None) -> Lungs:
    """Segment both lungs, or the only one, with their lobes, and check what the scan covers.

    Args:
        chest: A site's chest network, in place of the shipped one.

    Raises:
        ScanError: The scan shows no lungs, or its header has them the wrong way round.
    """
    fine = Grid.covering(*hu.grid.bounds_lps_mm(), SPACING_MM / 2)
    if fine.shape[0] < 2 or np.any(np.array(fine.shape[1:]) * SPACING_MM / 2 < MIN_CHEST_MM):
        raise _no_lungs()
    coarse = resampled_in_slabs(hu, fine).block_averaged(2)
    cells, lung, airways = _predicted(coarse, chest or shipped_model("chest"))
    lung, airways = _without_strays(lung & ~_fat(coarse.values), coarse), largest_part(airways)
    lung = ndimage.binary_dilation(lung, mask=(coarse.values < PARTLY_AERATED_HU) & ~airways)
    region = bounding_region(lung | airways, margin=1)
    grid, lung, airways = coarse.grid.cropped(region), lung[region], airways[region]

    def logits(cell: int) -> Array:
        return cells[cell].resampled(grid).values

    is_left = logits(Cell.LEFT) > 0
    labels = Volume(np.where(is_left, LEFT, RIGHT).astype(np.uint8) * lung, grid)
    pose = np.array([logits(cell)[lung].mean() for cell in range(len(Cell))[POSE]])
    side_ml = np.bincount(labels.values[lung], minlength=3)[1:] * grid.voxel_volume_mm3 / 1000
    upside_down, back_to_front, mirrored = (pose > SURE_POSE_LOGIT) & (
        side_ml.sum() > MIN_ML_FOR_POSE
    )
    _check_pose(upside_down, back_to_front, mirrored)

    below = (logits(Cell.BELOW_OBLIQUE_FISSURE) > 0, logits(Cell.BELOW_HORIZONTAL_FISSURE) > 0)
    # Each side's parts are numbered from the top down.
    lobes = np.where(is_left, Part.LEFT_UPPER, Part.RIGHT_UPPER) + np.select(below, [2, 1])
    parts = Volume(np.select([lung, airways], [lobes, Part.AIRWAYS]).astype(np.uint8), grid)
    aerated = coverage.aerated_part(labels, coarse)
    absent = coverage.absent_side(aerated)
    cut_off = coverage.cut_off_parts(aerated, hu.grid, absent)
    return Lungs(
        labels,
        cut_off,
        parts,
        is_blanked=coverage.is_blanked(aerated, coarse),
        airless=coverage.airless_lobes(parts, coarse),
        absent="" if "sides" in cut_off else absent,
        is_mirrored=bool(mirrored and side_ml.min() > MIN_ML_FOR_POSE),
        aorta_hu=_blood_hu(logits(Cell.AORTA), coarse.values[region]),
    )


def lungs_if_any(hu: Volume, chest: Model | None = None) -> Lungs | None:
    """For work that can do without them, as on a crop. It then names no side."""
    try:
        return segment_lungs(hu, chest)
    except ScanError:
        return None


def _predicted(coarse: Volume, chest: Model) -> tuple[list[Volume], Array, Array]:
    """The logits of each `Cell`, and the masks of lung and of airway."""
    padded = padded_to_multiple(coarse.values, SIDE_MULTIPLE)
    output = np.mean([member(padded[None]) for member in chest.members], axis=0)
    cells, lung, airways = (part[0].numpy() for part in parts_of(torch.from_numpy(output)))
    grid = Grid(cells.shape[1:], 2 * coarse.grid.steps_mm, coarse.grid.to_lps([0.5] * 3))
    scanned = region_at((0, 0, 0), coarse.grid.shape)
    return [Volume(one, grid) for one in cells], lung[scanned] > 0, airways[scanned] > 0


def _blood_hu(aorta_logits: Array, hu: Array) -> float | None:
    """Where the network is surest of the aorta, since the rest takes in its wall and the fat."""
    aorta = largest_part(aorta_logits > 0)
    if np.count_nonzero(aorta) < MIN_AORTA_VOXELS:
        return None
    lumen = aorta & (aorta_logits >= np.percentile(aorta_logits[aorta], LUMEN_PERCENTILE))
    return round(float(np.median(hu[lumen])))


def _fat(hu: Array) -> Array:
    """The network at times takes it for hazy lung, which is never so even."""
    return ndimage.binary_opening((hu > FAT_HU[0]) & (hu < FAT_HU[1]), np.ones((2, 2, 2)))


def _without_strays(lung: Array, hu: Volume) -> Array:
    """The piece with most air, any large one at its level, and aerated ones beside those."""
    labels, _ = ndimage.label(lung)
    volume_ml, aerated_ml = (
        np.bincount(labels[part], minlength=labels.max() + 1) * hu.grid.voxel_volume_mm3 / 1000
        for part in (lung, lung & (hu.values < PARTLY_AERATED_HU))
    )
    if aerated_ml.max() < MIN_LUNG_ML:
        raise _no_lungs()
    main = labels == aerated_ml.argmax()
    level = np.unique(labels[bounding_region(main)[0]])
    main |= np.isin(labels, level[volume_ml[level] >= LOBE_ML])
    nearby = np.unique(labels[ndimage.maximum_filter(main, 2 * PIECE_REACH_VOXELS + 1) & lung])
    # One without air is the liver's edge, which the network can take for opaque lung.
    is_piece = (volume_ml >= MIN_PIECE_ML) & (aerated_ml >= MIN_AERATED_SHARE * volume_ml)
    return main | np.isin(labels, nearby[is_piece[nearby]])


def _no_lungs() -> ScanError:
    return ScanError(
        "No lungs were found in this scan. For a crop of a chest CT, turn the lung filter off "
        "(--no-lung-filter)."
    )


def _check_pose(upside_down: bool, back_to_front: bool, mirrored: bool) -> None:
    """A mirrored chest alone may be the patient's own, so it is only flagged."""
    faults = {"upside down": upside_down, "back to front": back_to_front}
    if not any(faults.values()):
        return
    reversed_axes = {"x": mirrored, "y": back_to_front, "z": upside_down}
    axes = " and ".join(axis for axis, is_reversed in reversed_axes.items() if is_reversed)
    raise ScanError(
        f"The header has the chest {' and '.join(name for name in faults if faults[name])}, so "
        f"sides and lobes would be wrong. Convert it again from DICOM, or reverse {axes} in its "
        "orientation (in Slicer, harden a transform that scales them by -1). --no-lung-filter "
        "searches it as it is, and names no side."
    )
