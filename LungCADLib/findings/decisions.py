"""The reader's work on one scan. Undo swaps this value, and no command drops it."""

import datetime
from dataclasses import dataclass, field, replace

from LungCADLib.findings.clinical import Context, ReaderInput
from LungCADLib.findings.findings import PendingPoint, Signature
from LungCADLib.findings.model_output import Detection
from LungCADLib.findings.nodule import Nodule, Review
from LungCADLib.imaging.geometry import Point
from LungCADLib.imaging.measurement import Measurement


@dataclass(frozen=True)
class NoduleDecision:
    """Attributes:
    seen: The lesion as it was first shown, so that no new analysis changes what was decided on.
    whole, core: What the reader has drawn or dragged, in place of the models' own.
    """

    seen: Detection
    whole: Measurement | None = None
    core: Measurement | None = None
    review: Review = Review.UNREVIEWED
    reader: ReaderInput = ReaderInput()

    @classmethod
    def making(cls, nodule: Nodule, seen: Detection) -> "NoduleDecision":
        """The decision under which `seen` is shown as `nodule`."""
        return cls(
            replace(seen, score=nodule.detection_score, outline_uncertain=nodule.outline_uncertain),
            None if nodule.whole == seen.whole else nodule.whole,
            nodule.core if nodule.core_edited else None,
            nodule.review,
            nodule.reader,
        )


@dataclass(frozen=True)
class StatedLink:
    """The reader's word that the nodules at two places are, or are not, the same.

    It names places and pixels, so it holds for any analysis of either scan.
    """

    prior_pixel_hash: str
    current_lps_mm: Point
    prior_lps_mm: Point
    linked: bool


@dataclass(frozen=True)
class Decisions:
    """Attributes:
    nodules: By UID.
    date: In place of the date that the scan records.
    """

    nodules: dict[str, NoduleDecision] = field(default_factory=dict)
    pending_points: tuple[PendingPoint, ...] = ()
    links: tuple[StatedLink, ...] = ()
    context: Context = Context()
    date: datetime.date | None = None
    signature: Signature | None = None

    def are_kept_in(self, other: "Decisions") -> bool:
        """Whether `other` holds all of these. A context or a date may be stated anew."""
        return (
            all(other.nodules.get(uid) == one for uid, one in self.nodules.items())
            and {*self.pending_points, *self.links} <= {*other.pending_points, *other.links}
            and self.signature in (None, other.signature)
            and other.context.updated(self.context).updated(other.context) == other.context
            and (self.date is None or other.date is not None)
        )

    def as_prior(self) -> "Decisions":
        """Those that matter to a later scan."""
        return Decisions(self.nodules, context=self.context, date=self.date)
