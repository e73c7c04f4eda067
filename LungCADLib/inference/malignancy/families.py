"""How each family of the ensemble looks at a nodule."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Grid, Volume
from LungCADLib.imaging.outline import FULL, Outline
from LungCADLib.inference.detection.outlines import FLIPS
from LungCADLib.inference.detection.patches import patch_spacing_mm
from LungCADLib.inference.malignancy.morphomics import morphomic_features
from LungCADLib.inference.malignancy.radiomics import Features, isotropic_patch, radiomic_features
from LungCADLib.inference.networks.runtime import Predictor
from LungCADLib.inference.recipe import Recipe

RATER, BOOSTED = "rater", "boosted"
TITLES = {
    RATER: "rating CNN",
    "densenet": "3D DenseNet",
    "slices": "2D CNN",
    "deeppnp": "DeepPNP",
    BOOSTED: "XGBoost",
}
LEADING_FEATURES = 3


def spacing_for(size_mm: float, recipe: Recipe) -> float:
    """A patch of fixed spacing still widens until it holds the whole lesion."""
    return (
        max(recipe.spacing_mm, size_mm / recipe.patch_voxels)
        if recipe.spacing_mm
        else patch_spacing_mm(size_mm)
    )


def network_inputs(outline: Outline, hu: Volume, recipe: Recipe) -> tuple[Grid, list[Array]]:
    """The patch's grid; and HU, mask and spacing, with one row for each of `FLIPS`."""
    low, high = outline.bounds_lps_mm
    spacing_mm = spacing_for(float((high - low).max()), recipe)
    grid = Grid.centered((low + high) / 2, recipe.patch_voxels, AXIAL_AXES * spacing_mm)
    mask = outline.fading_onto(grid) / FULL
    flipped = [
        np.array([np.flip(one, flip) for flip in FLIPS])
        for one in (hu.resampled(grid).values, mask)
    ]
    return grid, [*flipped, np.full(len(FLIPS), spacing_mm)]


def network_outputs(
    outline: Outline, hu: Volume, recipe: Recipe, members: Sequence[Predictor]
) -> Array:
    """(members, outputs)."""
    _, inputs = network_inputs(outline, hu, recipe)
    return np.mean([member(*inputs) for member in members], axis=1, dtype=float)


def nodule_features(outline: Outline, hu: Volume) -> Features:
    """Radiomics and morphomics; none for an outline too small to have them."""
    radiomics = radiomic_features(outline, hu)
    return radiomics and radiomics | morphomic_features(isotropic_patch(outline, hu)[1])


def boosted_margin(features: Features, members: Sequence[Any]) -> tuple[float, dict[str, float]]:
    """XGBoost's log-odds, and the features that moved them most, with how far."""
    import xgboost

    names = members[0].feature_names
    row = xgboost.DMatrix([[features.get(name, np.nan) for name in names]], feature_names=names)
    moves = np.mean(
        [member.predict(row, pred_contribs=True)[0] for member in members], axis=0, dtype=float
    )
    leading = np.argsort(-np.abs(moves[:-1]))[:LEADING_FEATURES]
    return float(moves.sum()), {names[index]: float(moves[index]) for index in leading}
