"""Each DICOM attribute that we read is removed, blanked and garbled in turn."""

import numpy as np
import pytest

from LungCADLib.common.errors import ScanError
from LungCADLib.scans.reading import read_scan
from support.files import assert_same, write_files
from support.garbling import VITAL, WAYS, attributes_read, damaged, nodule_series


@pytest.fixture(scope="module")
def series():
    return nodule_series()


@pytest.fixture(scope="module")
def keywords(series, tmp_path_factory):
    found = attributes_read(series, tmp_path_factory.mktemp("spied"))
    assert {"ContrastBolusRoute", "TransferSyntaxUID", "StackID", *VITAL} < set(found)
    return found


@pytest.mark.parametrize("everywhere", [True, False])
@pytest.mark.parametrize("way", WAYS)
def test_the_scan_is_the_clean_one_or_the_refusal_names_file_and_tag(
    series, keywords, tmp_path, way, everywhere
):
    clean, rng = read_scan(write_files(series, tmp_path)), np.random.default_rng(0)
    refusals = {}
    for keyword in keywords:
        write_files(damaged(series, [keyword], way, rng, everywhere=everywhere), tmp_path)
        try:
            assert_same(read_scan(tmp_path), clean)
        except ScanError as error:
            refusals[keyword] = str(error)
    assert {"PixelSpacing", "PixelData"} <= refusals.keys() <= VITAL, refusals
    for keyword, message in refusals.items():
        assert keyword in message
        assert ".dcm" in message
