"""A second opinion on the detector's strongest candidates."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import Volume
from LungCADLib.inference.detection.boxes import Candidate
from LungCADLib.inference.detection.candidates import ALL_FLIPS, Flip
from LungCADLib.inference.detection.outlines import FLIPS
from LungCADLib.inference.detection.patches import patch_grid, patch_spacing_mm
from LungCADLib.inference.networks.runtime import Predictor

MIN_SCORE = 0.15  # no validation nodule is weaker
VERIFIER_WEIGHT = 2 / 3
UNSURE_SCORES = (0.3, 0.8)  # these are looked at in every mirror image


def verified(
    candidates: Sequence[Candidate],
    volume: Volume,
    lungs: Lungs | None,
    verifiers: Sequence[Predictor],
) -> list[Candidate]:
    """Those that touch the lungs, strongest first, scored by both networks' weighted log-odds.

    `volume` is the one that the detector searched: both were trained at its resolution.
    """
    rescored = []
    for candidate in (one for one in candidates if one.score >= MIN_SCORE):
        if lungs and not lungs.touches(*candidate.bounds_lps_mm):
            continue
        score = _score(candidate, volume, verifiers, FLIPS)
        if UNSURE_SCORES[0] < score < UNSURE_SCORES[1]:
            score = _score(candidate, volume, verifiers, ALL_FLIPS)
        rescored.append(replace(candidate, score=score))
    return sorted(rescored, key=lambda candidate: -candidate.score)


def _score(
    candidate: Candidate, volume: Volume, verifiers: Sequence[Predictor], flips: Sequence[Flip]
) -> float:
    spacing_mm = patch_spacing_mm(max(candidate.size_mm))
    patch = volume.resampled(patch_grid(candidate.center_lps_mm, spacing_mm)).values
    batch = np.array([np.flip(patch, flip) for flip in flips])
    opinion = np.mean([verifier(batch, np.full(len(flips), spacing_mm)) for verifier in verifiers])
    own = logit(min(candidate.score, 0.9999))
    return float(expit(VERIFIER_WEIGHT * opinion + (1 - VERIFIER_WEIGHT) * own))
