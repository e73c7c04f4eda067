"""The LIDC-IDRI data folder that the shipped models are trained from; see docs/training.md."""

import csv
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from LungCADLib.common.errors import LungCADError
from LungCADLib.evaluation.matching import UNSIZED_MARK_MM
from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Grid, Volume
from LungCADLib.inference.networks.rater import OUTPUTS
from LungCADLib.scans.dicom import assemble_scan
from LungCADLib.scans.dicom_files import read_frames, tolerating_bad_values
from LungCADLib.scans.files import files_at
from LungCADLib.scans.scan import Scan, to_stored_hu
from LungCADLib.training.chests import Chest, chest_labels
from LungCADLib.training.data import Cube, LabelledScan, Split, is_test_patient
from LungCADLib.training.tumours import Tumour

CUBES_FOLDER = "nodule-cubes"
CANCERS_FOLDER = "tumour-cubes"
DIAGNOSES = {"1": False, "2": True, "3": True}  # benign, primary lung cancer, metastatic


@dataclass(frozen=True)
class Lidc:
    folder: Path
    has_complete_scans = True
    description = (
        "LIDC-IDRI (Armato et al., 2011; The Cancer Imaging Archive; CC BY 3.0), labelled by its "
        "radiologists, with LUNA16's nodule list (Setio et al., 2017; CC BY 4.0) and NODE21's crops. "
        "Patients whose number divides by 5 are never used."
    )

    def cubes(self, split: Split) -> list[Cube]:
        folder = self.folder / CUBES_FOLDER
        others = defaultdict(list)
        for row in _rows(folder / "other_findings.csv"):
            others[row["id"]].append([*_center(row), float(row["diameter_mm"] or UNSIZED_MARK_MM)])
        rows = _of_split(folder / "nodules.csv", split)
        shards = {name: dict(np.load(folder / name)) for name in {row["shard"] for row in rows}}
        return [_cube(row, shards[row["shard"]], others[row["id"]]) for row in rows]

    def scans(self, split: Split) -> Iterator[LabelledScan]:
        """The split's LUNA16 scans among `scans`, which has a folder or zip for each series."""
        tables = self.folder / "tables"
        patients = {
            row["series_uid"]: row["patient_id"]
            for row in _of_split(tables / "lidc-scans.csv", split)
            if row["in_luna16"] == "1"
        }
        nodules = _marks(tables / "luna16-annotations.csv")
        excluded = _marks(tables / "luna16-annotations-excluded.csv")
        for uid, scan in self.series(patients):
            yield LabelledScan(patients[uid], scan, _table(nodules[uid]), _table(excluded[uid]))

    def series(self, uids: Container[str]) -> Iterator[tuple[str, Scan]]:
        """Those of `scans` with these UIDs. No other's pixels are read."""
        for path in sorted((self.folder / "scans").iterdir()):
            with tolerating_bad_values(), files_at(path) as files:
                first = next(filter(None, (read_frames([file]) for file in files)), None)
                if not first or (uid := first[0].header.SeriesInstanceUID) not in uids:
                    continue
                scan = assemble_scan(read_frames(files), str(path))
            yield uid, scan

    def chests(self) -> list[Chest]:
        labels = chest_labels()
        return [Chest.of(scan.hu, labels[uid]) for uid, scan in self.series(labels)]

    def cancers(self, use: str) -> list[Tumour]:
        """The proven cancers whose `use` is "train", "val" or "measure only", if the folder has any."""
        folder = self.folder / CANCERS_FOLDER
        rows = _rows(self.folder / "tables" / "tumour-cubes.csv") if folder.is_dir() else []
        return [_cancer(row["id"], folder / row["file"]) for row in rows if row["use"] == use]

    def scan_outcomes(self, split: Split) -> list[bool | None]:
        return []


def _of_split(path: Path, split: Split) -> list[dict[str, str]]:
    return [
        row
        for row in _rows(path)
        if row["split"] == split and not is_test_patient(row["patient_id"])
    ]


def _cube(row: dict[str, str], shard: dict[str, Array], others: list[list[float]]) -> Cube:
    index, readers = int(row["index"]), range(int(row["n_readers"]))
    hu = shard["hu"][index]
    grid = Grid(hu.shape, AXIAL_AXES, np.zeros(3))
    votes = np.bitwise_count(shard["readers"][index])
    return Cube(
        id=row["id"],
        patient=row["patient_id"],
        hu=Volume(hu, grid),
        agreement=Volume(votes / np.float32(len(readers)), grid),
        center_lps_mm=np.array(_center(row)),
        diameter_mm=float(row["diameter_mm"]),
        long_axis_mm=float(row["longest_axial_mm_mean"]),
        volume_mm3=float(row["volume_mm3_mean"]),
        others=_table(others),
        ratings={name: float(row[f"{name}_mean"]) for name in OUTPUTS},
        median_malignancy=float(np.median([float(row[f"malignancy_{k}"]) for k in readers])),
        patient_has_cancer=DIAGNOSES.get(row["tcia_diagnosis"].removesuffix(".0")),
        flagged=bool(row["flags"]),
    )


def _cancer(name: str, path: Path) -> Tumour:
    with np.load(path) as arrays:
        hu, mask = to_stored_hu(arrays["scan"].T), np.ascontiguousarray(arrays["mask"].T > 0)
    return Tumour(name, Volume(hu, Grid(hu.shape, AXIAL_AXES, np.zeros(3))), mask)


def _center(row: dict[str, str]) -> list[float]:
    return [float(row[f"centre_{axis}"]) for axis in "xyz"]


def _marks(path: Path) -> dict[str, list[list[float]]]:
    marks = defaultdict(list)
    for row in _rows(path):
        diameter_mm = float(row["diameter_mm"])
        marks[row["seriesuid"]].append(
            [float(row[f"coord{axis}"]) for axis in "XYZ"]
            + [diameter_mm if diameter_mm > 0 else UNSIZED_MARK_MM]
        )
    return marks


def _table(marks: list[list[float]]) -> Array:
    return np.array(marks).reshape(-1, 4)


def _rows(path: Path) -> list[dict[str, str]]:
    if not path.is_file():
        raise LungCADError(
            f"The data folder lacks {path.parent.name}/{path.name}; see docs/training.md."
        )
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
