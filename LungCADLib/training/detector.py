"""Train the detector on mosaics of crops."""

from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from LungCADLib.imaging.geometry import Array, bounding_region
from LungCADLib.inference.networks.runtime import best_device, mixed_precision
from LungCADLib.inference.networks.unet import CELL_VOXELS, RetinaUNet, cell_centers, decode_boxes
from LungCADLib.inference.recipe import Recipe
from LungCADLib.training.data import Cube
from LungCADLib.training.detector_crops import Crop, DetectorCrops
from LungCADLib.training.lesions import Background
from LungCADLib.training.loop import Mining, OnStep, as_batch, fit
from LungCADLib.training.losses import dice_loss

MOSAIC_VOXELS = 96
MINING_STEPS = 150

Batch = tuple[Array, ...]  # the crops' HU and masks, and their `_targets`


def train_detector(
    network: nn.Module,
    cubes: list[Cube],
    backgrounds: list[Background],
    recipe: Recipe,
    checkpoint: Path,
    on_step: OnStep,
) -> None:
    assert isinstance(network, RetinaUNet)
    crops = DetectorCrops(cubes, backgrounds)

    def draw(step: int, rng: np.random.Generator) -> Batch:
        side = 48 if step % 4 == 0 else 32
        drawn = [crops.draw(side, rng) for _ in range((MOSAIC_VOXELS // side) ** 3)]
        cells = torch.from_numpy(np.moveaxis(np.indices([side // CELL_VOXELS] * 3), 0, -1))
        cells_kji = cell_centers(cells).numpy()
        samples = [(crop.hu.values, crop.mask, *_targets(crop, cells_kji)) for crop in drawn]
        return tuple(np.array(part, np.float32) for part in zip(*samples, strict=True))

    mining = Mining(MINING_STEPS, crops.find_false, crops.keep)
    fit(network, draw, partial(_loss, network), recipe, checkpoint, on_step, mining)


def _loss(network: RetinaUNet, batch: Batch) -> Tensor:
    crops, masks, positive, negative, boxes = map(as_batch, batch)
    masks = masks[:, None]
    # Tiled into one volume, most crops have neighbours instead of zero padding, as in a whole scan.
    with mixed_precision(best_device()):
        features = network.features(_to_mosaic(crops))
        outputs = _from_mosaic(network.box_head(features).float()[0], len(crops))
        mask_logits = _from_mosaic(network.mask_logits(features), len(crops))

    logits = outputs[:, 0]
    probability = logits.sigmoid()
    focal = -(positive * (1 - probability) * functional.logsigmoid(logits)).sum()
    focal -= (negative * probability**2 * functional.logsigmoid(-logits)).sum()

    crop_index, *cell = positive.nonzero().T
    centers, sizes = decode_boxes(torch.stack(cell, 1), outputs.movedim(1, -1)[crop_index, *cell])
    true_centers, true_sizes = boxes[crop_index].unbind(1)
    error = (centers - true_centers).abs() / true_sizes + (sizes / true_sizes).log().abs()
    box = (positive[crop_index, *cell] * error.mean(1)).sum()

    known = (negative + positive > 0) | (functional.max_pool3d(masks, CELL_VOXELS)[:, 0] > 0)
    known = functional.interpolate(known[:, None].float(), scale_factor=CELL_VOXELS)
    segmentation = 10 * functional.binary_cross_entropy_with_logits(mask_logits, masks, known)
    has_lesion = positive.flatten(1).any(1)
    if has_lesion.any():
        segmentation += dice_loss((mask_logits.sigmoid() * known)[has_lesion], masks[has_lesion])
    return (focal + box) / (0.5 * len(crops)) + 0.5 * segmentation


def _targets(crop: Crop, cells_kji: Array) -> tuple[Array, Array, Array]:
    """Each cell's weight as a positive and as a negative, and the lesion's (centre, size)."""
    grid = crop.hu.grid
    positive, negative = np.zeros(cells_kji.shape[:3]), np.ones(cells_kji.shape[:3])
    spacing_mm = grid.spacing_mm.mean()
    for mark in crop.marks:
        center, radius = grid.to_kji(mark[:3]), max(mark[3] / 2 / spacing_mm + 1, 2)
        if np.all((center > -radius) & (center < np.array(grid.shape) + radius)):
            negative[np.linalg.norm(cells_kji - center, axis=-1) < radius] = 0
    if not crop.mask.any():
        return positive, negative, np.ones((2, 3))
    inside = crop.mask >= 0.5 * crop.mask.max()
    size = np.array([part.stop - part.start for part in bounding_region(inside)], float)
    center = np.argwhere(inside).mean(axis=0)
    distance = np.linalg.norm(cells_kji - center, axis=-1)
    # The radius always holds a cell; a lesion's positives weigh one together, whatever its size.
    core = distance <= max(1.75, size.mean() / 6)
    positive[core] = 1 / core.sum()
    negative *= ~core * (1 - np.exp(-0.5 * (distance / max(2.0, size.mean() / 3.5)) ** 2)) ** 4
    return positive, negative, np.array([center, size])


def _to_mosaic(crops: Tensor) -> Tensor:
    side = crops.shape[-1]
    count = MOSAIC_VOXELS // side
    tiles = crops.reshape(count, count, count, side, side, side).permute(0, 3, 1, 4, 2, 5)
    return tiles.reshape(1, *[MOSAIC_VOXELS] * 3)


def _from_mosaic(mosaic: Tensor, crop_count: int) -> Tensor:
    """(channels, k, j, i) to (crops, channels, k, j, i)."""
    count = round(crop_count ** (1 / 3))
    side = mosaic.shape[-1] // count
    tiles = mosaic.reshape(-1, count, side, count, side, count, side).permute(1, 3, 5, 0, 2, 4, 6)
    return tiles.reshape(crop_count, -1, side, side, side)
