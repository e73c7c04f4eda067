"""Radiomic features under pyradiomics' names: from pyradiomics if it is installed, else fastrad."""

import importlib.util
import logging

import numpy as np

from LungCADLib.measuring.outline import Outline
from LungCADLib.scans.geometry import Grid, Volume
from LungCADLib.scans.image_files import to_image

SPACING_MM = 0.625  # the ensemble paper's
MAX_VOXELS_ACROSS = 28  # a larger lesion is sampled more coarsely, to bound the time
BIN_WIDTH_HU = 25
HU_RANGE = (-1024, 1024)
# pyradiomics has withdrawn these, since each follows from others.
FASTRAD_ONLY = {
    "firstorder:standard_deviation",
    "gldm:gray_level_non_uniformity_normalized",
    "shape:compactness_1",
    "shape:compactness_2",
    "shape:spherical_disproportion",
}
SPELLINGS = {"2d": "2D", "3d": "3D", "mcc": "MCC", "10th": "10", "90th": "90"}

Features = dict[str, float]


def radiomic_features(outline: Outline, hu: Volume) -> Features:
    """Empty for an outline too small to have a texture."""
    image, mask = isotropic_patch(outline, hu)
    if min(np.count_nonzero(mask.values.any(axis=axes)) for axes in ((0, 1), (0, 2), (1, 2))) < 2:
        return {}
    extract = with_pyradiomics if importlib.util.find_spec("radiomics") else with_fastrad
    return dict(sorted(extract(image, mask).items()))


def isotropic_patch(outline: Outline, hu: Volume) -> tuple[Volume, Volume]:
    low, high = outline.bounds_lps_mm
    spacing_mm = max(SPACING_MM, float((high - low).max()) / MAX_VOXELS_ACROSS)
    grid = Grid.covering(low, high, spacing_mm).padded(1)
    filled = outline.fading_onto(grid)
    # The fullest voxels that make up its volume: a fixed level would wear a small nodule down.
    count = min(max(round(outline.volume_mm3 / grid.voxel_volume_mm3), 1), filled.size)
    mask = (filled >= np.partition(filled, -count, axis=None)[-count]) & (filled > 0)
    return Volume(np.rint(hu.resampled(grid).values).clip(*HU_RANGE), grid), Volume(
        mask.astype(np.uint8), grid
    )


def with_pyradiomics(image: Volume, mask: Volume) -> Features:
    import radiomics
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    radiomics.logger.setLevel(logging.ERROR)
    extractor = RadiomicsFeatureExtractor(binWidth=BIN_WIDTH_HU, additionalInfo=False)
    return {
        name: float(value)
        for name, value in extractor.execute(to_image(image), to_image(mask)).items()
    }


def with_fastrad(image: Volume, mask: Volume) -> Features:
    import fastrad
    import torch

    spacing = tuple(image.grid.spacing_mm.tolist())
    extractor = fastrad.FeatureExtractor(
        fastrad.FeatureSettings(bin_width=BIN_WIDTH_HU, device="cpu")
    )
    found = extractor.extract(
        fastrad.MedicalImage(torch.from_numpy(image.values), spacing),
        fastrad.Mask(torch.from_numpy(mask.values), spacing),
    )
    # fastrad takes the lower of two middle values.
    found["firstorder:median"] = np.median(image.values[mask.values > 0])
    return {
        _pyradiomics_name(name): float(value)
        for name, value in found.items()
        if name not in FASTRAD_ONLY
    }


def _pyradiomics_name(name: str) -> str:
    kind, words = name.split(":")
    return f"original_{kind}_{''.join(SPELLINGS.get(word, word.capitalize()) for word in words.split('_'))}"
