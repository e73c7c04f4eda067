"""One finding, as it is shown: the models' view of it under the reader's decisions."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from LungCADLib.findings.clinical import NoduleType, ReaderInput, Sign
from LungCADLib.imaging.anatomy import Lobe
from LungCADLib.imaging.geometry import Point, Volume
from LungCADLib.imaging.measurement import Measurement

MIN_NODULE_MM = 3.0
MASS_ABOVE_MM = 30.0
UNNUMBERED = 0
LOW_BAND = "low"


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
    COMPARISON = "found by comparison"  # at another scan's nodule, or by subtracting that scan


@dataclass(frozen=True)
class Assessment:
    """What the models make of one outline.

    Attributes:
        malignancy: The chance of cancer, calibrated to a screening population.
        suspicion, spiculation: The ratings, from 1 to 5, that LIDC's radiologists would give.
        band: The highest operating point that the score reaches.
        family_scores: What each family of the ensemble would say alone.
        spread: The lowest and highest score among all members.
        leading_features: The cues that moved XGBoost's log-odds most, and how far.
        heat_map: Grad-CAM, from 0 to 255, once it has been asked for.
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


def by_number(ids: Sequence[int]) -> str:
    """As in "Nodules 2, 5"."""
    return f"Nodule{'s' * (len(ids) > 1)} {', '.join(map(str, ids))}"


def new_uid() -> str:
    return f"2.25.{uuid.uuid4().int}"


@dataclass(frozen=True)
class Nodule:
    """One finding.

    Attributes:
        id: The number that the reader sees. Once given it never changes and is never reused.
        tracking_uid: Names it in the record, and in exports.
        assessment: None until the models have seen this outline.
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
