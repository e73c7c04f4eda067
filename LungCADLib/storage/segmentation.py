"""nodules.seg.nrrd: the outlines as a Slicer segmentation on the input's own grid."""

import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from LungCADLib.findings.findings import Findings
from LungCADLib.findings.labels import nodule_color, nodule_name, segment_id
from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Grid, Volume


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
    """Plane by plane: ITK's writer would first copy the whole of this nearly empty volume."""
    labels = label_volume(findings)
    with path.open("wb") as file:
        file.write("\n".join([*_header(findings, labels.grid), "", ""]).encode())
        with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as packed:
            for plane in labels.values:
                packed.write(plane.astype("<u2", copy=False).data)


def _header(findings: Findings, grid: Grid) -> Iterator[str]:
    def vector(values: Array) -> str:
        return f"({','.join(map(str, values.tolist()))})"

    yield from (
        "NRRD0004",
        "type: unsigned short",
        "dimension: 3",
        "space: left-posterior-superior",
    )
    yield f"sizes: {' '.join(map(str, grid.shape[::-1]))}"
    yield f"space directions: {' '.join(map(vector, grid.steps_mm.T[::-1]))}"
    yield f"space origin: {vector(grid.origin_lps_mm)}"
    yield from ("kinds: domain domain domain", "endian: little", "encoding: gzip")
    yield "Segmentation_MasterRepresentation:=Binary labelmap"
    yield "Segmentation_ContainedRepresentationNames:=Binary labelmap|"
    yield "Segmentation_ReferenceImageExtentOffset:=0 0 0"
    for index, nodule in enumerate(findings.nodules):
        segment = {
            "ID": segment_id(nodule.id),
            "Name": nodule_name(nodule),
            "Color": " ".join(map(str, nodule_color(nodule))),
            "LabelValue": nodule.id,
            "Layer": 0,
            "Extent": " ".join(f"0 {side - 1}" for side in grid.shape[::-1]),
        }
        yield from (f"Segment{index}_{key}:={value}" for key, value in segment.items())
