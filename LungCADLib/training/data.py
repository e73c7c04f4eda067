"""The data folder: annotated nodule cubes and whole scans, split by patient."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from LungCADLib.errors import LungCADError
from LungCADLib.evaluation.matching import UNSIZED_MARK_MM
from LungCADLib.scans.dicom import assemble_scan
from LungCADLib.scans.dicom_files import files_at, read_frames, tolerating_bad_values
from LungCADLib.scans.geometry import AXIAL_AXES, Array, Grid, Volume, bounding_region
from LungCADLib.scans.scan import Scan

Split = Literal["train", "val"]
RATINGS = ("malignancy", "texture", "spiculation", "lobulation", "margin")


@dataclass(frozen=True, eq=False)
class Cube:
    """A nodule in its surroundings, on a 1 mm grid whose origin is (0, 0, 0).

    Attributes:
        agreement: The share of readers who outlined each voxel.
        others: Rows (x, y, z, diameter) of other marked findings, which are not negatives.
        ratings: The readers' mean of each of `RATINGS`, from 1 to 5.
        flagged: Readers divided the lesion differently, so it is no use for evaluation.
    """

    id: str
    patient: str
    hu: Volume
    agreement: Volume
    center_lps_mm: Array
    diameter_mm: float
    long_axis_mm: float
    volume_mm3: float
    others: Array
    ratings: dict[str, float]
    median_malignancy: float
    flagged: bool

    @property
    def consensus(self) -> Array:
        return self.agreement.values >= 0.5

    @property
    def extent_mm(self) -> float:
        """The longest side of the box around the nodule."""
        return float(max(part.stop - part.start for part in bounding_region(self.consensus)))


@dataclass(frozen=True, eq=False)
class LabelledScan:
    """A whole scan with LUNA16's truth, as rows (x, y, z, diameter) in LPS millimetres."""

    name: str
    scan: Scan
    nodules: Array
    excluded: Array


def is_test_patient(patient_id: str) -> bool:
    return int(patient_id.rsplit("-", 1)[1]) % 5 == 0


def load_cubes(data: Path, split: Split) -> list[Cube]:
    folder = data / "nodule-cubes"
    others = defaultdict(list)
    for row in _rows(folder / "other_findings.csv"):
        others[row["id"]].append([*_center(row), float(row["diameter_mm"] or UNSIZED_MARK_MM)])
    rows = [
        row
        for row in _rows(folder / "nodules.csv")
        if row["split"] == split and not is_test_patient(row["patient_id"])
    ]
    shards = {name: dict(np.load(folder / name)) for name in {row["shard"] for row in rows}}
    return [_cube(row, shards[row["shard"]], others[row["id"]]) for row in rows]


def load_scans(data: Path, split: Split) -> Iterator[LabelledScan]:
    """The LUNA16 scans of a split among `data/scans`, one folder or zip for each series."""
    wanted = {
        row["series_uid"]
        for row in _rows(data / "tables" / "lidc-scans.csv")
        if row["split"] == split
        and row["in_luna16"] == "1"
        and not is_test_patient(row["patient_id"])
    }
    nodules = _marks(data / "tables" / "luna16-annotations.csv")
    excluded = _marks(data / "tables" / "luna16-annotations-excluded.csv")
    for path in sorted((data / "scans").iterdir()):
        with tolerating_bad_values(), files_at(path) as files:
            first = next(filter(None, (read_frames([file]) for file in files)), None)
            if not first or (uid := first[0].header.SeriesInstanceUID) not in wanted:
                continue
            scan = assemble_scan(read_frames(files), str(path))
        yield LabelledScan(path.stem, scan, _table(nodules[uid]), _table(excluded[uid]))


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
        ratings={name: float(row[f"{name}_mean"]) for name in RATINGS},
        median_malignancy=float(np.median([float(row[f"malignancy_{k}"]) for k in readers])),
        flagged=bool(row["flags"]),
    )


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
