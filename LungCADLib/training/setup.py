"""What every stage of a training run shares: the data, the folders, progress and the cards' words."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from LungCADLib.common.errors import LungCADError, ScanError
from LungCADLib.common.progress import OnProgress
from LungCADLib.inference.models import KINDS, SHIPPED, Card, load_members, read_card, save_model
from LungCADLib.inference.networks.stored import Network
from LungCADLib.inference.recipe import Recipe
from LungCADLib.training.cards import describe
from LungCADLib.training.chests import Chest
from LungCADLib.training.data import Cube, DataSet
from LungCADLib.training.lesions import Background
from LungCADLib.training.lidc import Lidc
from LungCADLib.training.loop import OnStep
from LungCADLib.training.recipes import Recipes
from LungCADLib.training.starts import first_network
from LungCADLib.training.tumours import Tumour

MAX_BACKGROUNDS = 200  # about 45 MB each
FINE_TUNING_SHARE = 0.2  # of the recipe's steps and learning rate


@dataclass
class TrainingSetup:
    """With a `base` folder, a model that it holds is fine-tuned instead of trained anew."""

    data: DataSet
    output: Path
    recipes: Recipes
    base: Path | None
    on_progress: OnProgress

    @cached_property
    def cubes(self) -> list[Cube]:
        return required(self.data.cubes("train"), "training nodules")

    @cached_property
    def backgrounds(self) -> list[Background]:
        scans = (one for one in self.data.scans("train") if one.is_complete)
        prepared: list[Background] = []
        for one in scans:
            with suppress(ScanError):  # which users' commands refuse too
                prepared.append(Background.of(one))
            if len(prepared) == MAX_BACKGROUNDS:
                break
        return required(prepared, "fully marked training scans")

    @cached_property
    def other_sites_backgrounds(self) -> list[Background]:
        scans = self.data.other_sites_scans() if isinstance(self.data, Lidc) else []
        return [Background.of(one) for one in scans]

    @cached_property
    def chests(self) -> list[Chest]:
        """Only the public scans have these labels. Without them the shipped networks stand in."""
        return self.data.chests() if isinstance(self.data, Lidc) else []

    @cached_property
    def cancers(self) -> list[Tumour]:
        return self.data.cancers("train") if isinstance(self.data, Lidc) else []

    @property
    def chest_counts(self) -> dict[str, int]:
        return {"whole_scans": len(self.chests), "proven_cancers": len(self.cancers)}

    def holds(self, name: str) -> bool:
        return (self.output / f"{name}.json").exists()

    def folder_of(self, name: str) -> Path:
        """That of the model which is fine-tuned, or else of the shipped one."""
        return self.base if self.base and self._is_in_base(name) else SHIPPED

    def recipe(self, name: str) -> Recipe:
        recipe = self.recipes.models[name]
        if not self._is_in_base(name):
            return recipe
        assert self.base is not None
        built = Recipe(**read_card(self.base, name)["recipe"])
        steps, rate = (
            max(1, round(recipe.steps * FINE_TUNING_SHARE)),
            recipe.learning_rate * FINE_TUNING_SHARE,
        )
        return replace(
            built, steps=steps, learning_rate=rate, members=recipe.members, batch=recipe.batch
        )

    def start(self, name: str, member: int) -> tuple[nn.Module, tuple[Recipe, Path, OnStep]]:
        """A member's network before training, and the last three arguments of its trainer."""
        recipe = self.recipe(name)
        recipe = replace(recipe, seed=recipe.seed + member)
        torch.manual_seed(recipe.seed)
        if self.base and self._is_in_base(name):
            trained = load_members(self.base, name)
            network = trained[member % len(trained)]
        else:
            network = first_network(name, recipe, self.output)

        def on_step(step: int, loss: float) -> None:
            self.on_progress(
                f"Training {name} {member + 1} of {recipe.members}: loss {loss:.3f}",
                step / recipe.steps,
            )

        return network, (recipe, self.checkpoint(f"{name}-{member + 1}.safetensors"), on_step)

    def checkpoint(self, file_name: str) -> Path:
        return self.output / "checkpoints" / file_name

    def save(
        self, name: str, members: list[Any], counts: dict[str, int], settings: Card | None = None
    ) -> None:
        card = describe(name, self.data.description, counts) | {
            "recipe": asdict(self.recipe(name)),
            "settings": settings or {},
        }
        if self.base and self._is_in_base(name):
            card["fine_tuned_from"] = read_card(self.base, name)["data"]
        save_model(self.output, name, members, card)

    def _is_in_base(self, name: str) -> bool:
        """As a network: trees are grown anew."""
        is_held = self.base is not None and (self.base / f"{name}.json").exists()
        return is_held and isinstance(KINDS[name], Network)


def counts_of(cubes: list[Cube]) -> dict[str, int]:
    return {"nodules": len(cubes), "patients": len({cube.patient for cube in cubes})}


def required[T](items: list[T], what: str) -> list[T]:
    if not items:
        raise LungCADError(f"The data hold no {what}; see docs/training.md.")
    return items
