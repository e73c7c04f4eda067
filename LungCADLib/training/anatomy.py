"""Train the chest network on labelled chests that are posed, cropped and made ill at random."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional

from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Grid, Volume
from LungCADLib.imaging.masks import filled_in_slices, largest_part
from LungCADLib.inference.networks.chest import POSE, SIDE_MULTIPLE, SPACING_MM, Cell, parts_of
from LungCADLib.inference.networks.runtime import best_device, mixed_precision
from LungCADLib.inference.recipe import Recipe
from LungCADLib.scans.phantom import chest_phantom
from LungCADLib.scans.scan import AIR_HU
from LungCADLib.training import chests as labelling
from LungCADLib.training import region_growing as growing
from LungCADLib.training.augment import in_another_phase, log_uniform, reacquire
from LungCADLib.training.chests import AORTA_RADIUS_MM, Chest, ChestLabels, Tissue
from LungCADLib.training.diseases import (
    MAX_LEVELLED_BLOOD_HU,
    blank_slab,
    diseased,
    unenhanced,
    with_cushions,
    with_gas,
)
from LungCADLib.training.fissures import below_fissures_mm
from LungCADLib.training.loop import OnStep, as_batch, fit
from LungCADLib.training.tumours import Tumour, transplanted
from LungCADLib.training.warping import Warp, bend, swollen

PHANTOM_SHARE = 0.03
FLIP_SHARES = (0.14, 0.14, 0.35)  # upside down, back to front, mirrored
UNENHANCED_SHARE = 0.3
WIDE_AORTA_SHARE = 0.4
FIRM_WEIGHT = 2.5  # so much opaque lung is painted that the aorta and the heart would pass for it
FISSURE_BLUR_MM = 3.0
# Batches are too small for their statistics to stand for a scan's, so these are then fixed.
FIXED_STATISTICS_FROM = 0.5
CELL_WEIGHTS = np.array([0.5, 1.5, 1.0, 2.0, 0.8, 0.8, 0.6], np.float32)


@dataclass(frozen=True, eq=False)
class _Source:
    """A chest, and on a coarser grid the fields that its cells learn."""

    chest: Chest
    body: Volume
    is_left: Volume
    below_fissures_mm: list[Volume | None]

    @classmethod
    def of(cls, chest: Chest) -> "_Source":
        grid = Grid.covering(*chest.hu.grid.bounds_lps_mm(), SPACING_MM * 1.5)
        to_right, to_left = (
            growing.distance_mm(chest.volume(lung).resampled(grid).values > 0.5, grid)
            for lung in (chest.right, chest.left)
        )
        is_left = to_left < to_right
        tissue = ndimage.binary_opening(chest.hu.resampled(grid).values > growing.AERATED_BELOW_HU)
        body = largest_part(tissue) | (np.minimum(to_left, to_right) <= 0)
        body = ndimage.binary_dilation(filled_in_slices(body))
        fissures = below_fissures_mm(chest.labels, grid, is_left)
        return cls(chest, Volume(body, grid), Volume(is_left, grid), fissures)


def train_anatomy(
    network: nn.Module,
    chests: list[Chest],
    tumours: list[Tumour],
    recipe: Recipe,
    checkpoint: Path,
    on_step: OnStep,
) -> None:
    sources, phantom = [_Source.of(chest) for chest in chests], _Source.of(_phantom())

    def draw(step: int, rng: np.random.Generator) -> tuple[int, list[tuple[Array, ...]]]:
        shape = recipe.patch_voxels + SIDE_MULTIPLE * rng.integers([0, 0, 0], [3, 2, 3])
        drawn = (
            phantom if rng.random() < PHANTOM_SHARE else sources[rng.integers(len(sources))]
            for _ in range(recipe.batch)
        )
        samples = [_sample(one, tumours, shape, rng, may_flip=one is not phantom) for one in drawn]
        return step, samples

    def loss_of(batch: tuple[int, list[tuple[Array, ...]]]) -> Tensor:
        step, samples = batch
        network.train(step < FIXED_STATISTICS_FROM * recipe.steps)
        hu, *targets = (as_batch(list(part)) for part in zip(*samples, strict=True))
        with mixed_precision(best_device()):
            output = network(hu)
        return _loss(*parts_of(output), *targets)

    fit(network, draw, loss_of, recipe, checkpoint, on_step)


def _loss(
    cells: Tensor,
    lung: Tensor,
    airway: Tensor,
    true_cells: Tensor,
    cell_weights: Tensor,
    true_lung: Tensor,
    true_airway: Tensor,
    weights: Tensor,
) -> Tensor:
    entropy = functional.binary_cross_entropy_with_logits
    return (
        6 * entropy(lung, true_lung, weights)
        + 6 * entropy(airway, true_airway, weights * (1 + 4 * true_airway))
        + 4 * len(Cell) * entropy(cells, true_cells, cell_weights)
    )


def _sample(
    source: _Source,
    tumours: list[Tumour],
    shape: Array,
    rng: np.random.Generator,
    *,
    may_flip: bool,
) -> tuple[Array, ...]:
    """HU, and the targets and weights that `_loss` takes."""
    chest = source.chest
    flips = (rng.random(3) < FLIP_SHARES) & may_flip
    grid = _posed(chest, shape, flips, rng)
    warp = Warp(_bent(chest, grid, rng), grid, chest.hu.grid)
    coarse = replace(warp, source=source.body.grid)
    hu, lungs, airways = map(warp.linear, (chest.hu.values, chest.lungs, chest.airways))
    tissues, is_left = warp.nearest(chest.tissues), coarse.nearest(source.is_left.values)
    if chest.blood_hu < MAX_LEVELLED_BLOOD_HU and rng.random() < UNENHANCED_SHARE:
        hu = unenhanced(hu, chest.blood_hu, rng.uniform(28, 48), 0.0)
    if rng.random() < 0.5:  # a prone patient has the table in front, so it must not tell the pose
        around = np.where(is_body := coarse.nearest(source.body.values), AIR_HU, hu)
        hu = np.where(is_body, hu, with_cushions(around[:, ::-1], rng))
    if tumours and rng.random() < 0.5:
        center = chest.random_point(str(rng.choice(["surface", "hilum"])), rng)
        region = grid.region_around(Grid.centered(center, 36, grid.steps_mm))
        donor, patch = tumours[rng.integers(len(tumours))], Volume(hu, grid).cropped(region)
        near = replace(warp, indices=warp.indices[:, *region])
        beyond_mm = near.linear(chest.beyond_lungs_mm.values)
        if grown := transplanted(donor, patch, beyond_mm, center, rng):
            hu[region] = grown[0]
    if rng.random() < 0.5:
        hu = with_gas(hu, lungs, rng, upside_down=flips[0])
    hu = reacquire(diseased(hu, lungs, is_left, rng), SPACING_MM, rng, max_noise_hu=30)
    hu = in_another_phase(hu, rng)
    weights = 1 - (tissues & Tissue.DOUBTFUL > 0) * (1 - lungs)
    weights *= np.where(tissues & Tissue.FIRM, FIRM_WEIGHT, 1)
    if rng.random() < 0.05:
        slab, hu[slab] = blank_slab(hu.shape, rng)
        lungs[slab] = airways[slab] = 0
    return hu, *_cell_targets(source, warp, lungs, flips), lungs, airways, weights


def _posed(chest: Chest, shape: Array, flips: Array, rng: np.random.Generator) -> Grid:
    center = chest.places_lps_mm["lung"].mean(axis=0) + rng.normal(0, [45, 25, 55])
    if rng.random() < 0.12:  # the head and the abdomen too
        center[2] = rng.uniform(*chest.hu.grid.bounds_lps_mm())[2]
    turn = Rotation.from_euler("zyx", rng.normal(0, [8, 5, 6]), degrees=True).as_matrix()
    stretch = (np.eye(3) + rng.normal(0, 0.06, (3, 3))) * log_uniform(rng, 0.88, 1.25)
    axes = turn @ stretch @ AXIAL_AXES * np.where(flips, -1, 1)
    return Grid.centered(center, shape, axes * SPACING_MM)


def _bent(chest: Chest, grid: Grid, rng: np.random.Generator) -> Array:
    """A crop's indices, at times with a wide aorta that bulges into the lung."""
    indices = np.indices(grid.shape, np.float32) + bend(grid.shape, rng.uniform(0, 1.8), rng)
    if not chest.aorta.any() or rng.random() >= WIDE_AORTA_SHARE:
        return indices
    axis_lps_mm = np.array(chest.labels.aorta) + rng.normal([-5, 0, 0], [4, 4, 0], (2, 3))
    radius = AORTA_RADIUS_MM / SPACING_MM
    return swollen(indices, grid.to_kji(axis_lps_mm), radius, rng.uniform(1.1, 1.9))


def _cell_targets(source: _Source, warp: Warp, lungs: Array, flips: Array) -> tuple[Array, Array]:
    def by_cell(values: Array) -> Volume:
        return Volume(values, warp.grid).block_averaged(2)

    def in_cells(volume: Volume) -> Array:
        return Warp(centers, warp.grid, volume.grid).linear(volume.values)

    in_lungs, centers = by_cell(lungs), np.array([by_cell(one).values for one in warp.indices])
    grid, chest = in_lungs.grid, source.chest
    near_lungs = ndimage.maximum_filter(in_lungs.values, 3)
    targets, weights = np.zeros((2, len(Cell), *grid.shape), np.float32)
    targets[Cell.LEFT] = np.abs(flips[2] - in_cells(source.is_left))
    weights[Cell.LEFT] = near_lungs
    targets[POSE], weights[POSE] = flips[:, None, None, None], in_lungs.values
    if flips[:2].any():  # such a scan is refused, so nothing more need be known of it
        return targets, weights * CELL_WEIGHTS[:, None, None, None]
    fissures = (Cell.BELOW_OBLIQUE_FISSURE, Cell.BELOW_HORIZONTAL_FISSURE)
    for cell, below_mm in zip(fissures, source.below_fissures_mm, strict=True):
        if below_mm is not None:
            targets[cell] = expit(in_cells(below_mm) / FISSURE_BLUR_MM)
            weights[cell] = 0.25 * near_lungs + 0.75 * in_lungs.values
    weights[Cell.BELOW_HORIZONTAL_FISSURE] *= targets[Cell.BELOW_OBLIQUE_FISSURE] < 0.9
    aorta = in_cells(chest.volume(chest.aorta))
    # Only a stretch of it is labelled: above and below that, it carries no loss.
    sides = np.array(grid.shape)
    column = ndimage.maximum_filter(aorta > 0.1, (2 * sides[0], 5, 5)) & (aorta < 0.5)
    targets[Cell.AORTA], weights[Cell.AORTA] = aorta >= 0.5, ~column * (1 + 10 * aorta)
    return targets, weights * CELL_WEIGHTS[:, None, None, None]


def _phantom() -> Chest:
    """The demo's chest, which has neither airways nor a heart."""
    fine = chest_phantom(seed=1).hu
    hu = fine.resampled(Grid.covering(*fine.grid.bounds_lps_mm(), labelling.SPACING_MM))
    tissue = hu.values > growing.AERATED_BELOW_HU
    air = filled_in_slices(tissue) & ~tissue
    lungs = ndimage.binary_fill_holes(growing.closed(air, hu.grid, growing.LUNG_CLOSING_MM))
    on_right = np.arange(hu.grid.shape[2]) < hu.grid.shape[2] / 2
    nothing, origin = np.zeros_like(lungs), (0.0, 0.0, 0.0)
    labels = ChestLabels("", origin, (origin, origin))
    return Chest(hu, labels, lungs & on_right, lungs & ~on_right, *[nothing] * 4)
