"""Generated chests, for all that needs no real scan."""

import datetime
from dataclasses import dataclass, replace
from pathlib import Path

import LungCADLib
from LungCADLib.findings.record import Record
from LungCADLib.imaging.geometry import Volume
from LungCADLib.inference.detection.lungs import segment_lungs
from LungCADLib.inference.pipeline import search_scan
from LungCADLib.scans.phantom import Sphere, chest_phantom
from LungCADLib.scans.reading import read_scan
from LungCADLib.storage.results import write_results
from support.files import as_dicom, write_datasets

PLACES = {
    "growing": (-78.0, -8.0, 38.0),
    "stable": (72.0, 38.0, -32.0),
    "new": (-66.0, 44.0, -24.0),
    "resolved": (70.0, -35.0, 30.0),
}
EARLIER, LATER = datetime.date(2023, 3, 1), datetime.date(2024, 1, 15)
SPHERES = (
    Sphere(PLACES["growing"], 18.0),
    Sphere(PLACES["stable"], 13.0),
    Sphere(PLACES["new"], 9.0),
    Sphere(PLACES["resolved"], 8.0, hu=700),
    Sphere((66.0, 40.0, 40.0), 7.0),
    Sphere((-62.0, -42.0, -30.0), 7.0),
)


def results_with_weak_candidates(chest, models, folder):
    """As if the detector had doubted the last two of `SPHERES`."""
    output = search_scan(chest, segment_lungs(chest.hu, models.chest), models)
    detections = (
        replace(one, score=0.2)
        if any(one.whole.outline.contains(weak.center_lps_mm) for weak in SPHERES[-2:])
        else one
        for one in output.detections
    )
    record = Record(chest.source, chest.pixel_hash)
    write_results(record.with_search(replace(output, detections=tuple(detections))), folder)
    return folder


def chest_with(**diameters_mm):
    return chest_phantom(tuple(Sphere(PLACES[name], size) for name, size in diameters_mm.items()))


def at(findings, name):
    return next(one for one in findings.all_nodules if one.whole.outline.contains(PLACES[name]))


@dataclass
class Pair:
    """Two coarse DICOM series of one chest, which are quick to read, and their results."""

    scans: list[Path]
    results: list[Path]
    hu: list[Volume]


def make_pair(folder, models):
    pair = Pair([], [], [])
    for date, chest in (
        (EARLIER, chest_with(growing=12, stable=11)),
        (LATER, chest_with(growing=18, stable=11, new=9)),
    ):
        coarse = chest.hu.block_averaged(2)
        pair.scans.append(write_datasets(as_dicom(coarse, date), folder / f"scan-{date}"))
        pair.results.append(folder / f"results-{date}")
        pair.hu.append(read_scan(pair.scans[-1]).hu)
        LungCADLib.analyze(pair.scans[-1], pair.results[-1], models=models)
    return pair
