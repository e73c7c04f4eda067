"""The detector's false findings in training scans and cubes, for it and the verifier to learn from."""

from collections.abc import Sequence

import numpy as np

from LungCADLib.imaging.geometry import Array, Volume, region_at
from LungCADLib.inference.detection.boxes import Candidate
from LungCADLib.inference.detection.candidates import Flip, detect
from LungCADLib.inference.networks.runtime import Predictor
from LungCADLib.training.data import Cube
from LungCADLib.training.lesions import Background

MAX_PER_SOURCE = 150
MAX_FROM_CUBE_CENTER_MM = 21
# In a scan that was labelled from pictures, anything smaller may be a nodule that was passed over.
MIN_NOTICED_MM = 6.5


def false_in_scan(
    detector: Predictor, hu: Volume, scan: Background, flips: Sequence[Flip]
) -> list[Candidate]:
    """Strongest first. `hu` is the scan in any form."""
    found = detect(hu, [detector], flips=flips)[: 4 * MAX_PER_SOURCE]
    smallest_mm = 0 if scan.is_complete else MIN_NOTICED_MM
    return _unmarked(
        [
            one
            for one in found
            if max(one.size_mm) >= smallest_mm and scan.lungs.touches(*one.bounds_lps_mm)
        ],
        scan.marks,
    )


def false_in_cube(
    detector: Predictor, hu: Volume, cube: Cube, flips: Sequence[Flip]
) -> list[Candidate]:
    """Strongest first. `hu` is the cube in any form, on its own grid."""
    found = [
        one
        for one in detect(hu.cropped(region_at((1, 1, 1), (48, 48, 48))), [detector], flips=flips)
        if np.abs(one.center_lps_mm - hu.grid.center_lps_mm).max() < MAX_FROM_CUBE_CENTER_MM
    ]
    return _unmarked(found, marks_in(cube))


def marks_in(cube: Cube) -> Array:
    return np.vstack([cube.others, [*cube.center_lps_mm, cube.long_axis_mm + 4]])


def _unmarked(found: list[Candidate], marks: Array) -> list[Candidate]:
    def is_marked(candidate: Candidate) -> bool:
        distances = np.linalg.norm(marks[:, :3] - candidate.center_lps_mm, axis=1)
        return bool(np.any(distances < marks[:, 3] / 2 + 2))

    return [one for one in found if not is_marked(one)][:MAX_PER_SOURCE]
