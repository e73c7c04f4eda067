"""Each DICOM attribute that we read is removed, blanked and garbled in turn."""

import contextlib

import numpy as np
import pytest

from LungCADLib.common.errors import ScanError
from LungCADLib.scans.reading import read_scan
from support.files import as_enhanced, assert_same, write_datasets, write_files
from support.garbling import UIDS, VITAL, WAYS, attributes_read, damaged, nodule_series, reported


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


@pytest.mark.parametrize("is_enhanced", [False, True])
def test_any_damaged_header_bytes_give_a_scan_or_a_refusal(series, tmp_path, is_enhanced):
    datasets = [as_enhanced(series, range(len(series)))] if is_enhanced else series
    file = min(write_datasets(datasets, tmp_path).iterdir())
    whole, rng = file.read_bytes(), np.random.default_rng(0)
    for _ in range(40):
        content, start = bytearray(whole), rng.integers(128, whole.index(b"\xe0\x7f\x10\0") + 12)
        content[start : start + 2] = rng.bytes(2)
        file.write_bytes(content)
        with contextlib.suppress(ScanError):
            assert read_scan(tmp_path).hu.grid.shape[1:] == (24, 24)


def test_the_findings_and_reports_are_the_clean_ones(series, keywords, tmp_path, models):
    """All at once. `Testing/benchmarks/attributes.py` takes each through the reports by itself."""
    clean, rng = reported(series, tmp_path / "clean", models), np.random.default_rng(0)
    assert len(clean) == 3
    for way in WAYS:
        datasets = damaged(series, sorted(set(keywords) - VITAL - UIDS), way, rng, everywhere=True)
        assert reported(datasets, tmp_path / way, models) == clean
    datasets = damaged(series, sorted(UIDS), "garbled", rng, everywhere=True)
    with pytest.warns(match="UID"):
        assert reported(datasets, tmp_path / "uids", models).items() < clean.items()
