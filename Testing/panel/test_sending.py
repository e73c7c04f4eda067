"""A site's settings reach the report, and its DICOM files reach Slicer's sender."""

import sys
from unittest import mock

import pydicom
import pytest

from support.dicom_database import DicomDatabase
from support.reader import desktop


@pytest.fixture
def site(reader):
    reader.type_in("site_name", "Northfield Imaging")
    reader.choose("guideline", "BTS 2015")
    yield
    reader.type_in("site_name", "")
    reader.choose("guideline", "Lung-RADS or Fleischner")


def test_the_sites_report_is_offered_to_slicers_sender(
    reader, site, small_pair, monkeypatch, tmp_path
):
    database = DicomDatabase(monkeypatch, small_pair.scans[:1])
    sys.modules["DICOMLib"].DICOMSendDialog = dialog = mock.Mock()
    database.load(pydicom.dcmread(next(small_pair.scans[0].iterdir())).SeriesInstanceUID)
    reader.settle()
    reader.click("open", small_pair.results[0])
    assert "BTS" in reader.rows()[0]
    reader.select(*(nodule.id for nodule in reader.findings.nodules))
    reader.click("accept")
    reader.press("F")
    reader.click("detailed")
    reader.click("send", tmp_path)
    reader.wait()

    ((files,), _) = dialog.call_args
    assert sorted(files) == sorted(map(str, tmp_path.glob("*.dcm")))
    ((label,), _) = dialog.return_value.studyLabel.setText.call_args
    assert label.startswith(
        f"Send the FINAL report ({len(files)} DICOM files) of\nTest, Patient, ID P1"
    )
    reader.click("copy")
    text = desktop.application.clipboard().text()
    assert text == (tmp_path / "report.txt").read_text()
    assert all(words in text for words in ("Northfield Imaging", "(BTS 2015)", "DETAILS"))
