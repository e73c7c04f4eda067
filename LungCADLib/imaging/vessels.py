"""How much of what an outline holds is not the lesion, but a vessel that runs through it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.geometry import Array, half_sphere

DIRECTIONS = 200
BEYOND_STEPS = (0, 2, 4)  # how far outside the outline a line is followed
SAMPLED_VOXELS = 200
SMOOTHING_STEPS = 2.0
GROUND_GLASS_UNDER = 0.25  # what runs through so faint a lesion is more of the same
HAZE = 0.08  # some line through any place in a lung finds this much tissue


@dataclass(frozen=True)
class Vessel:
    """Attributes:
    share: Of the tissue that both scans have within the outline.
    gain: How much more of it the own scan shows outside the outline, as a share of it.
    """

    share: float
    gain: float


def vessel_through(own: Array, other: Array, occupancy: Array) -> Vessel:
    """What lies on straight lines of tissue that go on beyond both sides of a blurred outline.
    A wall that the outline takes in counts likewise."""
    common = np.minimum(own, other)
    if common[occupancy >= occupancy.max() / 2].mean() < GROUND_GLASS_UNDER:
        return Vessel(0.0, 0.0)
    voxels = np.argwhere(occupancy > 0.05 * occupancy.max())
    voxels = voxels[:: max(1, len(voxels) // SAMPLED_VOXELS)]
    exits = _exits(voxels, np.argwhere(occupancy >= 0.2 * occupancy.max()))
    held = np.minimum(common, occupancy)[tuple(voxels.T)].clip(0)
    least = _sampled(common, exits).min(axis=0)
    through = ((least.max(axis=1) - HAZE) / (1 - HAZE)).clip(0, held)
    if not through.any():
        return Vessel(0.0, 0.0)
    # Only the farthest exits are clear of the lesion's own blur. A vessel widens at its edge,
    # which smoothing brings onto the line.
    clear = exits[-2:, np.arange(len(voxels)), least.argmax(axis=1)]
    gained, present = (
        (_sampled(ndimage.gaussian_filter(one, SMOOTHING_STEPS), clear) * through).sum()
        for one in (own - other, common.clip(0))
    )
    return Vessel(float(through.sum() / held.sum()), float(gained / present))


def _sampled(values: Array, points: Array) -> Array:
    return ndimage.map_coordinates(values, np.moveaxis(points, -1, 0), order=1)


def _exits(voxels: Array, lesion: Array) -> Array:
    """Where lines through the voxels leave ellipsoids about the lesion: (exit, voxel, line, kji)."""
    center = lesion.mean(axis=0)
    offsets = lesion - center
    variances, axes = np.linalg.eigh(offsets.T @ offsets / len(offsets) + np.eye(3) / 12)
    directions, exits = half_sphere(DIRECTIONS), []
    for beyond in BEYOND_STEPS:
        to_unit_ball = axes / (np.sqrt(5 * variances) + beyond)
        starts, steps = (voxels - center) @ to_unit_ball, directions @ to_unit_ball
        squares = (steps**2).sum(axis=1)
        nearest = -starts @ steps.T / squares
        half_chords = np.sqrt(
            (nearest**2 + (1 - (starts**2).sum(axis=1))[:, None] / squares).clip(0)
        )
        for along in (nearest - half_chords, nearest + half_chords):
            exits.append(voxels[:, None] + along[..., None] * directions)
    return np.array(exits)
