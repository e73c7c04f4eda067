"""Random poses, and the look of other kernels, doses and slice thicknesses."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from LungCADLib.imaging.geometry import AXIAL_AXES, Array


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_flips(rng: np.random.Generator) -> Array:
    """Grid axes that mirror and transpose the axial plane, and so need no interpolation."""
    axes = AXIAL_AXES * rng.choice([-1, 1], 3)
    return axes[:, [0, 2, 1]] if rng.random() < 0.5 else axes


def random_axes(rng: np.random.Generator) -> Array:
    """Grid axes of about unit length. Most keep k near the table's axis, as real blur does."""
    if rng.random() < 0.2:
        rotation = Rotation.from_quat(rng.normal(size=4))
    else:
        angles = [rng.uniform(0, 360), *rng.normal(0, 8, 2)]
        rotation = Rotation.from_euler("zyx", angles, degrees=True)
    return rotation.as_matrix() @ random_flips(rng) * np.exp(rng.normal(0, 0.06, 3))


def reacquire(
    hu: Array,
    spacing_mm: float,
    rng: np.random.Generator,
    *,
    max_noise_hu: float = 90,
    slice_mm: float | None = None,
) -> Array:
    """Make a patch look as if another scanner and protocol had made it, on any slices or these."""
    in_plane = np.array([0, 1, 1]) / spacing_mm
    kernel = rng.random()
    if kernel < 0.35:
        hu = hu + rng.uniform(0.3, 1.8) * (hu - ndimage.gaussian_filter(hu, 0.8 * in_plane))
    elif kernel < 0.45:
        hu = ndimage.gaussian_filter(hu, rng.uniform(0.4, 0.8) * in_plane)
    if rng.random() < 0.55:
        noise = rng.standard_normal(hu.shape, np.float32)
        noise = ndimage.gaussian_filter(noise, rng.uniform(0, 0.7) * in_plane)
        hu = hu + noise * (log_uniform(rng, 8, max_noise_hu) / noise.std())
    if slice_mm is None:
        thick_mm = rng.uniform(1.5, 3.2) if rng.random() < 0.9 else rng.uniform(3.2, 5)
        slice_mm = thick_mm if rng.random() < 0.3 else 0
    if slice_mm > spacing_mm:
        hu = in_thick_slices(hu, slice_mm / spacing_mm, rng)
    return (hu * rng.normal(1, 0.025) + rng.normal(0, 15)).astype(np.float32)


def in_another_phase(hu: Array, rng: np.random.Generator) -> Array:
    """At times with more or less contrast in the blood, and so with denser or thinner bone."""
    if rng.random() < 0.6:
        return hu
    return np.where(hu > 70, 70 + (hu - 70) * log_uniform(rng, 0.2, 1.6), hu)


def denoised(hu: Array, rng: np.random.Generator) -> Array:
    """Without most of its grain, by which painted tissue could be told from the scan's own."""
    most_hu = rng.uniform(5, 18)
    return hu - np.clip(hu - ndimage.uniform_filter(hu, 3), -most_hu, most_hu)


def in_thick_slices(hu: Array, thickness: float, rng: np.random.Generator) -> Array:
    """Averaged into slabs of a `thickness` in voxels, and interpolated back."""
    count = len(hu)
    slab_centers = np.arange(-rng.uniform(0, thickness), count + thickness, thickness)
    distance = np.abs(slab_centers[:, None] - np.arange(count))
    average = np.clip(thickness / 2 + 0.5 - distance, 0, 1) + 1e-6 * np.exp(-distance)
    interpolate = np.clip(1 - distance.T / thickness, 0, 1)
    matrix = interpolate @ (average / average.sum(axis=1, keepdims=True))
    return np.tensordot(matrix.astype(np.float32), hu, axes=1)
