"""Train the rater to regress the readers' mean ratings, starting from the outliner's encoder."""

from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from LungCADLib.detection.patches import patch_grid, patch_spacing_mm
from LungCADLib.networks.rater import OUTPUTS, Rater
from LungCADLib.networks.runtime import best_device, mixed_precision
from LungCADLib.networks.unet import Encoder
from LungCADLib.scans.geometry import Array, Volume
from LungCADLib.training.augment import random_axes, random_flips, reacquire
from LungCADLib.training.data import Cube
from LungCADLib.training.loop import OnStep, Recipe, as_batch, fit

BATCH = 24
LOSS_WEIGHTS = {
    "malignancy": 1.0,
    "texture": 0.7,
    "spiculation": 0.4,
    "lobulation": 0.2,
    "margin": 0.2,
}
MAX_ENHANCEMENT_HU = 120


def train_rater(
    cubes: list[Cube], encoder: Encoder, recipe: Recipe, checkpoint: Path, on_step: OnStep
) -> Rater:
    torch.manual_seed(recipe.seed)
    network = Rater(recipe.widths)
    network.encoder.load_state_dict(encoder.state_dict())
    loss_weights = as_batch(np.array([LOSS_WEIGHTS[name] for name in OUTPUTS]))
    # Subsolid nodules are few; without this the texture is pulled towards solid.
    chances = np.array([2.5 if cube.ratings["texture"] < 4 else 1.0 for cube in cubes])

    def step_loss(step: int, rng: np.random.Generator) -> Tensor:
        torch.manual_seed(int(rng.integers(2**31)))  # for dropout
        drawn = [cubes[index] for index in rng.choice(len(cubes), BATCH, p=chances / chances.sum())]
        inputs = [
            as_batch(list(part))
            for part in zip(*(_sample(cube, rng) for cube in drawn), strict=True)
        ]
        targets = as_batch(np.array([[cube.ratings[name] for name in OUTPUTS] for cube in drawn]))
        with mixed_precision(best_device()):
            ratings = network(*inputs)
        return (
            (functional.smooth_l1_loss(ratings, targets, reduction="none") * loss_weights)
            .sum(1)
            .mean()
        )

    fit(network, step_loss, recipe, checkpoint, on_step)
    return network


def _sample(cube: Cube, rng: np.random.Generator) -> tuple[Array, Array, float]:
    spacing_mm = patch_spacing_mm(cube.extent_mm) * float(np.exp(rng.normal(0, 0.1)))
    axes = random_axes(rng) if rng.random() < 0.8 else random_flips(rng)
    grid = patch_grid(cube.center_lps_mm + rng.normal(0, 0.8 * spacing_mm, 3), spacing_mm, axes)
    # Readers draw more or less generously, and so will the outliner.
    drawn = cube.agreement.values >= min(
        rng.choice([0.25, 0.5, 0.5, 0.5, 0.7]), cube.agreement.values.max()
    )
    mask = Volume(drawn, cube.hu.grid).resampled(grid, outside=0).values
    hu = cube.hu.resampled(grid).values
    if rng.random() < 0.25:  # contrast must not pass for calcium, which readers rate as benign
        solid = np.clip((hu + 300) / 300, 0, 1)
        hu = hu + rng.uniform(0, MAX_ENHANCEMENT_HU) * solid * ndimage.gaussian_filter(mask, 1.0)
    return reacquire(hu, spacing_mm, rng) if rng.random() < 0.6 else hu, mask, spacing_mm
