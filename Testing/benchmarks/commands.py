"""Every other command, on small and large inputs.

    python -m benchmarks.commands SCAN PREDICTIONS.csv [PART...]        (from Testing/)

SCAN is a DICOM series. PREDICTIONS.csv is the ensemble paper's table of scores. The parts are
starting, reviewing, comparing, scaling and evaluating.
"""

import datetime
import importlib.util
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import LungCADLib
from benchmarks.timing import report, timed
from LungCADLib.imaging.geometry import Grid, Volume
from LungCADLib.inference.detection.lungs import segment_lungs
from LungCADLib.inference.malignancy.assessment import assess
from LungCADLib.inference.models import Models
from LungCADLib.scans.reading import read_scan
from LungCADLib.storage.tables import read_table
from support.files import as_dicom, write_datasets
from support.simulation import Breath, free_places, rescanned

MODULE_IMPORT = """
import sys, time
sys.path.insert(0, "../LungCAD")
from support import desktop
desktop.install()
start = time.perf_counter()
import LungCAD
print(f"import the Slicer module: {time.perf_counter() - start:.2f} s")
"""
SCORES = [f"{name}_prediction" for name in ("model", "ardila", "liao", "sybil", "brock", "mayo")]


def with_slices(hu, count):
    steps = hu.grid.steps_mm * [hu.grid.shape[0] / count, 1, 1]
    resampled = hu.resampled(
        Grid.centered(hu.grid.center_lps_mm, (count, *hu.grid.shape[1:]), steps)
    )
    return Volume(resampled.values.astype(np.int16), resampled.grid)


def starting():
    for command in ("--help", "doctor", "demo"):
        report(command, command)
    print(f"import LungCADLib: {timed('-c', 'import LungCADLib')[0]:.2f} s")
    if importlib.util.find_spec("slicer"):
        subprocess.run([sys.executable, "-c", MODULE_IMPORT], check=True)
    else:
        print("import the Slicer module: not timed, as that needs Slicer's Python, 3.12")


def scaling(scan, work):
    report(
        "analyze --thorough", "analyze", scan.source.path, "--thorough", "-o", work / "all", runs=1
    )
    for count in (150, 500, 1500):
        folder = write_datasets(as_dicom(with_slices(scan.hu, count)), work / f"slices-{count}")
        report(f"analyze, {count} slices", "analyze", folder, "-o", work / "scaled", runs=1)


def comparing(scan, work):
    rng = np.random.default_rng(0)
    later = rescanned(scan, Breath.random(segment_lungs(scan.hu), rng), rng, slice_mm=1.25, days=0)
    for year, one in ((2023, scan), (2024, later)):
        datasets = as_dicom(with_slices(one.hu, 300), datetime.date(year, 1, 1))
        folder = write_datasets(datasets, work / "cohort" / str(year))
        LungCADLib.analyze(folder, work / str(year))
    for name, *arguments in (
        (
            "compare, 300 slices each",
            "compare",
            work / "2023",
            work / "2024",
            "-o",
            work / "compared",
        ),
        ("report, with a prior", "report", work / "compared"),
        ("batch, those two", "batch", work / "cohort", "-o", work / "batch"),
        ("batch, resumed with nothing to do", "batch", work / "cohort", "-o", work / "batch"),
    ):
        report(name, *arguments, runs=1)


def reviewing(scan, work):
    models, lungs, path = Models.load(), segment_lungs(scan.hu), scan.source.path
    for count in (5, 100):
        points = free_places(
            scan, lungs, np.random.default_rng(0), count + 1, avoid=[], beside_vessel=True
        )
        folder, table = work / f"n{count}", work / "points.csv"
        np.savetxt(table, points[1:], delimiter=",", header="x,y,z", comments="")
        exported = ("--sr", folder / "sr.dcm", "--seg", folder / "seg.dcm")
        for name, *arguments in (
            ("measure", "measure", path, "--points", table, "-o", folder),
            ("review --add", "review", folder, "--add", *points[0]),
            ("review --accept all", "review", folder, "--accept", "all", "--context", "baseline"),
            ("finalise", "finalise", folder),
            ("report --detailed --radiomics", "report", folder, "--detailed", "--radiomics"),
            ("report", "report", folder),
            ("import", "import", path, *exported, "-o", work / f"imported-{count}"),
        ):
            report(f"{name}, {count} nodules", *arguments, runs=1)
        start = time.perf_counter()
        nodules = LungCADLib.load(folder).nodules
        print(f"load, from Python, {count} nodules: {time.perf_counter() - start:.2f} s")
    start = time.perf_counter()
    for nodule in nodules:
        assess(nodule.whole.outline, scan.hu, lungs, models)
    print(f"scoring: {(time.perf_counter() - start) / len(nodules):.3f} s a nodule")


def evaluating(predictions, work):
    LungCADLib.evaluate_roc(predictions, "label", SCORES[0], samples=10)
    start = time.perf_counter()
    LungCADLib.evaluate_roc(predictions, "label", SCORES)
    ours = time.perf_counter() - start
    table, rng = read_table(predictions, ["label"]), np.random.default_rng(0)
    labels, start = table.numbers("label"), time.perf_counter()
    for scores in (table.numbers(name, may_be_empty=True) for name in SCORES):
        for _ in range(500):
            rows = rng.choice(np.flatnonzero(~np.isnan(scores)), len(scores))
            roc_auc_score(labels[rows], scores[rows])
    print(
        f"evaluate_roc, six scores: {ours:.2f} s; a loop over scikit-learn, scaled from a tenth of "
        f"its 5,000 samples: {10 * (time.perf_counter() - start):.0f} s"
    )
    report(
        "evaluate roc, six scores",
        "evaluate",
        "roc",
        predictions,
        "--label",
        "label",
        *(f"--score={name}" for name in SCORES),
    )

    lesions = np.column_stack(
        [rng.integers(888, size=1186), rng.uniform(0, 300, (1186, 3)), rng.uniform(4, 20, 1186)]
    )
    found = np.column_stack(
        [np.arange(500_000) % 888, rng.uniform(0, 300, (500_000, 3)), rng.random(500_000) ** 9]
    )
    found[:1186] = np.column_stack([lesions[:, :4], rng.random(1186) ** 0.01])
    for name, rows, last in (("truth", lesions, "diameter_mm"), ("found", found, "probability")):
        np.savetxt(
            work / name,
            rows,
            f"1.3.6.1.4.1.14519.5.2.1.6279.6001.%d{',%.6f' * 4}",
            header=f"seriesuid,coordX,coordY,coordZ,{last}",
            comments="",
        )
    (work / "scans").write_text(
        "\n".join(f"1.3.6.1.4.1.14519.5.2.1.6279.6001.{number}" for number in range(888))
    )
    report(
        "evaluate froc, 888 scans, 500,000 candidates",
        "evaluate",
        "froc",
        work / "truth",
        work / "found",
        "--scans",
        work / "scans",
    )


def main(scan_path, predictions, *wanted):
    scan = read_scan(scan_path)
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        parts = {
            "starting": starting,
            "reviewing": lambda: reviewing(scan, work),
            "comparing": lambda: comparing(scan, work),
            "scaling": lambda: scaling(scan, work),
            "evaluating": lambda: evaluating(Path(predictions).absolute(), work),
        }
        for name in wanted or parts:
            parts[name]()


if __name__ == "__main__":
    main(*sys.argv[1:])
