"""Train one XGBoost member, tuned on a fifth of its own patients."""

from typing import Any

import numpy as np
import xgboost

from LungCADLib.imaging.geometry import Array
from LungCADLib.inference.malignancy.calibration import log_loss
from LungCADLib.inference.malignancy.radiomics import Features
from LungCADLib.inference.recipe import Recipe
from LungCADLib.training.augment import log_uniform
from LungCADLib.training.folds import patient_folds

TRIALS = 20


def train_booster(
    features: list[Features], labels: Array, patients: list[str], recipe: Recipe
) -> xgboost.Booster:
    """A random search of the ensemble paper's space; then all cases, with the best parameters."""
    rng = np.random.default_rng(recipe.seed)
    names = sorted({name for row in features for name in row})
    values = np.array([[row.get(name, np.nan) for name in names] for row in features])
    is_tuning = patient_folds(patients, 5) == 0

    def trained(parameters: dict[str, Any], rows: Array) -> xgboost.Booster:
        cases = xgboost.DMatrix(values[rows], labels[rows], feature_names=names)
        return xgboost.train(parameters, cases, recipe.steps)

    def tuning_loss(parameters: dict[str, Any]) -> float:
        held_out = xgboost.DMatrix(values[is_tuning], feature_names=names)
        return log_loss(
            trained(parameters, ~is_tuning).predict(held_out, output_margin=True), labels[is_tuning]
        )

    best = min((_drawn_parameters(recipe, rng) for _ in range(TRIALS)), key=tuning_loss)
    return trained(best, np.ones(len(labels), bool))


def _drawn_parameters(recipe: Recipe, rng: np.random.Generator) -> dict[str, Any]:
    return {
        "objective": "binary:logistic",
        "seed": recipe.seed,
        "nthread": 1,  # so that a run repeats
        "max_bin": 64,
        "eta": recipe.learning_rate,
        "max_depth": int(rng.integers(1, 6)),
        "gamma": log_uniform(rng, 1e-2, 7),
        "alpha": log_uniform(rng, 1e-8, 1e-2),
        "lambda": log_uniform(rng, 1, 4),
        "colsample_bytree": rng.uniform(0.5, 0.7),
        "colsample_bylevel": rng.uniform(0.5, 1),
        "min_child_weight": round(log_uniform(rng, 1, 30)),
        "subsample": log_uniform(rng, 0.1, 0.7),
    }
