"""What is shown of one scan: its record, as the table, the scene and the reports read it."""

import datetime
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from LungCADLib.common.rounding import counted
from LungCADLib.findings import ranking
from LungCADLib.findings.clinical import Context, Sign
from LungCADLib.findings.joint_outlines import JointOutlines, joint_key
from LungCADLib.findings.nodule import Nodule, Review, by_number, new_uid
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
class Signature:
    """A reader has finalised the exam. It holds while `fingerprint` is that of the findings.

    Attributes:
        guideline: The site's choice, under which the reader saw the advice.
    """

    reader: str
    time: datetime.datetime
    fingerprint: str
    guideline: str = ""


@dataclass(frozen=True)
class CounterpartSearch:
    """The outcome of seeking the lesion with a given outline at its place in the other scan.

    Attributes:
        found_lps_mm: Its centre there; None if there is nothing.
        is_tentative: A weak candidate, or the whole lungs, were only checked for change.
    """

    outline_digest: str
    from_prior: bool
    found_lps_mm: Point | None
    is_tentative: bool = False


@dataclass(frozen=True)
class Prior:
    """An earlier scan's findings, and once it is registered, the way there."""

    findings: "Findings"
    alignment: Alignment | None = None
    searches: tuple[CounterpartSearch, ...] = ()
    joint_outlines: tuple[JointOutlines, ...] = ()

    @property
    def key(self) -> str:
        return self.findings.key

    def joint_outlines_of(self, nodule: Nodule, earlier: Nodule) -> JointOutlines | None:
        """Those of these very outlines, if they have been made."""
        key = joint_key(nodule, earlier)
        return next((one for one in self.joint_outlines if one.key == key), None)


@dataclass(frozen=True)
class Link:
    """The reader's word that two nodules are, or are not, the same."""

    prior_key: str
    current_id: int
    prior_id: int
    linked: bool


@dataclass(frozen=True)
class Findings:
    """One scan's findings. They are derived from a `Record`, which says what the other fields are.

    Attributes:
        all_nodules: Every numbered nodule, rejected and hidden ones included.
        unnumbered: Candidates that have always been below the threshold.
        min_score: The detection score from which an untouched nodule is shown.
        recorded_date: The scan's own date; `source` has the one that the reader stated, if any.
        signature: The last one. `guidelines.signing` says whether it still holds.
        priors: The latest first.
        key: Names the time point, through every edit and change of date.
    """

    source: Source
    pixel_hash: str
    status: Status = Status.NOT_ANALYSED
    failure: str = ""
    lungs: Lungs | None = None
    all_nodules: tuple[Nodule, ...] = ()
    unnumbered: tuple[Nodule, ...] = ()
    pending_points: tuple[PendingPoint, ...] = ()
    min_score: float = 0.0
    default_min_score: float = 0.0
    models: dict[str, str] = field(default_factory=dict)
    score_basis: str = ""
    scan_evidence: ScanEvidence | None = None
    fallbacks: tuple[str, ...] = ()
    context: Context = Context()
    recorded_date: datetime.date | None = None
    signature: Signature | None = None
    priors: tuple[Prior, ...] = ()
    links: tuple[Link, ...] = ()
    key: str = field(default_factory=new_uid)

    @cached_property
    def shown(self) -> list[Nodule]:
        """What the reader sees, by rank, with the rejected last."""
        visible = (
            nodule
            for nodule in self.all_nodules
            if nodule.is_pinned or nodule.detection_score >= self.min_score
        )
        return ranking.ranked(visible, amid_infection=self.suggests_infection)

    @cached_property
    def hidden(self) -> list[Nodule]:
        """The candidates below the threshold."""
        return [one for one in (*self.all_nodules, *self.unnumbered) if one.id not in self.ranks]

    @property
    def is_threshold_raised(self) -> bool:
        return self.min_score > self.default_min_score

    @property
    def hidden_by_threshold(self) -> int:
        """How many more the default threshold would show."""
        return sum(one.detection_score >= self.default_min_score for one in self.hidden)

    def signs(self, nodule: Nodule) -> tuple[Sign, ...]:
        """What a finding looks like among the others, less what the reader has denied."""
        return ranking.signs_of(nodule, amid_infection=self.suggests_infection)

    def suggestions(self, nodule: Nodule) -> tuple[Sign, ...]:
        """The signs on which the reader has yet to speak."""
        return tuple(sign for sign in self.signs(nodule) if not nodule.reader.has_settled(sign))

    @cached_property
    def suggests_infection(self) -> bool:
        return ranking.suggests_infection((*self.all_nodules, *self.unnumbered))

    @cached_property
    def nodules(self) -> list[Nodule]:
        """What is reported, by rank."""
        return [nodule for nodule in self.shown if nodule.review is not Review.REJECTED]

    @property
    def warnings(self) -> list[str]:
        warnings = [*self.source.warnings, *self.fallbacks]
        warnings += self._gaps
        if self.recorded_date not in (None, date := self.source.acquisition.date):
            warnings.append(
                f"The date was stated as {date}; the scan records {self.recorded_date}."
            )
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
                warnings.append(f"{by_number(ids)}: {doubt}.")
        return warnings

    @property
    def covers_the_lungs(self) -> bool:
        """Whether whole lungs were searched at full sensitivity: only then is an exam negative."""
        return self.status is Status.COMPLETE and self.lungs is not None and not self._gaps

    @property
    def _gaps(self) -> list[str]:
        removed = bool(self.context.pneumonectomy)
        gaps = self.lungs.gaps(after_pneumonectomy=removed) if self.lungs else []
        if self.status is Status.COMPLETE and self.is_threshold_raised:
            gaps.append(
                f"The detection threshold was raised from {self.default_min_score:g} to "
                f"{self.min_score:g}, which hides {counted(self.hidden_by_threshold, 'finding')}: "
                "nodules cannot be excluded."
            )
        return gaps

    @property
    def has_contrast(self) -> bool:
        """By the header, or as seen in the aorta."""
        return self.source.acquisition.contrast or bool(self.lungs and self.lungs.shows_contrast)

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

    def nodule_at(self, point_lps_mm: Point) -> Nodule | None:
        """The numbered nodule that has its centre nearest to a point within it or just beside it."""

        def distance_mm(nodule: Nodule) -> float:
            return math.dist(nodule.center_lps_mm, point_lps_mm)

        near = (
            one for one in self.all_nodules if distance_mm(one) <= one.whole.long_axis_mm / 2 + 1
        )
        return min(near, key=distance_mm, default=None)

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

    def prior(self, key: str) -> Prior | None:
        return next((prior for prior in self.priors if prior.key == key), None)
