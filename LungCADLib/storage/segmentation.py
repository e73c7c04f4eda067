"""nodules.seg.nrrd: the outlines as a Slicer segmentation on the input's own grid."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

from LungCADLib.findings import Findings
from LungCADLib.scans.geometry import AXIAL_AXES, Volume
from LungCADLib.scans.image_files import to_image
from LungCADLib.wording import nodule_color, nodule_name, segment_id


def label_volume(findings: Findings, labels: dict[int, int] | None = None) -> Volume:
    """Each reported nodule's id, or its entry in `labels`, on the source grid.

    Where two overlap, the smaller shows.
    """
    stored = Volume(np.zeros(findings.source.grid.shape, np.uint16), findings.source.grid)
    upright = stored.turned_towards(AXIAL_AXES)  # a view: writing to it fills `stored`
    for nodule in sorted(findings.nodules, key=lambda nodule: -nodule.whole.volume_mm3):
        mask = nodule.whole.outline.mask
        upright.values[upright.grid.region_of(mask.grid)][mask.values] = (
            labels[nodule.id] if labels else nodule.id
        )
    return stored


def write_segmentation(findings: Findings, path: Path) -> None:
    image = to_image(label_volume(findings))
    header = {
        "Segmentation_MasterRepresentation": "Binary labelmap",
        "Segmentation_ContainedRepresentationNames": "Binary labelmap|",
        "Segmentation_ReferenceImageExtentOffset": "0 0 0",
    }
    for index, nodule in enumerate(findings.nodules):
        segment = {
            "ID": segment_id(nodule.id),
            "Name": nodule_name(nodule),
            "Color": " ".join(map(str, nodule_color(nodule))),
            "LabelValue": str(nodule.id),
            "Layer": "0",
            "Extent": " ".join(f"0 {side - 1}" for side in image.GetSize()),
        }
        header |= {f"Segment{index}_{key}": value for key, value in segment.items()}
    for key, value in header.items():
        image.SetMetaData(key, value)
    try:
        sitk.WriteImage(image, path, useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        raise OSError(f"{path.name} could not be written; the disk may be full") from error
