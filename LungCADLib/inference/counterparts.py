"""Look for a nodule at its place in another scan, before calling it new or resolved."""

from dataclasses import replace

import numpy as np

from LungCADLib.findings.nodule import Nodule, Origin
from LungCADLib.imaging.alignment import Carry
from LungCADLib.imaging.geometry import Point, Volume, as_point
from LungCADLib.imaging.measurement import measure
from LungCADLib.imaging.outline import Outline
from LungCADLib.imaging.patch_pairs import patch_pair
from LungCADLib.imaging.subtraction import subtract
from LungCADLib.inference.detection.boxes import Candidate
from LungCADLib.inference.detection.candidates import candidates_around
from LungCADLib.inference.detection.pointing import outline_at
from LungCADLib.inference.models import Models

# Few places in a lung reach this score, so one that does, right at the mapped point, is no chance.
MIN_SCORE = 0.25
# The share of a lesion's tissue that the other scan must lack, beyond any error, for it to be absent.
ABSENT_SHARE = 0.3
# A weak candidate is shown for its absence alone, so that must be plain.
PLAINLY_ABSENT_SHARE = 0.5
PLAIN_MISALIGNMENT_STEPS = 1.5
PLAIN_LIKENESS = 0.7


def find_counterpart(
    outline: Outline,
    own_hu: Volume,
    other_hu: Volume,
    carry: Carry,
    models: Models,
    *,
    doubtful: bool = False,
) -> Nodule | None:
    """The same lesion in the other scan; None if there is nothing there.

    The outliner draws something wherever it is pointed, a vessel included. So it runs only once
    the detector, or the subtraction, shows that the lesion is there. A `doubtful` lesion counts
    as absent only on clearer evidence.
    """
    size_mm = np.ptp(outline.bounds_lps_mm, axis=0)
    pair = patch_pair(outline, own_hu, other_hu, carry)
    place = as_point(pair.other.grid.to_lps(pair.own.grid.to_kji(outline.center_lps_mm)))
    inside = pair.own.occupancy(outline)
    difference = subtract(pair, inside, inside)
    if doubtful:
        error = difference.noise + PLAIN_MISALIGNMENT_STEPS * difference.per_step
        is_absent = difference.gain - error >= PLAINLY_ABSENT_SHARE * difference.own
        if not (is_absent and pair.likeness >= PLAIN_LIKENESS):
            return _unoutlined(place, other_hu)
    else:
        is_absent = difference.gain - difference.error >= ABSENT_SHARE * difference.own
    seen = candidates_around(other_hu, place, models.detector.members)
    near = [
        found
        for found in seen
        if found.score >= MIN_SCORE
        and np.linalg.norm(np.subtract(found.center_lps_mm, place))
        <= 1.5 + max(size_mm.min(), min(found.size_mm)) / 2
    ]
    if near:
        candidate = max(near, key=lambda found: found.score)
    elif not is_absent:
        candidate = Candidate(place, as_point(size_mm), 0.0)
    else:
        return None
    return replace(outline_at(candidate, other_hu, models), origin=Origin.COMPARISON)


def _unoutlined(place: Point, hu: Volume) -> Nodule:
    """Something may be there, which is all that matters of a weak candidate."""
    return Nodule(measure(Outline.of_voxel_at(place, hu.grid), hu), 0.0, outline_uncertain=True)
