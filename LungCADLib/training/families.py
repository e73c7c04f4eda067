"""Train the malignancy families, and get their outputs for nodules that they have not seen."""

import json
from functools import cached_property
from typing import Any

import numpy as np

from LungCADLib.common.errors import LungCADError
from LungCADLib.imaging.geometry import Array
from LungCADLib.imaging.measurement import Measurement
from LungCADLib.inference.malignancy import families
from LungCADLib.inference.malignancy.radiomics import Features
from LungCADLib.inference.models import load_model, read_card, version_of
from LungCADLib.storage.atomic import write_atomically
from LungCADLib.training.classifiers import train_classifier
from LungCADLib.training.folds import member_rows, own_fold, patient_folds
from LungCADLib.training.setup import TrainingSetup, counts_of
from LungCADLib.training.validation import own_outlines

MIN_CASES_PER_CLASS = 5


class Families:
    def __init__(self, setup: TrainingSetup) -> None:
        self._shop = setup

    @cached_property
    def labels(self) -> list[bool | None]:
        labels = [cube.is_malignant for cube in self._shop.cubes]
        if min(labels.count(True), labels.count(False)) < MIN_CASES_PER_CLASS:
            raise LungCADError(
                f"The training patients have {labels.count(True)} malignant and {labels.count(False)} benign "
                f"nodules; scoring needs at least {MIN_CASES_PER_CLASS} of each."
            )
        return labels

    @cached_property
    def folds(self) -> Array:
        return patient_folds([cube.patient for cube in self._shop.cubes], self._shop.recipes.folds)

    @cached_property
    def measured(self) -> list[Measurement]:
        """By our own outliner, as in use, and not from the readers' outlines."""
        self._shop.on_progress("Outlining the training nodules", 0)
        return own_outlines(self._shop.cubes, load_model(self._shop.output, "outliner").members)

    def train(self, name: str) -> None:
        setup = self._shop
        members = [self._train_member(name, member) for member in range(setup.recipe(name).members)]
        used = [
            cube for cube in setup.cubes if name == families.RATER or cube.is_malignant is not None
        ]
        setup.save(name, members, counts_of(used))

    def held_out_outputs(self, name: str) -> Array:
        """(nodules, outputs), each row from the members that did not train on its patient."""
        setup, model = self._shop, load_model(self._shop.output, name)
        is_trained_here = model.card["data"]["source"] == setup.data.description
        rows = []
        for index, (cube, fold) in enumerate(zip(setup.cubes, self.folds, strict=True)):
            setup.on_progress(f"Scoring the training nodules with {name}", index / len(setup.cubes))
            members = [
                one
                for member, one in enumerate(model.members)
                if not is_trained_here or own_fold(member, self.folds) == fold
            ]
            if name == families.BOOSTED:
                rows.append(np.array([families.boosted_margin(self._features[index], members)[0]]))
            else:
                rows.append(
                    families.network_outputs(
                        self.measured[index].outline, cube.hu, model.recipe, members
                    ).mean(axis=0)
                )
        return np.array(rows)

    def _train_member(self, name: str, member: int) -> Any:
        setup, recipe = self._shop, self._shop.recipe(name)
        rows = [
            row
            for row in np.flatnonzero(member_rows(member, self.folds, self.labels, recipe))
            if name == families.RATER or self.labels[row] is not None
        ]
        if name != families.BOOSTED:
            network, rest = setup.start(name, member)
            train_classifier(name, network, [setup.cubes[row] for row in rows], *rest)
            return network
        from LungCADLib.training.boosting import train_booster

        features = [self._features[row] for row in rows]
        setup.on_progress(f"Training {name} {member + 1} of {recipe.members}", 0)
        return train_booster(
            features,
            np.array([self.labels[row] for row in rows]),
            [setup.cubes[row].patient for row in rows],
            recipe,
        )

    @cached_property
    def _features(self) -> list[Features]:
        setup = self._shop
        made_from = version_of(
            [read_card(setup.output, "outliner")["weights"], [cube.id for cube in setup.cubes]]
        )
        cache = setup.checkpoint(f"features-{made_from}.json")
        if not cache.exists():
            features = []
            for index, (cube, measured) in enumerate(zip(setup.cubes, self.measured, strict=True)):
                setup.on_progress("Computing radiomic features", index / len(setup.cubes))
                features.append(families.nodule_features(measured.outline, cube.hu))
            write_atomically(cache, json.dumps(features).encode())
        return json.loads(cache.read_bytes())
