"""The LIDC-IDRI training folder, such as `prepare_lidc` builds; see docs/training.md."""

import csv
import hashlib
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from LungCADLib.common.errors import LungCADError, ScanError
from LungCADLib.evaluation.matching import UNSIZED_MARK_MM
from LungCADLib.imaging.geometry import AXIAL_AXES, Array, Grid, Volume
from LungCADLib.inference.networks.rater import OUTPUTS
from LungCADLib.scans.dicom import assemble_scan
from LungCADLib.scans.dicom_files import read_frames, tolerating_bad_values
from LungCADLib.scans.files import files_at, readable
from LungCADLib.scans.scan import Scan, to_stored_hu
from LungCADLib.training.chests import Chest, chest_labels
from LungCADLib.training.data import Cube, LabelledScan, Split, is_test_patient
from LungCADLib.training.tumours import Tumour

CUBES_FOLDER = "nodule-cubes"
CANCERS_FOLDER = "tumour-cubes"
TABLES_FOLDER = "tables"
PREPARED_FOLDER = "prepared"  # by which `prepare_lidc` resumes
NODULES_TABLE = f"{CUBES_FOLDER}/nodules.csv"
OTHERS_TABLE = f"{CUBES_FOLDER}/other_findings.csv"
SCANS_TABLE = f"{TABLES_FOLDER}/lidc-scans.csv"
ANNOTATIONS_TABLE = f"{TABLES_FOLDER}/luna16-annotations.csv"
EXCLUDED_TABLE = f"{TABLES_FOLDER}/luna16-annotations-excluded.csv"
EARLY_VAL_PATIENTS = (2, 3, 8, 9, 63)  # whose whole scans set the shipped detector's threshold
DIAGNOSES = {"1": False, "2": True, "3": True}  # benign, primary lung cancer, metastatic


def split_of(patient_id: str) -> Split:
    """That of the shipped models, for a patient outside the test set."""
    number = int(patient_id[-4:])
    return "val" if (number % 5 == 1 and number > 20) or number in EARLY_VAL_PATIENTS else "train"


@dataclass(frozen=True)
class Lidc:
    folder: Path
    has_complete_scans = True

    @property
    def description(self) -> str:
        source = "LUNA16's nodule list (Setio et al., 2017; CC BY 4.0) and NODE21's crops"
        if (self.folder / PREPARED_FOLDER).is_dir():
            ids = " ".join(row["id"] for row in _rows(self.folder / NODULES_TABLE))
            source = f"cubes cut by LungCAD ({hashlib.sha256(ids.encode()).hexdigest()[:12]})"
        return (
            "LIDC-IDRI (Armato et al., 2011; The Cancer Imaging Archive; CC BY 3.0), labelled by its "
            f"radiologists, with {source}. Patients whose number divides by 5 are never used."
        )

    def cubes(self, split: Split) -> list[Cube]:
        folder = self.folder / CUBES_FOLDER
        others = defaultdict(list)
        for row in _rows(self.folder / OTHERS_TABLE):
            others[row["id"]].append([*_center(row), float(row["diameter_mm"] or UNSIZED_MARK_MM)])
        rows = _of_split(self.folder / NODULES_TABLE, split)
        shards = {name: dict(np.load(folder / name)) for name in {row["shard"] for row in rows}}
        return [_cube(row, shards[row["shard"]], others[row["id"]]) for row in rows]

    def scans(self, split: Split) -> Iterator[LabelledScan]:
        """Those of the split that are at hand, and that meet LUNA16's criteria."""
        patients = {
            row["series_uid"]: row["patient_id"]
            for row in _of_split(self.folder / SCANS_TABLE, split)
            if row["in_luna16"] == "1"
        }
        nodules = _marks(self.folder / ANNOTATIONS_TABLE)
        excluded = _marks(self.folder / EXCLUDED_TABLE)
        for uid, scan in self.series(patients):
            yield LabelledScan(patients[uid], scan, _table(nodules[uid]), _table(excluded[uid]))

    def series(self, uids: Container[str]) -> Iterator[tuple[str, Scan]]:
        """The scans with these UIDs. No other's pixels are read."""
        given = set()
        for path in self._paths(uids):
            with tolerating_bad_values(), files_at(path) as files:
                first = next(filter(None, (read_frames([file]) for file in files)), None)
                uid = first[0].attributes.text("SeriesInstanceUID") if first else ""
                if uid not in uids or uid in given:
                    continue
                given.add(uid)
                scan = assemble_scan(read_frames(files), str(path))
            yield uid, scan

    def _paths(self, uids: Container[str]) -> list[Path]:
        """Where the table says that these series are, and each folder or zip under `scans`."""
        table = self.folder / SCANS_TABLE
        listed = [
            Path(row["path"])
            for row in (_rows(table) if table.exists() else [])
            if row.get("path") and row["in_luna16"] == "1" and row["series_uid"] in uids
        ]
        if gone := next((path for path in listed if not any(path.glob("*"))), None):
            raise ScanError(
                f"The scan in {readable(gone)} is gone. If the download has moved, run "
                "`lungcad prepare-lidc` on it again, into the same folder."
            )
        return listed + sorted((self.folder / "scans").glob("*"))

    def chests(self) -> list[Chest]:
        labels = chest_labels()
        return [Chest.of(scan.hu, labels[uid]) for uid, scan in self.series(labels)]

    def other_sites_scans(self) -> Iterator[LabelledScan]:
        """The chests from outside LIDC-IDRI, in which only what was noticed in pictures is marked."""
        labels = chest_labels()
        listed = {row["series_uid"] for row in _rows(self.folder / SCANS_TABLE)}
        for uid, scan in self.series(labels.keys() - listed):
            own = labels[uid]
            bounds = (*own.tumours, *own.doubtful, *own.opaque_lung)
            marks = _table([[*one[:3], 2 * max(one[3:])] for one in bounds])
            yield LabelledScan(uid, scan, _table([]), marks, is_complete=False)

    def cancers(self, use: str) -> list[Tumour]:
        """The proven cancers whose `use` is "train", "val" or "measure only", if the folder has any."""
        folder = self.folder / CANCERS_FOLDER
        rows = _rows(self.folder / TABLES_FOLDER / "tumour-cubes.csv") if folder.is_dir() else []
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
    malignancies = [float(rating) for k in readers if (rating := row[f"malignancy_{k}"])]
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
        ratings={name: float(row[f"{name}_mean"] or "nan") for name in OUTPUTS},
        median_malignancy=float(np.median(malignancies or 3)),
        patient_has_cancer=DIAGNOSES.get(row.get("tcia_diagnosis", "").removesuffix(".0")),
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
            f"The data folder lacks {path.parent.name}/{path.name}. `lungcad prepare-lidc` "
            "builds it, or finishes it; see docs/training.md."
        )
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))
