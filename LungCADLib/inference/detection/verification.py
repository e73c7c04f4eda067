"""A second opinion on the detector's strongest candidates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import Volume
from LungCADLib.inference.detection.boxes import Candidate
from LungCADLib.inference.detection.outlines import FLIPS
from LungCADLib.inference.detection.patches import patch_grid, patch_spacing_mm
from LungCADLib.inference.networks.runtime import Predictor

MIN_SCORE = 0.15  # no opinion of the verifier's could lift a weaker one over the threshold
VERIFIER_WEIGHT = 0.5


def verified(
    candidates: Sequence[Candidate],
    volume: Volume,
    lungs: Lungs | None,
    verifiers: Sequence[Predictor],
) -> list[Candidate]:
    """Those that touch the lungs, strongest first, scored by the mean of both networks' log-odds.

    `volume` is the one that the detector searched: both were trained at its resolution.
    """
    rescored = []
    for candidate in (one for one in candidates if one.score >= MIN_SCORE):
        if lungs and not lungs.touches(*candidate.bounds_lps_mm):
            continue
        spacing_mm = patch_spacing_mm(max(candidate.size_mm))
        patch = volume.resampled(patch_grid(candidate.center_lps_mm, spacing_mm)).values
        batch = np.array([np.flip(patch, flip) for flip in FLIPS])
        opinion = np.mean(
            [verifier(batch, np.full(len(FLIPS), spacing_mm)) for verifier in verifiers]
        )
        log_odds = VERIFIER_WEIGHT * opinion + (1 - VERIFIER_WEIGHT) * logit(
            min(candidate.score, 0.9999)
        )
        rescored.append(replace(candidate, score=float(expit(log_odds))))
    return sorted(rescored, key=lambda candidate: -candidate.score)
