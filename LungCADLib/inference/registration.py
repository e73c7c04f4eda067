"""Register a prior's lungs to the current scan's: rigidly, then deformably."""

from collections.abc import Callable

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from LungCADLib.imaging.alignment import Alignment
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import Array, Grid, Volume
from LungCADLib.scans.image_files import to_image

SPACING_MM = 3.0
MARGIN_MM = 18.0
STORED_EVERY = 3  # of the 3 mm voxels: the field is smooth
# (shrink factor, iterations, smoothing of the field in voxels)
DEMONS_LEVELS = ((4, 60, 1.2), (2, 50, 1.5), (1, 16, 2.0))
UNSEEN = -1.0  # marks what lies outside a scan; the features are never this low


def register(
    current: Volume,
    current_lungs: Lungs,
    prior: Volume,
    prior_lungs: Lungs,
    on_done: Callable[[float], None] = lambda fraction: None,
) -> Alignment:
    fixed, moving = _features(current, current_lungs), _features(prior, prior_lungs)
    rigid = _rigid(fixed, moving, _likely_shifts(current_lungs, prior_lungs))
    reference = to_image(fixed)
    aligned = sitk.GetArrayFromImage(
        sitk.Resample(to_image(moving), reference, rigid, sitk.sitkLinear, UNSEEN)
    )
    # Where one scan shows nothing, it borrows the other's picture, and so exerts no pull.
    unseen = ndimage.binary_dilation(aligned < UNSEEN / 4) | (fixed.values < UNSEEN / 4)
    target = Volume(np.maximum(fixed.values, UNSEEN / 4), fixed.grid)
    source = Volume(np.where(unseen, target.values, aligned), fixed.grid)
    deformable = _demons(target, source, on_done)

    warped = sitk.GetArrayFromImage(sitk.Resample(to_image(source), reference, deformable))
    lungs = ndimage.binary_erosion(
        current_lungs.mask.resampled(fixed.grid, outside=0).values > 0.5, iterations=3
    )
    stored = Grid.covering(*fixed.grid.bounds_lps_mm(), SPACING_MM * STORED_EVERY)
    stored = stored.cropped(tuple(slice(1, side - 1) for side in stored.shape))  # within the field
    to_field = sitk.TransformToDisplacementFieldFilter()
    to_field.SetReferenceImage(to_image(Volume(np.zeros(stored.shape, np.uint8), stored)))
    displacement = sitk.GetArrayFromImage(
        to_field.Execute(sitk.CompositeTransform([rigid, deformable]))
    )
    return Alignment.of(stored, displacement, _similarity(target.values, warped, lungs & ~unseen))


def _features(hu: Volume, lungs: Lungs) -> Volume:
    """Density, from about 0 in lung to 1 in tissue, with everything beyond the lungs as tissue.

    Ribs slide against the lungs, and lung density changes with each breath: neither may count.
    """
    low, high = lungs.bounds_lps_mm()
    fine = Grid.covering(low - MARGIN_MM, high + MARGIN_MM, SPACING_MM / 2)
    density = Volume(hu.resampled(fine).values.clip(-1000, -100), fine).block_averaged(2)
    grid = density.grid
    inside = lungs.mask.resampled(grid, outside=0).values > 0.5
    lung_hu = np.median(density.values[inside])
    # The root lifts small vessels, which are the landmarks, against the pleura's contrast.
    values = np.sqrt(((density.values - lung_hu + 40) / (-100 - lung_hu + 40)).clip(0, 1))
    values[~ndimage.binary_dilation(inside, iterations=2)] = 1
    values = ndimage.gaussian_filter(values, 0.6)
    z_mm = grid.to_lps(np.arange(grid.shape[0])[:, None] * [1, 0, 0])[:, 2]
    (_, _, first_mm), (_, _, last_mm) = hu.grid.bounds_lps_mm()
    values[(z_mm < first_mm) | (z_mm > last_mm)] = UNSEEN
    return Volume(values.astype(np.float32), grid)


def _likely_shifts(current: Lungs, prior: Lungs) -> list[Array]:
    """Line up the middles, or the apices or the bases, since either scan may be cut off."""
    (low, high), (prior_low, prior_high) = current.bounds_lps_mm(), prior.bounds_lps_mm()
    middle = (prior_low + prior_high - low - high) / 2
    ends = (
        (prior_high[2] - high[2], prior_low[2] - low[2]) if current.cut_off or prior.cut_off else ()
    )
    return [middle, *(np.array([*middle[:2], z]) for z in ends)]


def _rigid(fixed: Volume, moving: Volume, shifts: list[Array]) -> sitk.Transform:
    images, masks = [], []
    for volume in (fixed, moving):
        coarse = volume.block_averaged(3)
        seen = Volume(volume.values > UNSEEN / 4, volume.grid).block_averaged(3).values > 0.99
        smooth = ndimage.gaussian_filter(np.where(seen, coarse.values, 0.7), 0.8).astype(np.float32)
        images.append(to_image(Volume(smooth, coarse.grid)))
        masks.append(to_image(Volume(seen.astype(np.uint8), coarse.grid)))
    results = []
    for shift in shifts:
        transform = sitk.Euler3DTransform(
            fixed.grid.center_lps_mm.tolist(), 0, 0, 0, shift.tolist()
        )
        method = sitk.ImageRegistrationMethod()
        method.SetMetricAsCorrelation()
        method.SetMetricFixedMask(masks[0])
        method.SetMetricMovingMask(masks[1])
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerAsRegularStepGradientDescent(
            3.0, 0.1, 60, gradientMagnitudeTolerance=1e-9
        )
        method.SetOptimizerScales(
            [1e4] * 3 + [1] * 3
        )  # a radian moves the lungs' edge about 100 mm
        method.SetInitialTransform(transform)
        method.SetNumberOfWorkUnits(1)  # sums in one order, so the result repeats
        method.Execute(*images)
        results.append((method.GetMetricValue(), transform))
    return min(results, key=lambda result: result[0])[1]


def _demons(target: Volume, source: Volume, on_done: Callable[[float], None]) -> sitk.Transform:
    field = None
    for level, (factor, iterations, smoothing) in enumerate(DEMONS_LEVELS):
        on_done(level / len(DEMONS_LEVELS))
        fixed, moving = (to_image(volume.block_averaged(factor)) for volume in (target, source))
        demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
        demons.SetNumberOfIterations(iterations)
        demons.SetStandardDeviations(smoothing)
        demons.SetMaximumRMSError(0)
        start: list[sitk.Image] = (
            []
            if field is None
            else [sitk.Resample(field, fixed, useNearestNeighborExtrapolator=True)]
        )
        field = demons.Execute(fixed, moving, *start)
    return sitk.DisplacementFieldTransform(field)


def _similarity(first: Array, second: Array, where: Array) -> float:
    if np.count_nonzero(where) < 100:
        return 0.0
    markings = [(image - ndimage.gaussian_filter(image, 2.0))[where] for image in (first, second)]
    return float(np.nan_to_num(np.corrcoef(*markings)[0, 1]))
