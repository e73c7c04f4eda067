"""The data model that everything shares. It is immutable: an edit makes new findings."""

import math
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, logit

from LungCADLib.anatomy import Lobe, Lungs
from LungCADLib.clinical import Context, NoduleType, ReaderInput, Sign
from LungCADLib.followup.mapping import Mapping
from LungCADLib.measuring.measurement import Measurement, solid_core
from LungCADLib.scans.geometry import Array, Grid, Point, Volume
from LungCADLib.scans.scan import Scan, Source

MIN_NODULE_MM = 3.0
MASS_ABOVE_MM = 30.0
UNNUMBERED = 0
LOW_BAND = "low"

# What a sign does to a finding's place in the ranking. The score itself is left as it is.
RANK_FACTORS = {
    Sign.CALCIFIED: 0.02,
    Sign.FAT: 0.1,
    Sign.JUXTAPLEURAL: 0.2,
    Sign.SCAR: 0.3,
    Sign.INFECTION: 0.3,
    Sign.SPICULATED: 2.0,
}
# A detection score flatters: a finding is as likely real as not only from this one.
EVEN_DETECTION_SCORE = 0.8
MASS_MALIGNANCY = 0.6  # for ranking alone: above the rate of any nodule in screening
MIN_PATCH_MM = 8.0
MIN_PATCHES = 5
PARTLY_AERATED_MASS_HU = -200


class Review(StrEnum):
    UNREVIEWED = "unreviewed"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


class Origin(StrEnum):
    AUTOMATIC = "automatic"
    EDITED = "edited"
    READER_ADDED = "reader-added"
    LISTED = "listed"  # measured at a point from a table
    IMPORTED = "imported"  # from a DICOM SEG and SR
    COMPARISON = "found by comparison"  # at the place of a nodule in another scan


class Status(StrEnum):
    """Whether the scan has been searched. Nodules that a reader points at leave it unsearched."""

    NOT_ANALYSED = "not analysed"
    FAILED = "failed"
    COMPLETE = "complete"


@dataclass(frozen=True)
class Assessment:
    """What the models make of one outline.

    Attributes:
        malignancy: The chance of cancer, calibrated to a screening population.
        suspicion, spiculation: The ratings, from 1 to 5, that LIDC's radiologists would give.
        band: The highest operating point that the score reaches.
        family_scores: What each family of the ensemble would say alone.
        spread: The lowest and highest score among all members.
        leading_features: The features that moved XGBoost's log-odds most, and how far.
        heat_map: Grad-CAM, from 0 to 255.
        signs: What it looks like on its own. `Findings.signs` heeds the other findings too.
    """

    malignancy: float
    suspicion: float
    spiculation: float
    type: NoduleType
    lobe: Lobe | None
    band: str = ""
    family_scores: dict[str, float] = field(default_factory=dict)
    spread: tuple[float, float] | None = None
    leading_features: dict[str, float] = field(default_factory=dict)
    heat_map: Volume | None = None
    signs: tuple[Sign, ...] = ()
    in_lingula: bool = False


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


def new_uid() -> str:
    return f"2.25.{uuid.uuid4().int}"


@dataclass(frozen=True)
class Nodule:
    """One finding.

    Attributes:
        id: The number that the reader sees. Once given it never changes and is never reused.
        assessment: None from a change of the outline until the models have seen the new one.
        core: The solid core. Read it through `solid_core`, which heeds the type.
        outline_uncertain: The models saw no lesion, and drew only the likeliest spot.
        segmented_lobe: The lobe according to a lobe segmentation, where there was one.
    """

    whole: Measurement
    detection_score: float
    id: int = UNNUMBERED
    tracking_uid: str = field(default_factory=new_uid)
    assessment: Assessment | None = None
    core: Measurement | None = None
    core_edited: bool = False
    outline_uncertain: bool = False
    segmented_lobe: Lobe | None = None
    review: Review = Review.UNREVIEWED
    origin: Origin = Origin.AUTOMATIC
    reader: ReaderInput = ReaderInput()

    @property
    def center_lps_mm(self) -> Point:
        return self.whole.outline.center_lps_mm

    @property
    def type(self) -> NoduleType | None:
        return self.reader.type or (self.assessment.type if self.assessment else None)

    @property
    def lobe(self) -> Lobe | None:
        estimate = self.assessment.lobe if self.assessment else None
        return self.reader.lobe or self.segmented_lobe or estimate

    @property
    def lobe_is_estimated(self) -> bool:
        return not (self.reader.lobe or self.segmented_lobe)

    @property
    def in_lingula(self) -> bool:
        return self.lobe is Lobe.LEFT_UPPER and bool(self.assessment and self.assessment.in_lingula)

    @property
    def chance_of_being_real(self) -> float:
        if self.review is Review.ACCEPTED or self.origin in (Origin.READER_ADDED, Origin.LISTED):
            return 1.0
        log_odds = logit(np.clip(self.detection_score, 1e-4, 1 - 1e-4))
        return float(expit(3 * (log_odds - logit(EVEN_DETECTION_SCORE))))

    @property
    def solid_core(self) -> Measurement | None:
        return self.core if self.type in (NoduleType.PART_SOLID, None) else None

    @property
    def is_mass(self) -> bool:
        """Larger than anything that the malignancy model was trained on."""
        return round(self.whole.long_axis_mm, 1) > MASS_ABOVE_MM

    @property
    def is_touched(self) -> bool:
        """Whether it holds any of the reader's work."""
        by_hand = self.origin in (Origin.EDITED, Origin.READER_ADDED)
        return by_hand or self.review is not Review.UNREVIEWED or self.reader != ReaderInput()

    @property
    def is_pinned(self) -> bool:
        """Whether it stays, whatever the detector says of it."""
        return self.is_touched or self.origin is not Origin.AUTOMATIC

    @property
    def lacks_core(self) -> bool:
        return self.type is NoduleType.PART_SOLID and self.core is None

    def overlaps(self, other: "Nodule") -> bool:
        return self.whole.outline.shared_voxels(other.whole.outline) > 0

    def with_core_if_needed(self, hu: Volume) -> "Nodule":
        return replace(self, core=solid_core(self.whole.outline, hu)) if self.lacks_core else self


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
    mapping: Mapping | None = None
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
        signs = nodule.assessment.signs if nodule.assessment else ()
        if self._suggests_infection and _is_patch(nodule):  # whose ragged edge is no spiculation
            signs = (*(sign for sign in signs if sign is not Sign.SPICULATED), Sign.INFECTION)
        return tuple(sign for sign in signs if not nodule.reader.denies(sign))

    def suggestions(self, nodule: Nodule) -> tuple[Sign, ...]:
        """The signs on which the reader has yet to speak."""
        return tuple(sign for sign in self.signs(nodule) if not nodule.reader.has_settled(sign))

    @cached_property
    def _suggests_infection(self) -> bool:
        candidates = (*self.all_nodules, *self.weaker)
        seen = (one for one in candidates if one.detection_score >= max(self.min_score, 0.5))
        lobes = [one.lobe for one in seen if _is_patch(one)]
        return len(lobes) >= MIN_PATCHES and len(set(lobes)) > 1

    def _ranked(self, nodules: Iterable[Nodule]) -> list[Nodule]:
        """The unscored, then by the chance of being both real and malignant; the rejected last."""

        def concern(nodule: Nodule) -> float:
            if nodule.assessment is None:
                return math.inf
            malignancy = min(1 if nodule.is_mass else nodule.assessment.malignancy, MASS_MALIGNANCY)
            factor = math.prod(RANK_FACTORS.get(sign, 1) for sign in self.signs(nodule))
            odds = factor * malignancy / (1 - malignancy)
            return nodule.chance_of_being_real * odds / (1 + odds)

        return sorted(
            nodules, key=lambda one: (one.review is Review.REJECTED, -concern(one), one.id)
        )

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


def _is_patch(nodule: Nodule) -> bool:
    is_hazy = nodule.assessment is not None and nodule.assessment.type is not NoduleType.SOLID
    is_aerated = nodule.is_mass and nodule.whole.mean_hu < PARTLY_AERATED_MASS_HU
    return (is_hazy or is_aerated) and nodule.whole.long_axis_mm >= MIN_PATCH_MM
