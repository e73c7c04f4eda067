"""Disease and damage that the labelled chests lack, painted into a crop of one."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.geometry import Array
from LungCADLib.scans.scan import AIR_HU
from LungCADLib.training.warping import smooth_noise

MAX_LEVELLED_BLOOD_HU = 260  # `unenhanced` cannot tell denser blood from bone


def diseased(hu: Array, lungs: Array, is_left: Array, rng: np.random.Generator) -> Array:
    """Some of emphysema, ground glass, consolidation and an airless lung."""
    if rng.random() < 0.2:
        emptied = np.clip(smooth_noise(hu.shape, 12, rng) + 0.5, 0, 1) * lungs * (hu < -600)
        hu = hu + emptied * rng.uniform(0.5, 1) * (-1000 - hu)
    if rng.random() < 0.3:
        field = smooth_noise(hu.shape, rng.uniform(5, 16), rng) + rng.uniform(-1.2, 0.7)
        opacity = np.clip(
            field + 0.25 * smooth_noise(hu.shape, 1.5, rng), 0, rng.uniform(0.2, 0.75)
        )
        hu = hu + opacity * lungs * np.maximum(30 - hu, 0)
    if (kind := rng.random()) < 0.27:
        airless = is_left == (kind < 0.03) if kind < 0.06 else _blob(lungs > 0.5, (6, 20), rng)
        # Out into the partial volume along the pleura, which would give the lung's edge away.
        reach = ndimage.maximum_filter(lungs > 0.5, 3) & (hu < rng.uniform(-150, 30))
        tissue = rng.uniform(5, 60) + rng.uniform(2, 15) * rng.standard_normal(hu.shape, "f")
        hu = hu + airless * reach * (tissue - hu)
    return hu


def with_gas(hu: Array, lungs: Array, rng: np.random.Generator, *, upside_down: bool) -> Array:
    """A stomach or loops of colon, right under the diaphragm; or else gas anywhere else."""
    room = ~ndimage.maximum_filter(lungs > 0.1, 3) & (hu > -200)
    if rng.random() < 0.8:
        order = slice(None, None, -1 if upside_down else 1)
        passed = np.logical_or.accumulate(lungs[order] > 0.5, axis=0)
        room &= (~passed & passed[-1])[order]
    gas = _blob(room, (5, 24), rng) * ndimage.uniform_filter(room.astype(np.float32), 2)
    if rng.random() < 0.5:  # the walls between loops
        gas *= np.clip(4 * np.abs(smooth_noise(hu.shape, rng.uniform(7, 14), rng)) - 0.3, 0, 1)
    contents = rng.uniform(-1010, -960) + 10 * rng.standard_normal(hu.shape, "f")
    if rng.random() < 0.4:  # faeces
        contents += 400 * np.maximum(smooth_noise(hu.shape, 1.5, rng) - rng.uniform(0, 1.5), 0)
    return hu + gas * (np.minimum(contents, 50) - hu)


def hazy(hu: Array, lungs: Array, rng: np.random.Generator) -> Array:
    """With the wide, ill-defined ground glass of expiration, oedema or a blocked bronchus."""
    field = np.clip(
        0.5 * smooth_noise(hu.shape, rng.uniform(14, 40), rng) + rng.uniform(0, 0.8), 0, 1
    )
    grain = 1 + rng.uniform(0, 0.3) * smooth_noise(hu.shape, 2, rng)
    return hu + rng.uniform(0.1, 0.5) * field * grain * lungs * np.maximum(30 - hu, 0)


def with_effusion(hu: Array, lungs: Array, rng: np.random.Generator) -> Array:
    """Fluid that lies in a crescent along the back of the lungs, which must run along j."""
    is_lung = ndimage.maximum_filter(lungs, 3)
    behind = np.cumsum(is_lung[:, ::-1], axis=1, dtype=np.float32)[:, ::-1]
    is_open = is_lung[:, -1:]  # the crop ends before the back does
    if is_open.mean() > 0.02:
        return hu
    depth = rng.uniform(3, 16) * (1 + 0.2 * smooth_noise(hu.shape, 30, rng))
    fluid = np.clip(depth - ndimage.uniform_filter(behind, 5), 0, 1) * is_lung
    return hu + fluid * np.maximum(
        rng.uniform(0, 25) + 6 * smooth_noise(hu.shape, 1.2, rng) - hu, 0
    )


def patchy(hu: Array, lungs: Array, rng: np.random.Generator) -> Array:
    """With many ragged patches of ground glass, as in pneumonia."""
    field = smooth_noise(hu.shape, rng.uniform(5, 14), rng) + rng.uniform(-0.7, 0.5)
    ragged = rng.uniform(0.2, 0.5) * smooth_noise(hu.shape, 1.5, rng)
    opacity = np.clip(field + ragged, 0, 1) * rng.uniform(0.25, 0.7) * (1 + 0.4 * ragged)
    return hu + opacity * lungs * np.maximum(30 - hu, 0)


def unenhanced(hu: Array, blood_hu: float, new_blood_hu: float, grain_hu: Array | float) -> Array:
    """With blood, muscle and nodes all of one density and grain, so that only shape tells them apart."""
    top_hu = max(blood_hu, 40) + 35
    knots_hu = [-4000, -25, 20, top_hu, top_hu + 220, 9000]
    levelled_hu = [-4000, -25, new_blood_hu - 6, new_blood_hu + 6, top_hu + 220, 9000]
    levelled = np.interp(hu, knots_hu, levelled_hu).astype(np.float32)
    return levelled + grain_hu * np.clip((hu + 10) / 30, 0, 1)


def with_cushions(room_hu: Array, rng: np.random.Generator) -> Array:
    """Foam and blankets are as dense as lung."""
    foam = rng.uniform(-980, -750) + rng.uniform(0, 70) * smooth_noise(room_hu.shape, 2, rng)
    return np.where(smooth_noise(room_hu.shape, 25, rng) > 0.5, np.maximum(room_hu, foam), room_hu)


def blank_slab(shape: tuple[int, ...], rng: np.random.Generator) -> tuple[slice, float]:
    """Slices that an export has lost or padded, and the value that fills them."""
    start = int(rng.integers(-10, shape[0]))
    return slice(
        max(start, 0), max(start + int(rng.integers(3, 30)), 0)
    ), AIR_HU if rng.random() < 0.5 else 0


def _blob(room: Array, radii_voxels: tuple[float, float], rng: np.random.Generator) -> Array:
    """From 0 to 1: an uneven ellipsoid about a voxel of `room`."""
    places = np.flatnonzero(room)
    if not places.size:
        return np.zeros(room.shape, np.float32)
    center = np.unravel_index(rng.choice(places), room.shape)
    radii = rng.uniform(*radii_voxels) * rng.uniform(0.7, 1.4, 3)
    indices: Sequence[Array] = np.indices(room.shape, np.float32, sparse=True)
    axes = zip(indices, center, radii, strict=True)
    reach = np.sqrt(sum(((at - int(middle)) / float(radius)) ** 2 for at, middle, radius in axes))
    uneven = 1 - reach + 0.15 * smooth_noise(room.shape, 5, rng)
    return np.clip(uneven * rng.uniform(0.3, 1) * radii.mean(), 0, 1)
