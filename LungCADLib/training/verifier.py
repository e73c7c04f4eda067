"""Train the verifier on nodules and masses against the trained detector's false findings."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from LungCADLib.imaging.geometry import Array, Grid, Volume
from LungCADLib.inference.detection.boxes import Candidate
from LungCADLib.inference.detection.candidates import ALL_FLIPS, Flip
from LungCADLib.inference.networks.runtime import Predictor, best_device, mixed_precision
from LungCADLib.inference.recipe import Recipe
from LungCADLib.training.augment import in_another_phase, in_thick_slices, reacquire
from LungCADLib.training.data import Cube
from LungCADLib.training.lesions import Background, mass_donors
from LungCADLib.training.loop import OnStep, as_batch, fit
from LungCADLib.training.mining import false_in_cube, false_in_scan
from LungCADLib.training.outliner import imprecise_patch, sometimes_reacquired, transplanted_patch
from LungCADLib.training.tumours import Tumour
from LungCADLib.training.warping import Warp, bend

# The detector has learnt its own scans, but errs anew on other sizes of chest and thicker slices.
# Each is a voxel's size in the scan, and a slice's thickness in voxels.
SCAN_VIEWS = ((1.0, 0.0), (1.0, 5.0), (0.77, 3.5), (1.25, 0.0))
CUBE_SLICES_MM = (0.0, 0.0, 4.0)
MASS_SHARE = 0.05
# Into the very scans that the negatives come from, so that their look says nothing.
TRANSPLANT_SHARE = 0.25
CANCER_SHARE = 0.06
LARGEST_CANCER_MM = 40.0


@dataclass(frozen=True, eq=False)
class _Site:
    """A false finding, and the thickness of the slices on which it showed; 0 for the source's own."""

    source: Volume
    found: Candidate
    slice_mm: float


def cancers_to_verify(cancers: list[Tumour]) -> list[Tumour]:
    """Larger ones are the mass network's to find."""
    return [one for one in cancers if one.diameter_mm <= LARGEST_CANCER_MM]


def train_verifier(
    detector: Predictor,
    cancers: list[Tumour],
    network: nn.Module,
    cubes: list[Cube],
    backgrounds: list[Background],
    recipe: Recipe,
    checkpoint: Path,
    on_step: OnStep,
) -> None:
    sites = list(_false_sites(detector, cubes, backgrounds, np.random.default_rng(recipe.seed)))
    chances = np.array([site.found.score for site in sites]) ** 1.5
    donors = mass_donors(cubes) or cubes
    diameters_mm = np.array([cube.diameter_mm for cube in cubes])
    weights = np.array([_weight(cube) for cube in cubes])

    def positive(slice_mm: float, rng: np.random.Generator) -> Volume:
        kind = rng.random()
        if kind < MASS_SHARE:
            return transplanted_patch(donors, backgrounds, rng, as_mass=True)[0]
        if cancers and kind < MASS_SHARE + CANCER_SHARE:
            cancer = cancers[rng.integers(len(cancers))]
            grid = imprecise_patch(cancer.center_lps_mm, 1.2 * cancer.diameter_mm, rng)
            return cancer.hu.resampled(grid)
        # One that is thinner than the slices would teach that any faint speck is a nodule.
        own = weights * np.clip(diameters_mm - slice_mm, 0.1, 1)
        cube = cubes[rng.choice(len(cubes), p=own / own.sum())]
        if kind > 1 - TRANSPLANT_SHARE:
            return transplanted_patch([cube], backgrounds, rng, as_mass=False)[0]
        return cube.hu.resampled(imprecise_patch(cube.center_lps_mm, cube.extent_mm, rng))

    def negative(rng: np.random.Generator) -> tuple[Volume, float]:
        if sites and rng.random() < 0.93:
            site = sites[rng.choice(len(sites), p=chances / chances.sum())]
            grid = imprecise_patch(np.array(site.found.center_lps_mm), max(site.found.size_mm), rng)
            return site.source.resampled(grid), site.slice_mm
        background = backgrounds[rng.integers(len(backgrounds))]
        grid = imprecise_patch(background.random_lung_point(rng), rng.uniform(4, 30), rng)
        return background.fine.resampled(grid), 0.0

    def draw(step: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Pairs of a negative and a positive, on slices alike so that these say nothing."""
        hu, spacings_mm = [], []
        for _ in range(recipe.batch // 2):
            false, slice_mm = negative(rng)
            for patch in (false, positive(slice_mm, rng)):
                hu.append(_seen_anew(patch, slice_mm * rng.uniform(0.6, 1.1), rng))
                spacings_mm.append(patch.grid.spacing_mm.mean())
        return np.array(hu), np.array(spacings_mm)

    def loss_of(batch: tuple[Array, Array]) -> Tensor:
        with mixed_precision(best_device()):
            logits = network(*map(as_batch, batch))
        labels = np.arange(len(logits)) % 2
        return functional.binary_cross_entropy_with_logits(logits, as_batch(0.01 + 0.98 * labels))

    fit(network, draw, loss_of, recipe, checkpoint, on_step)


def _weight(cube: Cube) -> float:
    """Spiculated and hazy nodules are few, often cancers, and most like vessels and scars."""
    return 1.0 + 2 * (cube.ratings["spiculation"] >= 2) + (cube.ratings["margin"] <= 3)


def _false_sites(
    detector: Predictor, cubes: list[Cube], backgrounds: list[Background], rng: np.random.Generator
) -> Iterator[_Site]:
    def sliced(hu: Volume, voxels: float) -> Volume:
        return Volume(in_thick_slices(hu.values, voxels, rng), hu.grid) if voxels else hu

    def flips() -> list[Flip]:
        return [ALL_FLIPS[rng.integers(len(ALL_FLIPS))]]

    for scan in backgrounds:
        for voxel_mm, voxels in SCAN_VIEWS:
            view = scan.fine.resampled(Grid.covering(*scan.fine.grid.bounds_lps_mm(), voxel_mm))
            for found in false_in_scan(detector, sliced(view, voxels), scan, flips()):
                yield _Site(scan.fine, found, voxels * voxel_mm)
    for cube in cubes:
        for slice_mm in CUBE_SLICES_MM:
            for found in false_in_cube(detector, sliced(cube.hu, slice_mm), cube, flips()):
                yield _Site(cube.hu, found, slice_mm)


def _seen_anew(patch: Volume, slice_mm: float, rng: np.random.Generator) -> Array:
    """At times bent, since a few hundred nodules are soon learnt by heart."""
    grid, hu = patch.grid, in_another_phase(patch.values, rng)
    if rng.random() < 0.4:
        bent = bend(grid.shape, rng.uniform(0.5, 2), rng)
        bent -= bent[:, *np.array(grid.shape) // 2, None, None, None]
        hu = Warp(np.indices(grid.shape, np.float32) + bent, grid, grid).linear(hu)
    spacing_mm = grid.spacing_mm.mean()
    if slice_mm <= spacing_mm:
        return sometimes_reacquired(Volume(hu, grid), rng)
    return reacquire(hu, spacing_mm, rng, max_noise_hu=50, slice_mm=slice_mm)
