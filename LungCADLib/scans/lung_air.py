"""How much air a stack's lungs hold: roughly, from a few slices, and without a model."""

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.geometry import Array
from LungCADLib.imaging.masks import largest_part
from LungCADLib.scans.dicom_pixels import read_hu
from LungCADLib.scans.stacks import Stack

SLICE_STEP_MM = 12.0
PIXEL_MM = 3.0
TISSUE_FROM_HU = -300
AIR_BELOW_HU = -400
MIN_SHARE = 0.2  # of the largest body of air: less is gas in the bowel or the sinuses


def lung_air_ml(stack: Stack) -> float:
    count = int(np.clip(stack.length_mm / SLICE_STEP_MM, 2, len(stack.frames)))
    frames = [stack.frames[int((k + 0.5) * len(stack.frames) / count)] for k in range(count)]
    step = max(1, round(PIXEL_MM / frames[0].pixel_spacing_mm.mean()))
    hu = ndimage.uniform_filter(read_hu(frames), (1, step, step))[:, ::step, ::step]
    if abs(frames[0].row_direction[1]) > 0.7:
        hu = hu.swapaxes(1, 2)
    labels, _ = ndimage.label(_within_body(hu) & (hu < AIR_BELOW_HU))
    pixels = np.bincount(labels.ravel(), weights=-hu.ravel() / 1000)[1:]
    pixel_mm3 = frames[0].pixel_spacing_mm.prod() * step**2 * stack.length_mm / count
    return float(pixels[pixels >= MIN_SHARE * pixels.max(initial=0)].sum() * pixel_mm3 / 1000)


def _within_body(hu: Array) -> Array:
    """What has the body both in front of it and behind, which holds in a tight field of view too."""
    tissue = ndimage.binary_opening(hu > TISSUE_FROM_HU, np.ones((1, 3, 3)))  # less table and wraps
    tissue = np.array([largest_part(plane) for plane in tissue])
    before, behind = (np.logical_or.accumulate(tissue[:, ::way], 1)[:, ::way] for way in (1, -1))
    return before & behind
