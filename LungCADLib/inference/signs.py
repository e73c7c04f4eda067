"""What a finding looks like. These are suggestions for the reader, and decide nothing."""

import numpy as np
from scipy import ndimage

from LungCADLib.findings.clinical import NoduleType, Sign
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import Volume, half_sphere
from LungCADLib.imaging.masks import depth_mm, filled_in_slices, sphere_diameter_mm
from LungCADLib.imaging.measurement import CALCIUM_FROM_HU, shell_hu, smoothed_hu
from LungCADLib.imaging.outline import Outline

# The limits on ratings and on calcium were chosen on LIDC's training nodules.
CALCIFIED_BELOW_SUSPICION = 3.0
SCAR_BELOW_SUSPICION = 3.4
NODE_BELOW_SUSPICION = 2.75
SPICULATED_FROM = 2.3
MIN_SPICULATED_HU = -450  # of its densest tenth. The rater takes vessels in haze for spicules
MAX_RATED_MM = 30.0  # a mass engulfs enhanced vessels, and the rater finds any spiculated
SMOOTH_BELOW = 1.8
CALCIUM_PEAK_HU = 320
MIN_SMOOTHED_CALCIUM_HU = 180
MIN_CALCIFIED_SHARE = 0.18
MAX_CALCIUM_OFFSET = 0.33  # of the radius
MAX_JUXTAPLEURAL_MM = 10.0
FAT_HU = (-130, -35)
# By a finding's diameter. Blur brightens a small cavity, and a large finding traps lung.
GAS_BELOW_HU = {24: -550, 36: -780}
# By the volume enclosed. Lung between the strands of a patch is plentiful, but nowhere as dark as gas.
DARKEST_BELOW_HU = {15: -550, 65: -800}
DARKEST_PERCENTILE = 20
MIN_WALL_RISE_HU = 200  # above the gas. Partial volume makes a thin wall faint
RAYS, MAX_OPEN_RAYS = 16, 2
MAX_RAY_ORIGINS = 600
MIN_CAVITY_MM3 = 15.0
MIN_CAVITY_SHARE = 0.02  # a bronchus that a mass encases makes up less
APEX_MM = 25.0
MAX_SCAR_MM = 25.0
MIN_BAND_ELONGATION = 3.2
MIN_NODE_ELONGATION = 1.35  # a lymph node is oval or triangular, not round
FISSURE_PLANES = 400
MIN_FISSURE_SHARE = 0.65  # noise alone gives a third


def signs_of(
    outline: Outline, hu: Volume, lungs: Lungs | None, kind: NoduleType, ratings: dict[str, float]
) -> tuple[Sign, ...]:
    """A finding that the rater finds suspicious gets no benign sign, whatever it holds."""
    size_mm = sphere_diameter_mm(outline.volume_mm3)
    is_solid = kind is NoduleType.SOLID
    calcium = _calcium(outline, hu, size_mm, (lungs and lungs.aorta_hu) or 0)
    if calcium is Sign.CALCIFIED and ratings["malignancy"] < CALCIFIED_BELOW_SUSPICION:
        return (calcium,)
    is_rated = size_mm <= MAX_RATED_MM and kind is not NoduleType.NON_SOLID
    signs = {
        Sign.ECCENTRIC_CALCIUM: is_rated and calcium is not None,
        Sign.CAVITATING: _has_cavity(outline, hu, size_mm),
        Sign.SPICULATED: is_rated and _is_spiculated(outline, hu, ratings["spiculation"]),
    }
    if any(signs.values()):
        return tuple(sign for sign, holds in signs.items() if holds)
    if is_solid and _holds_fat(outline, hu):
        return (Sign.FAT,)
    if ratings["malignancy"] < SCAR_BELOW_SUSPICION and _is_scar(outline, hu, lungs):
        return (Sign.SCAR,)
    is_node = (
        is_solid
        and np.ptp(outline.bounds_lps_mm, axis=0).mean() < MAX_JUXTAPLEURAL_MM
        and max(ratings["spiculation"], ratings["lobulation"]) < SMOOTH_BELOW
        and ratings["malignancy"] < NODE_BELOW_SUSPICION
        and _elongation(outline) >= MIN_NODE_ELONGATION
    )
    if is_node and (_wall_share(outline, hu) > 0.15 or _lies_on_fissure(outline, hu, size_mm)):
        return (Sign.JUXTAPLEURAL,)
    return ()


def _calcium(outline: Outline, hu: Volume, size_mm: float, blood_hu: float) -> Sign | None:
    """It must stand clear of a sharp kernel's noise, and be denser than enhanced blood."""
    grid = outline.grid.padded(5)
    raw, inside = hu.resampled(grid).values, outline.mask.placed_on(grid)
    smooth = Volume(smoothed_hu(outline, hu), outline.grid).placed_on(grid)
    noise_hu = np.median(np.abs(np.diff(raw, 2))) / 1.65  # a robust standard deviation
    # What runs on far beyond the outline is a rib or an enhanced vessel.
    labels, count = ndimage.label(raw >= CALCIUM_FROM_HU)
    dense = inside & (labels > 0)
    within = ndimage.mean(ndimage.binary_dilation(inside), labels, range(count + 1))
    dense &= (np.asarray(within) > 0.4)[labels]
    if not dense.any() or raw[dense].max() < CALCIUM_PEAK_HU + 3 * noise_hu:
        return None
    if smooth[dense].max() < max(MIN_SMOOTHED_CALCIUM_HU, blood_hu):
        return None
    offset = np.subtract(ndimage.center_of_mass(dense), ndimage.center_of_mass(inside))
    is_central = np.linalg.norm(offset * outline.grid.spacing_mm) < MAX_CALCIUM_OFFSET * size_mm / 2
    if is_central and dense.sum() >= MIN_CALCIFIED_SHARE * inside.sum():
        return Sign.CALCIFIED
    return Sign.ECCENTRIC_CALCIUM if smooth[dense].max() >= 2 * CALCIUM_FROM_HU else None


def _is_spiculated(outline: Outline, hu: Volume, rating: float) -> bool:
    if rating < SPICULATED_FROM:
        return False
    return bool(
        np.percentile(smoothed_hu(outline, hu)[outline.mask.values], 90) > MIN_SPICULATED_HU
    )


def _has_cavity(outline: Outline, hu: Volume, size_mm: float) -> bool:
    """Gas from which nearly every ray within its slice meets a wall: a cyst's is thin, and has gaps."""
    grid = outline.grid.padded(2)
    inside = filled_in_slices(outline.mask.placed_on(grid))
    smooth = ndimage.gaussian_filter(hu.resampled(grid).values, [0, *(0.4 / grid.spacing_mm[1:])])
    gas_hu = np.interp(size_mm, list(GAS_BELOW_HU), list(GAS_BELOW_HU.values()))
    gas = np.argwhere(inside & (smooth < gas_hu))
    gas_mm3 = len(gas) * grid.voxel_volume_mm3
    needed_mm3 = max(MIN_CAVITY_MM3, MIN_CAVITY_SHARE * outline.volume_mm3)
    if gas_mm3 < needed_mm3:
        return False
    walls = np.where(ndimage.binary_dilation(inside, np.ones((1, 3, 3))), smooth, -np.inf)
    k, j, i = gas[:: len(gas) // MAX_RAY_ORIGINS + 1].T[..., None, None]
    angles = np.linspace(0, 2 * np.pi, RAYS, endpoint=False)[:, None]
    steps = np.arange(1, max(grid.shape[1:]))
    rows, columns = (
        np.clip(start + np.rint(way * steps).astype(int), 0, side - 1)
        for start, way, side in (
            (j, np.sin(angles), grid.shape[1]),
            (i, np.cos(angles), grid.shape[2]),
        )
    )
    is_open = np.all(walls[k, rows, columns] < smooth[k, j, i] + MIN_WALL_RISE_HU, axis=2)
    is_enclosed = is_open.sum(axis=1) <= MAX_OPEN_RAYS
    if (enclosed_mm3 := is_enclosed.mean() * gas_mm3) < needed_mm3:
        return False
    darkest_hu = np.percentile(smooth[k, j, i][is_enclosed], DARKEST_PERCENTILE)
    limit_hu = np.interp(enclosed_mm3, list(DARKEST_BELOW_HU), list(DARKEST_BELOW_HU.values()))
    return bool(darkest_hu < limit_hu)


def _holds_fat(outline: Outline, hu: Volume) -> bool:
    """Only deep inside, and with no gas near: tissue blurred with air has the density of fat."""
    spacing_mm = outline.grid.spacing_mm
    deep = depth_mm(outline.mask.values, spacing_mm) > max(4.0, 1.5 * spacing_mm.max())
    smooth = smoothed_hu(outline, hu)
    if smooth[outline.mask.values].max() < 0:  # hazy throughout, with no soft tissue to hold fat
        return False
    deep_hu = smooth[deep]
    if deep_hu.size * outline.grid.voxel_volume_mm3 < 30 or deep_hu.min() < FAT_HU[0] - 30:
        return False
    return bool(np.mean((deep_hu > FAT_HU[0]) & (deep_hu < FAT_HU[1])) > 0.4)


def _is_scar(outline: Outline, hu: Volume, lungs: Lungs | None) -> bool:
    """A band anywhere, or a thickening of the pleura over the apex."""
    if np.ptp(outline.bounds_lps_mm, axis=0).max() > MAX_SCAR_MM:
        return False
    if _elongation(outline) > MIN_BAND_ELONGATION:
        return True
    is_apical = lungs is not None and lungs.below_apex_mm(outline.center_lps_mm) < APEX_MM
    return is_apical and _wall_share(outline, hu) > 0.2


def _elongation(outline: Outline) -> float:
    """Its longest principal axis over its shortest."""
    points = outline.grid.to_lps(np.argwhere(outline.values))
    spread = np.cov(points.T, bias=True, aweights=outline.values[outline.values > 0])
    variances = np.linalg.eigvalsh(spread + np.diag(outline.grid.spacing_mm[::-1] ** 2 / 24))
    return float(np.sqrt(variances[-1] / variances[0]))


def _wall_share(outline: Outline, hu: Volume) -> float:
    """How much of what lies a little way off is tissue. Vessels make up too little to count."""
    return float(np.mean(shell_hu(outline, hu, 1.5, 4.5) > -300))


def _lies_on_fissure(outline: Outline, hu: Volume, size_mm: float) -> bool:
    """Whether some plane through the nodule is denser, all around it, than those to either side."""
    normals = half_sphere(FISSURE_PLANES)[:, ::-1]
    across = np.cross(normals, [0, 0, 1])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)[:, None, None]
    ring = np.cos(angles) * across + np.sin(angles) * np.cross(normals, across)
    disc = np.concatenate([ring * (size_mm / 2 + beyond_mm) for beyond_mm in (3, 5, 7, 9)])
    shifts_mm = np.arange(-5.0, 5.5)[:, None, None, None]
    points = hu.grid.to_kji(outline.center_lps_mm + disc + shifts_mm * normals)
    sampled = ndimage.map_coordinates(hu.values, np.moveaxis(points, -1, 0), "f", 1, "nearest")
    ridge = sampled[2:-2] - np.maximum(sampled[:-4], sampled[4:])
    return bool(np.mean(ridge > 0, axis=1).max() >= MIN_FISSURE_SHARE)
