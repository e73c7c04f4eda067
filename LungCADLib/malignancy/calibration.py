"""Turn a predicted suspicion rating into a chance of cancer in a screening population.

The ratings come from a set in which two nodules in five look malignant, so they cannot be read as
probabilities. A logistic curve is fitted so that its mean in each size band matches the cancer
rate of that band in screening.
"""

import numpy as np
from scipy import optimize
from scipy.special import expit

from LungCADLib.scans.geometry import Array

# National Lung Screening Trial patients by their largest long axis: (from mm, to mm, cancers, all).
# Counted in the table that the ensemble paper's authors released (its test set 2).
SCREENING_BANDS = (
    (4, 6, 0, 403),
    (6, 8, 1, 601),
    (8, 10, 4, 323),
    (10, 15, 8, 268),
    (15, 20, 19, 87),
    (20, 30, 19, 57),
)


def calibrated(suspicion: Array, slope: float, intercept: float) -> Array:
    return expit(slope * (suspicion - 3) + intercept)


def band_means(probability: Array, long_axis_mm: Array) -> Array:
    """The mean of `probability` in each of `SCREENING_BANDS`; NaN for an empty band."""
    members = [(long_axis_mm >= low) & (long_axis_mm < high) for low, high, _, _ in SCREENING_BANDS]
    return np.array([probability[band].mean() if band.any() else np.nan for band in members])


def fit_calibration(suspicion: Array, long_axis_mm: Array) -> dict[str, float]:
    """The `slope` and `intercept` under which the screening counts are likeliest."""
    _, _, cancers, patients = np.array(SCREENING_BANDS).T

    def deviance(parameters: Array) -> float:
        rates = band_means(calibrated(suspicion, *parameters), long_axis_mm).clip(1e-9, 1 - 1e-9)
        return -float(np.nansum(cancers * np.log(rates) + (patients - cancers) * np.log1p(-rates)))

    slope, intercept = optimize.minimize(deviance, [3.0, -4.0], bounds=[(0.5, 8), (-15, 5)]).x
    return {"slope": round(float(slope), 4), "intercept": round(float(intercept), 4)}
