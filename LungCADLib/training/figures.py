"""The figures of a model card, each with its n."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from LungCADLib.evaluation.auc import WeightedAuc, auc
from LungCADLib.evaluation.bootstrap import Bootstrap, interval
from LungCADLib.findings.clinical import NoduleType
from LungCADLib.imaging.geometry import Array
from LungCADLib.inference.malignancy.calibration import SCREENING_BANDS, band_means
from LungCADLib.training.data import Cube

Figures = dict[str, Any]


def short(value: Any) -> float:
    return round(float(value), 4)


def share(successes: Array) -> Figures | None:
    """With Wilson's 95% interval."""
    if not len(successes):
        return None
    spread = stats.binomtest(int(successes.sum()), len(successes)).proportion_ci(method="wilson")
    return {
        "value": short(successes.mean()),
        "n": len(successes),
        "ci": [short(end) for end in spread],
    }


def area(labels: Array, scores: Array, patients: Array) -> Figures:
    figures: Figures = {"n": len(labels), "positives": int(labels.sum())}
    if 0 < labels.sum() < len(labels):
        spread = interval(Bootstrap().replicate(patients, WeightedAuc(labels, scores)))
        figures |= {
            "auc": short(auc(labels, scores)),
            "auc_ci": spread and [short(end) for end in spread],
        }
    return figures


def malignancy(cubes: Sequence[Cube], scores: Array) -> Figures:
    rows = [row for row, cube in enumerate(cubes) if cube.is_malignant is not None]
    labels = np.array([cubes[row].is_malignant for row in rows], bool)
    return area(labels, scores[rows], np.array([cubes[row].patient for row in rows]))


def diagnosed(cubes: Sequence[Cube], scores: Array) -> Figures:
    """Each diagnosed patient's highest score against that diagnosis, which names no nodule."""
    highest: dict[str, tuple[float, bool]] = {}
    for cube, score in zip(cubes, scores, strict=True):
        if cube.patient_has_cancer is not None:
            highest[cube.patient] = max(
                (score, cube.patient_has_cancer), highest.get(cube.patient, (0, False))
            )
    table = np.reshape(list(highest.values()), (-1, 2))
    return area(table[:, 1] > 0, table[:, 0], np.array(list(highest)))


def type_recall(cubes: Sequence[Cube], types: Sequence[NoduleType | None]) -> Figures:
    truth = np.array([cube.type for cube in cubes])
    return {str(kind): share((truth == np.array(types))[truth == kind]) for kind in NoduleType}


def calibration(scores: Array, long_axis_mm: Array) -> Figures:
    return {
        f"{low} to {high} mm": {
            "n": int(((long_axis_mm >= low) & (long_axis_mm < high)).sum()),
            "mean_score": short(mean),
            "screening_rate": short(cancers / patients),
        }
        for (low, high, cancers, patients), mean in zip(
            SCREENING_BANDS, band_means(scores, long_axis_mm), strict=True
        )
        if np.isfinite(mean)
    }
