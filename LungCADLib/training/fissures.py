"""Smooth surfaces through the points that were labelled on a chest's fissures."""

import numpy as np
from scipy.interpolate import RBFInterpolator

from LungCADLib.imaging.geometry import Array, Grid, Point, Volume
from LungCADLib.training.chests import ChestLabels

# Rows: two LPS directions along the fissure's usual plane, and the one towards the lobe below it.
OBLIQUE_FRAME = np.array([[1, 0, 0], [0, 0.7071, 0.7071], [0, 0.7071, -0.7071]])
HORIZONTAL_FRAME = np.diag([1.0, 1.0, -1.0])
SMOOTHING = 100.0  # the points are a few millimetres out


def below_fissures_mm(labels: ChestLabels, grid: Grid, is_left: Array) -> list[Volume | None]:
    """How far each voxel lies below the oblique fissure, and below the horizontal one; None where
    that was not labelled.

    No fissure bounds the lingula. It is taken to begin at the horizontal fissure's mirror image.
    """
    points = grid.to_lps(np.argwhere(np.ones(grid.shape, bool)))
    oblique = horizontal = None
    if labels.right_oblique and labels.left_oblique:
        right, left = (
            _below_mm(on_fissure, OBLIQUE_FRAME, points).reshape(grid.shape)
            for on_fissure in (labels.right_oblique, labels.left_oblique)
        )
        oblique = Volume(np.where(is_left, left, right), grid)
    if labels.horizontal:
        points[:, 0] = labels.trachea[0] - np.abs(points[:, 0] - labels.trachea[0])
        below_mm = _below_mm(labels.horizontal, HORIZONTAL_FRAME, points)
        horizontal = Volume(below_mm.reshape(grid.shape), grid)
    return [oblique, horizontal]


def _below_mm(on_fissure: tuple[Point, ...], frame: Array, points_lps_mm: Array) -> Array:
    known, wanted = np.array(on_fissure) @ frame.T, points_lps_mm @ frame.T
    surface = RBFInterpolator(known[:, :2], known[:, 2], smoothing=SMOOTHING)
    # A spline's slope runs wild beyond its points, so there the surface carries on level.
    within = np.clip(wanted[:, :2], known[:, :2].min(axis=0) - 15, known[:, :2].max(axis=0) + 15)
    return (wanted[:, 2] - surface(within)).astype(np.float32)
