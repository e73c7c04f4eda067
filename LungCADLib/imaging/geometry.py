"""Voxel grids in patient space. Arrays are indexed [k, j, i]; positions are LPS millimetres."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Point = tuple[float, float, float]
Region = tuple[slice, ...]

# Columns are the LPS directions of k, j and i in an upright axial stack.
AXIAL_AXES = np.eye(3)[::-1]
SLAB_VOXELS = 8_000_000
CACHED_VOXELS = 200_000  # about what a core's cache holds


def as_point(values: ArrayLike) -> Point:
    x, y, z = (float(value) for value in np.asarray(values))
    return x, y, z


@dataclass(frozen=True, eq=False)
class Grid:
    """Where an array's voxels lie. Whole indices are voxel centres; the axes may be sheared.

    Attributes:
        shape: Voxels along k, j and i.
        steps_mm: 3 x 3; its columns are the LPS displacements of one step along k, j and i.
        origin_lps_mm: The centre of voxel (0, 0, 0).
    """

    shape: tuple[int, ...]
    steps_mm: Array
    origin_lps_mm: Array

    @classmethod
    def centered(cls, center_lps_mm: ArrayLike, shape: ArrayLike, steps_mm: Array) -> Grid:
        sides = np.broadcast_to(shape, 3)
        origin = np.asarray(center_lps_mm) - steps_mm @ ((sides - 1) / 2)
        return cls(tuple(int(side) for side in sides), steps_mm, origin)

    @classmethod
    def covering(cls, low_lps_mm: Array, high_lps_mm: Array, spacing_mm: float) -> Grid:
        """The upright, isotropic grid that spans a box."""
        sides = np.ceil((high_lps_mm - low_lps_mm) / spacing_mm - 1e-3).astype(int) + 1
        return cls.centered((low_lps_mm + high_lps_mm) / 2, sides[::-1], AXIAL_AXES * spacing_mm)

    def check(self) -> None:
        is_3d = (len(self.shape), self.steps_mm.shape, self.origin_lps_mm.shape) == (
            3,
            (3, 3),
            (3,),
        )
        if not (
            is_3d
            and 0 < min(self.shape) <= max(self.shape) < 2**16
            and 1e-9 < self.voxel_volume_mm3 < 1e9
            and self.spacing_mm.max() < 1e3  # shear lengthens a step and leaves the volume
        ):
            raise ValueError("this is not a 3D grid")

    @property
    def spacing_mm(self) -> Array:
        """Step lengths along k, j and i."""
        return np.linalg.norm(self.steps_mm, axis=0)

    @property
    def voxel_volume_mm3(self) -> float:
        return float(abs(np.linalg.det(self.steps_mm)))

    @property
    def center_lps_mm(self) -> Array:
        return self.to_lps((np.array(self.shape) - 1) / 2)

    def to_lps(self, indices_kji: ArrayLike) -> Array:
        return np.asarray(indices_kji) @ self.steps_mm.T + self.origin_lps_mm

    def to_kji(self, points_lps_mm: ArrayLike) -> Array:
        return (np.asarray(points_lps_mm) - self.origin_lps_mm) @ np.linalg.inv(self.steps_mm).T

    def contains(self, points_lps_mm: ArrayLike) -> Array:
        indices = self.to_kji(points_lps_mm)
        return np.all((indices >= -0.5) & (indices <= np.array(self.shape) - 0.5), axis=-1)

    def nearest_index(self, point_lps_mm: ArrayLike) -> tuple[int, ...]:
        index = np.clip(np.rint(self.to_kji(point_lps_mm)), 0, np.array(self.shape) - 1)
        return tuple(int(part) for part in index)

    def corners_lps_mm(self) -> Array:
        """The centres of the eight corner voxels."""
        return self.to_lps(list(itertools.product(*((0, side - 1) for side in self.shape))))

    def bounds_lps_mm(self) -> tuple[Array, Array]:
        corners = self.corners_lps_mm()
        return corners.min(axis=0), corners.max(axis=0)

    def region_around(self, other: Grid) -> Region:
        """The voxels needed to interpolate on `other`: clipped to this grid, and never none."""
        indices = self.to_kji(other.corners_lps_mm())
        last = np.array(self.shape) - 1
        low = np.clip(np.floor(indices.min(axis=0)), 0, last).astype(int)
        high = np.clip(np.ceil(indices.max(axis=0)), 0, last).astype(int)
        return region_at(low, high - low + 1)

    def cropped(self, region: Region) -> Grid:
        shape = tuple(int(part.stop - part.start) for part in region)
        return Grid(shape, self.steps_mm, self.to_lps([part.start for part in region]))

    def padded(self, voxels: int) -> Grid:
        return self.cropped(region_at([-voxels] * 3, np.array(self.shape) + 2 * voxels))

    def subdivided(self, factors: Array) -> Grid:
        """The same space, with each voxel cut into `factors` parts along k, j and i."""
        return Grid.centered(self.center_lps_mm, factors * self.shape, self.steps_mm / factors)

    def region_of(self, crop: Grid) -> Region:
        """Where another crop of the same scan lies in this one. It may reach outside."""
        return region_at(np.rint(self.to_kji(crop.origin_lps_mm)), crop.shape)

    def spanning(self, crop: Grid) -> Grid:
        """The smallest grid that holds this and another crop of the same scan."""
        pairs = zip(self.region_of(crop), self.shape, strict=True)
        return self.cropped(
            tuple(slice(min(at.start, 0), max(at.stop, side)) for at, side in pairs)
        )

    def turned_towards(self, axes: Array) -> Grid:
        return Volume(np.broadcast_to(False, self.shape), self).turned_towards(axes).grid

    def upright(self) -> Grid:
        """Turned to `AXIAL_AXES`, and rid of the rounding noise by which file formats differ."""
        turned = self.turned_towards(AXIAL_AXES)
        return Grid(turned.shape, turned.steps_mm.round(5), turned.origin_lps_mm.round(2))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grid) and self.matches(other, tolerance_mm=1e-6)

    def matches(self, other: Grid, tolerance_mm: float = 0.05) -> bool:
        return self.shape == other.shape and np.allclose(
            self.corners_lps_mm(), other.corners_lps_mm(), rtol=0, atol=tolerance_mm
        )


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D array and its grid."""

    values: Array
    grid: Grid

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Volume)
            and self.grid == other.grid
            and np.array_equal(self.values, other.values)
        )

    def check(self) -> None:
        if self.values.shape != self.grid.shape:
            raise ValueError("the values do not fit their grid")

    def cropped(self, region: Region) -> Volume:
        return Volume(self.values[region], self.grid.cropped(region))

    def placed_on(self, grid: Grid) -> Array:
        """These values on another crop of the same scan, with zero where there are none."""
        placed = np.zeros(grid.shape, self.values.dtype)
        placed[_clipped(grid.region_of(self.grid))] = self.values[
            _clipped(self.grid.region_of(grid))
        ]
        return placed

    def turned_towards(self, axes: Array) -> Volume:
        """A view with k, j and i swapped and flipped to run as near to `axes`' columns as can be."""
        cosines = (self.grid.steps_mm / self.grid.spacing_mm).T @ (
            axes / np.linalg.norm(axes, axis=0)
        )
        order = max(
            itertools.permutations(range(3)), key=lambda way: np.abs(cosines[way, range(3)]).sum()
        )
        backwards = cosines[order, range(3)] < 0
        values = np.flip(self.values.transpose(order), tuple(np.flatnonzero(backwards)))
        steps = self.grid.steps_mm[:, order] * np.where(backwards, -1, 1)
        return Volume(values, Grid.centered(self.grid.center_lps_mm, values.shape, steps))

    def resampled(self, grid: Grid, *, outside: float | None = None) -> Volume:
        """Interpolate linearly, to float32. Without `outside`, edge values carry on outwards."""
        source = self.cropped(self.grid.region_around(grid))
        matrix = np.linalg.solve(source.grid.steps_mm, grid.steps_mm)
        if outside is None and np.abs(matrix - np.diag(matrix.diagonal())).max() < 1e-9:
            start = source.grid.to_kji(grid.origin_lps_mm)
            places = [start[at] + matrix[at, at] * np.arange(grid.shape[at]) for at in range(3)]
            return Volume(_interpolated_by_axis(source.values, places), grid)
        slabs = min(source.values.size // SLAB_VOXELS + 1, grid.shape[0])
        if slabs > 1:  # ITK copies its input, so a whole scan goes through in parts
            resampled = np.empty(grid.shape, np.float32)
            for start, stop in itertools.pairwise(
                np.linspace(0, grid.shape[0], slabs + 1).astype(int)
            ):
                region = region_at((start, 0, 0), (stop - start, *grid.shape[1:]))
                resampled[region] = source._resampled(grid.cropped(region), outside).values
            return Volume(resampled, grid)
        return source._resampled(grid, outside)

    def fading_onto(self, grid: Grid) -> Array:
        """A tight crop's values on another grid, falling to zero over the voxel beyond its edge."""
        padded = self.grid.padded(1)
        return Volume(self.placed_on(padded), padded).resampled(grid, outside=0).values

    def _resampled(self, grid: Grid, outside: float | None) -> Volume:
        source = self.cropped(self.grid.region_around(grid))
        # ITK is used in index space, where it has no objection to sheared or mirrored axes.
        matrix = np.linalg.solve(source.grid.steps_mm, grid.steps_mm)[::-1, ::-1]
        shift = source.grid.to_kji(grid.origin_lps_mm)[::-1]
        values = source.values.view(np.uint8) if source.values.dtype == bool else source.values
        resampler = sitk.ResampleImageFilter()
        resampler.SetSize(grid.shape[::-1])
        resampler.SetTransform(sitk.AffineTransform(matrix.ravel().tolist(), shift.tolist()))
        resampler.SetOutputPixelType(sitk.sitkFloat32)
        if np.prod(grid.shape) < CACHED_VOXELS:  # it would only wait for the other cores
            resampler.SetNumberOfThreads(1)
            resampler.SetNumberOfWorkUnits(1)
        resampler.SetDefaultPixelValue(outside or 0)
        resampler.SetUseNearestNeighborExtrapolator(outside is None)
        return Volume(
            sitk.GetArrayFromImage(resampler.Execute(sitk.GetImageFromArray(values))), grid
        )

    def block_averaged(self, factor: int) -> Volume:
        """Average blocks of `factor` voxels a side, dropping what is left over at the far edges."""
        shape = tuple(side // factor for side in self.grid.shape)
        values = self.values[region_at((0, 0, 0), np.array(shape) * factor)]
        for axis in range(3):
            before = (slice(None),) * axis
            parts = (values[*before, start::factor] for start in range(factor))
            values = reduce(partial(np.add, dtype=np.float32), parts)
        origin = self.grid.to_lps([(factor - 1) / 2] * 3)
        return Volume(values / factor**3, Grid(shape, self.grid.steps_mm * factor, origin))


def region_at(start_kji: ArrayLike, shape: ArrayLike) -> Region:
    return tuple(
        slice(int(start), int(start + side))
        for start, side in zip(np.asarray(start_kji), np.asarray(shape), strict=True)
    )


def bounding_region(mask: Array, margin: int = 0) -> Region:
    """The smallest region around a non-empty mask, widened by `margin` voxels within the array."""
    region = []
    for axis, side in enumerate(mask.shape):
        occupied = np.flatnonzero(mask.any(axis=tuple(set(range(mask.ndim)) - {axis})))
        region.append(
            slice(max(int(occupied[0]) - margin, 0), min(int(occupied[-1]) + 1 + margin, side))
        )
    return tuple(region)


def half_sphere(count: int) -> Array:
    """Evenly spread unit vectors (count, 3) whose first part is positive, on a Fibonacci spiral."""
    index = np.arange(count) + 0.5
    height, turn = index / count, index * np.pi * (3 - np.sqrt(5))
    radius = np.sqrt(1 - height**2)
    return np.column_stack([height, radius * np.cos(turn), radius * np.sin(turn)])


def _interpolated_by_axis(values: Array, places: list[Array]) -> Array:
    """At given indices along each axis. For grids that are not turned, it is thrice as quick as ITK."""

    def along(part: Array, axis: int, at: Array) -> Array:
        at = at.clip(0, part.shape[axis] - 1)
        below = at.astype(int)
        # Along k the input may be a crop, all of which `take` would copy.
        low, high = (
            (part.take(index, axis) if axis else part[index]).astype(np.float32, copy=False)
            for index in (below, np.minimum(below + 1, part.shape[axis] - 1))
        )
        high -= low
        high *= (at - below).astype(np.float32).reshape(-1, *[1] * (2 - axis))
        high += low
        return high

    result = np.empty([len(at) for at in places], np.float32)
    planes = max(CACHED_VOXELS // max(values[0].size, result[0].size), 1)
    for start in range(0, len(result), planes):
        slab = along(values, 0, places[0][start : start + planes])
        result[start : start + planes] = along(along(slab, 1, places[1]), 2, places[2])
    return result


def _clipped(region: Region) -> Region:
    return tuple(slice(max(part.start, 0), max(part.stop, 0)) for part in region)
