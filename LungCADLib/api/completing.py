"""Run the planner to its end, in this process."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from LungCADLib.api.planner import after, is_complete, missing_steps, with_heat_maps
from LungCADLib.api.tasks import Task
from LungCADLib.common.errors import ResultsError
from LungCADLib.common.progress import OnProgress, unreported
from LungCADLib.findings.record import Record
from LungCADLib.imaging.geometry import Volume
from LungCADLib.scans.scan import Scan
from LungCADLib.storage.stored_scans import scan_of

if TYPE_CHECKING:
    from LungCADLib.api.runner import Runner
    from LungCADLib.inference.models import Models

type ModelsLike = Models | str | Path | None


def loaded(models: ModelsLike) -> "Models":
    from LungCADLib.inference.models import Models

    return models if isinstance(models, Models) else Models.load(models)


@dataclass
class ScanFile:
    """A record's scan, read when it is first needed."""

    record: Record
    elsewhere: Sequence[str | Path]
    at_hand: Scan | None

    @cached_property
    def scan(self) -> Scan:
        if self.at_hand and self.record.findings.is_of(self.at_hand):
            return self.at_hand
        return scan_of(self.record.findings, self.elsewhere)

    @property
    def hu(self) -> Volume:
        return self.scan.hu

    @property
    def handle(self) -> str:
        return self.record.pixel_hash + self.record.uid


class Completer:
    """Loads neither a scan nor the models unless a step needs them."""

    def __init__(
        self, models: ModelsLike, scans: Sequence[str | Path] = (), *, at_hand: Scan | None = None
    ) -> None:
        """`scans` are where scans that have moved are now; one that is `at_hand` is not read."""
        self._models, self._elsewhere, self._at_hand = models, scans, at_hand
        self._files: dict[str, ScanFile] = {}

    def file_of(self, record: Record) -> ScanFile:
        file = ScanFile(record, self._elsewhere, self._at_hand)
        return self._files.setdefault(file.handle, file)

    def completed(
        self, record: Record, on_progress: OnProgress = unreported, *, where_possible: bool = False
    ) -> Record:
        """With `where_possible`, the work on a scan that is missing is left for later."""
        if is_complete(record):
            return record
        pixels_of = self._file_if_found if where_possible else self.file_of
        # An answer can call for further steps, as a nodule found by comparison needs its score.
        while steps := list(missing_steps(record, pixels_of)):
            record = after(steps, record, lambda tasks: self._run_all(tasks, on_progress))
        return record

    def with_heat_maps(self, record: Record) -> tuple[Record, list[str]]:
        return with_heat_maps(record, self.file_of(record), self._run_all)

    def rescored(self, record: Record) -> Record:
        """Without any score, its priors' included, that these models did not give."""
        scorer = (self.models.versions["malignancy"], self.models.ensemble.basis)
        priors = tuple(replace(one, record=self.rescored(one.record)) for one in record.priors)
        return replace(record, output=record.output.for_scorer(*scorer), priors=priors)

    def relocated(self, record: Record) -> Record:
        """With the paths at which its scan and its priors' are now. All of them must be found."""
        priors = tuple(replace(one, record=self.relocated(one.record)) for one in record.priors)
        source = replace(record.source, path=self.file_of(record).scan.source.path)
        return replace(record, source=source, priors=priors)

    @cached_property
    def models(self) -> "Models":
        return loaded(self._models)

    def _run_all(self, tasks: Sequence[Task], on_progress: OnProgress = unreported) -> list[object]:
        return self._runner.run_all(tasks, on_progress)

    def _file_if_found(self, record: Record) -> ScanFile | None:
        try:
            self.file_of(record).scan  # noqa: B018
        except ResultsError:
            return None
        return self.file_of(record)

    @cached_property
    def _runner(self) -> "Runner":
        from LungCADLib.api.runner import Runner

        return Runner(
            lambda: self.models,
            lambda handle: self._files[handle].scan,
            lambda handle: self._files[handle].record.output.lungs,
        )
