"""Generated chests, for all that needs no real scan."""

import datetime
from dataclasses import dataclass
from pathlib import Path

import LungCADLib
from LungCADLib.imaging.geometry import Volume
from LungCADLib.scans.phantom import Sphere, chest_phantom
from LungCADLib.scans.reading import read_scan
from support.files import as_dicom, write_datasets

PLACES = {
    "growing": (-78.0, -8.0, 38.0),
    "stable": (72.0, 38.0, -32.0),
    "new": (-66.0, 44.0, -24.0),
    "resolved": (70.0, -35.0, 30.0),
}
EARLIER, LATER = datetime.date(2023, 3, 1), datetime.date(2024, 1, 15)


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
