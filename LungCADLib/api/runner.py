"""Run tasks with the models. Nothing is kept but the models and the last few scans."""

import threading
from collections.abc import Callable, Sequence
from functools import lru_cache

from LungCADLib.api import tasks
from LungCADLib.common.errors import ModelError, ScanError
from LungCADLib.common.progress import OnProgress, stage, unreported
from LungCADLib.findings.record import Record
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.inference.counterparts import find_counterpart, has_plainly_gained
from LungCADLib.inference.detection.lungs import segment_lungs
from LungCADLib.inference.joint_outlining import outline_jointly
from LungCADLib.inference.malignancy.assessment import assess, heat_map
from LungCADLib.inference.models import Models
from LungCADLib.inference.new_lesions import new_lesions
from LungCADLib.inference.pipeline import blank_output, search_scan, warm_up_gpu
from LungCADLib.inference.registration import register
from LungCADLib.inference.search import nodule_at
from LungCADLib.inference.side_by_side import side_by_side
from LungCADLib.scans.scan import Scan

CACHED_SCANS = 4


class _Once[T]:
    """A value made by the first thread to ask for it."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = lru_cache(1)(make)
        self._lock = threading.Lock()

    def __call__(self) -> T:
        with self._lock:
            return self._make()


class Runner:
    def __init__(
        self,
        load_models: Callable[[], Models],
        open_scan: Callable[[str], Scan],
        known_lungs: Callable[[str], Lungs | None] = lambda handle: None,
    ) -> None:
        self._models = _Once(load_models)
        self._known_lungs = known_lungs
        self._open_scan, self._reading = open_scan, threading.Lock()
        self._scans = lru_cache(CACHED_SCANS)(lambda handle: _Once(lambda: self._read(handle)))
        self._lungs = lru_cache(CACHED_SCANS)(lambda handle: _Once(lambda: self._segment(handle)))

    def scan(self, handle: str) -> Scan:
        return self._scans(handle)()

    def run(self, task: tasks.Task, on_progress: OnProgress = unreported) -> object:
        match task:
            case tasks.WarmUp():
                warm_up_gpu(self._models())
                return True
            case tasks.Describe(handle, scorer):
                scan, models = self.scan(handle), self._models()
                output = blank_output(None, models.scoring_as(scorer) or models)
                return Record(scan.source, scan.pixel_hash, output)
            case tasks.Analyze(handle, thorough):
                on_progress("Reading the scan", 0.0)
                scan = self.scan(handle)
                on_progress("Finding the lungs", 0.1)
                lungs, models = self._required_lungs(handle), self._models()
                return search_scan(scan, lungs, models, thorough=thorough, on_progress=on_progress)
            case tasks.OutlineAt(handle, point):
                return nodule_at(self.scan(handle), point, self._models())
            case tasks.Assess(handle, outline, scorer):
                models = self._scoring_models(scorer)
                found = self._lungs(handle)()  # a crop has none, and is scored without them
                usable = found if isinstance(found, Lungs) else None
                return assess(outline, self.scan(handle).hu, usable, models)
            case tasks.DrawHeatMap(handle, outline, scorer):
                return heat_map(outline, self.scan(handle).hu, self._scoring_models(scorer))
            case tasks.Register(handle, prior):
                return register(
                    self.scan(handle).hu,
                    self._required_lungs(handle),
                    self.scan(prior).hu,
                    self._required_lungs(prior),
                    stage(on_progress, "Aligning the scans", 0, 1),
                )
            case tasks.FindCounterpart(handle, other, outline, alignment, from_prior):
                carry = alignment.carrying(from_prior=from_prior)
                own_hu, other_hu = self.scan(handle).hu, self.scan(other).hu
                return find_counterpart(outline, own_hu, other_hu, carry, self._models())
            case tasks.CheckCandidate(handle, prior, outline, alignment):
                hu, prior_hu = self.scan(handle).hu, self.scan(prior).hu
                return has_plainly_gained(outline, hu, prior_hu, alignment.to_prior)
            case tasks.SubtractLungs(handle, prior, alignment, known):
                hu, prior_hu = self.scan(handle).hu, self.scan(prior).hu
                lungs = self._required_lungs(handle)
                return new_lesions(hu, prior_hu, lungs, alignment, known, self._models())
            case tasks.OutlineJointly(handle, prior, now, then, alignment, is_subsolid):
                hu, prior_hu = self.scan(handle).hu, self.scan(prior).hu
                return outline_jointly(now, then, hu, prior_hu, alignment, is_subsolid=is_subsolid)
        raise NotImplementedError(type(task).__name__)

    def run_all(
        self, several: Sequence[tasks.Task], on_progress: OnProgress = unreported
    ) -> list[object]:
        """Side by side, unless there is only one."""
        if len(several) == 1:
            return [self.run(several[0], on_progress)]
        return side_by_side(self.run, several, stage(on_progress, "Working on the nodules", 0, 1))

    def _read(self, handle: str) -> Scan:
        with self._reading:  # which sets the whole process's warning filters
            return self._open_scan(handle)

    def _scoring_models(self, scorer: str) -> Models:
        if not (models := self._models().scoring_as(scorer)):
            raise ModelError(
                "These results were scored by other models, and only those can add to them. "
                "Name them with --models, or analyse the scan again."
            )
        return models

    def _segment(self, handle: str) -> Lungs | ScanError:
        if (known := self._known_lungs(handle)) and known.parts:  # release 0.1.0 stored no lobes
            return known
        try:
            return segment_lungs(self.scan(handle).hu, self._models().chest)
        except ScanError as error:
            return error

    def _required_lungs(self, handle: str) -> Lungs:
        found = self._lungs(handle)()
        if isinstance(found, ScanError):
            raise found
        return found
