"""Score an outlined nodule, and say what type it is and where it lies."""

from collections.abc import Sequence

import numpy as np

from LungCADLib.anatomy import Lungs
from LungCADLib.clinical import NoduleType
from LungCADLib.detection.outlines import FLIPS
from LungCADLib.detection.patches import patch_grid, patch_spacing_mm
from LungCADLib.findings import Assessment
from LungCADLib.malignancy.calibration import calibrated
from LungCADLib.measuring.outline import FULL, Outline
from LungCADLib.models import Model
from LungCADLib.networks.rater import OUTPUTS
from LungCADLib.networks.runtime import Predictor
from LungCADLib.scans.geometry import Array, Volume

# LIDC's texture scale runs from 1 (non-solid) through 3 (part-solid) to 5 (solid).
NON_SOLID_BELOW = 2.33
SOLID_FROM = 3.67


def assess(outline: Outline, hu: Volume, lungs: Lungs | None, rater: Model) -> Assessment:
    ratings = predict_ratings(outline, hu, rater.members)
    return Assessment(
        malignancy=float(
            calibrated(ratings["malignancy"], **rater.card["settings"]["calibration"])
        ),
        suspicion=float(ratings["malignancy"].clip(1, 5)),
        spiculation=float(ratings["spiculation"].clip(1, 5)),
        type=type_from_texture(float(ratings["texture"])),
        lobe=lungs.lobe_at(outline.center_lps_mm) if lungs else None,
    )


def predict_ratings(outline: Outline, hu: Volume, raters: Sequence[Predictor]) -> dict[str, Array]:
    low, high = outline.bounds_lps_mm
    spacing_mm = patch_spacing_mm(float((high - low).max()))
    grid = patch_grid((low + high) / 2, spacing_mm)
    padded = outline.grid.padded(1)
    mask = Volume(outline.placed_on(padded), padded).resampled(grid, outside=0).values / FULL
    inputs = [
        np.array([np.flip(one, flip) for flip in FLIPS])
        for one in (hu.resampled(grid).values, mask)
    ]
    outputs = [rater(*inputs, np.full(len(FLIPS), spacing_mm)) for rater in raters]
    return dict(zip(OUTPUTS, np.mean(outputs, axis=(0, 1), dtype=float), strict=True))


def type_from_texture(texture: float) -> NoduleType:
    if texture < NON_SOLID_BELOW:
        return NoduleType.NON_SOLID
    return NoduleType.PART_SOLID if texture < SOLID_FROM else NoduleType.SOLID
