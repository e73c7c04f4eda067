"""The radiomic features against pyradiomics 3.0.1, whose values for `lumpy_patch` are stored."""

import json
from pathlib import Path

import numpy as np
import pytest

from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.inference.malignancy.radiomics import patch_features

PYRADIOMICS = Path(__file__).with_name("pyradiomics-values.json")


def lumpy_patch():
    grid = Grid.centered((0, 0, 0), (17, 21, 27), AXIAL_AXES * 0.625)
    k, j, i = np.indices(grid.shape)
    reach = ((k - 8) / 6) ** 2 + ((j - 10) / 8) ** 2 + ((i - 13) / 11) ** 2 + np.sin(i + 2 * j) / 9
    hu = np.rint(40 - 500 * reach + 90 * np.sin(1.7 * i * j + 2.3 * k))
    return Volume(hu, grid), Volume((reach < 1).astype(np.uint8), grid)


def test_names_and_values_are_those_of_pyradiomics():
    expected = json.loads(PYRADIOMICS.read_text())
    assert len(expected) == 107
    assert patch_features(*lumpy_patch()) == pytest.approx(expected, rel=0.005)


def test_a_patch_of_one_density_has_its_shape_and_nothing_undefined():
    image, mask = lumpy_patch()
    features = patch_features(Volume(0 * image.values + 30, image.grid), mask)
    assert features["original_firstorder_Mean"] == 30
    assert features["original_shape_VoxelVolume"] == pytest.approx(mask.values.sum() * 0.625**3)
    assert np.isfinite(list(features.values())).all()
