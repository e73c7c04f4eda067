"""Operations on binary masks."""

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.geometry import Array


def largest_part(
    mask: Array, neighbours: Array | None = None, weights: Array | None = None
) -> Array:
    """Voxels join by their faces unless `neighbours` says how, and count alike without `weights`."""
    labels, count = ndimage.label(mask, neighbours)
    sizes = np.bincount(labels[mask], None if weights is None else weights[mask])
    return labels == sizes.argmax() if count else mask


def filled_in_slices(mask: Array) -> Array:
    """With the holes of each axial slice filled, even those that open above or below."""
    return np.array([ndimage.binary_fill_holes(plane) for plane in mask])
