"""Train the mass network on proven cancers, against everything else in whole chests."""

from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor, nn
from torch.nn import functional

from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Grid, Volume, bounding_region, region_at
from LungCADLib.inference.networks.runtime import Predictor, best_device, mixed_precision
from LungCADLib.inference.networks.unet import SIDE_MULTIPLE
from LungCADLib.inference.recipe import Recipe
from LungCADLib.training.augment import in_another_phase, log_uniform, reacquire
from LungCADLib.training.chests import SPACING_MM, Chest
from LungCADLib.training.diseases import hazy
from LungCADLib.training.loop import OnStep, as_batch, fit
from LungCADLib.training.tumours import Tumour, cavitated, grown_centrally, transplanted

SHARES = {
    "cancer": 0.24,
    "transplant": 0.22,
    "central": 0.24,
    "own": 0.03,
    "mined": 0.14,
    "anywhere": 0.13,
}
PLACE_SHARES = {"transplant": (0.35, 0.4, 0.25, 0), "central": (0.6, 0, 0, 0.4)}
MINING_STEPS = 40
MINED_FROM_LOGIT = -1.5

Sample = tuple[Array, Array, Array]  # HU, the target, and each voxel's weight


def train_masses(
    network: nn.Module,
    chests: list[Chest],
    cancers: list[Tumour],
    nodules: list[Tumour],
    recipe: Recipe,
    checkpoint: Path,
    on_step: OnStep,
) -> None:
    """`nodules` only lend their shapes to transplants: their cubes give too little context."""
    crops = _Crops(chests, cancers, nodules)

    def step_loss(step: int, rng: np.random.Generator) -> Tensor:
        if step and step % MINING_STEPS == 0:
            crops.mine(Predictor(network, best_device()), step // MINING_STEPS % len(chests))
        # Wide crops have voxels far from any padding, as a whole scan does.
        side, count = (
            (recipe.patch_voxels + 16, max(recipe.batch // 2, 1))
            if step % 4 == 0
            else (recipe.patch_voxels, recipe.batch)
        )
        samples = [crops.draw(side, rng) for _ in range(count)]
        hu, target, weight = (as_batch(list(part)) for part in zip(*samples, strict=True))
        with mixed_precision(best_device()):
            logits = network(hu)
        return _loss(logits, target, weight)

    fit(network, step_loss, recipe, checkpoint, on_step)


def _loss(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Cross-entropy and Dice; and a small false mass costs much, however few its voxels."""
    entropy = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="none")
    predicted, true = (logits.sigmoid() * weight).flatten(1), (target * weight).flatten(1)
    dice = (2 * (predicted * true).sum(1) + 1) / (predicted.sum(1) + true.sum(1) + 1)
    with torch.no_grad():
        near = functional.max_pool3d(functional.max_pool3d(target[:, None], 4), 3, 1, 1)
        is_far = functional.interpolate(near, scale_factor=4.0)[:, 0] == 0
    worst = (entropy * is_far).flatten(1).topk(100, sorted=False).values
    return 6 * entropy.mean() + ((1 - dice) * (true.sum(1) > 20)).mean() + 0.04 * worst.mean()


class _Crops:
    def __init__(self, chests: list[Chest], cancers: list[Tumour], nodules: list[Tumour]) -> None:
        self._chests = chests
        self._cancers = [
            (one, one.hu.block_averaged(SPACING_MM), one.tight.block_averaged(SPACING_MM))
            for one in cancers
        ]
        sizes_mm = np.array([one.diameter_mm for one in cancers])
        self._chances = sizes_mm / sizes_mm.sum()
        self._donors = np.array(2 * cancers + nodules)
        self._solid = np.array([one for one in self._donors if one.is_solid])
        self._mined = {
            number: [np.array(one[:3]) for one in chest.labels.normal]
            for number, chest in enumerate(chests)
        }

    def mine(self, network: Predictor, number: int) -> None:
        """Keep the places of the network's false findings in a chest, and a few earlier ones."""
        chest = self._chests[number]
        box = bounding_region(chest.lungs, margin=8)
        sides = [(part.stop - part.start) // SIDE_MULTIPLE * SIDE_MULTIPLE for part in box]
        region = region_at([part.start for part in box], sides)
        logits = network(chest.hu.values[region][None])[0]
        is_known = ndimage.binary_dilation((chest.tumours | chest.doubtful)[region], iterations=2)
        labels, count = ndimage.label((logits > MINED_FROM_LOGIT) & ~is_known)
        largest = np.argsort(-np.bincount(labels.ravel())[1:])[:10] + 1
        centers = ndimage.center_of_mass(labels > 0, labels, largest) if count else []
        found = [chest.hu.grid.cropped(region).to_lps(center) for center in centers]
        self._mined[number] = (2 * found + self._mined[number])[:30]

    def draw(self, side: int, rng: np.random.Generator) -> Sample:
        kind = rng.choice(list(SHARES), p=list(SHARES.values()))
        sample = None
        while sample is None:
            sample = self._cancer(side, rng) if kind == "cancer" else self._chest(kind, side, rng)
        hu, target, weight = sample
        if kind in ("cancer", "transplant") and rng.random() < 0.2:
            hu = cavitated(hu, target, rng)
        if rng.random() < 0.25:  # as in free breathing
            hu = ndimage.gaussian_filter(hu, rng.uniform(0.3, [1.2, 0.6, 0.6]))
        hu = in_another_phase(hu, rng)
        return (reacquire(hu, SPACING_MM, rng, max_noise_hu=35), target, weight)

    def _cancer(self, side: int, rng: np.random.Generator) -> Sample:
        cancer, hu, mask = self._cancers[rng.choice(len(self._cancers), p=self._chances)]
        grid = _posed(hu.grid, cancer.center_lps_mm, side, rng, largest_zoom=1.6)
        return _seen(hu, mask, Volume(np.zeros(hu.grid.shape, bool), hu.grid), grid)

    def _chest(self, kind: str, side: int, rng: np.random.Generator) -> Sample | None:
        number = int(rng.integers(len(self._chests)))
        chest = self._chests[number]
        places = ["hilum", "surface", "lung", "mediastinum"]
        place = rng.choice(places, p=PLACE_SHARES.get(kind, (0.3, 0.2, 0.1, 0.4)))
        center = chest.random_point(place, rng)
        if kind == "own" and chest.labels.tumours:
            center = np.array(chest.labels.tumours[0][:3])
        elif kind == "mined" and self._mined[number]:
            center = rng.choice(self._mined[number])
        grid = _posed(chest.hu.grid, center, side, rng, largest_zoom=1.25)
        source = chest.hu
        if rng.random() < 0.45:  # or a cube's edge would tell that it holds a cancer
            cube = Grid.centered(center + rng.uniform(-8, 8, 3), 45, source.grid.steps_mm)
            source = source.cropped(source.grid.region_around(cube))
        hu, target, weight = _seen(
            source, chest.volume(chest.tumours), chest.volume(chest.doubtful), grid
        )
        if rng.random() < 0.3:
            hu = hazy(hu, chest.volume(chest.lungs).resampled(grid).values, rng)
        patch, grown = Volume(hu, grid), None
        if kind == "central":
            grown = grown_centrally(rng.choice(self._solid), chest, patch, center, rng)
        elif kind == "transplant":
            grown = transplanted(rng.choice(self._donors), chest, patch, center, rng)
        else:
            return hu, target, weight
        return grown and (grown[0], np.maximum(target, grown[1]), weight)


def _posed(
    source: Grid, near_lps_mm: Array, side: int, rng: np.random.Generator, *, largest_zoom: float
) -> Grid:
    """A crop that may be mirrored, but keeps the chest about upright."""
    center = near_lps_mm + rng.uniform(-0.22, 0.22, 3) * side * SPACING_MM
    axes = AXIAL_AXES * [rng.choice([-1, 1], p=[0.15, 0.85]), 1, rng.choice([-1, 1])]
    if rng.random() < 0.25:  # voxel for voxel, as sharp as at inference
        center = source.to_lps(np.floor(source.to_kji(center)) + 0.5)
    else:
        turn = Rotation.from_euler("zyx", rng.normal(0, [20, 10, 10]), degrees=True).as_matrix()
        axes = turn @ axes * np.exp(rng.normal(0, 0.07, 3)) / log_uniform(rng, 0.82, largest_zoom)
    return Grid.centered(center, side, axes * SPACING_MM)


def _seen(hu: Volume, mask: Volume, doubtful: Volume, grid: Grid) -> Sample:
    """Beyond `hu` its edge carries on, as at inference, and nothing is known."""
    is_scanned = Volume(np.ones(hu.grid.shape, bool), hu.grid).resampled(grid, outside=0).values
    return (
        hu.resampled(grid).values,
        mask.resampled(grid, outside=0).values,
        is_scanned * (doubtful.resampled(grid, outside=0).values < 0.5),
    )
