"""The data model that everything shares. It is immutable: an edit makes new findings."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from LungCADLib.findings import ranking
from LungCADLib.findings.clinical import Context, Sign
from LungCADLib.findings.nodule import UNNUMBERED, Nodule, Review, new_uid
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import Array, Grid, Point
from LungCADLib.scans.scan import Scan, Source


class Status(StrEnum):
    """Whether the scan has been searched. Nodules that a reader points at leave it unsearched."""

    NOT_ANALYSED = "not analysed"
    FAILED = "failed"
    COMPLETE = "complete"


@dataclass(frozen=True)
class ScanEvidence:
    """A full-CT model's output, and how it is stacked with the highest nodule's score."""

    output: float
    output_slope: float
    nodule_slope: float
    intercept: float

    @staticmethod
    def nodule_log_odds(score: ArrayLike) -> Array:
        return logit(np.clip(score, 1e-5, 1 - 1e-5))

    def scan_score(self, highest_nodule_score: float) -> float:
        from_nodule = self.nodule_slope * self.nodule_log_odds(highest_nodule_score)
        return float(expit(self.output_slope * self.output + from_nodule + self.intercept))


@dataclass(frozen=True)
class PendingPoint:
    """A reader's click that is still to be outlined; with `moves`, that nodule's new place."""

    lps_mm: Point
    moves: int | None = None


@dataclass(frozen=True)
class Look:
    """The outcome of looking for a nodule, then at `center_lps_mm`, in the other scan."""

    nodule_id: int
    from_prior: bool
    center_lps_mm: Point
    found_id: int | None


@dataclass(frozen=True)
class Prior:
    """An earlier scan's findings, and once it is registered, the way there."""

    findings: "Findings"
    alignment: Alignment | None = None
    looks: tuple[Look, ...] = ()

    @property
    def key(self) -> str:
        return self.findings.key


@dataclass(frozen=True)
class Link:
    """The reader's word that two nodules are, or are not, the same."""

    prior_key: str
    current_id: int
    prior_id: int
    linked: bool


@dataclass(frozen=True)
class Findings:
    """All that is known of one scan.

    Attributes:
        all_nodules: Every numbered nodule, rejected and hidden ones included.
        weaker: Candidates that have never been shown, and so have no number yet.
        min_score: The detection score from which an untouched nodule is shown.
        models: The version of each model that took part.
        score_basis: What the malignancy model was trained on and calibrated to, in its card's words.
        fallbacks: What had to be done for want of a usable GPU.
        failure: Why the last analysis failed, if it did.
        priors: The latest first.
        record_uid: Stays through every edit. Findings that share it share their nodules' numbers.
    """

    source: Source
    pixel_hash: str
    status: Status = Status.NOT_ANALYSED
    failure: str = ""
    lungs: Lungs | None = None
    all_nodules: tuple[Nodule, ...] = ()
    weaker: tuple[Nodule, ...] = ()
    pending_points: tuple[PendingPoint, ...] = ()
    min_score: float = 0.0
    next_id: int = 1
    models: dict[str, str] = field(default_factory=dict)
    score_basis: str = ""
    scan_evidence: ScanEvidence | None = None
    fallbacks: tuple[str, ...] = ()
    context: Context = Context()
    priors: tuple[Prior, ...] = ()
    links: tuple[Link, ...] = ()
    record_uid: str = field(default_factory=new_uid)

    @property
    def key(self) -> str:
        """Names the time point. Keys sort by date."""
        return f"{self.source.acquisition.date} {self.pixel_hash}"

    @cached_property
    def shown(self) -> list[Nodule]:
        """What the reader sees, by rank, with the rejected last."""
        return self._ranked(
            nodule
            for nodule in self.all_nodules
            if nodule.is_pinned or nodule.detection_score >= self.min_score
        )

    def signs(self, nodule: Nodule) -> tuple[Sign, ...]:
        """What a finding looks like among the others, less what the reader has denied."""
        return ranking.signs_of(nodule, amid_infection=self._suggests_infection)

    def suggestions(self, nodule: Nodule) -> tuple[Sign, ...]:
        """The signs on which the reader has yet to speak."""
        return tuple(sign for sign in self.signs(nodule) if not nodule.reader.has_settled(sign))

    @cached_property
    def _suggests_infection(self) -> bool:
        return ranking.suggests_infection((*self.all_nodules, *self.weaker))

    def _ranked(self, nodules: Iterable[Nodule]) -> list[Nodule]:
        return ranking.ranked(nodules, amid_infection=self._suggests_infection)

    @cached_property
    def nodules(self) -> list[Nodule]:
        """What is reported, by rank."""
        return [nodule for nodule in self.shown if nodule.review is not Review.REJECTED]

    @property
    def warnings(self) -> list[str]:
        warnings = [*self.source.warnings, *self.fallbacks]
        warnings += self._gaps
        if self.has_contrast and not self.source.acquisition.contrast:
            warnings.append("The aorta shows contrast, which raises density and can mimic calcium.")
        if self.lungs and self.lungs.is_mirrored:
            warnings.append(
                "The heart and the aorta lie on the right: this is situs inversus, or the header "
                "swaps right and left. Sides follow the header; check them."
            )
        if self.status is Status.COMPLETE and not self.lungs:
            warnings.append(
                "The lung filter was off: coverage was not checked, nor lobes estimated."
            )
        doubts: dict[str, Callable[[Nodule], bool]] = {
            "no clear lesion was seen, so check the outline": lambda one: (
                one.outline_uncertain and one.review is Review.UNREVIEWED
            ),
            "too few voxels to measure": lambda one: one.whole.too_small_to_measure,
        }
        for doubt, applies in doubts.items():
            if ids := sorted(nodule.id for nodule in self.nodules if applies(nodule)):
                warnings.append(
                    f"Nodule{'s' * (len(ids) > 1)} {', '.join(map(str, ids))}: {doubt}."
                )
        return warnings

    @property
    def covers_the_lungs(self) -> bool:
        """Whether whole lungs were searched: only then can an exam be called negative."""
        return self.status is Status.COMPLETE and self.lungs is not None and not self._gaps

    @property
    def _gaps(self) -> list[str]:
        removed = bool(self.context.pneumonectomy)
        return self.lungs.gaps(after_pneumonectomy=removed) if self.lungs else []

    @property
    def has_contrast(self) -> bool:
        """By the header, or as seen in the aorta."""
        return self.source.acquisition.contrast or bool(self.lungs and self.lungs.shows_contrast)

    @property
    def holds_readers_work(self) -> bool:
        """Whether anything would be lost that running a command again cannot bring back."""
        return bool(self.pending_points or self.links) or any(
            nodule.is_touched for nodule in self.all_nodules
        )

    @cached_property
    def grid(self) -> Grid:
        """The scan's upright grid, of which every outline's is a crop."""
        return self.source.grid.upright()

    def is_of(self, scan: Scan) -> bool:
        return self.pixel_hash == scan.pixel_hash and self.grid.matches(
            scan.hu.grid, tolerance_mm=0.2
        )

    @cached_property
    def ranks(self) -> dict[int, int]:
        return {nodule.id: rank for rank, nodule in enumerate(self.shown, 1)}

    def nodule(self, nodule_id: int) -> Nodule:
        return self.by_id[nodule_id]

    @cached_property
    def by_id(self) -> dict[int, Nodule]:
        return {nodule.id: nodule for nodule in self.all_nodules}

    @cached_property
    def highest_nodule_score(self) -> float:
        return max(
            (one.assessment.malignancy for one in self.nodules if one.assessment), default=0.0
        )

    @property
    def scan_score(self) -> float:
        """The highest nodule's score, stacked with a full-CT model's where there is one."""
        highest = self.highest_nodule_score
        return self.scan_evidence.scan_score(highest) if self.scan_evidence else highest

    def malignancy(self, nodule: Nodule) -> float | None:
        """A nodule's score, scaled so that the highest equals the scan's; None while recomputed.

        For a mass it is the model's output beyond its range, and no probability.
        """
        if nodule.assessment is None:
            return None
        highest = self.highest_nodule_score
        score = nodule.assessment.malignancy
        return (
            min(score * self.scan_score / highest, 1.0) if self.scan_evidence and highest else score
        )

    def with_nodules(self, nodules: Iterable[Nodule]) -> "Findings":
        """Replace nodules by id, and add those without one under the next numbers."""
        by_id, next_id = dict(self.by_id), self.next_id
        for nodule in nodules:
            numbered = nodule if nodule.id != UNNUMBERED else replace(nodule, id=next_id)
            by_id[numbered.id] = numbered
            next_id = max(next_id, numbered.id + 1)
        return replace(
            self, all_nodules=tuple(by_id[key] for key in sorted(by_id)), next_id=next_id
        )

    def work_is_in(self, other: "Findings") -> bool:
        """Whether `other` holds all of the reader's work that these findings hold."""

        def work(findings: Findings) -> list[object]:
            touched = (one for one in findings.all_nodules if one.is_touched)
            return [
                *findings.links,
                *findings.pending_points,
                *(replace(one, assessment=None) for one in touched),
            ]

        theirs = work(other)
        return all(part in theirs for part in work(self))

    def for_scorer(self, version: str, basis: str) -> "Findings":
        """Without the scores of any other version, which cannot be compared with this one's."""
        if self.models.get("malignancy") == version:
            return replace(self, score_basis=basis)
        unscored, weaker = (
            tuple(replace(one, assessment=None) for one in nodules)
            for nodules in (self.all_nodules, self.weaker)
        )
        return replace(
            self,
            all_nodules=unscored,
            weaker=weaker,
            models=self.models | {"malignancy": version},
            score_basis=basis,
            scan_evidence=None,
        )

    def prior(self, key: str) -> Prior | None:
        return next((prior for prior in self.priors if prior.key == key), None)

    def replacing_prior(self, prior: Prior) -> "Findings":
        """Add a prior, or replace the one with its key."""
        priors = {one.key: one for one in (*reversed(self.priors), prior)}.values()
        by_date = sorted(priors, key=lambda one: str(one.findings.source.acquisition.date))
        return replace(self, priors=tuple(reversed(by_date)))

    def with_min_score(self, min_score: float) -> "Findings":
        """Show candidates from this detection score, numbering those seen for the first time."""
        revealed = replace(self, min_score=min_score)._ranked(
            nodule for nodule in self.weaker if nodule.detection_score >= min_score
        )
        weaker = tuple(nodule for nodule in self.weaker if nodule.detection_score < min_score)
        return replace(self, weaker=weaker, min_score=min_score).with_nodules(revealed)
