"""Three exams of one generated chest, which breathes differently in each."""

import datetime
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import LungCADLib
from LungCADLib.inference.detection.lungs import segment_lungs
from LungCADLib.scans.phantom import Sphere, chest_phantom
from LungCADLib.scans.scan import Acquisition
from support.files import as_dicom, write_datasets
from support.simulation import Breath, rescanned

DATES = [datetime.date(2022, 3, 1), datetime.date(2023, 3, 1), datetime.date(2023, 9, 17)]
DIAMETER_MM = 9.0
# Each nodule's place, and its volume in the three exams as a multiple of the usual one.
NODULES = {
    "large": ((-78.0, -8.0, 38.0), (7, 7, 7)),
    "other": ((-62.0, -42.0, -30.0), (2, 2, 2)),
    "stable": ((72.0, 38.0, -32.0), (1, 1, 1)),
    "growing": ((66.0, 40.0, 40.0), (0.7, 1, 2)),
    "resolved": ((70.0, -42.0, -25.0), (1, 1, 0)),
    "new": ((-66.0, 44.0, -24.0), (0, 0, 1)),
}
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
    places: dict[str, list[np.ndarray]]  # of each nodule, in each exam

    def nodule(self, findings, name, exam=2):
        return next(
            one
            for one in findings.all_nodules
            if np.linalg.norm(one.center_lps_mm - self.places[name][exam]) < 3
        )


def simulate_exams(models, folder):
    rng, lungs = np.random.default_rng(0), None
    exams = Exams([], [], {name: [] for name in NODULES})
    for number, date in enumerate(DATES):
        chest = chest_phantom(
            tuple(
                Sphere(place, DIAMETER_MM * volumes[number] ** (1 / 3))
                for place, volumes in NODULES.values()
                if volumes[number]
            )
        )
        chest = replace(chest, source=replace(chest.source, acquisition=Acquisition(date)))
        lungs = lungs or segment_lungs(chest.hu, models.chest)
        breath = Breath.random(lungs, rng, amplitude_mm=3 * number)
        later = rescanned(
            chest, breath, rng, slice_mm=1.25 if number == 2 else 1.5, days=0, noise_hu=10
        )
        for name, (place, _) in NODULES.items():
            exams.places[name].append(breath.to_later(place))
        exams.scans.append(
            write_datasets(as_dicom(later.hu, date, **PATIENT), folder / f"scan-{number}")
        )
        exams.results.append(folder / f"results-{number}")
        LungCADLib.analyze(exams.scans[-1], exams.results[-1], models=models)
    return exams
