"""Simulated follow-up scans: a real scan, breathing differently, with nodules changed by design."""

import datetime
from dataclasses import dataclass, replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.imaging.outline import Outline
from LungCADLib.scans.image_files import to_image
from LungCADLib.scans.scan import Scan, Source, to_stored_hu

# A blur in millimetres, and how much of the detail that it takes away is given back.
KERNELS = {"softer": (0.65, 0.0), "sharper": (0.8, 2.2)}


@dataclass
class Breath:
    """A known map from the later scan's space to the earlier's."""

    center: np.ndarray
    height_mm: float
    amplitude_mm: float
    rotation: np.ndarray
    shift_mm: np.ndarray
    phases: np.ndarray

    @classmethod
    def random(cls, lungs, rng, amplitude_mm=20.0):
        low, high = lungs.bounds_lps_mm()
        rotation = Rotation.from_euler("xyz", rng.uniform(-5, 5, 3), degrees=True).as_matrix()
        amplitude = amplitude_mm * rng.choice([-1, 1])
        return cls(
            (low + high) / 2,
            high[2] - low[2],
            amplitude,
            rotation,
            rng.uniform(-40, 40, 3),
            rng.uniform(0, 6, 3),
        )

    def to_earlier(self, points):
        """The bases move by the amplitude and the apices stay; the chest widens, with ripples."""
        offsets = (np.asarray(points) - self.shift_mm - self.center) @ self.rotation
        depth = np.sin(np.pi / 2 * np.clip(0.5 - offsets[..., 2:] / self.height_mm, 0, 1)) ** 2
        breath = self.amplitude_mm * depth * (offsets * [0.001, 0.002, 0] + [0, 0, -1])
        return (
            self.center
            + offsets
            + breath
            + 1.5 * np.sin(offsets[..., [1, 2, 0]] / 35 + self.phases)
        )

    def stretch(self, point):
        """The volume in the later scan of a unit volume at a point of the earlier."""
        steps = self.to_later(point) + np.vstack([np.eye(3), -np.eye(3)]) / 2
        ahead, behind = np.split(self.to_earlier(steps), 2)
        return 1 / np.linalg.det(ahead - behind)

    def to_later(self, point):
        guess = np.array(point, float)
        for _ in range(30):
            guess += point - self.to_earlier(guess)
        return guess


def rescanned(scan, breath, rng, *, slice_mm, days, noise_hu=25, kernel=None, lung_density=1.0):
    """The scan after `breath`, on another grid with slices of `slice_mm`, and with fresh noise.

    Args:
        kernel: One of `KERNELS`, which also shapes the noise.
        lung_density: How much denser aerated lung is, as it is after a shallower breath.
    """
    grid = scan.hu.grid
    in_plane = grid.spacing_mm[1] * rng.uniform(0.95, 1.1)
    parts = int(np.ceil(slice_mm / grid.spacing_mm[0] - 1e-6))
    count = int((grid.shape[0] * grid.spacing_mm[0] + 20) / slice_mm)
    target = Grid.centered(
        grid.center_lps_mm + breath.shift_mm,
        (count, *grid.shape[1:]),
        AXIAL_AXES * [slice_mm, in_plane, in_plane],
    )
    coarse = Grid.covering(*target.padded(8).bounds_lps_mm(), 6.0)
    points = coarse.to_lps(np.moveaxis(np.indices(coarse.shape), 0, -1))
    warp = sitk.DisplacementFieldTransform(
        to_image(Volume(breath.to_earlier(points) - points, coarse))
    )
    fine = target.subdivided(np.array([parts, 1, 1]))
    reference = to_image(Volume(np.zeros(fine.shape, np.uint8), fine))
    warped = sitk.Resample(
        to_image(scan.hu), reference, warp, sitk.sitkLinear, 0, sitk.sitkInt16, True
    )
    hu = (
        sitk.GetArrayViewFromImage(warped)
        .reshape(count, parts, *grid.shape[1:])
        .mean(axis=1, dtype=np.float32)
    )
    if lung_density != 1:
        hu += (lung_density - 1) * (hu + 1000).clip(0) * ((-300 - hu) / 400).clip(0, 1)
    noise = rng.standard_normal(hu.shape, np.float32)
    if kernel:
        hu, noise = (_filtered(one, in_plane, *KERNELS[kernel]) for one in (hu, noise))
        noise /= noise[0].std()
    hu += noise_hu * noise
    earlier = scan.source.acquisition
    acquisition = replace(
        earlier,
        date=earlier.date + datetime.timedelta(days),
        slice_thickness_mm=slice_mm,
        kernel=kernel or earlier.kernel,
    )
    return Scan.from_stored(to_stored_hu(hu), Source(target, "", scan.source.patient, acquisition))


def _filtered(planes, pixel_mm, sigma_mm, gain):
    blurred = ndimage.gaussian_filter(planes, sigma_mm / pixel_mm, axes=(1, 2))
    return blurred + np.float32(gain) * (planes - blurred)


def implant(scan, cube, center_lps_mm, volume_factor=1.0, density_factor=1.0):
    """Blend a real nodule into the scan's array, scaled in volume and averaged over each slice."""
    scale = volume_factor ** (1 / 3)
    region = scan.hu.grid.region_around(
        Grid.centered(center_lps_mm, 2, np.eye(3) * (cube.extent_mm * scale + 8))
    )
    crop = scan.hu.grid.cropped(region)
    fine = crop.subdivided(np.array([4, 1, 1]))
    view = Grid(
        fine.shape,
        fine.steps_mm / scale,
        cube.center_lps_mm + (fine.origin_lps_mm - center_lps_mm) / scale,
    )
    opacity = np.clip(3 * ndimage.gaussian_filter(cube.consensus.astype(np.float32), 0.8), 0, 1)
    nodule = (
        Volume(opacity * (cube.hu.values + 900.0), cube.hu.grid).resampled(view, outside=0).values
    )
    filled = nodule.reshape(crop.shape[0], 4, *crop.shape[1:]).mean(axis=1).clip(0) / 940
    if density_factor != 1:
        filled = np.minimum(filled * density_factor, 1)
    around = scan.hu.values[region]
    around += (filled * np.maximum(40 - around, 0)).astype(np.int16)


def copy_of(scan):
    return Scan(Volume(scan.hu.values.copy(), scan.hu.grid), scan.source)


def free_places(
    scan, lungs, rng, count, *, avoid, beside_vessel=False, on_pleura=False, apart_mm=28
):
    """Points in the lungs, away from each other and from `avoid`; or touching a vessel or pleura."""
    grid = lungs.mask.grid
    hu = scan.hu.resampled(grid).values
    room = ndimage.binary_erosion(lungs.mask.values, iterations=3) & (hu < -700)
    room &= ndimage.uniform_filter(hu, 5) < -680
    near_vessel = ndimage.binary_dilation(hu > -150)
    room &= near_vessel if beside_vessel else ~near_vessel
    if on_pleura:
        room = (hu < -700) & ndimage.binary_dilation(ndimage.minimum_filter(hu, 3) > -200, None, 3)
        room &= lungs.mask.values
    taken = list(avoid)
    for index in rng.permutation(np.argwhere(room)):
        point = grid.to_lps(index)
        if all(np.linalg.norm(point - other) > apart_mm for other in taken):
            taken.append(point)
        if len(taken) == len(avoid) + count:
            break
    return taken[len(avoid) :]


def ball_at(center_lps_mm, radius_mm, scan_grid):
    grid = Grid.centered(center_lps_mm, 2 * radius_mm + 3, AXIAL_AXES)
    away_mm = np.linalg.norm(np.indices(grid.shape) - (radius_mm + 1), axis=0)
    return Outline.from_field(Volume(radius_mm - away_mm, grid), scan_grid)
