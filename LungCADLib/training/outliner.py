"""Train the outliner on the readers' consensus, on masses and on ellipsoids of known size."""

from pathlib import Path

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from LungCADLib.imaging.geometry import Array, Grid, Volume
from LungCADLib.inference.detection.patches import patch_grid, patch_spacing_mm
from LungCADLib.inference.networks.runtime import best_device, mixed_precision
from LungCADLib.inference.recipe import Recipe
from LungCADLib.training.augment import log_uniform, random_axes, random_flips, reacquire
from LungCADLib.training.data import Cube
from LungCADLib.training.lesions import (
    MASS_RANGE_MM,
    Background,
    add_ellipsoid,
    mass_donors,
    transplant,
)
from LungCADLib.training.loop import OnStep, as_batch, fit
from LungCADLib.training.losses import dice_loss

NODULES_PER_BATCH = 12
MASSES_PER_BATCH = 2
ELLIPSOIDS_PER_BATCH = 2


def train_outliner(
    network: nn.Module,
    cubes: list[Cube],
    backgrounds: list[Background],
    recipe: Recipe,
    checkpoint: Path,
    on_step: OnStep,
) -> None:
    donors = mass_donors(cubes) or cubes

    def draw(step: int, rng: np.random.Generator) -> list[tuple[Array, Array]]:
        samples = [
            _nodule(cubes[index], rng) for index in rng.choice(len(cubes), NODULES_PER_BATCH)
        ]
        samples += [_mass(donors, backgrounds, rng) for _ in range(MASSES_PER_BATCH)]
        return samples + [_ellipsoid(backgrounds, rng) for _ in range(ELLIPSOIDS_PER_BATCH)]

    def loss_of(samples: list[tuple[Array, Array]]) -> Tensor:
        patches, masks = (as_batch(list(part)) for part in zip(*samples, strict=True))
        with mixed_precision(best_device()):
            logits = network(patches)
        entropy = functional.binary_cross_entropy_with_logits(logits, masks)
        return dice_loss(logits.sigmoid(), masks, power=2) + 4 * entropy

    fit(network, draw, loss_of, recipe, checkpoint, on_step)


def _nodule(cube: Cube, rng: np.random.Generator) -> tuple[Array, Array]:
    grid = imprecise_patch(cube.center_lps_mm, cube.extent_mm, rng)
    mask = Volume(cube.consensus, cube.hu.grid).resampled(grid, outside=0).values
    # Interpolation wears down a convex mask's 50% surface; the 45% surface keeps its volume.
    target = np.clip(2.5 * (mask - 0.45) + 0.5, 0, 1)
    return sometimes_reacquired(cube.hu.resampled(grid), rng), target


def _mass(
    donors: list[Cube], backgrounds: list[Background], rng: np.random.Generator
) -> tuple[Array, Array]:
    patch, mask = transplanted_patch(donors, backgrounds, rng, as_mass=True)
    return sometimes_reacquired(patch, rng), mask


def transplanted_patch(
    donors: list[Cube], backgrounds: list[Background], rng: np.random.Generator, *, as_mass: bool
) -> tuple[Volume, Array]:
    """A patch on a nodule that was moved into a scan, and perhaps grown to a mass; and its mask."""
    while True:
        background = backgrounds[rng.integers(len(backgrounds))]
        donor = donors[rng.integers(len(donors))]
        magnification = log_uniform(rng, *MASS_RANGE_MM) / donor.diameter_mm if as_mass else 1.0
        center = background.random_lung_point(rng)
        patch = background.fine.resampled(
            imprecise_patch(center, magnification * donor.extent_mm, rng)
        )
        if blended := transplant(donor, magnification, patch, background.room, center, rng):
            return Volume(blended[0], patch.grid), blended[1]


def _ellipsoid(backgrounds: list[Background], rng: np.random.Generator) -> tuple[Array, Array]:
    background = backgrounds[rng.integers(len(backgrounds))]
    center, diameter_mm = background.random_lung_point(rng), log_uniform(rng, 3.5, 25)
    grid = imprecise_patch(center, diameter_mm, rng)
    hu = background.fine.resampled(grid).values
    if rng.random() < 0.5 or np.mean(hu > -400) > 0.05:
        hu = np.full(grid.shape, rng.uniform(-1000, -750), np.float32)
    hu, mask = add_ellipsoid(Volume(hu, grid), center, diameter_mm, rng)
    return sometimes_reacquired(Volume(hu, grid), rng), mask


def imprecise_patch(center_lps_mm: Array, size_mm: float, rng: np.random.Generator) -> Grid:
    """A patch as a rough box or a click would place it."""
    roughness = 2.0 if rng.random() < 0.25 else 1.0
    spacing_mm = patch_spacing_mm(size_mm) * np.exp(rng.normal(0, 0.14 * roughness))
    center = center_lps_mm + rng.normal(0, 0.07 * roughness * size_mm, 3)
    return patch_grid(
        center, spacing_mm, random_axes(rng) if rng.random() < 0.75 else random_flips(rng)
    )


def sometimes_reacquired(patch: Volume, rng: np.random.Generator) -> Array:
    return (
        reacquire(patch.values, patch.grid.spacing_mm.mean(), rng)
        if rng.random() < 0.7
        else patch.values
    )
