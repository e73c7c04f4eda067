"""Outline what lies at a given place, be it a nodule or a mass."""

from LungCADLib.findings.nodule import Nodule
from LungCADLib.imaging.geometry import Volume
from LungCADLib.inference.detection.boxes import Candidate
from LungCADLib.inference.detection.masses import mass_at
from LungCADLib.inference.detection.merging import belongs_to
from LungCADLib.inference.detection.outlines import outline_candidate, outline_mass
from LungCADLib.inference.models import Models

# A nodule that the detector sees well, and this small, is no part of a mass.
SEEN_SCORE = 0.5
SMALL_MM = 10.0


def outline_at(candidate: Candidate, hu: Volume, models: Models) -> Nodule:
    """As the analysis would have outlined it."""
    nodule = outline_candidate(candidate, hu, models.outliner.members)
    if candidate.score >= SEEN_SCORE and nodule.whole.long_axis_mm < SMALL_MM:
        return nodule
    mass = mass_at(hu, candidate.center_lps_mm, models.masses.members, models.mass_limits)
    if mass is None or mass.candidate.score < models.min_score:
        return nodule
    whole = outline_mass(mass, hu, models.outliner.members)
    return whole if belongs_to(nodule, whole) or candidate.score < SEEN_SCORE else nodule
