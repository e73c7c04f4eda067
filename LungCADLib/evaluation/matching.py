"""Decide which findings hit which lesions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.distance import cdist

from LungCADLib.imaging.geometry import Array
from LungCADLib.imaging.outline import Outline, dice
from LungCADLib.inference.detection.boxes import box_iou

MISSED = -np.inf
UNSIZED_MARK_MM = 10.0  # LUNA16's size for an excluded finding that has none


@dataclass(frozen=True, eq=False)
class Marks:
    """One scan's lesions or findings. What a rule does not need may be NaN or empty.

    Attributes:
        bounds_lps_mm: (n, 2, 3): the low and the high corner of each box.
    """

    centers_lps_mm: Array
    diameters_mm: Array
    scores: Array
    bounds_lps_mm: Array
    volumes_mm3: Array
    outlines: Sequence[Outline] = field(default_factory=tuple)

    @classmethod
    def of_spheres(cls, rows: Array) -> "Marks":
        """From rows (x, y, z, diameter)."""
        centers, radii = rows[:, :3], rows[:, 3:] / 2
        bounds = np.stack([centers - radii, centers + radii], axis=1)
        return cls(centers, rows[:, 3], np.ones(len(rows)), bounds, np.pi / 6 * rows[:, 3] ** 3)

    def __len__(self) -> int:
        return len(self.scores)


NO_MARKS = Marks.of_spheres(np.empty((0, 4)))

# Gives (lesions, findings): whether each finding hits each lesion.
Rule = Callable[[Marks, Marks], Array]


def within_radius(lesions: Marks, findings: Marks) -> Array:
    """LUNA16's rule: the finding's centre lies inside the lesion's sphere."""
    return (
        cdist(lesions.centers_lps_mm, findings.centers_lps_mm) < lesions.diameters_mm[:, None] / 2
    )


def by_box_iou(threshold: float) -> Rule:
    return lambda lesions, found: (
        box_iou(lesions.bounds_lps_mm[:, None], found.bounds_lps_mm) > threshold
    )


def by_mask_iou(threshold: float) -> Rule:
    def rule(lesions: Marks, findings: Marks) -> Array:
        overlaps = [
            dice(lesion, found) for lesion in lesions.outlines for found in findings.outlines
        ]
        scores = np.reshape(overlaps, (len(lesions), len(findings)))
        return scores / (2 - scores) > threshold

    return rule


@dataclass(frozen=True, eq=False)
class ScanMatch:
    """The outcome for one scan.

    Attributes:
        lesion_scores: The score of each lesion's best hit, or `MISSED`.
        best_hits: That finding's index, or -1.
        ignored: Repeat hits and findings on excluded marks, which are neither hits nor false.
    """

    lesion_scores: Array
    best_hits: Array
    false_scores: Array
    ignored: int = 0


def match_scan(
    lesions: Marks, findings: Marks, excluded: Marks = NO_MARKS, rule: Rule = within_radius
) -> ScanMatch:
    hits = rule(lesions, findings)
    scores = np.column_stack(
        [np.full(len(lesions), MISSED), np.where(hits, findings.scores, MISSED)]
    )
    best_hits = scores.argmax(axis=1) - 1
    is_false = ~hits.any(axis=0) & ~within_radius(excluded, findings).any(axis=0)
    ignored = len(findings) - int(is_false.sum()) - len(set(best_hits) - {-1})
    return ScanMatch(scores.max(axis=1), best_hits, findings.scores[is_false], ignored)
