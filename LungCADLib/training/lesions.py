"""Lesions that the data lack: real nodules moved into other lungs or grown into masses, and
ellipsoids whose true size is known exactly."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import Array, Grid, Volume
from LungCADLib.inference.detection.candidates import search_volume
from LungCADLib.inference.detection.lungs import segment_lungs
from LungCADLib.training.augment import log_uniform, random_axes
from LungCADLib.training.data import Cube, LabelledScan

AERATED_BELOW_HU = -350
COARSE_FACTOR = 3  # the detector also sees scans shrunk by this, where a mass is like a nodule
MASS_RANGE_MM = (18.0, 100.0)
MIN_MASS_DONOR_MM = 11.0


@dataclass(frozen=True, eq=False)
class Background:
    """A training scan as the detector sees it.

    Attributes:
        room: Where a lesion can be told from the chest wall: air and the vessels in it.
        marks: Rows (x, y, z, diameter) of every marked finding; none of them is a negative.
        is_complete: Radiologists marked every nodule, however small.
    """

    fine: Volume
    coarse: Volume
    lungs: Lungs
    room: Volume
    lung_points_lps_mm: Array
    marks: Array
    is_complete: bool

    @classmethod
    def of(cls, labelled: LabelledScan) -> "Background":
        lungs = segment_lungs(labelled.scan.hu)
        fine = search_volume(labelled.scan.hu, lungs)
        grid = lungs.labels.grid
        air = Volume(
            (lungs.labels.values > 0) & (fine.resampled(grid).values < AERATED_BELOW_HU), grid
        )
        return cls(
            Volume(fine.values.astype(np.int16), fine.grid),
            fine.block_averaged(COARSE_FACTOR),
            lungs,
            Volume(ndimage.binary_closing(air.values, iterations=2), air.grid),
            air.grid.to_lps(np.argwhere(air.values)),
            np.vstack([labelled.nodules, labelled.excluded]),
            labelled.is_complete,
        )

    def random_lung_point(self, rng: np.random.Generator) -> Array:
        index = rng.integers(len(self.lung_points_lps_mm))
        return self.lung_points_lps_mm[index] + rng.uniform(-1.5, 1.5, 3)


def mass_donors(cubes: list[Cube]) -> list[Cube]:
    return [
        cube
        for cube in cubes
        if cube.diameter_mm >= MIN_MASS_DONOR_MM
        and not cube.ratings["texture"] < 3
        and not cube.flagged
    ]


def transplant(
    donor: Cube,
    magnification: float,
    patch: Volume,
    room: Volume,
    center_lps_mm: Array,
    rng: np.random.Generator,
) -> tuple[Array, Array] | None:
    """Blend a cube's nodule into `patch`, giving HU and mask; None if the wall hides most of it."""
    steps = random_axes(rng) * patch.grid.spacing_mm.mean() / magnification
    origin = donor.center_lps_mm - steps @ patch.grid.to_kji(center_lps_mm)
    view = Grid(patch.grid.shape, steps, origin)
    mask = Volume(donor.consensus, donor.hu.grid).resampled(view, outside=0).values
    visible = mask * ((room.resampled(patch.grid).values >= 0.5) | (patch.values < -400))
    if visible.sum() < 0.55 * mask.sum() or visible.max() < 0.5:
        return None
    opacity = np.clip(4 * ndimage.gaussian_filter(mask, 1.0), 0, 1)
    denser_by = np.maximum(donor.hu.resampled(view).values - patch.values, 0)
    return patch.values + opacity * denser_by, visible


def add_ellipsoid(
    patch: Volume, center_lps_mm: Array, diameter_mm: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Draw an ellipsoid with a scanner's blur, giving HU and the mask before blurring."""
    grid = patch.grid
    spacing_mm = grid.spacing_mm.mean()
    offsets = np.moveaxis(np.indices(grid.shape), 0, -1) - grid.to_kji(center_lps_mm)
    stretch = np.exp(rng.normal(0, rng.choice([0.01, 0.15]), 3))
    radius = np.linalg.norm(offsets @ random_axes(rng) * stretch, axis=-1)
    mask = np.clip(diameter_mm / 2 / spacing_mm - radius + 0.5, 0, 1).astype(np.float32)
    blur_mm = log_uniform(rng, 0.35, 1.3) * np.array([log_uniform(rng, 0.9, 1.7), 1, 1])
    opacity = ndimage.gaussian_filter(mask, blur_mm / spacing_mm)
    density_hu = rng.uniform(-120, 200) if rng.random() < 0.85 else rng.uniform(-600, -120)
    return patch.values + opacity * np.maximum(density_hu - patch.values, 0), mask
