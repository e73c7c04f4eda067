"""Subtract the whole lungs, for new nodules that one scan by itself cannot tell from a vessel."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from LungCADLib.findings.comparing import MIN_WEAK_MM
from LungCADLib.findings.nodule import Nodule, Origin
from LungCADLib.imaging.alignment import Alignment, Carry
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Grid, Point, Volume, as_point
from LungCADLib.imaging.measurement import measure
from LungCADLib.imaging.outline import Outline
from LungCADLib.imaging.patch_pairs import TISSUE_HU, patch_pair
from LungCADLib.inference.counterparts import has_plainly_gained
from LungCADLib.inference.detection.candidates import candidate_at
from LungCADLib.inference.detection.outlines import outline_candidate
from LungCADLib.inference.models import Models
from LungCADLib.inference.side_by_side import side_by_side
from LungCADLib.scans.image_files import to_image

SPACING_MM = 1.5
SMOOTHING_MM = 1.2
LEAST_GAIN_HU = 90
PEAK_VOXELS = 7
KNOWN_MARGIN_MM = 3.0
MAX_PLACES = 10
FIRST_GUESS_MM = 9
EMPTY_LUNG_HU = -870
MIN_SCORE = 0.8  # the subtraction is the only evidence, so it must look plainly like a nodule
NEARBY_STEPS = 6
LOST_FROM = 0.1  # of soft tissue's density. Less is noise.
MAX_LOST_SHARE = 0.1


def new_lesions(
    hu: Volume,
    prior_hu: Volume,
    lungs: Lungs,
    alignment: Alignment,
    known: Sequence[Outline],
    models: Models,
) -> tuple[Nodule, ...]:
    """Outlined without the vessel that they lie on, and not yet scored."""
    found = side_by_side(
        lambda place: _new_lesion_at(place, hu, prior_hu, alignment.to_prior, models),
        _denser_places(hu, prior_hu, lungs, alignment, known),
    )
    return tuple(filter(None, found))


def _denser_places(
    hu: Volume, prior_hu: Volume, lungs: Lungs, alignment: Alignment, known: Sequence[Outline]
) -> list[Point]:
    """Where the lungs have gained most, away from the `known` findings.

    The pleura and the diaphragm slide, so the lungs' outer layer is left to the detector.
    """
    grid = Grid.covering(*lungs.bounds_lps_mm(), SPACING_MM)
    slices_mm = np.array([one.grid.spacing_mm[0] for one in (hu, prior_hu)])
    now, then = (
        _smoothed(values, thinner_by_mm2)
        for values, thinner_by_mm2 in zip(
            (hu.resampled(grid).values, _warped(prior_hu, alignment, grid)),
            slices_mm.max() ** 2 - slices_mm**2,
            strict=True,
        )
    )
    # Against the densest neighbour, so that a vessel that is one voxel off gains nothing.
    gain_hu = now - ndimage.maximum_filter(then, footprint=ndimage.generate_binary_structure(3, 1))
    inner = Volume(ndimage.binary_erosion(lungs.mask.values), lungs.mask.grid)
    is_searched = inner.resampled(grid).values > 0.5
    gain_hu -= np.median(gain_hu[is_searched])  # a shallower breath makes all of it denser
    is_peak = gain_hu == ndimage.maximum_filter(gain_hu, PEAK_VOXELS)
    peaks = np.argwhere(is_peak & is_searched & (gain_hu >= LEAST_GAIN_HU))
    places = grid.to_lps(peaks[np.argsort(-gain_hu[*peaks.T])])
    apart = (one for one in places if not any(_is_near(outline, one) for outline in known))
    return [as_point(place) for place in itertools.islice(apart, MAX_PLACES)]


def _is_near(outline: Outline, place_lps_mm: Array) -> bool:
    """To the lesion itself: the box around a mass holds much lung."""
    low, high = outline.bounds_lps_mm
    if math.dist(place_lps_mm, place_lps_mm.clip(low, high)) > KNOWN_MARGIN_MM:
        return False
    voxels_lps_mm = outline.grid.to_lps(np.argwhere(outline.values))
    return bool(np.linalg.norm(voxels_lps_mm - place_lps_mm, axis=1).min() <= KNOWN_MARGIN_MM)


def _warped(prior_hu: Volume, alignment: Alignment, grid: Grid) -> Array:
    """The prior on a grid of the current scan. Nothing can gain where it shows nothing."""
    nodes = alignment.grid.padded(1)
    points = nodes.to_lps(np.moveaxis(np.indices(nodes.shape), 0, -1))
    field = to_image(Volume(alignment.to_prior(points) - points, nodes))
    warped = sitk.Resample(
        to_image(prior_hu),
        to_image(Volume(np.zeros(grid.shape, np.uint8), grid)),
        sitk.DisplacementFieldTransform(field),
        sitk.sitkLinear,
        TISSUE_HU,
        sitk.sitkFloat32,
    )
    return sitk.GetArrayFromImage(warped)


def _smoothed(hu: Array, thinner_by_mm2: float) -> Array:
    """With contrast and bone cut to tissue, and as blurred as the scan with the thicker slices."""
    sigmas_mm = np.sqrt(SMOOTHING_MM**2 + np.array([thinner_by_mm2 / 4, 0, 0]))
    return ndimage.gaussian_filter(np.minimum(hu, TISSUE_HU), sigmas_mm / SPACING_MM, truncate=2.5)


def _new_lesion_at(
    place: Point, hu: Volume, prior_hu: Volume, carry: Carry, models: Models
) -> Nodule | None:
    """The detector and the outliner are shown the gain by itself, as if it lay in empty lung."""
    pair = patch_pair(_ball_at(place, hu.grid), hu, prior_hu, carry)
    gain = (pair.own.tissue - pair.other.tissue) * pair.seen
    alone = Volume(EMPTY_LUNG_HU + gain.clip(0) * (TISSUE_HU - EMPTY_LUNG_HU), pair.own.grid)
    candidate = candidate_at(alone, place, models.detector.members[:1])
    if candidate.score < MIN_SCORE:
        return None
    crop = hu.grid.cropped(hu.grid.region_around(alone.grid))
    drawn = outline_candidate(candidate, alone.resampled(crop), models.outliner.members)
    outline = drawn.whole.outline
    if drawn.outline_uncertain or _has_only_moved(gain, pair.own.occupancy(outline)):
        return None
    if drawn.whole.mean_diameter_mm < MIN_WEAK_MM or not has_plainly_gained(
        outline, hu, prior_hu, carry
    ):
        return None
    return Nodule(measure(outline, hu), candidate.score, origin=Origin.COMPARISON)


def _has_only_moved(gain: Array, inside: Array) -> bool:
    """A vessel that the heart or the breath has shifted is missing from a place nearby."""
    nearby = ndimage.binary_dilation(inside > 0, iterations=NEARBY_STEPS)
    lost = (-gain[nearby] - LOST_FROM).clip(0).sum()
    return bool(lost > MAX_LOST_SHARE * (gain * inside).sum())


def _ball_at(center: Point, scan_grid: Grid) -> Outline:
    grid = Grid.centered(center, FIRST_GUESS_MM + 2, AXIAL_AXES)
    away_mm = np.linalg.norm(np.indices(grid.shape) - (FIRST_GUESS_MM + 1) / 2, axis=0)
    ball = Outline.from_field(Volume(FIRST_GUESS_MM / 2 - away_mm, grid), scan_grid)
    assert ball is not None
    return ball
