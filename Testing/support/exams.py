"""Three exams of one patient, made from the real scan with real nodules implanted."""

import datetime
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import LungCADLib
from LungCADLib.imaging.geometry import Grid
from LungCADLib.training.lidc import Lidc
from support.files import as_dicom, write_datasets
from support.simulation import Breath, copy_of, free_places, implant, rescanned

DATES = [datetime.date(2022, 3, 1), datetime.date(2023, 3, 1), datetime.date(2023, 9, 17)]
# Each implant's volume in the three exams, as a multiple of the donor's.
VOLUMES = {"stable": (1, 1, 1), "growing": (0.7, 1, 2), "resolved": (1, 1, 0), "new": (0, 0, 1)}
PATIENT = {
    "SpecificCharacterSet": "GB18030",
    "PatientName": "Zoë^Müller=王^小东",
    "PatientID": "PAT-7741",
    "PatientBirthDate": "19580702",
    "PatientSex": "F",
    "AccessionNumber": "ACC-9902",
}


@dataclass
class Exams:
    scans: list[Path]
    results: list[Path]
    places: dict[str, list[np.ndarray]]  # of each implant, in each exam

    def nodule(self, findings, name, exam=2):
        return next(
            one
            for one in findings.all_nodules
            if np.linalg.norm(one.center_lps_mm - self.places[name][exam]) < 3
        )


def simulate_exams(shared, scan, findings, true_nodules, models, folder):
    rng, lungs = np.random.default_rng(0), findings.lungs
    donor = next(
        cube
        for cube in Lidc(shared).cubes("train")
        if 8 < cube.diameter_mm < 9 and cube.ratings["texture"] == cube.ratings["margin"] == 5
    )
    places = dict(
        zip(
            VOLUMES,
            free_places(scan, lungs, rng, len(VOLUMES), avoid=true_nodules[:, :3]),
            strict=True,
        )
    )
    exams = Exams([], [], {name: [] for name in VOLUMES})
    for number, date in enumerate(DATES):
        edited = copy_of(scan)
        for name, volumes in VOLUMES.items():
            if volumes[number]:
                implant(edited, donor, places[name], volumes[number])
        breath = Breath.random(lungs, rng, amplitude_mm=7 * number)
        later = rescanned(edited, breath, rng, slice_mm=2.0 if number == 2 else 2.5, days=0)
        for name, place in places.items():
            exams.places[name].append(breath.to_later(place))
        low, high = (breath.to_later(corner) for corner in lungs.bounds_lps_mm())
        chest = later.hu.cropped(
            later.hu.grid.region_around(Grid.covering(low - 35, high + 35, 1.0))
        )
        exams.scans.append(
            write_datasets(as_dicom(chest, date, **PATIENT), folder / f"scan-{number}")
        )
        exams.results.append(folder / f"results-{number}")
        LungCADLib.analyze(exams.scans[-1], exams.results[-1], models=models)
    return exams
