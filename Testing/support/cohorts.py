"""Cohorts of scans so small that each is analysed in a fraction of a second."""

import csv
import datetime
import json
import os
import shutil
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pydicom

from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.scans.phantom import LUNG_HU, TISSUE_HU, chest_phantom
from support.files import REPOSITORY, as_dicom, write_files, write_image

PLACES = ((-78, -8, 38), (-66, 34, 30))


@cache
def _empty_chest():
    return chest_phantom(()).hu


def tiny_scan(*diameters_mm, seed=0, slices=16, level_mm=30):
    """Part of a right lung, with a sphere at each of the first `PLACES`. `seed` draws the noise."""
    grid = Grid.centered((-70, 0, level_mm), (slices, 40, 32), AXIAL_AXES * 3)
    hu = _empty_chest().resampled(grid).values
    points = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    for place, diameter in zip(PLACES, diameters_mm, strict=False):
        filled = np.clip((diameter / 2 - np.linalg.norm(points - place, axis=-1)) / 3 + 0.5, 0, 1)
        hu = np.maximum(hu, np.where(filled, LUNG_HU + filled * (TISSUE_HU - LUNG_HU), hu))
    noise = np.random.default_rng(seed).integers(-3, 4, grid.shape)
    return Volume(np.rint(hu + noise).astype(np.int16), grid)


def write_exam(folder, volume, patient, year=2024, **tags):
    date = datetime.date(year, 1, 5)
    return write_files(as_dicom(volume, date, PatientID=patient, PatientName="", **tags), folder)


def write_x_ray(folder):
    (image,) = as_dicom(
        tiny_scan(slices=1), Modality="DX", SOPClassUID="1.2.840.10008.5.1.4.1.1.1.1"
    )
    del image.ImagePositionPatient, image.ImageOrientationPatient
    return write_files([image], folder)


def zipped(folder, path):
    return Path(shutil.make_archive(path, "zip", folder))


def edit_headers(folder, **tags):
    for file in folder.iterdir():
        dataset = pydicom.dcmread(file)
        dataset.update(tags)
        dataset.save_as(file)


def write_site(root, elsewhere, number):
    """Eight scans, four duplicates, two damaged files and an X-ray, under `root`."""
    seeds = iter(range(100 * number, 100 * number + 100))

    def scan(*diameters_mm, **options):
        return tiny_scan(*diameters_mm, seed=next(seeds), **options)

    write_exam(root / "a" / "2022", scan(10), f"A{number}", 2022)
    write_exam(root / "a" / "2023", scan(10), f"A{number}", 2023)
    latest = write_exam(root / "a" / "2024", scan(15, 10), f"A{number}")
    write_exam(root / "short", scan(12, slices=15), f"B{number}")
    dump = [*as_dicom(scan(20), PatientID=f"C{number}"), *as_dicom(scan(), PatientID=f"D{number}")]
    write_files(dump, root / "dump")
    whole = write_image(scan(13), root / "one.nii.gz")
    (root / "linked").symlink_to(write_exam(elsewhere / str(number), scan(11), f"E{number}"))

    zipped(latest, latest)
    shutil.copytree(root / "a" / "2023", root / "copy")
    (root / "alias").symlink_to(root / "a")
    shutil.copy(
        whole, root / os.fsdecode(b"zo\xeb.nii.gz" if sys.platform == "linux" else b"z.nii.gz")
    )
    (root / "cut.nii.gz").write_bytes(whole.read_bytes()[:5000])
    (write_exam(root / "gap", scan(9), f"F{number}") / "image007.dcm").unlink()
    write_x_ray(root / "x-ray")


def change_site(root, number):
    """A date is corrected, slices are added, a prior is replaced, and files come, go and move."""
    edit_headers(root / "a" / "2022", StudyDate="20230605")
    write_exam(root / "short", tiny_scan(12, seed=100 * number + 50, slices=18), f"B{number}")
    write_exam(root / "a" / "2023", tiny_scan(10, 10, seed=100 * number + 51), f"A{number}", 2023)
    write_exam(root / "gap", tiny_scan(9, seed=100 * number + 52), f"F{number}")
    shutil.rmtree(root / "copy")
    (root / "one.nii.gz").rename(root / "moved.nii.gz")


def kill_when(condition, source, output, *options):
    command = [sys.executable, "-m", "LungCADLib", "batch", source, "-o", output, *options]
    with subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: process.poll() is not None or condition())
        assert process.poll() is None, "it ended before it could be killed"
        process.kill()


def wait_for(condition, seconds=1500):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def worklist(output):
    with (output / "worklist.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def outcome(output):
    """All that a user sees of a batch: its worklist, and each folder's nodules and warnings."""

    def shown(file):
        stored = json.loads(file.read_text())
        return stored["nodules"], stored["warnings"]

    return worklist(output), {one.parent.name: shown(one) for one in output.glob("*/findings.json")}
