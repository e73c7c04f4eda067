"""Whole chests with every voxel labelled, grown from the coordinates in `chest_labels.json`.

Those coordinates are model-labelled, from pictures. No radiologist has checked them.
"""

import json
from dataclasses import dataclass
from enum import IntFlag
from functools import cache, cached_property
from pathlib import Path

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.geometry import Array, Grid, Point, Volume, region_at
from LungCADLib.storage.codec import decode
from LungCADLib.training import region_growing as growing

SPACING_MM = 2
AORTA_RADIUS_MM, AORTA_CORE_MM = 13.0, 8.0
HILUM_MM = 20.0  # lung this near the airways
UNSURE_RIM_MM = 3.0
FIRM_RADIUS_MM = 6.5  # of the narrowest vessel that a tumour does not engulf
GRAIN_VOXELS = 13

Ellipsoid = tuple[float, float, float, float, float, float]  # the centre, then the radii


class Tissue(IntFlag):
    """The bits of `Chest.tissues`."""

    LUNG = 1
    AIRWAY = 2
    FIRM = 4  # the heart, the great vessels, muscle and bone
    TUMOUR = 8
    DOUBTFUL = 16


@dataclass(frozen=True)
class ChestLabels:
    """What was seen in one series, in LPS millimetres.

    Attributes:
        aorta: Two points on the descending aorta's axis.
        tumours: Each bounds a tumour, which is grown within it.
        doubtful: Small nodules, and tissue that may be abnormal. It carries no loss.
        normal: What a detector has taken for a lesion, but is a vessel, bone, scar or the like.
        not_lung: Bowel gas that the lungs would flood into.
        oesophagus: Points on its axis, from the top down.
        right_oblique, left_oblique, horizontal: Points on the fissures, where they can be seen.
    """

    series_uid: str
    trachea: Point
    aorta: tuple[Point, Point]
    tumours: tuple[Ellipsoid, ...] = ()
    doubtful: tuple[Ellipsoid, ...] = ()
    normal: tuple[Ellipsoid, ...] = ()
    opaque_lung: tuple[Ellipsoid, ...] = ()
    not_lung: tuple[Ellipsoid, ...] = ()
    oesophagus: tuple[Point, ...] = ()
    right_oblique: tuple[Point, ...] = ()
    left_oblique: tuple[Point, ...] = ()
    horizontal: tuple[Point, ...] = ()


@cache
def chest_labels() -> dict[str, ChestLabels]:
    """By series UID. Scans that are held out for measuring have none."""
    named = json.loads(Path(__file__).with_name("chest_labels.json").read_bytes())
    return {one["series_uid"]: decode(ChestLabels, one) for one in named.values()}


@dataclass(frozen=True, eq=False)
class Chest:
    """A scan at `SPACING_MM`, and masks on its grid. The lungs hold their tumours."""

    hu: Volume
    labels: ChestLabels
    right: Array
    left: Array
    airways: Array
    aorta: Array
    tumours: Array
    doubtful: Array

    @classmethod
    def of(cls, scan_hu: Volume, labels: ChestLabels) -> "Chest":
        fine = scan_hu.resampled(Grid.covering(*scan_hu.grid.bounds_lps_mm(), SPACING_MM / 2))
        hu = fine.block_averaged(2)
        grid = hu.grid
        right, left, airways = growing.grown_lungs(hu, labels.trachea)
        tumours = np.zeros(grid.shape, bool)
        for bounds in labels.tumours:
            tumours |= growing.grown_lesion(hu, _within(grid, (bounds,)))
        opaque = (tumours | _within(grid, labels.opaque_lung)) & ~airways
        on_right = np.arange(grid.shape[2]) < grid.to_kji(labels.trachea)[2]
        right, left = (
            (lung | opaque & side) & ~_within(grid, labels.not_lung)
            for lung, side in ((right, on_right), (left, ~on_right))
        )
        axis = np.zeros(grid.shape, bool)
        axis[*np.rint(grid.to_kji(np.linspace(*labels.aorta, 100))).astype(int).T] = True
        aorta = growing.distance_mm(axis, grid) <= AORTA_CORE_MM
        rim = growing.distance_mm(tumours, grid) <= UNSURE_RIM_MM if labels.tumours else tumours
        doubtful = (_within(grid, labels.doubtful) | rim & (hu.values > -600)) & ~tumours & ~opaque
        doubtful |= _within(grid, labels.opaque_lung) & ~tumours
        return cls(hu, labels, right, left, airways, aorta, tumours, doubtful)

    def volume(self, values: Array) -> Volume:
        return Volume(values, self.hu.grid)

    @cached_property
    def lungs(self) -> Array:
        return self.right | self.left

    @cached_property
    def blood_hu(self) -> float:
        return float(np.median(self.hu.values[self.aorta])) if self.aorta.any() else 40.0

    @cached_property
    def tissues(self) -> Array:
        """Each voxel's `Tissue` bits."""
        grid = self.hu.grid
        solid = (ndimage.uniform_filter(self.hu.values, 2) > self.blood_hu / 3 - 20) & ~self.lungs
        cores = growing.distance_mm(~solid, grid) > FIRM_RADIUS_MM
        masks = {
            Tissue.LUNG: self.lungs,
            Tissue.AIRWAY: ndimage.binary_dilation(self.airways),
            Tissue.FIRM: growing.distance_mm(cores, grid) <= FIRM_RADIUS_MM + 1,
            Tissue.TUMOUR: self.tumours,
            Tissue.DOUBTFUL: self.doubtful,
        }
        return np.array([mask * np.uint8(bit) for bit, mask in masks.items()]).sum(0, np.uint8)

    @cached_property
    def grain_hu(self) -> Array:
        """The texture of this scan's plainest cube of liver or heart, mirrored to fill the grid."""
        hu = self.hu.values
        mean, square = (ndimage.uniform_filter(one, GRAIN_VOXELS) for one in (hu, hu**2))
        firm = ndimage.minimum_filter(self.tissues & Tissue.FIRM, GRAIN_VOXELS, mode="constant")
        variance = np.where(mean > 20, square - mean**2, np.inf) + 1e4 * (firm == 0)
        center = np.array(np.unravel_index(variance.argmin(), hu.shape))
        cube = hu[region_at((center - GRAIN_VOXELS // 2).clip(0), (GRAIN_VOXELS,) * 3)]
        grain = np.clip(cube - ndimage.gaussian_filter(cube, 3), -50, 50).astype(np.int8)
        return np.pad(grain, [(0, more) for more in np.subtract(hu.shape, cube.shape)], "symmetric")

    @cached_property
    def beyond_lungs_mm(self) -> Volume:
        """How far a tumour would have to invade to get here. The airways and aorta stop it."""
        distance_mm = growing.distance_mm(self.lungs, self.hu.grid).clip(0, 255)
        is_barrier = self.airways | ndimage.binary_dilation(self.aorta, iterations=3) & ~self.lungs
        return self.volume(np.where(is_barrier, 255, distance_mm).astype(np.uint8))

    @cached_property
    def places_lps_mm(self) -> dict[str, Array]:
        """Points anywhere in the lungs, on their surface and at the hila; in the fat around the
        trachea and the bronchi; and in the organs beside and beneath the lungs."""
        grid = self.hu.grid
        to_airways_mm = growing.distance_mm(self.airways, grid) if self.airways.any() else np.inf
        heights = np.arange(grid.shape[0])[:, None, None]
        is_low = heights < grid.to_kji(self.labels.trachea)[0] - 10 / SPACING_MM
        is_in_chest = heights < grid.to_kji(self.labels.trachea)[0] + 6 / SPACING_MM
        is_beside = ~self.lungs & (self.beyond_lungs_mm.values < 25)
        is_soft = (np.abs(self.hu.values + 30) < 120) & (self.tissues & Tissue.FIRM == 0)
        is_abdomen = (self.beyond_lungs_mm.values < 70) & ~self.lungs & _beneath(self.lungs)
        surface = self.lungs & ~ndimage.binary_erosion(self.lungs, iterations=4)
        masks = {
            "lung": self.lungs,
            "surface": surface,
            "medial": surface & (to_airways_mm < 2 * HILUM_MM),
            "hilum": self.lungs & is_low & (to_airways_mm < HILUM_MM),
            "mediastinum": is_beside & is_in_chest & is_soft & (to_airways_mm < 0.7 * HILUM_MM),
            "organs": is_beside & (self.tissues & Tissue.FIRM > 0) & (to_airways_mm < 100),
            "abdomen": is_abdomen & (self.tissues & Tissue.FIRM > 0),
        }
        return {
            name: grid.to_lps(np.argwhere(mask)[::7]) for name, mask in masks.items() if mask.any()
        }

    def random_point(self, place: str, rng: np.random.Generator) -> Array:
        return rng.choice(self.places_lps_mm.get(place, self.places_lps_mm["lung"]))


def _beneath(mask: Array) -> Array:
    return np.logical_or.accumulate(mask[::-1], axis=0)[::-1]


def _within(grid: Grid, ellipsoids: tuple[Ellipsoid, ...]) -> Array:
    inside = np.zeros(grid.shape, bool)
    for one in ellipsoids:
        inside |= growing.ellipsoid(grid, one[:3], one[3:])
    return inside
