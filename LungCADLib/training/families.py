"""Train the malignancy families, and get their outputs for nodules that they have not seen."""

import json
from functools import cached_property
from typing import Any

import numpy as np

from LungCADLib.errors import LungCADError
from LungCADLib.malignancy import families
from LungCADLib.malignancy.radiomics import Features
from LungCADLib.measuring.measurement import Measurement
from LungCADLib.models import load_model, read_card, version_of
from LungCADLib.scans.geometry import Array
from LungCADLib.storage.atomic import write_atomically
from LungCADLib.training.classifiers import train_classifier
from LungCADLib.training.folds import member_rows, own_fold, patient_folds
from LungCADLib.training.validation import own_outlines
from LungCADLib.training.workshop import Workshop, counts_of

MIN_CASES_PER_CLASS = 5


class Families:
    def __init__(self, shop: Workshop) -> None:
        self._shop = shop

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
        shop = self._shop
        members = [self._train_member(name, member) for member in range(shop.recipe(name).members)]
        used = [
            cube for cube in shop.cubes if name == families.RATER or cube.is_malignant is not None
        ]
        shop.save(name, members, counts_of(used))

    def held_out_outputs(self, name: str) -> Array:
        """(nodules, outputs), each row from the members that did not train on its patient."""
        shop, model = self._shop, load_model(self._shop.output, name)
        is_trained_here = model.card["data"]["source"] == shop.data.description
        rows = []
        for index, (cube, fold) in enumerate(zip(shop.cubes, self.folds, strict=True)):
            shop.on_progress(f"Scoring the training nodules with {name}", index / len(shop.cubes))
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
        shop, recipe = self._shop, self._shop.recipe(name)
        rows = [
            row
            for row in np.flatnonzero(member_rows(member, self.folds, self.labels, recipe))
            if name == families.RATER or self.labels[row] is not None
        ]
        if name != families.BOOSTED:
            network, rest = shop.start(name, member)
            train_classifier(name, network, [shop.cubes[row] for row in rows], *rest)
            return network
        from LungCADLib.training.boosting import train_booster

        features = [self._features[row] for row in rows]
        shop.on_progress(f"Training {name} {member + 1} of {recipe.members}", 0)
        return train_booster(
            features,
            np.array([self.labels[row] for row in rows]),
            [shop.cubes[row].patient for row in rows],
            recipe,
        )

    @cached_property
    def _features(self) -> list[Features]:
        shop = self._shop
        made_from = version_of(
            [read_card(shop.output, "outliner")["weights"], [cube.id for cube in shop.cubes]]
        )
        cache = shop.checkpoint(f"features-{made_from}.json")
        if not cache.exists():
            features = []
            for index, (cube, measured) in enumerate(zip(shop.cubes, self.measured, strict=True)):
                shop.on_progress("Computing radiomic features", index / len(shop.cubes))
                features.append(families.nodule_features(measured.outline, cube.hu))
            write_atomically(cache, json.dumps(features).encode())
        return json.loads(cache.read_bytes())
