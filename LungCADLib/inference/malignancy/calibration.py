"""Turn a model's output into a chance of cancer in a stated population."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from LungCADLib.imaging.geometry import Array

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
SLOPE_PENALTY = 0.1  # keeps the slope finite where the outcomes separate fully


@dataclass(frozen=True)
class Logistic:
    slope: float
    intercept: float

    @classmethod
    def fit(cls, outputs: Array, labels: Array) -> "Logistic":
        """To outcomes. The slope is never negative, so a useless model gives the base rate."""
        from scipy import optimize

        def loss(parameters: Array) -> float:
            total = len(labels) * log_loss(cls(*parameters).log_odds(outputs.astype(float)), labels)
            return float(total + SLOPE_PENALTY * parameters[0] ** 2 / 2)

        bounds = [(1e-6, None), (None, None)]
        return cls(*map(float, optimize.minimize(loss, [1.0, 0.0], bounds=bounds).x))

    @classmethod
    def fit_to_screening(cls, outputs: Array, long_axis_mm: Array) -> "Logistic":
        """Without outcomes: so that the mean in each size band matches screening's cancer rate.

        Ratings come from a set in which two nodules in five look malignant, and so cannot be read
        as probabilities.
        """
        from scipy import optimize

        _, _, cancers, patients = np.array(SCREENING_BANDS).T

        def deviance(parameters: Array) -> float:
            rates = band_means(cls(*parameters)(outputs), long_axis_mm).clip(1e-9, 1 - 1e-9)
            return -float(
                np.nansum(cancers * np.log(rates) + (patients - cancers) * np.log1p(-rates))
            )

        return cls(
            *map(float, optimize.minimize(deviance, [0.7, -4.0], bounds=[(0.05, 8), (-15, 5)]).x)
        )

    def log_odds(self, outputs: ArrayLike) -> Array:
        return self.slope * np.asarray(outputs) + self.intercept

    def __call__(self, outputs: ArrayLike) -> Array:
        return expit(self.log_odds(outputs))


def log_loss(log_odds: Array, labels: Array) -> float:
    return float(np.logaddexp(0, np.where(labels, -log_odds, log_odds)).mean())


def band_means(probability: Array, long_axis_mm: Array) -> Array:
    """The mean of `probability` in each of `SCREENING_BANDS`; NaN for an empty band."""
    members = [(long_axis_mm >= low) & (long_axis_mm < high) for low, high, _, _ in SCREENING_BANDS]
    return np.array([probability[band].mean() if band.any() else np.nan for band in members])
