"""The scan-level score, where a model folder holds a full-CT model."""

import numpy as np

from LungCADLib.findings.findings import ScanEvidence
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.inference.models import Model
from LungCADLib.inference.recipe import Recipe
from LungCADLib.scans.scan import AIR_HU
from LungCADLib.storage.codec import decode


def lungs_grid(lungs: Lungs, recipe: Recipe) -> Grid:
    return Grid.centered(
        np.mean(lungs.bounds_lps_mm(), axis=0), recipe.patch_voxels, AXIAL_AXES * recipe.spacing_mm
    )


def scan_evidence(hu: Volume, lungs: Lungs, model: Model) -> ScanEvidence:
    patch = hu.resampled(lungs_grid(lungs, model.recipe), outside=AIR_HU).values
    output = float(np.mean([member(patch[None]) for member in model.members]))
    settings = model.card["settings"] | {"output": output}
    settings.pop("weights", None)  # for the card's reader; the slopes hold them already
    return decode(ScanEvidence, settings)
