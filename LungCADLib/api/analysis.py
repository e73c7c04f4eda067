"""Analyse or measure one scan."""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from LungCADLib.common.errors import LungCADError, TableError
from LungCADLib.common.progress import OnProgress, unreported
from LungCADLib.findings.clinical import Context
from LungCADLib.findings.editing import keeping_readers_work
from LungCADLib.findings.findings import Findings
from LungCADLib.imaging.geometry import Point, as_point
from LungCADLib.inference.detection.lungs import lungs_if_any, segment_lungs
from LungCADLib.inference.models import Models
from LungCADLib.inference.pipeline import analyze_scan, measure_points, with_missing_scores
from LungCADLib.scans.phantom import chest_phantom
from LungCADLib.scans.reading import read_scan
from LungCADLib.scans.scan import Scan
from LungCADLib.storage.results import Stored, check_replaceable, load, write_results
from LungCADLib.storage.tables import read_table

MAX_POINTS = 10_000

ModelsLike = Models | str | Path | None


def analyze(
    scan: str | Path | Scan,
    output: str | Path | None = None,
    *,
    min_score: float | None = None,
    lung_filter: bool = True,
    thorough: bool = False,
    date: datetime.date | None = None,
    series: str | None = None,
    prior: str | Path | None = None,
    context: Context | None = None,
    models: ModelsLike = None,
    on_progress: OnProgress = unreported,
) -> Findings:
    """Find, outline, measure and score the nodules of a chest CT.

    Args:
        scan: A DICOM folder, zip or file, or a NIfTI, NRRD or MetaImage file.
        output: A results folder to write. If it holds this scan's results, the reader's work and
            the nodules' numbers are kept.
        min_score: The detection threshold, from 0 to 1, in place of the models' own.
        lung_filter: False searches the whole volume, for crops.
        thorough: Search in all eight mirror images, and with every detector.
        date: The date of a scan that records none.
        series: The number or UID of the DICOM series to take.
        prior: A prior's results folder. Among thin series, the one with its kernel is preferred.
        context: The clinical context, without which there is no category or advice.
        models: A site's model folder, or models already loaded.

    Raises:
        LungCADError: The scan, the models or the output folder cannot be used.
    """
    if min_score is not None and not 0 <= min_score <= 1:
        raise LungCADError(f"The minimum score must lie between 0 and 1, not {min_score}.")
    on_progress("Reading the scan", 0.0)
    scan = _opened(scan, series, date, load(prior).source.acquisition.kernel if prior else "")
    earlier = check_replaceable(
        output, scan.pixel_hash, keeps=lambda held: held.findings.is_of(scan)
    )
    on_progress("Finding the lungs", 0.1)
    models = loaded(models)
    lungs = segment_lungs(scan.hu, models.chest) if lung_filter else None
    findings = analyze_scan(
        scan, lungs, models, min_score=min_score, thorough=thorough, on_progress=on_progress
    )
    if earlier and earlier.findings.is_of(scan):
        findings = with_missing_scores(
            keeping_readers_work(earlier.findings, findings), scan, models
        )
    return _saved(findings, context, output, earlier)


def measure(
    scan: str | Path | Scan,
    points: str | Path | Sequence[Sequence[float]],
    output: str | Path | None = None,
    *,
    date: datetime.date | None = None,
    series: str | None = None,
    context: Context | None = None,
    models: ModelsLike = None,
) -> Findings:
    """Outline, measure and score the nodule at each point, on any CT or crop.

    Args:
        points: LPS millimetres, or a table with the columns x, y and z. Ids follow them, from 1.
    """
    points_lps_mm = _points(points)
    scan = _opened(scan, series, date)
    earlier = check_replaceable(output, scan.pixel_hash, keeps=lambda held: False)
    models = loaded(models)
    lungs = lungs_if_any(scan.hu, models.chest)
    return _saved(measure_points(scan, lungs, models, points_lps_mm), context, output, earlier)


def demo(
    output: str | Path | None = None,
    *,
    models: ModelsLike = None,
    on_progress: OnProgress = unreported,
) -> Findings:
    """Analyse a generated chest that holds spheres of 16, 9 and 6 mm."""
    return analyze(chest_phantom(), output, models=models, on_progress=on_progress)


def loaded(models: ModelsLike) -> Models:
    return models if isinstance(models, Models) else Models.load(models)


def _opened(
    scan: str | Path | Scan, series: str | None, date: datetime.date | None, prior_kernel: str = ""
) -> Scan:
    scan = (
        scan
        if isinstance(scan, Scan)
        else read_scan(scan, series=series, prior_kernel=prior_kernel)
    )
    return replace(scan, source=scan.source.dated(date)) if date else scan


def _points(points: str | Path | Sequence[Sequence[float]]) -> list[Point]:
    if isinstance(points, str | Path):
        table = read_table(points, "xyz")
        points = np.column_stack([table.numbers(axis) for axis in "xyz"]).tolist()
    if not 1 <= len(points) <= MAX_POINTS:
        raise TableError(f"There are {len(points)} points; give from 1 to {MAX_POINTS:,}.")
    return [as_point(point) for point in points]


def _saved(
    findings: Findings, context: Context | None, output: str | Path | None, earlier: Stored | None
) -> Findings:
    findings = replace(findings, context=findings.context.updated(context))
    if output is not None:
        write_results(findings, output, replacing=earlier.stamp if earlier else None)
    return findings
