"""Train one member of a malignancy network."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn import functional

from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Grid, Volume
from LungCADLib.inference.malignancy.families import spacing_for
from LungCADLib.inference.networks.rater import OUTPUTS
from LungCADLib.inference.networks.runtime import Predictor, best_device, mixed_precision
from LungCADLib.inference.recipe import Recipe
from LungCADLib.training.augment import random_axes, random_flips, reacquire
from LungCADLib.training.data import Cube
from LungCADLib.training.loop import OnStep, as_batch, fit
from LungCADLib.training.losses import focal_loss

RATING_WEIGHTS = {
    "malignancy": 1.0,
    "texture": 0.7,
    "spiculation": 0.4,
    "lobulation": 0.2,
    "margin": 0.2,
}
MAX_ENHANCEMENT_HU = 120

Sample = tuple[Array, Array, float]  # HU, mask and spacing


@dataclass(frozen=True)
class Lessons:
    """What a network is shown, and what it is to make of it."""

    sample: Callable[[Cube, Recipe, np.random.Generator], Sample]
    loss: Callable[[Tensor, list[Cube]], Tensor]
    chance_of: Callable[[Cube], float]


def train_classifier(
    lessons: Lessons,
    network: nn.Module,
    cubes: list[Cube],
    recipe: Recipe,
    checkpoint: Path,
    on_step: OnStep,
    teacher: Predictor | None = None,
) -> None:
    chances = np.array([cube.weight * lessons.chance_of(cube) for cube in cubes])

    def draw(step: int, rng: np.random.Generator) -> tuple[list[Cube], list[Sample]]:
        drawn = [
            cubes[index]
            for index in rng.choice(len(cubes), recipe.batch, p=chances / chances.sum())
        ]
        return drawn, [lessons.sample(cube, recipe, rng) for cube in drawn]

    def loss_of(batch: tuple[list[Cube], list[Sample]]) -> Tensor:
        drawn, samples = batch
        inputs = [np.array(part) for part in zip(*samples, strict=True)]
        with mixed_precision(best_device()):
            outputs = network(*map(as_batch, inputs))
        if teacher:
            drawn = list(map(_half_taught, drawn, teacher(*inputs)))
        return lessons.loss(outputs, drawn)

    fit(network, draw, loss_of, recipe, checkpoint, on_step)


def _half_taught(cube: Cube, taught: Array) -> Cube:
    """A few readers' mean is noisy, so it is averaged with the teacher's. An outcome stands."""
    if cube.outcome is not None:
        return cube
    ratings = {
        name: (cube.ratings[name] + one) / 2 for name, one in zip(OUTPUTS, taught, strict=True)
    }
    return replace(cube, ratings=ratings)


def _focal_loss(alpha: float | None, outputs: Tensor, cubes: list[Cube]) -> Tensor:
    labels = as_batch(np.array([[cube.is_malignant] for cube in cubes]))
    return 10 * focal_loss(outputs, labels, alpha)


def _if_decided(cube: Cube) -> float:
    return float(cube.is_malignant is not None)


def _favouring_subsolid(cube: Cube) -> float:
    """They are few; without this the texture is pulled towards solid."""
    return 2.5 if cube.ratings["texture"] < 4 else 1.0


def _rating_loss(outputs: Tensor, cubes: list[Cube]) -> Tensor:
    targets = as_batch(np.array([[cube.ratings[name] for name in OUTPUTS] for cube in cubes]))
    weights = as_batch(np.array([RATING_WEIGHTS[name] for name in OUTPUTS])) * ~targets.isnan()
    return (
        (functional.smooth_l1_loss(outputs, targets.nan_to_num(), reduction="none") * weights)
        .sum(1)
        .mean()
    )


def _sample(cube: Cube, recipe: Recipe, rng: np.random.Generator) -> Sample:
    spacing_mm = spacing_for(cube.extent_mm, recipe)
    if not recipe.spacing_mm:  # only a zoomed patch may be scaled: malignancy depends on size
        spacing_mm *= float(np.exp(rng.normal(0, 0.1)))
    axes = random_axes(rng) if rng.random() < 0.8 else random_flips(rng)
    center = cube.center_lps_mm + rng.normal(0, 0.8 * spacing_mm, 3)
    grid = Grid.centered(center, recipe.patch_voxels, axes * spacing_mm)
    # Readers draw more or less generously, and so will the outliner.
    level = min(rng.choice([0.25, 0.5, 0.5, 0.5, 0.7]), cube.agreement.values.max())
    mask = Volume(cube.agreement.values >= level, cube.hu.grid).resampled(grid, outside=0).values
    hu = cube.hu.resampled(grid).values
    if rng.random() < 0.25:  # contrast must not pass for calcium, which readers rate as benign
        solid = np.clip((hu + 300) / 300, 0, 1)
        hu = hu + rng.uniform(0, MAX_ENHANCEMENT_HU) * solid * ndimage.gaussian_filter(mask, 1.0)
    return reacquire(hu, spacing_mm, rng) if rng.random() < 0.6 else hu, mask, spacing_mm


def _deeppnp_sample(cube: Cube, recipe: Recipe, rng: np.random.Generator) -> Sample:
    """DeepPNP's own augmentations. All but flips and blur happen 15% of the time."""

    def sometimes(low: float, high: float, otherwise: float, size: int = 1) -> Array:
        return rng.uniform(low, high, size) if rng.random() < 0.15 else np.full(size, otherwise)

    spacing_mm = spacing_for(cube.extent_mm, recipe) * sometimes(0.95, 1.05, 1).item()
    turn = Rotation.from_euler("xyz", sometimes(-30, 30, 0, 3), degrees=True).as_matrix()
    axes = turn @ (AXIAL_AXES * rng.choice([-1, 1], 3))
    grid = Grid.centered(
        cube.center_lps_mm + sometimes(-1, 1, 0, 3), recipe.patch_voxels, axes * spacing_mm
    )
    windowed = (cube.hu.resampled(grid).values.clip(-1000, 400) + 1000) / 1400
    if rng.random() < 0.15:
        windowed += 0.1 * rng.standard_normal(grid.shape, np.float32)
    if rng.random() < 0.1:
        windowed = ndimage.gaussian_filter(windowed, rng.uniform(0.5, 1.5))
    windowed = windowed * sometimes(0.7, 1.3, 1)
    windowed = windowed.mean() + (windowed - windowed.mean()) * sometimes(0.65, 1.5, 1)
    return 1400 * windowed - 1000, np.zeros(1), spacing_mm


# Regressing the readers' mean ratings lets a rating of 3 teach too.
RATINGS = Lessons(_sample, _rating_loss, _favouring_subsolid)
ENSEMBLE_PAPER = Lessons(_sample, partial(_focal_loss, None), _if_decided)
DEEPPNP_PAPER = Lessons(_deeppnp_sample, partial(_focal_loss, 0.25), _if_decided)
