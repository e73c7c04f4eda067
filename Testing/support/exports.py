"""Exported files, read back by other programs than those that wrote them."""

import csv
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
import pytest

import LungCADLib
from LungCADLib.findings.from_findings import record_of
from LungCADLib.storage.results import write_results


def tool(*command):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    if not (program := shutil.which(command[0], path=path)):
        pytest.skip(f"needs {command[0]}")
    run = subprocess.run(
        [program, *command[1:]], errors="replace", capture_output=True, text=True, check=False
    )
    return run.stdout + run.stderr


def pdf_text(folder, *options):
    return " ".join(
        tool("pdftotext", "-raw", *options, folder / "report.pdf", "-")
        .replace("\u200b", "")
        .split()
    )


def csv_rows(folder):
    with (folder / "nodules.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def every_format(folder):
    sr, seg = (sr_texts(folder / name) for name in ("sr.dcm", "seg.dcm"))
    return [pdf_text(folder), (folder / "report.txt").read_text(), str(csv_rows(folder)), sr, seg]


def sr_texts(path):
    return " ".join(
        str(element.value)
        for element in pydicom.dcmread(path).iterall()
        if element.VR in ("UT", "LT", "LO")
    )


def sr_groups(folder):
    """Each nodule's items by their meaning, read with pydicom alone."""
    groups = {}
    for group in pydicom.dcmread(folder / "sr.dcm").ContentSequence[-2].ContentSequence:
        items = {
            item.ConceptNameCodeSequence[0].CodeMeaning: item
            for own in group.ContentSequence
            for item in [own, *(own.get("ContentSequence", []) if own.ValueType == "NUM" else [])]
        }
        groups[items["Tracking Identifier"].TextValue] = items
    return groups


def seg_labels(folder, scan, *, of_cores=False):
    """The SEG as nodule ids on the source grid, read with pydicom alone."""
    seg, labels = pydicom.dcmread(folder / "seg.dcm"), np.zeros(scan.source.grid.shape, np.uint16)
    ids = {
        one.SegmentNumber: int(one.TrackingID.split()[1])
        for one in seg.SegmentSequence
        if one.TrackingID.endswith("core") == of_cores
    }
    for groups, plane in zip(
        seg.PerFrameFunctionalGroupsSequence,
        seg.pixel_array.reshape(-1, seg.Rows, seg.Columns),
        strict=True,
    ):
        source = groups.DerivationImageSequence[0].SourceImageSequence[0]
        (k,) = (
            k
            for k, frame in enumerate(scan.frames)
            if (frame.header.SOPInstanceUID, frame.index + 1)
            == (source.ReferencedSOPInstanceUID, source.get("ReferencedFrameNumber", 1))
        )
        np.testing.assert_allclose(
            groups.PlanePositionSequence[0].ImagePositionPatient,
            scan.frames[k].position_lps_mm,
            atol=1e-3,
        )
        (segment,) = groups.get("SegmentIdentificationSequence") or (
            seg.SharedFunctionalGroupsSequence[0].SegmentIdentificationSequence
        )
        if segment.ReferencedSegmentNumber in ids:
            labels[k][plane > 0] = ids[segment.ReferencedSegmentNumber]
    return labels


def exported(findings, folder, **options):
    write_results(record_of(findings), folder)
    LungCADLib.report(folder, **options)
    return folder


def assert_valid(folder):
    files = sorted(folder.glob("*.dcm"))
    assert files
    for file in files:
        assert re.findall(".*Error.*", tool("dciodvfy", file)) == [], file.name
    if (folder / "sr.dcm").exists():
        assert not re.search(r"^[EF]: ", tool("dsrdump", folder / "sr.dcm"), re.MULTILINE)
