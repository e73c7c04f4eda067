"""Look for a nodule at its place in another scan, before calling it new or resolved."""

import itertools
from dataclasses import replace

import numpy as np
from scipy import ndimage

from LungCADLib.findings.nodule import Nodule, Origin
from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Grid, Point, Volume, as_point
from LungCADLib.imaging.outline import Outline
from LungCADLib.inference.detection.boxes import Candidate
from LungCADLib.inference.detection.candidates import candidates_around
from LungCADLib.inference.detection.pointing import outline_at
from LungCADLib.inference.models import Models

# Few places in a lung reach this score, so one that does, right at the mapped point, is no chance.
MIN_SCORE = 0.25
SEARCH_VOXELS = 4
MIN_RETAINED_CONTRAST = 0.7
MIN_RETAINED_IF_DOUBTFUL = 0.55


def find_counterpart(
    outline: Outline,
    own_hu: Volume,
    other_hu: Volume,
    at_lps_mm: Point,
    models: Models,
    *,
    doubtful: bool = False,
) -> Nodule | None:
    """The same lesion in the other scan; None if there is nothing there.

    The outliner draws something wherever it is pointed, a vessel included. So it runs only once
    the detector, or the density itself, shows that the lesion is there. A `doubtful` lesion counts
    as absent only on clearer evidence.
    """
    size_mm = np.ptp(outline.bounds_lps_mm, axis=0)
    place, retained = _align(outline, own_hu, other_hu, at_lps_mm)
    is_dense_enough = retained >= (MIN_RETAINED_IF_DOUBTFUL if doubtful else MIN_RETAINED_CONTRAST)
    seen = (
        []
        if doubtful and is_dense_enough
        else candidates_around(other_hu, place, models.detector.members)
    )
    near = [
        found
        for found in seen
        if found.score >= MIN_SCORE
        and np.linalg.norm(np.subtract(found.center_lps_mm, place))
        <= 1.5 + max(size_mm.min(), min(found.size_mm)) / 2
    ]
    if near:
        candidate = max(near, key=lambda found: found.score)
    elif is_dense_enough:
        candidate = Candidate(place, as_point(size_mm), 0.0)
    else:
        return None
    return replace(outline_at(candidate, other_hu, models), origin=Origin.COMPARISON)


def _align(
    outline: Outline, own_hu: Volume, other_hu: Volume, at_lps_mm: Point
) -> tuple[Point, float]:
    """Refine the mapped point, and measure what share of the lesion's contrast is found there.

    Only the surroundings steer the alignment: the lesion itself would lock onto the nearest vessel.
    """
    size_mm = float(np.ptp(outline.bounds_lps_mm, axis=0).max())
    steps = AXIAL_AXES * max(1.0, size_mm / 14)
    side, margin = 30, SEARCH_VOXELS
    grid = Grid.centered(outline.center_lps_mm, side, steps)
    lesion = outline.field().resampled(grid, outside=-1).values > 0
    lesion[(side // 2,) * 3] |= not lesion.any()
    around = ~ndimage.binary_dilation(lesion, iterations=2)
    own = _smooth(own_hu, grid)
    other = _smooth(other_hu, Grid.centered(at_lps_mm, side + 2 * margin, steps))
    windows = np.lib.stride_tricks.sliding_window_view(other, own.shape)
    template = np.where(around, own - own[around].mean(), 0)

    def likeness(shift: tuple[int, ...]) -> float:
        seen = windows[shift][around]
        distance = np.linalg.norm(np.subtract(shift, margin))
        correlation = (
            template[around] @ seen / (len(seen) * template[around].std() * seen.std() + 1e-6)
        )
        return float(
            correlation - 0.005 * distance
        )  # along a flat pleura, stay where the mapping says

    shift = (margin,) * 3
    for stride in (2, 1, 1):
        nearby = itertools.product(
            *(
                {min(max(one + step, 0), 2 * margin) for step in (-stride, 0, stride)}
                for one in shift
            )
        )
        shift = max(nearby, key=likeness)  # type: ignore[assignment]
    contrasts = [
        image[lesion].mean() - np.percentile(image[around], 25) for image in (own, windows[shift])
    ]
    return as_point(at_lps_mm + steps @ np.subtract(shift, margin)), contrasts[1] / max(
        contrasts[0], 50
    )


def _smooth(hu: Volume, grid: Grid) -> Array:
    return ndimage.gaussian_filter(hu.resampled(grid).values.clip(-1000, 100), (1.0, 0.6, 0.6))
