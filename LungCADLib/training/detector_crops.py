"""What the detector trains on: nodules, transplants, masses and its own false findings."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from LungCADLib.imaging.geometry import Array, Grid, Volume, as_point
from LungCADLib.inference.detection.boxes import Candidate
from LungCADLib.inference.detection.candidates import ALL_FLIPS
from LungCADLib.inference.networks.runtime import Predictor
from LungCADLib.scans.scan import AIR_HU
from LungCADLib.training.augment import log_uniform, random_axes, random_flips, reacquire
from LungCADLib.training.data import CUBE_VOXELS, Cube
from LungCADLib.training.lesions import (
    COARSE_FACTOR,
    MASS_RANGE_MM,
    Background,
    mass_donors,
    transplant,
)
from LungCADLib.training.mining import false_in_cube, false_in_scan, marks_in

CUBES_MINED_PER_ROUND = 80
SCAN_POOLS = ("scan", "coarse")


@dataclass(frozen=True, eq=False)
class Crop:
    """HU, the mask of at most one lesion, and rows (x, y, z, diameter) of findings to ignore."""

    hu: Volume
    mask: Array
    marks: Array


@dataclass(frozen=True, eq=False)
class Site:
    """A false finding."""

    source: Volume  # at 1 mm, even if it was found at the coarse scale
    coarse: Volume | None
    marks: Array
    found: Candidate


class DetectorCrops:
    def __init__(self, cubes: list[Cube], backgrounds: list[Background]) -> None:
        self._cubes = cubes
        self._backgrounds = backgrounds
        self._mass_donors = mass_donors(cubes) or cubes
        # Each pool keeps the last two visits to every source, so a lesson is not lost at once.
        cube_rounds = -(-len(cubes) // CUBES_MINED_PER_ROUND)
        self._mined: dict[str, deque[list[Site]]] = {
            "scan": deque(maxlen=2 * len(backgrounds)),
            "coarse": deque(maxlen=4 * len(backgrounds)),
            "cube": deque(maxlen=2 * cube_rounds),
        }

    def draw(self, side: int, rng: np.random.Generator) -> Crop:
        """A random crop. Wide ones go to large nodules and masses, which need the context."""
        wide = side > 32
        shares = {
            "nodule": 0.3 if wide else 0.4,
            "transplant": 0.03 if wide else 0.08,
            "mass": 0.27 if wide else 0.04,
            "scan": 0.12 if wide else 0.3,
            "coarse": 0.25 if wide else 0.03,
            "cube": 0.03 if wide else 0.15,
        }
        kind = rng.choice(list(shares), p=list(shares.values()))
        if kind == "nodule":
            crop = self._nodule(side, rng)
        elif kind in ("transplant", "mass"):
            crop = self._transplanted(side, rng, as_mass=kind == "mass")
        else:
            crop = self._negative(kind, side, rng)
        if kind in ("mass", "coarse"):  # averaging has removed nearly all trace of the protocol
            hu = crop.hu.values * rng.normal(1, 0.025) + rng.normal(0, 12, crop.mask.shape)
        else:
            hu = reacquire(crop.hu.values, 1.0, rng)
        return Crop(Volume(hu, crop.hu.grid), crop.mask, crop.marks)

    def find_false(self, detector: Predictor, round_number: int, rng: np.random.Generator) -> Array:
        """The detector's false findings in the next scan and the next cubes.

        Rows are (source, x, y, z, three sizes, score); sources count `SCAN_POOLS`, then the cubes.
        """
        background, cubes = self._sources(round_number)
        flips = [ALL_FLIPS[rng.integers(len(ALL_FLIPS))]]
        false = [
            false_in_scan(detector, hu, background, flips)
            for hu in (background.fine, background.coarse)
        ]
        false += [false_in_cube(detector, cube.hu, cube, flips) for cube in cubes]
        rows = [
            [number, *one.center_lps_mm, *one.size_mm, one.score]
            for number, found in enumerate(false)
            for one in found
        ]
        return np.array(rows, np.float32).reshape(-1, 8)

    def keep(self, round_number: int, false: Array) -> None:
        def sites(number: int, source: Volume, coarse: Volume | None, marks: Array) -> list[Site]:
            return [
                Site(
                    source, coarse, marks, Candidate(as_point(row[1:4]), as_point(row[4:7]), row[7])
                )
                for row in false[false[:, 0] == number].tolist()
            ]

        scan, cubes = self._sources(round_number)
        for number, pool in enumerate(SCAN_POOLS):
            self._mined[pool].append(sites(number, scan.fine, scan.coarse, scan.marks))
        self._mined["cube"].append(
            [
                site
                for number, cube in enumerate(cubes, len(SCAN_POOLS))
                for site in sites(number, cube.hu, None, marks_in(cube))
            ]
        )

    def _sources(self, round_number: int) -> tuple[Background, list[Cube]]:
        first, count = round_number * CUBES_MINED_PER_ROUND, len(self._cubes)
        offsets = range(min(CUBES_MINED_PER_ROUND, count))
        cubes = [self._cubes[(first + offset) % count] for offset in offsets]
        return self._backgrounds[round_number % len(self._backgrounds)], cubes

    def _nodule(self, side: int, rng: np.random.Generator) -> Crop:
        weights = np.array([_cube_weight(cube, side) for cube in self._cubes])
        cube = self._cubes[rng.choice(len(weights), p=weights / weights.sum())]
        hu = _cut(cube.hu, cube.center_lps_mm, side, rng)
        mask = Volume(cube.consensus, cube.hu.grid).resampled(hu.grid, outside=0).values
        return Crop(hu, mask, cube.others)

    def _transplanted(self, side: int, rng: np.random.Generator, *, as_mass: bool) -> Crop:
        donors = self._mass_donors if as_mass else self._cubes
        while True:
            background = self._backgrounds[rng.integers(len(self._backgrounds))]
            donor = donors[rng.integers(len(donors))]
            if as_mass:
                largest_mm = min(MASS_RANGE_MM[1], 0.7 * side * COARSE_FACTOR)
                magnification = log_uniform(rng, MASS_RANGE_MM[0], largest_mm) / donor.diameter_mm
            else:
                magnification = log_uniform(rng, 0.85, 1.2)
            center = background.random_lung_point(rng)
            patch = _cut(background.coarse if as_mass else background.fine, center, side, rng)
            if blended := transplant(donor, magnification, patch, background.room, center, rng):
                return Crop(Volume(blended[0], patch.grid), blended[1], background.marks)

    def _negative(self, pool: str, side: int, rng: np.random.Generator) -> Crop:
        sites = [site for visit in self._mined[pool] for site in visit]
        # A small pool is drawn from less often, or the network would learn it by heart.
        if rng.random() < min(0.8, len(sites) / 100):
            weights = np.array([site.found.score for site in sites])
            site = sites[rng.choice(len(sites), p=weights / weights.sum())]
            source = site.coarse if pool == "coarse" and site.coarse else site.source
            marks, center = site.marks, np.array(site.found.center_lps_mm)
        else:
            background = self._backgrounds[rng.integers(len(self._backgrounds))]
            source = background.coarse if pool == "coarse" else background.fine
            marks, center = background.marks, background.random_lung_point(rng)
        hu = _cut(source, center, side, rng)
        return Crop(hu, np.zeros(hu.grid.shape, np.float32), marks)


def _cube_weight(cube: Cube, side: int) -> float:
    subsolid = 2.0 if cube.ratings["texture"] < 3.5 else 1.0
    return subsolid * (cube.diameter_mm if side > 32 else 1.0)


def _cut(source: Volume, center_lps_mm: Array, side: int, rng: np.random.Generator) -> Volume:
    """A randomly posed crop near a point.

    Scans are first cut down to a cube too. Otherwise only crops with a nodule would show a cube's
    edges, and the network would learn those.
    """
    spacing_mm = source.grid.spacing_mm[0]
    if max(source.grid.shape) > CUBE_VOXELS and rng.random() < 0.75:
        cube = Grid.centered(center_lps_mm, CUBE_VOXELS - 1, source.grid.steps_mm)
        source = source.cropped(source.grid.region_around(cube))
    center = center_lps_mm + rng.uniform(-1, 1, 3) * spacing_mm * (8 if side <= 32 else 6)
    if rng.random() < 0.3:  # voxel for voxel, as sharp and as noisy as at inference
        center = source.grid.to_lps(np.floor(source.grid.to_kji(center)) + 0.5)
        steps = random_flips(rng) * spacing_mm
    else:
        steps = random_axes(rng) * spacing_mm * log_uniform(rng, 0.8, 1.2)
    outside = None if rng.random() < 0.6 else rng.uniform(AIR_HU, -800)
    return source.resampled(Grid.centered(center, side, steps), outside=outside)
