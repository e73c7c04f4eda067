"""Find and outline large lesions, with a network that sees the chest around them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import expit

from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import (
    AXIAL_AXES,
    Array,
    Grid,
    Point,
    Region,
    Volume,
    as_point,
    bounding_region,
    region_at,
)
from LungCADLib.imaging.masks import filled_in_slices, largest_part
from LungCADLib.inference.detection.boxes import Candidate
from LungCADLib.inference.detection.candidates import search_volume
from LungCADLib.inference.networks.runtime import Predictor
from LungCADLib.inference.networks.unet import SIDE_MULTIPLE, padded_to_multiple

SPACING_MM = 2
MIN_VOLUME_MM3 = 500.0  # a sphere of 10 mm
FIRST_LOOK_LOGITS = 1.1  # how far under the surface a place is still looked at again
SCORE_SLOPE = 1.2
SOLID_MASS_HU = -300
HAZE_BELOW_HU = -500
GAS_BELOW_HU = -920
CONTEXT_MM = 24
MAX_MASSES = 30
NEAR_MM, AROUND_MM = 80, 160  # what is searched around a point: at first, and at most
# The network has learnt the chest upright, so it is only ever mirrored or turned head to foot.
FLIPS = ((), (2,), (0,), (0, 2))


@dataclass(frozen=True)
class MassLimits:
    """How to read one network's logits: its card's settings. The defaults suit a card without any.

    Attributes:
        surface_logit: Where a solid lesion ends, if the lung does not bound it sooner.
        hazy_surface_logit: Where any other ends.
        even_logit: The median within a small lesion that is as likely real as not.
        large_even_logit: The same for a large, solid one. Vessels and scars are small, and the network is
            seldom sure of a tumour in the hilum.
        hazy_even_logit: The same for ground glass, which dependent and obstructed lung resemble.
        small_ml, large_ml: Between these volumes the one limit gives way to the other.
    """

    surface_logit: float = -0.4
    hazy_surface_logit: float = -0.4
    even_logit: float = 0.95
    large_even_logit: float = 0.95
    hazy_even_logit: float = 1.7
    small_ml: float = 3.0
    large_ml: float = 10.0

    def score(self, median_logit: float, volume_ml: float, density_hu: float) -> float:
        """On the scale of the detector's."""
        largeness = np.interp(volume_ml, (self.small_ml, self.large_ml), (0, 1))
        largeness *= density_hu > SOLID_MASS_HU
        dense = self.even_logit + largeness * (self.large_even_logit - self.even_logit)
        even_logit = dense if density_hu > HAZE_BELOW_HU else self.hazy_even_logit
        return float(expit(SCORE_SLOPE * (median_logit - even_logit)))


@dataclass(frozen=True)
class Mass:
    """A lesion of 10 mm or more. Its `field` is positive inside it."""

    field: Volume
    candidate: Candidate


def without_padding(hu: Volume) -> Volume:
    """Less its outer planes of one value, beside which a piece of chest wall looks like a mass."""
    region = []
    for axis, side in enumerate(hu.grid.shape):
        others = tuple(other for other in range(3) if other != axis)
        varied = np.flatnonzero(np.ptp(hu.values, axis=others) > 1)
        first, last = varied[[0, -1]] if len(varied) >= 2 * SPACING_MM else (0, side - 1)
        region.append(slice(int(first), int(last) + 1))
    return hu.cropped(tuple(region))


def mass_logits(
    searched: Volume, networks: Sequence[Predictor], flips: Sequence[tuple[int, ...]] = ((),)
) -> Volume:
    """For each voxel at `SPACING_MM` of a volume at 1 mm, the log-odds that it is tumour."""
    hu = searched.block_averaged(SPACING_MM)
    padded = padded_to_multiple(hu.values, SIDE_MULTIPLE)
    views = [
        np.flip(network(np.flip(padded, flip)[None])[0], flip)
        for network in networks
        for flip in flips
    ]
    return Volume(np.mean(views, axis=0)[region_at((0, 0, 0), hu.grid.shape)], hu.grid)


def find_masses(
    logits: Volume,
    searched: Volume,
    lungs: Lungs | None,
    networks: Sequence[Predictor],
    limits: MassLimits,
) -> list[Mass]:
    """Those that touch the lungs, strongest first, from the `mass_logits` of `searched`."""
    boxes = (
        one
        for one in _likely_boxes(logits, limits)
        if not lungs or lungs.touches(*one.bounds_lps_mm())
    )
    masses = filter(None, (_mass_in(box, searched, networks, limits) for box in boxes))
    return sorted(masses, key=lambda mass: -mass.candidate.score)


def mass_at(
    hu: Volume, point_lps_mm: Point, networks: Sequence[Predictor], limits: MassLimits
) -> Mass | None:
    """The mass that holds a point, if one does."""

    def around(volume: Volume, side_mm: int) -> Volume:
        cube = Grid.centered(point_lps_mm, side_mm, AXIAL_AXES)
        return volume.cropped(volume.grid.region_around(cube))

    def boxes_in(window: Volume) -> list[Grid]:
        likely = _likely_boxes(mass_logits(window, networks), limits)
        return [box for box in likely if box.contains(point_lps_mm)]

    searched = without_padding(search_volume(around(hu, AROUND_MM), None))
    near = around(searched, NEAR_MM)
    boxes = boxes_in(near)
    if not all(near.grid.contains(box.padded(1).corners_lps_mm()).all() for box in boxes):
        boxes = boxes_in(searched)  # it may reach further
    for box in boxes:
        if mass := _mass_in(box, searched, networks, limits):
            field = mass.field
            if (
                field.grid.contains(point_lps_mm)
                and field.values[field.grid.nearest_index(point_lps_mm)] > 0
            ):
                return mass
    return None


def _likely_boxes(logits: Volume, limits: MassLimits) -> list[Grid]:
    """Around each place that may hold a mass, the largest first."""
    labels, _ = ndimage.label(logits.values > limits.surface_logit - FIRST_LOOK_LOGITS)
    voxels = np.bincount(labels.ravel())[1:]
    regions = ndimage.find_objects(labels)
    return [
        logits.grid.cropped(regions[index])
        for index in np.argsort(-voxels)[:MAX_MASSES]
        if voxels[index] * logits.grid.voxel_volume_mm3 >= MIN_VOLUME_MM3
    ]


def _mass_in(
    box: Grid, searched: Volume, networks: Sequence[Predictor], limits: MassLimits
) -> Mass | None:
    """Look again, in several mirror images, and take the lesion that fills most of the box."""
    around = searched.cropped(searched.grid.region_around(box.padded(CONTEXT_MM // SPACING_MM)))
    logits, hu = mass_logits(around, networks, FLIPS), around.block_averaged(SPACING_MM).values
    grid, region = logits.grid, logits.grid.region_around(box)
    field = logits.values - limits.surface_logit
    if (inside := _filling(field, region)) is None:
        return None
    surer = logits.values >= min(limits.hazy_surface_logit, np.median(logits.values[inside]))
    density_hu = np.median(hu[inside & surer])
    if density_hu <= SOLID_MASS_HU:
        field = logits.values - limits.hazy_surface_logit
        if (inside := _filling(field, region)) is None:
            return None
    volume_ml = np.count_nonzero(inside) * grid.voxel_volume_mm3 / 1000
    score = limits.score(np.median(logits.values[inside]), volume_ml, density_hu)
    whole = filled_in_slices(inside)
    if density_hu > SOLID_MASS_HU:  # the haze and the strands around it are no part of its size
        gas = ndimage.binary_erosion(whole, iterations=2) & (hu < GAS_BELOW_HU)
        cavities = ndimage.binary_dilation(gas, iterations=2)
        field = np.where(cavities, field, np.minimum(field, (hu - HAZE_BELOW_HU) / 100))
        whole = filled_in_slices(whole & (field > 0))
        whole &= ndimage.binary_dilation(largest_part(ndimage.binary_opening(whole)))
    if np.count_nonzero(whole) * grid.voxel_volume_mm3 < MIN_VOLUME_MM3:
        return None
    bounds = grid.cropped(bounding_region(whole))
    size_mm = np.array(bounds.shape[::-1]) * SPACING_MM
    # Clipped, so that a sure voxel does not push the interpolated surface into its neighbour.
    field = np.where(whole == (field > 0), np.clip(field, -4, 4), np.where(whole, 1, -1))
    return Mass(
        Volume(field.astype(np.float32), grid).cropped(bounding_region(whole, margin=1)),
        Candidate(as_point(bounds.center_lps_mm), as_point(size_mm), score),
    )


def _filling(field: Array, region: Region) -> Array | None:
    """The positive part of `field` that fills most of a region."""
    labels, _ = ndimage.label(field > 0)
    within = labels[region]
    return labels == np.bincount(within[within > 0]).argmax() if within.any() else None
