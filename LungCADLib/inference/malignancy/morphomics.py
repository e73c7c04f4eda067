"""Eleven features of a nodule's surface curvature.

The ensemble paper uses eleven "3D-morphomics" but only cites them, so these are our own: the share
of the surface in each of Koenderink's nine shape classes, the mean curvedness, and the bending
energy. The last two are scaled to be 1 on a sphere of any size.
"""

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.geometry import Volume

SHAPE_CLASSES = (
    "cup",
    "trough",
    "rut",
    "saddle_rut",
    "saddle",
    "saddle_ridge",
    "ridge",
    "dome",
    "cap",
)
CLASS_EDGES = np.array([-9, -7, -5, -3, -1, 1, 3, 5, 7, 9]) / 8
SMOOTHING_VOXELS = 1.3


def morphomic_features(mask: Volume) -> dict[str, float]:
    """From a mask on an isotropic grid."""
    smooth = ndimage.gaussian_filter(np.pad(mask.values.astype(float), 5), SMOOTHING_VOXELS)
    gradient = np.array(np.gradient(smooth))
    hessian = np.array([np.gradient(part) for part in gradient])
    near_surface = np.abs(smooth / smooth.max() - 0.5) < 0.2
    slope = (
        np.linalg.norm(gradient, axis=0)[near_surface] + 1e-9
    )  # also the voxel's share of the area
    normal = gradient[:, near_surface].T / slope[:, None]
    tangential = np.eye(3) - normal[:, :, None] * normal[:, None, :]
    shape = (
        -tangential
        @ np.moveaxis(hessian[:, :, near_surface], -1, 0)
        @ tangential
        / slope[:, None, None]
    )
    mean = np.trace(shape, axis1=1, axis2=2) / 2
    curvedness = np.sqrt((shape**2).sum(axis=(1, 2)) / 2)
    shape_index = 2 / np.pi * np.arctan2(mean, np.sqrt(np.maximum(curvedness**2 - mean**2, 0)))
    area = slope / slope.sum()
    radius = np.cbrt(3 * np.count_nonzero(mask.values) / (4 * np.pi))
    shares = np.histogram(shape_index, CLASS_EDGES, weights=area)[0]
    features = dict(zip(SHAPE_CLASSES, shares, strict=True))
    features |= {
        "curvedness": radius * area @ curvedness,
        "bending_energy": radius**2 * area @ mean**2,
    }
    return {f"morphomics_{name}": float(value) for name, value in features.items()}
