"""seg.dcm: the outlines as a DICOM Segmentation on the source images' grid."""

from collections.abc import Sequence

import highdicom
import numpy as np
import pydicom

from LungCADLib import __version__
from LungCADLib.findings.labels import nodule_color, nodule_name
from LungCADLib.findings.nodule import Nodule, Origin
from LungCADLib.reports import dicom_codes as codes
from LungCADLib.reports.content import Report
from LungCADLib.reports.dicom_sources import new_series, tracking_id
from LungCADLib.scans.dicom_files import Frame
from LungCADLib.storage.segmentation import label_volume

SERIES_NUMBER = 9001


def segment_numbers(report: Report) -> dict[int, int]:
    """Segments must count from 1 without gaps, so they follow the nodules' ids in order."""
    return {
        key: number
        for number, key in enumerate(sorted(one.id for one in report.findings.nodules), 1)
    }


def build_seg(
    report: Report, frames: Sequence[Frame], headers: list[pydicom.Dataset]
) -> highdicom.seg.Segmentation:
    """`frames` are the source grid's slices, in its order."""
    findings, numbers = report.findings, segment_numbers(report)
    labels = label_volume(findings, numbers).values
    if len(headers) == 1:  # a multi-frame source: the array follows its frames
        by_frame = np.zeros((int(headers[0].NumberOfFrames), *labels.shape[1:]), labels.dtype)
        by_frame[[frame.index for frame in frames]] = labels
        labels = by_frame
    else:  # the first two give the patient and the spacing
        used = np.union1d([0, 1], np.flatnonzero(labels.any(axis=(1, 2))))
        labels, headers = labels[used], [headers[k] for k in used]
    first, spacing_mm = (
        frames[0],
        findings.source.grid.steps_mm[:, 0]
        @ np.cross(frames[0].row_direction, frames[0].column_direction),
    )
    seg = highdicom.seg.Segmentation(
        headers,
        labels,
        highdicom.seg.SegmentationTypeValues.BINARY,
        [_description(report, findings.nodule(key), number) for key, number in numbers.items()],
        content_label=report.status,
        content_description="Lung nodules",
        pixel_measures=highdicom.PixelMeasuresSequence(
            first.pixel_spacing_mm.tolist(), first.thickness_mm or spacing_mm, round(spacing_mm, 6)
        ),
        **new_series(report, "nodules", SERIES_NUMBER),
    )
    seg.ImageComments = " ".join(
        [report.status_line, report.category_line(), *report.timeline.warnings]
    )[:10240]
    return seg


def _description(report: Report, nodule: Nodule, number: int) -> highdicom.seg.SegmentDescription:
    by_hand = nodule.origin in (Origin.EDITED, Origin.READER_ADDED)
    return highdicom.seg.SegmentDescription(
        number,
        nodule_name(nodule),
        codes.ABNORMAL_STRUCTURE,
        codes.NODULE,
        "SEMIAUTOMATIC" if by_hand else "AUTOMATIC",
        highdicom.AlgorithmIdentificationSequence(
            "LungCAD", codes.ARTIFICIAL_INTELLIGENCE, __version__, parameters=report.findings.models
        ),
        tracking_uid=report.timeline.tracking_uid(nodule),
        tracking_id=tracking_id(nodule.id),
        anatomic_regions=[codes.LUNG],
        display_color=highdicom.color.CIELabColor.from_rgb(
            *(round(255 * part) for part in nodule_color(nodule))
        ),
    )
