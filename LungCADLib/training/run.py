"""`lungcad train`: from a data folder to a model folder with its cards."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
from torch import nn

from LungCADLib.errors import LungCADError
from LungCADLib.malignancy.assessment import predict_ratings, type_from_texture
from LungCADLib.malignancy.calibration import fit_calibration
from LungCADLib.models import (
    NETWORKS,
    Card,
    Models,
    load_networks,
    read_card,
    save_card,
    save_model,
)
from LungCADLib.networks.runtime import Predictor, best_device
from LungCADLib.networks.unet import UNet
from LungCADLib.progress import OnProgress, unreported
from LungCADLib.training import validation
from LungCADLib.training.cards import describe
from LungCADLib.training.data import Cube, load_cubes, load_scans
from LungCADLib.training.detector import train_detector
from LungCADLib.training.lesions import Background
from LungCADLib.training.loop import OnStep, Recipe
from LungCADLib.training.outliner import train_outliner
from LungCADLib.training.rater import train_rater
from LungCADLib.training.recipes import Recipes

STAGES = ("outliner", "rater", "detector", "validation")
# Half of what a reader will bear, since a few scans give only a rough rate.
TARGET_FALSE_PER_SCAN = 1.0
UNVALIDATED_MIN_SCORE = 0.5

T = TypeVar("T")


@dataclass
class Training:
    """Each stage carries on from its checkpoint in `output`, and a finished one only rewrites
    its files. The rater needs the outliner, and validation needs all three."""

    data: Path
    output: Path
    recipes: Recipes
    on_progress: OnProgress = unreported

    def run(self, stages: Collection[str] = STAGES) -> None:
        for name in STAGES:
            if name in stages:
                self.on_progress(f"Preparing the {name}", 0)
                getattr(self, f"_{name}")()

    @cached_property
    def _cubes(self) -> list[Cube]:
        return _required(load_cubes(self.data, "train"), "training nodule cubes")

    @cached_property
    def _backgrounds(self) -> list[Background]:
        return _required(
            [Background.of(one) for one in load_scans(self.data, "train")], "training scans"
        )

    def _outliner(self) -> None:
        recipe = self.recipes.outliner
        network = train_outliner(
            self._cubes, self._backgrounds, *self._member("outliner-1", recipe)
        )
        self._save("outliner", [network], recipe, {"settings": {}})

    def _detector(self) -> None:
        recipe = self.recipes.detector
        network = train_detector(
            self._cubes, self._backgrounds, *self._member("detector-1", recipe)
        )
        self._save(
            "detector", [network], recipe, {"settings": {"min_score": UNVALIDATED_MIN_SCORE}}
        )

    def _rater(self) -> None:
        outliner = load_networks(self.output, "outliner")[0]
        assert isinstance(outliner, UNet)
        cubes, recipe = self._cubes, self.recipes.rater
        folds = patient_folds([cube.patient for cube in cubes], self.recipes.folds)
        networks: list[nn.Module] = []
        held_out = {}
        for fold in range(self.recipes.folds):
            seen = [cube for cube, own in zip(cubes, folds, strict=True) if own != fold]
            member = self._member(f"rater-{fold + 1}", replace(recipe, seed=recipe.seed + fold))
            networks.append(train_rater(seen, outliner.encoder, *member))
            predictor = Predictor(networks[-1], best_device(), exact=True)
            for index in np.flatnonzero(folds == fold):
                outline = validation.consensus_outline(cubes[index])
                held_out[index] = predict_ratings(outline, cubes[index].hu, [predictor])
        ratings = [held_out[index] for index in range(len(cubes))]
        suspicion = np.array([one["malignancy"] for one in ratings])
        types = [type_from_texture(float(one["texture"])) for one in ratings]
        calibration = fit_calibration(suspicion, np.array([cube.long_axis_mm for cube in cubes]))
        card = {
            "settings": {"calibration": calibration},
            "out_of_fold": validation.rating_figures(cubes, suspicion, types),
        }
        self._save("rater", networks, recipe, card)

    def _validation(self) -> None:
        cubes = _required(
            [cube for cube in load_cubes(self.data, "val") if not cube.flagged], "val cubes"
        )
        cards = {name: read_card(self.output, name) for name in NETWORKS}
        models = Models.load(self.output)
        # The threshold also decides which outlines merge, so figures are taken again once it is set.
        for _ in range(2):
            detections = validation.detect_all(models, cubes, load_scans(self.data, "val"))
            _required(detections.scans, "val scans")
            min_score = validation.threshold_for(detections, TARGET_FALSE_PER_SCAN)
            if min_score == models.min_score:
                break
            models.detector.card["settings"]["min_score"] = min_score
        cards["detector"]["settings"]["min_score"] = min_score
        cards["detector"]["validation"] = validation.detection_figures(detections, min_score)
        nodules = validation.measure_all(models, cubes)
        cards["outliner"]["validation"] = validation.outline_figures(models, cubes, nodules)
        suspicion = np.array(
            [nodule.assessment.suspicion for nodule in nodules if nodule.assessment]
        )
        cards["rater"]["validation"] = {
            **validation.rating_figures(cubes, suspicion, [nodule.type for nodule in nodules]),
            "calibration_by_long_axis": validation.calibration_figures(nodules),
        }
        for name, card in cards.items():
            save_card(self.output, name, card)

    def _member(self, name: str, recipe: Recipe) -> tuple[Recipe, Path, OnStep]:
        def on_step(step: int, loss: float) -> None:
            self.on_progress(f"Training {name}: loss {loss:.3f}", step / recipe.steps)

        return recipe, self.output / "checkpoints" / f"{name}.safetensors", on_step

    def _save(self, name: str, networks: list[nn.Module], recipe: Recipe, card: Card) -> None:
        counts = {
            "nodules": len(self._cubes),
            "patients": len({cube.patient for cube in self._cubes}),
        }
        if name != "rater":
            counts["whole_scans"] = len(self._backgrounds)
        save_model(
            self.output, name, networks, describe(name, counts) | {"recipe": asdict(recipe)} | card
        )


def patient_folds(patients: list[str], count: int) -> np.ndarray:
    """A fold for each row, the same for all rows of a patient."""
    names, patient_of_row = np.unique(patients, return_inverse=True)
    return (np.random.default_rng(0).permutation(len(names)) % count)[patient_of_row]


def _required(items: list[T], what: str) -> list[T]:
    if not items:
        raise LungCADError(f"The data folder holds no {what}; see docs/training.md.")
    return items
