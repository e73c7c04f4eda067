"""Train the mass network on proven cancers, against everything else in whole chests."""

from functools import cache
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
from LungCADLib.training.augment import denoised, in_another_phase, log_uniform, reacquire
from LungCADLib.training.central_tumours import Growth, Habit
from LungCADLib.training.chests import AORTA_RADIUS_MM, SPACING_MM, Chest, Tissue
from LungCADLib.training.diseases import (
    MAX_LEVELLED_BLOOD_HU,
    hazy,
    patchy,
    unenhanced,
    with_effusion,
)
from LungCADLib.training.loop import Mining, OnStep, as_batch, fit
from LungCADLib.training.tumours import Tumour, cavitated, transplanted
from LungCADLib.training.warping import Warp, bend, swollen

SHARES = {
    "cancer": 0.17,
    "transplant": 0.12,
    "central": 0.39,
    "fat": 0.02,
    "swollen": 0.06,
    "own": 0.03,
    "mined": 0.07,
    "anywhere": 0.14,
}
PLACE_SHARES = {
    "transplant": {"hilum": 0.2, "medial": 0.15, "surface": 0.45, "lung": 0.2},
    "central": {"hilum": 0.45, "mediastinum": 0.43, "medial": 0.12},
    "fat": {"mediastinum": 1.0},
}
USUAL_PLACE_SHARES = {
    "hilum": 0.25,
    "mediastinum": 0.1,
    "organs": 0.2,
    "abdomen": 0.25,
    "surface": 0.15,
    "lung": 0.05,
}
CAVITY_SHARES = {"cancer": 0.15, "transplant": 0.2, "central": 0.05}
HABIT_SHARES = {  # in the order of `Habit`
    "hilum": (0.3, 0.1, 0.6),
    "mediastinum": (0.15, 0.7, 0.15),
    "medial": (0.8, 0, 0.2),
}
UNENHANCED_SHARE = 0.35
# How many voxels each step's crops are wider than the recipe's. Wide ones have voxels far from any
# padding, as a whole scan does; narrow ones have none, as a user's crop.
EXTRA_VOXELS = (16, -8, 0, -8, 0)
CUBE_VOXELS = 45
LARGEST_ZOOMED_MM = 75.0
MINING_STEPS = 80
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

    def draw(step: int, rng: np.random.Generator) -> list[Sample]:
        extra = EXTRA_VOXELS[step % len(EXTRA_VOXELS)]
        side = max(recipe.patch_voxels + extra, 2 * SIDE_MULTIPLE)
        count = max(recipe.batch // 2, 1) if extra > 0 else recipe.batch
        return [crops.draw(side, rng) for _ in range(count)]

    def loss_of(samples: list[Sample]) -> Tensor:
        hu, target, weight = (as_batch(list(part)) for part in zip(*samples, strict=True))
        with mixed_precision(best_device()):
            logits = network(hu)
        return _loss(logits, target, weight)

    mining = Mining(MINING_STEPS, crops.find_false, crops.keep)
    fit(network, draw, loss_of, recipe, checkpoint, on_step, mining)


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
        self._mined = {
            number: [np.array(one[:3]) for one in chest.labels.normal]
            for number, chest in enumerate(chests)
        }

    def find_false(self, network: Predictor, round_number: int, rng: np.random.Generator) -> Array:
        """The places of the network's false findings in the next chest."""
        chest = self._chests[round_number % len(self._chests)]
        box = bounding_region(chest.lungs, margin=8)
        sides = [(part.stop - part.start) // SIDE_MULTIPLE * SIDE_MULTIPLE for part in box]
        region = region_at([part.start for part in box], sides)
        logits = network(chest.hu.values[region][None])[0]
        is_known = ndimage.binary_dilation((chest.tumours | chest.doubtful)[region], iterations=2)
        labels, count = ndimage.label((logits > MINED_FROM_LOGIT) & ~is_known)
        largest = np.argsort(-np.bincount(labels.ravel())[1:])[:10] + 1
        centers = ndimage.center_of_mass(labels > 0, labels, largest) if count else []
        return chest.hu.grid.cropped(region).to_lps(np.reshape(centers, (-1, 3)))

    def keep(self, round_number: int, found: Array) -> None:
        """A few of the chest's earlier ones stay too."""
        number = round_number % len(self._chests)
        self._mined[number] = (2 * list(found) + self._mined[number])[:30]

    def draw(self, side: int, rng: np.random.Generator) -> Sample:
        kind = rng.choice(list(SHARES), p=list(SHARES.values()))
        sample = None
        while sample is None:
            sample = self._cancer(side, rng) if kind == "cancer" else self._chest(kind, side, rng)
        hu, target, weight = sample
        if rng.random() < CAVITY_SHARES.get(kind, 0):
            hu = cavitated(hu, target, rng)
        if rng.random() < 0.35:  # as in free breathing
            hu = ndimage.gaussian_filter(hu, rng.uniform(0.3, [1.2, 0.6, 0.6]))
        if rng.random() < 0.5:
            hu = denoised(hu, rng)
        hu = in_another_phase(hu, rng)
        return (reacquire(hu, SPACING_MM, rng, max_noise_hu=35), target, weight)

    def _cancer(self, side: int, rng: np.random.Generator) -> Sample:
        cancer, hu, mask = self._cancers[rng.choice(len(self._cancers), p=self._chances)]
        # One that filled the crop could not be told from the liver.
        zoom = float(np.clip(LARGEST_ZOOMED_MM / cancer.diameter_mm, 0.9, 1.6))
        grid, bent = _posed(hu.grid, cancer.center_lps_mm, side, rng, largest_zoom=zoom)
        warp = Warp(np.indices(grid.shape, np.float32) + bent, grid, hu.grid)
        return warp.linear(hu.values), warp.linear(mask.values), warp.is_within(hu.grid)

    def _chest(self, kind: str, side: int, rng: np.random.Generator) -> Sample | None:
        number = int(rng.integers(len(self._chests)))
        chest = self._chests[number]
        shares = PLACE_SHARES.get(kind, USUAL_PLACE_SHARES)
        place = rng.choice(list(shares), p=list(shares.values()))
        center = self._center(kind, number, place, rng)
        grid, bent = _posed(chest.hu.grid, center, side, rng, largest_zoom=1.25)
        indices, growth = np.indices(grid.shape, np.float32), None
        unbent, coarseness = Warp(indices, grid, chest.hu.grid), rng.uniform(0.7, 1.2)
        grain_hu = cache(lambda: unbent.linear(chest.grain_hu) * coarseness)
        if kind in ("central", "fat"):
            habit = list(Habit)[rng.choice(len(Habit), p=HABIT_SHARES[place])]
            growth = Growth.at(grid.to_kji(center), grid.shape, habit, rng)
            indices = growth.before
        indices = indices + bent - bent[:, *grid.nearest_index(center), None, None, None]
        if kind == "swollen":
            indices = _with_wider_tube(indices, grid, chest, rng)
        warp = Warp(indices, grid, chest.hu.grid)
        hu, tissues = warp.linear(chest.hu.values), warp.nearest(chest.tissues)
        target = (tissues & Tissue.TUMOUR > 0).astype(np.float32)
        weight = warp.is_within(chest.hu.grid) & (tissues & Tissue.DOUBTFUL == 0)
        blood_hu = chest.blood_hu
        if blood_hu < MAX_LEVELLED_BLOOD_HU and rng.random() < UNENHANCED_SHARE:
            blood_hu = rng.uniform(28, 48)
            hu = unenhanced(hu, chest.blood_hu, blood_hu, grain_hu())
        if (disease := rng.random()) < 0.3:
            paint = hazy if disease < 0.17 else patchy if disease < 0.23 else with_effusion
            hu = paint(hu, tissues & Tissue.LUNG > 0, rng)
        if growth and kind == "fat":
            hu = growth.as_fat(hu, grain_hu(), rng)
        elif growth:
            if not (tumour := growth.as_tumour(hu, tissues, blood_hu, grain_hu(), rng)):
                return None
            hu, target = tumour[0], np.maximum(target, tumour[1])
            weight = (weight | growth.opened) & ~tumour[2]
        elif kind == "transplant":
            beyond_mm = warp.linear(chest.beyond_lungs_mm.values)
            donor = rng.choice(self._donors)
            if not (moved := transplanted(donor, Volume(hu, grid), beyond_mm, center, rng)):
                return None
            hu, target = moved[0], np.maximum(target, moved[1])
        sample = hu, target, weight
        return _as_cube(sample, grid.to_kji(center), rng) if rng.random() < 0.45 else sample

    def _center(self, kind: str, number: int, place: str, rng: np.random.Generator) -> Array:
        chest = self._chests[number]
        if kind == "swollen":
            return rng.choice(chest.labels.oesophagus or chest.labels.aorta)
        if kind == "own" and chest.labels.tumours:
            return np.array(chest.labels.tumours[0][:3])
        if kind == "mined" and self._mined[number]:
            return rng.choice(self._mined[number])
        return chest.random_point(place, rng)


def _posed(
    source: Grid, near_lps_mm: Array, side: int, rng: np.random.Generator, *, largest_zoom: float
) -> tuple[Grid, Array]:
    """A crop that may be mirrored, but keeps the chest about upright; and how it is bent."""
    center = near_lps_mm + rng.uniform(-0.22, 0.22, 3) * side * SPACING_MM
    axes = AXIAL_AXES * [rng.choice([-1, 1], p=[0.15, 0.85]), 1, rng.choice([-1, 1])]
    bent_voxels = 0.0
    if rng.random() < 0.15:  # voxel for voxel, as sharp as at inference
        center = source.to_lps(np.floor(source.to_kji(center)) + 0.5)
    else:
        turn = Rotation.from_euler("zyx", rng.normal(0, [15, 8, 8]), degrees=True).as_matrix()
        axes = turn @ axes * np.exp(rng.normal(0, 0.09, 3)) / log_uniform(rng, 0.82, largest_zoom)
        bent_voxels = rng.uniform(0, 2.8)
    grid = Grid.centered(center, side, axes * SPACING_MM)
    return grid, bend(grid.shape, bent_voxels, rng)


def _with_wider_tube(indices: Array, grid: Grid, chest: Chest, rng: np.random.Generator) -> Array:
    """A thick oesophagus or a wide aorta, which is no tumour however large it is."""
    if chest.labels.oesophagus and rng.random() < 0.75:
        axis, radius_mm, factor = chest.labels.oesophagus, 7.0, rng.uniform(1.2, 2.1)
    else:
        axis, radius_mm, factor = chest.labels.aorta, AORTA_RADIUS_MM, rng.uniform(1.1, 1.6)
    return swollen(indices, grid.to_kji(np.array(axis)), radius_mm / SPACING_MM, factor)


def _as_cube(sample: Sample, center_kji: Array, rng: np.random.Generator) -> Sample:
    """Cut off like a cancer's cube, whose edge would otherwise tell that it holds one."""
    hu, target, weight = sample
    starts = np.rint(center_kji + rng.uniform(-4, 4, 3) - CUBE_VOXELS / 2).astype(int)
    kept = [
        np.clip(np.arange(side), start, start + CUBE_VOXELS)
        for side, start in zip(hu.shape, starts, strict=True)
    ]
    is_kept = np.zeros(hu.shape, bool)
    is_kept[np.ix_(*kept)] = True
    return hu[np.ix_(*kept)], target, weight & is_kept
