"""Crops that are bent as well as turned, so that a few chests stand for many."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch.nn import functional

from LungCADLib.imaging.geometry import Array, Grid, region_at


@dataclass(frozen=True, eq=False)
class Warp:
    """Where each voxel of a crop takes its value from.

    Attributes:
        indices: (3, k, j, i), continuous, on `grid`.
        source: The grid of the volumes that it samples.
    """

    indices: Array
    grid: Grid
    source: Grid

    def linear(self, values: Array) -> Array:
        """Beyond the source its edge carries on, as at inference."""
        low, high = (f(self._nearest, axis=(1, 2, 3)) for f in (np.min, np.max))
        low, high = np.maximum(low - 1, 0), np.minimum(high + 2, self.source.shape)
        part = torch.from_numpy(values[region_at(low, high - low)].astype(np.float32))
        start, sides = (_column(one) for one in (low, high - low))
        places = torch.from_numpy((2 * (self._in_source - start) + 1) / sides - 1)
        places = places.flip(0).permute(1, 2, 3, 0)[None]
        sampled = functional.grid_sample(part[None, None], places, "bilinear", "border", False)
        return sampled[0, 0].numpy()

    def nearest(self, values: Array) -> Array:
        return values.take(self._flat)

    def is_within(self, crop: Grid) -> Array:
        """Whether each voxel comes from a crop of the source."""
        start = _column(self.source.to_kji(crop.origin_lps_mm)) - 0.5
        offsets = self._in_source - start
        return np.all((offsets >= 0) & (offsets <= _column(crop.shape)), axis=0)

    @cached_property
    def _in_source(self) -> Array:
        matrix = np.linalg.solve(self.source.steps_mm, self.grid.steps_mm).astype(np.float32)
        shift = _column(self.source.to_kji(self.grid.origin_lps_mm))
        return np.tensordot(matrix, self.indices, axes=1) + shift

    @cached_property
    def _nearest(self) -> Array:
        return np.rint(self._in_source.clip(0, _column(self.source.shape) - 1)).astype(np.int32)

    @cached_property
    def _flat(self) -> Array:
        return np.ravel_multi_index(tuple(self._nearest), self.source.shape)


def bend(shape: tuple[int, ...], voxels: float, rng: np.random.Generator) -> Array:
    """A smooth random displacement (3, k, j, i) of about so many `voxels`."""
    return voxels * np.array([smooth_noise(shape, 16, rng) for _ in range(3)])


def swollen(indices: Array, axis_kji: Array, radius_voxels: float, factor: float) -> Array:
    """`indices` (3, k, j, i) that widen a tube by a `factor`. It runs along k, through the points."""
    k, *across = axis_kji[np.argsort(axis_kji[:, 0])].T
    heights = indices[0].mean(axis=(1, 2))
    axis = np.array([np.interp(heights, k, one) for one in across], np.float32)
    offsets = indices[1:] - axis[..., None, None]
    nearness = np.clip(1.5 - np.hypot(*offsets) / np.float32(2 * factor * radius_voxels), 0, 1)
    return np.concatenate(
        [indices[:1], indices[1:] - offsets * nearness * np.float32(1 - 1 / factor)]
    )


def smooth_noise(shape: tuple[int, ...], voxels: float, rng: np.random.Generator) -> Array:
    """A random field of about unit variance that varies over some `voxels`."""
    field = 1.8 * rng.standard_normal([int(side / voxels) + 2 for side in shape], "f")
    for side in shape:  # each product interpolates the first axis, and moves it to the end
        distances = np.arange(side) / voxels - np.arange(len(field))[:, None]
        field = np.tensordot(field, np.maximum(1 - np.abs(distances), 0, dtype="f"), axes=(0, 0))
    return field


def _column(values: object) -> Array:
    return np.asarray(values, np.float32)[:, None, None, None]
