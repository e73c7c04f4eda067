"""Tumours of the hila and the mediastinum. The proven cancers that may be trained on are nearly all
peripheral, so these are grown: they push organs aside, fill fat and lung, and encase the rest."""

from dataclasses import dataclass
from enum import StrEnum, auto

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.geometry import Array
from LungCADLib.training.augment import log_uniform
from LungCADLib.training.chests import SPACING_MM, Tissue
from LungCADLib.training.warping import smooth_noise

NODE_RANGE_MM = (14.0, 36.0)
LOBULES = 5
FAT_HU = (-115.0, -70.0)


class Habit(StrEnum):
    """How a tumour grows."""

    ROUND = auto()  # into the lung, as a ball
    CONTAINED = auto()  # up and down the mediastinum, under a pleura that stays smooth
    CUFF = auto()  # around the bronchi and vessels, so that the hilum is only plumper


DIAMETER_RANGES_MM = {Habit.ROUND: (18, 72), Habit.CONTAINED: (26, 60), Habit.CUFF: (26, 54)}
MIN_VISIBLE_MM3 = {Habit.ROUND: 2200, Habit.CONTAINED: 6000, Habit.CUFF: 5000}
# The most of its volume that it gains by pushing tissue aside, and not by replacing it.
MAX_PUSHED_SHARES = {Habit.ROUND: 0.7, Habit.CONTAINED: 0.55, Habit.CUFF: 0.15}


@dataclass(frozen=True, eq=False)
class Growth:
    """On a crop's voxels.

    Attributes:
        reach: 0 at a centre of growth, and 1 on the surface that it would have if nothing stood in
            its way.
        opened: Where it has made room for itself.
        before: The indices (3, k, j, i) at which each voxel's tissue lay before it was pushed.
    """

    reach: Array
    opened: Array
    before: Array
    habit: Habit

    @classmethod
    def at(
        cls, center_kji: Array, shape: tuple[int, ...], habit: Habit, rng: np.random.Generator
    ) -> "Growth":
        """A lobulated tumour, at times matted with a node or two."""
        indices = np.indices(shape, np.float32)
        reach, opened = np.full(shape, np.inf, np.float32), np.zeros(shape, bool)
        radius = log_uniform(rng, *DIAMETER_RANGES_MM[habit]) / 2 / SPACING_MM
        for _ in range(rng.choice([1, 2, 3], p=[0.5, 0.3, 0.2])):
            offsets = indices - center_kji.astype(np.float32)[:, None, None, None]
            length = log_uniform(rng, 1, 2.2 if habit is Habit.CONTAINED else 1.4)
            own = _lobulated(offsets, length, rng) / np.float32(radius)
            most = MAX_PUSHED_SHARES[habit] * (1 if radius < 11 else 0.65)
            pushed_share = np.float32(most * rng.random() ** 2)
            kept = np.cbrt(np.maximum(1 - pushed_share / own**3, 0))
            # The lungs give way, so the push does not carry to the ribs and the spine.
            indices -= offsets * ((1 - kept) * np.clip(2.2 - own, 0, 1.2) / 1.2)
            opened |= own**3 < 1.15 * pushed_share
            reach = np.minimum(reach, own)
            center_kji = center_kji + rng.normal(0, 0.65 * radius, 3) * [length, 1, 1]
            radius = rng.uniform(*NODE_RANGE_MM) / 2 / SPACING_MM
        ragged = 1 + rng.uniform(0, 0.12) * smooth_noise(shape, rng.uniform(1.5, 4), rng)
        return cls(reach * ragged, opened, indices, habit)

    def as_fat(self, hu: Array, grain_hu: Array, rng: np.random.Generator) -> Array:
        """The same push without a tumour, so that distortion alone tells of none."""
        return hu + _softened(self.opened, rng) * (rng.uniform(*FAT_HU) + grain_hu - hu)

    def as_tumour(
        self, hu: Array, tissues: Array, blood_hu: float, grain_hu: Array, rng: np.random.Generator
    ) -> tuple[Array, Array, Array] | None:
        """HU, the mask, and where nobody could tell it from what it encases; None if it is hidden.

        It has the scan's own grain, and without contrast the density of blood, so that neither
        gives it away.
        """
        uptake_hu = np.clip(blood_hu - 45, 0, 160) * rng.uniform(0, 0.4)
        density_hu = min(blood_hu, 42) + rng.normal(-2, 5) + uptake_hu
        firm, lung = (tissues & kind > 0 for kind in (Tissue.FIRM, Tissue.LUNG))
        spared = firm | (hu > density_hu + rng.choice([35, 70, 250]))
        if rng.random() < 0.8:  # the bronchi stay open, but narrowed
            spared |= (tissues & Tissue.AIRWAY > 0) & (hu < rng.uniform(-800, -200))
        if self.habit is not Habit.ROUND:
            spared |= ~self._thickened(hu, rng)
        elif rng.random() < 0.2:  # the pleura holds
            spared |= ~lung & (hu < -30) & (hu > -200)
        inside = self.reach < 1
        mask = self.opened | inside & ~spared
        # What is left of it must be a lump, not the film of fat between two vessels.
        cores = ndimage.minimum_filter(inside & ~firm & (mask | (hu > -250)), 3)
        mask &= ndimage.maximum_filter(cores, 7)
        if np.count_nonzero(mask) * SPACING_MM**3 < MIN_VISIBLE_MM3[self.habit]:
            return None
        opacity = _softened(mask, rng)
        # Out into the partial volume around what it spares, which would be left as a dark seam.
        seam = inside & (hu < density_hu) & (tissues & Tissue.AIRWAY == 0) & (hu > -600) & firm
        opacity = np.maximum(opacity, seam)
        unsure = inside & spared & (np.abs(hu - density_hu) < 30)
        if self.habit is not Habit.CONTAINED and rng.random() < 0.3:  # it creeps along the vessels
            creeping = lung * np.clip((rng.uniform(1.2, 1.8) - self.reach) * 2, 0, 1)
            thickened = np.minimum(ndimage.maximum_filter(hu, 2), density_hu)
            hu = hu + creeping * rng.uniform(0.4, 1) * np.maximum(thickened - hu, 0)
        if rng.random() < 0.25:
            obstructed = lung * self._beyond_a_bronchus(rng)
            hu = hu + obstructed * np.maximum(density_hu + grain_hu - hu, 0)
            unsure |= (obstructed > 0.8) & ~mask
        tissue = float(density_hu) + grain_hu
        if rng.random() < 0.2:  # necrosis
            tissue += rng.uniform(0, 8) * smooth_noise(hu.shape, rng.uniform(2, 7), rng)
            tissue -= (density_hu - 15) * np.clip(3 * (rng.uniform(0.4, 0.9) - self.reach), 0, 1)
        return hu + opacity * (tissue - hu), mask.astype(np.float32), unsure

    def _thickened(self, hu: Array, rng: np.random.Generator) -> Array:
        """The soft tissue that was there, with its hollows filled, and most so at the centre."""
        solid = ndimage.gaussian_filter(
            (hu > -350).astype(np.float32), rng.uniform(1.6, 3), truncate=2.5
        )
        gain = rng.uniform(0.25, 0.6) if self.habit is Habit.CUFF else rng.uniform(0, 0.4)
        return (hu > -250) | (solid > 0.55 - gain * np.clip(1.25 - self.reach**2, 0, 1))

    def _beyond_a_bronchus(self, rng: np.random.Generator) -> Array:
        """From 0 to 1: a ragged wedge of inflamed or collapsed lung, which starts at the tumour."""
        shape = self.reach.shape
        apex = np.array(np.unravel_index(self.reach.argmin(), shape), np.float32)
        offsets = np.indices(shape, np.float32) - apex[:, None, None, None]
        way = rng.standard_normal(3, "f")
        along = np.tensordot(way / np.linalg.norm(way), offsets, axes=1)
        cosine = along / (np.linalg.norm(offsets, axis=0) + 1)
        ragged = rng.uniform(0.02, 0.2) * smooth_noise(shape, rng.uniform(1.5, 5), rng)
        wedge = np.clip(6 * (cosine + ragged - rng.uniform(0.55, 0.9)), 0, 1)
        return np.clip(wedge * rng.uniform(0.3, 1.4) * (1 + 2 * ragged), 0, 1)


def _lobulated(offsets: Array, length: float, rng: np.random.Generator) -> Array:
    """The distance from the centre, shortened in the directions in which the tumour bulges."""
    stretch = (np.eye(3) + rng.normal(0, 0.14, (3, 3))) / [length**0.8, length**-0.2, length**-0.2]
    offsets = np.tensordot(stretch.astype(np.float32), offsets, axes=1)
    distance = np.sqrt(np.einsum("i...,i...->...", offsets, offsets)) + np.float32(1e-2)
    directions = rng.standard_normal((LOBULES, 3), "f")
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    nearness = np.tensordot(directions, offsets, axes=1).max(axis=0) / distance
    return distance / (1 + np.float32(rng.uniform(0.1, 0.5)) * (nearness.clip(0.4) ** 3 - 0.5))


def _softened(mask: Array, rng: np.random.Generator) -> Array:
    return ndimage.gaussian_filter(mask.astype(np.float32), rng.uniform(0.4, 0.75), truncate=2.5)
