"""Answer requests. The worker keeps nothing but the models and the last few scans."""

import contextlib
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import Generic, TypeVar

from LungCADLib.api.doctor import doctor
from LungCADLib.common.errors import ResultsError
from LungCADLib.common.progress import OnProgress, stage
from LungCADLib.findings.findings import Findings
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.inference.counterparts import look_for
from LungCADLib.inference.detection.lungs import lungs_if_any, segment_lungs
from LungCADLib.inference.malignancy.assessment import assess
from LungCADLib.inference.models import Models
from LungCADLib.inference.pipeline import analyze_scan, blank_findings
from LungCADLib.inference.registration import register
from LungCADLib.inference.search import nodule_at
from LungCADLib.reports.content import Report
from LungCADLib.scans.reading import adopt_scan
from LungCADLib.scans.scan import Scan
from LungCADLib.storage.stored_scans import scan_of
from LungCADLib.worker import protocol

CACHED_SCANS = 4

T = TypeVar("T")


class _Once(Generic[T]):
    """A value made by the first thread to ask for it."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = lru_cache(1)(make)
        self._lock = threading.Lock()

    def __call__(self) -> T:
        with self._lock:
            return self._make()


class _Loaded:
    def __init__(self, models: Callable[[], Models], stem: str) -> None:
        self._models = models
        self.scan = scan = _Once(lambda: _read_shared(stem))
        self.lungs = _Once(lambda: lungs_if_any(scan().hu, models().chest))

    def required_lungs(self) -> Lungs:
        return self.lungs() or segment_lungs(
            self.scan().hu, self._models().chest
        )  # it says why not


class Handlers:
    def __init__(self, models_folder: Path | None) -> None:
        self._models_folder = models_folder
        self._models = _Once(lambda: Models.load(models_folder))
        self._loaded = lru_cache(CACHED_SCANS)(partial(_Loaded, self._models))

    def answer(self, request: protocol.Request, on_progress: OnProgress) -> object:
        match request:
            case protocol.Load(stem, findings):
                hu = scan_of(findings).hu
                protocol.SharedScan(hu.grid, findings.source.path, ()).write(hu.values, Path(stem))
                return stem
            case protocol.Describe(stem):
                return blank_findings(self._loaded(stem).scan(), None, self._models())
            case protocol.Analyze(stem, thorough):
                return self._analyze(self._loaded(stem), thorough, on_progress)
            case protocol.OutlineAt(stem, point):
                return nodule_at(self._loaded(stem).scan(), point, self._models())
            case protocol.Assess(stem, outline):
                loaded = self._loaded(stem)
                return assess(outline, loaded.scan().hu, loaded.lungs(), self._models())
            case protocol.Register(stem, prior_stem):
                current, prior = self._loaded(stem), self._loaded(prior_stem)
                on_done = stage(on_progress, "Aligning the scans", 0, 1)
                return register(
                    current.scan().hu,
                    current.required_lungs(),
                    prior.scan().hu,
                    prior.required_lungs(),
                    on_done,
                )
            case protocol.LookFor(stem, other_stem, outline, place, doubtful):
                own, other = (self._loaded(one).scan().hu for one in (stem, other_stem))
                return look_for(outline, own, other, place, self._models(), doubtful=doubtful)
            case protocol.Export():
                return self._export(request)
            case protocol.Diagnose():
                return list(map(str, doctor(self._models_folder)))
        raise NotImplementedError(type(request).__name__)

    def _export(self, request: protocol.Export) -> list[str]:
        from LungCADLib.reports.export import (
            export_reports,  # only now: the PDF library loads slowly
        )

        priors_hu = {
            prior.key: (
                self._loaded(stem).scan()
                if (stem := request.prior_scans.get(prior.key))
                else scan_of(prior.findings)
            ).hu
            for prior in request.findings.priors
        }
        scan = self._loaded(request.scan).scan()
        if not scan.frames and request.findings.source.image_numbers:
            with contextlib.suppress(ResultsError):  # the files may be outside Slicer's database
                scan = scan_of(request.findings)
        report = Report(request.findings, request.anonymous)
        return list(
            map(
                str,
                export_reports(
                    report, Path(request.folder), scan, priors_hu, radiomics=request.radiomics
                ),
            )
        )

    def _analyze(self, loaded: _Loaded, thorough: bool, on_progress: OnProgress) -> Findings:
        on_progress("Reading the scan", 0.0)
        scan = loaded.scan()
        on_progress("Finding the lungs", 0.1)
        lungs = loaded.required_lungs()
        return analyze_scan(scan, lungs, self._models(), thorough=thorough, on_progress=on_progress)


def _read_shared(stem: str) -> Scan:
    shared, volume = protocol.SharedScan.read(Path(stem))
    return adopt_scan(volume, shared.path, [Path(file) for file in shared.dicom_files])
