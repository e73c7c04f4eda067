"""A lesion's extent on the scan's own grid, kept finer than a voxel."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.geometry import (
    Array,
    Grid,
    Point,
    Volume,
    as_point,
    bounding_region,
    region_at,
)

FULL = 255
HALF = 128
FINEST_SAMPLING_MM = 0.2
SAMPLES_ACROSS = 48
ALL_NEIGHBOURS = np.ones((3, 3, 3), bool)


@dataclass(frozen=True, eq=False)
class Outline(Volume):
    """How much of each voxel, from 0 to `FULL`, a lesion fills, on a crop of the scan's grid.

    Volume comes from these fractions. Segments and exports show `mask`.
    """

    @classmethod
    def trimmed(cls, occupancy: Array, grid: Grid) -> Outline | None:
        if not occupancy.any():
            return None
        region = bounding_region(occupancy)
        return cls(np.array(occupancy[region], np.uint8), grid.cropped(region))

    @classmethod
    def from_field(cls, field: Volume, scan_grid: Grid) -> Outline | None:
        """Where `field`, on any grid, is positive."""
        grid = scan_grid.cropped(scan_grid.region_around(field.grid))
        factors = np.ceil(grid.spacing_mm / sampling_mm(field.grid)).astype(int)
        inside = field.resampled(grid.subdivided(factors), outside=-1).values > 0
        blocks = inside.reshape(np.column_stack([grid.shape, factors]).ravel().tolist())
        return cls.trimmed(np.rint(FULL * blocks.mean(axis=(1, 3, 5))), grid)

    @classmethod
    def of_voxel_at(cls, point_lps_mm: Point, scan_grid: Grid) -> Outline:
        grid = scan_grid.cropped(region_at(scan_grid.nearest_index(point_lps_mm), (1, 1, 1)))
        return cls(np.full(grid.shape, FULL, np.uint8), grid)

    @cached_property
    def mask(self) -> Volume:
        """Voxels at least half filled. A lesion much thinner than a slice keeps its fullest ones."""
        fullest = int(self.values.max())
        return Volume(self.values >= (HALF if fullest >= HALF else fullest / 2), self.grid)

    @cached_property
    def volume_mm3(self) -> float:
        return float(self.values.sum()) / FULL * self.grid.voxel_volume_mm3

    @cached_property
    def center_lps_mm(self) -> Point:
        return as_point(self.grid.to_lps(ndimage.center_of_mass(self.values)))

    @cached_property
    def bounds_lps_mm(self) -> Array:
        """Low and high corner of the box around `mask`, to its voxels' outer faces."""
        low, high = self.grid.cropped(bounding_region(self.mask.values)).bounds_lps_mm()
        half_voxel = np.abs(self.grid.steps_mm).sum(axis=1) / 2
        return np.array([low - half_voxel, high + half_voxel])

    @cached_property
    def digest(self) -> str:
        """Tells one outline from another. Stored results are keyed by it, so it must not change."""
        place = (self.grid.shape, np.rint(100 * self.grid.origin_lps_mm).astype(int).tolist())
        return hashlib.sha256(json.dumps(place).encode() + self.values.tobytes()).hexdigest()[:16]

    def field(self) -> Volume:
        """Positive inside and zero on the surface."""
        grid = self.grid.padded(1)
        level = self.values[self.mask.values].min().clip(max=HALF) - 0.5
        return Volume(self.placed_on(grid).astype(np.float32) - level, grid)

    def contains(self, point_lps_mm: Point) -> bool:
        index = self.grid.nearest_index(point_lps_mm)
        return bool(self.grid.contains(point_lps_mm) and self.mask.values[index])

    def has_mask(self, mask: Volume) -> bool:
        """Whether a mask on another crop of the same scan is this one's."""
        grid = self.grid.spanning(mask.grid)
        return np.array_equal(mask.placed_on(grid), self.mask.placed_on(grid))

    def shared_voxels(self, other: Outline) -> int:
        mine, theirs = self.bounds_lps_mm, other.bounds_lps_mm
        if (mine[0] > theirs[1]).any() or (theirs[0] > mine[1]).any():
            return 0
        return int(np.count_nonzero(self.mask.values & other.mask.placed_on(self.grid)))

    def union(self, other: Outline) -> Outline:
        grid = self.grid.spanning(other.grid)
        return Outline(np.maximum(self.placed_on(grid), other.placed_on(grid)), grid)

    def without(self, other: Outline) -> Outline | None:
        return Outline.trimmed(self.values * ~other.mask.placed_on(self.grid), self.grid)

    def with_volume(self, volume_mm3: float, scan_grid: Grid) -> Outline:
        """The same mask, with the fractions along its surface set to give a known volume."""
        grid = scan_grid.cropped(scan_grid.region_around(self.grid.padded(1)))
        mask = self.mask.placed_on(grid)
        lacking = FULL * (volume_mm3 / grid.voxel_volume_mm3 - np.count_nonzero(mask))
        rim = mask ^ (
            ndimage.binary_dilation(mask) if lacking > 0 else ndimage.binary_erosion(mask)
        )
        shares = np.diff(np.rint(np.linspace(0, lacking, np.count_nonzero(rim) + 1)))
        occupancy = FULL * mask.astype(float)
        occupancy[rim] += shares.clip(HALF - FULL, HALF - 1)
        return Outline.trimmed(occupancy, grid) or self

    def repainted(self, mask: Volume) -> Outline | None:
        """This outline after an edit of its mask. Away from the edit its fractions stay, so a small
        correction makes a small change in size."""
        grid = self.grid.spanning(mask.grid)
        painted, occupancy = mask.placed_on(grid), self.placed_on(grid)
        changed = painted != self.mask.placed_on(grid)
        # A stroke draws a new edge. A lone voxel says only which side of half full it lies on.
        stroke = changed & (
            ndimage.convolve(changed.astype(np.uint8), ALL_NEIGHBOURS, mode="constant") > 1
        )
        occupancy = np.where(painted, occupancy.clip(min=HALF), occupancy.clip(max=HALF - 1))
        occupancy = np.where(_widened(stroke), FULL * painted, occupancy)
        is_left_behind = _widened(changed & ~painted) & ~_widened(painted)
        return Outline.trimmed(occupancy * ~is_left_behind, grid) if painted.any() else None


def _widened(mask: Array) -> Array:
    return ndimage.binary_dilation(mask, ALL_NEIGHBOURS)


def sampling_mm(grid: Grid) -> float:
    """A step that resolves a lesion of about the size of `grid`, at a cost that does not grow."""
    return max(FINEST_SAMPLING_MM, float((grid.spacing_mm * grid.shape).max()) / SAMPLES_ACROSS)


def dice(first: Outline, second: Outline) -> float:
    sizes = np.count_nonzero(first.mask.values) + np.count_nonzero(second.mask.values)
    return 2 * first.shared_voxels(second) / sizes
