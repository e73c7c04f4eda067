"""A generated chest, for the demo and the self-test."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Grid, Point, region_at
from LungCADLib.scans.scan import Scan, Source, to_stored_hu

LUNG_HU = -860
TISSUE_HU = 40


@dataclass(frozen=True)
class Sphere:
    center_lps_mm: Point
    diameter_mm: float
    hu: float = TISSUE_HU


DEMO_NODULES = (
    Sphere((-78.0, -8.0, 38.0), 16.0),
    Sphere((72.0, 38.0, -32.0), 9.0),
    Sphere((-66.0, 44.0, -24.0), 6.0),
)


def chest_phantom(nodules: tuple[Sphere, ...] = DEMO_NODULES, seed: int = 0) -> Scan:
    """A body with two lungs, branching vessels and spherical nodules, blurred and noisy."""
    rng = np.random.default_rng(seed)
    grid = Grid.centered((0, 0, 0), (144, 220, 300), AXIAL_AXES * [1.5, 1.0, 1.0])
    low, high = grid.bounds_lps_mm()
    z, y, x = np.ix_(*map(np.linspace, low[::-1], high[::-1], grid.shape))
    hu = np.broadcast_to(
        np.where((x / 145) ** 2 + (y / 105) ** 2 < 1, TISSUE_HU, -1000), grid.shape
    )
    hu = hu.astype(np.float32)
    for side in (-1, 1):
        hu[((x - 66 * side) / 54) ** 2 + (y / 78) ** 2 + (z / 98) ** 2 < 1] = LUNG_HU
        for rise in (-0.9, 0.0, 0.9):
            _grow_vessel(
                hu, grid, np.array([12.0 * side, 0, 0]), np.array([side, 0, rise]), 2.6, rng
            )
    for nodule in nodules:
        _draw_ball(hu, grid, np.array(nodule.center_lps_mm), nodule.diameter_mm / 2, nodule.hu)
    hu = ndimage.gaussian_filter(hu, 0.6 / grid.spacing_mm) + 15 * rng.standard_normal(
        hu.shape, np.float32
    )
    return Scan.from_stored(to_stored_hu(hu), Source(grid))


def _grow_vessel(
    hu: Array, grid: Grid, start: Array, heading: Array, radius_mm: float, rng: np.random.Generator
) -> None:
    heading = heading / np.linalg.norm(heading)
    length_mm = 10 + 6 * radius_mm
    for along_mm in np.arange(0, length_mm):
        point = start + along_mm * heading
        if np.linalg.norm(point[:2] / [135, 95]) > 1:
            return
        _draw_ball(hu, grid, point, radius_mm * (1 - 0.3 * along_mm / length_mm), TISSUE_HU)
    if radius_mm > 0.7:
        turn = np.cross(heading, rng.normal(size=3))
        turn *= 0.55 / np.linalg.norm(turn)
        for branch in (heading + turn, heading - turn):
            _grow_vessel(hu, grid, start + length_mm * heading, branch, 0.7 * radius_mm, rng)


def _draw_ball(
    hu: Array, grid: Grid, center_lps_mm: Array, radius_mm: float, ball_hu: float
) -> None:
    reach = np.ceil(radius_mm / grid.spacing_mm).astype(int) + 1
    start = np.maximum(np.array(grid.nearest_index(center_lps_mm)) - reach, 0)
    around = hu[region_at(start, 2 * reach + 1)]
    points = grid.to_lps(np.moveaxis(np.indices(around.shape), 0, -1) + start)
    filled = np.clip(radius_mm - np.linalg.norm(points - center_lps_mm, axis=-1) + 0.5, 0, 1)
    np.maximum(around, LUNG_HU + filled * (ball_hu - LUNG_HU), out=around, where=filled > 0)


def blurred_sphere(
    diameter_mm: float, spacing_mm: tuple[float, ...], blur_mm: float, rng: np.random.Generator
) -> Scan:
    """A solid sphere at the origin, in plain lung, on a grid that is shifted at random."""
    spacing = np.array(spacing_mm)
    shape = np.ceil((diameter_mm + 24) / spacing).astype(int)
    grid = Grid.centered(rng.uniform(-2, 2, 3), shape, AXIAL_AXES * spacing)
    factors = np.ceil(spacing / max(0.3, diameter_mm / 40)).astype(int)
    fine = grid.subdivided(factors)
    low, high = fine.bounds_lps_mm()
    z, y, x = np.ix_(*map(np.linspace, low[::-1], high[::-1], fine.shape))
    inside = (x**2 + y**2 + z**2 < (diameter_mm / 2) ** 2).astype(np.float32)
    blurred = ndimage.gaussian_filter(inside, blur_mm / fine.spacing_mm)
    filled = blurred.reshape(np.column_stack([shape, factors]).ravel()).mean(axis=(1, 3, 5))
    hu = LUNG_HU + filled * (TISSUE_HU - LUNG_HU) + rng.normal(0, 20, grid.shape)
    return Scan.from_stored(to_stored_hu(hu), Source(grid))
