"""Operations on binary masks."""

import numpy as np
from scipy import ndimage

from LungCADLib.scans.geometry import Array


def largest_part(mask: Array) -> Array:
    labels, count = ndimage.label(mask)
    return labels == np.bincount(labels[mask]).argmax() if count else mask


def filled_in_slices(mask: Array) -> Array:
    """With the holes of each axial slice filled, even those that open above or below."""
    return np.array([ndimage.binary_fill_holes(plane) for plane in mask])
