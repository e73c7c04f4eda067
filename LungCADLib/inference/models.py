"""A model folder: for each model, its members' weights and a card that describes them."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from LungCADLib.common.errors import ModelError
from LungCADLib.inference.detection.masses import MassLimits
from LungCADLib.inference.malignancy.ensemble import Ensemble
from LungCADLib.inference.malignancy.families import BOOSTED, RATER
from LungCADLib.inference.networks.chest import ChestNet
from LungCADLib.inference.networks.classifiers import DeepPnp, DenseNet39, SliceNet
from LungCADLib.inference.networks.masses import mass_network
from LungCADLib.inference.networks.rater import Rater
from LungCADLib.inference.networks.runtime import Predictor, inference_device
from LungCADLib.inference.networks.unet import RetinaUNet, UNet
from LungCADLib.inference.networks.verifier import Verifier
from LungCADLib.inference.networks.whole_scan import ScanAttention
from LungCADLib.inference.recipe import Recipe
from LungCADLib.storage.atomic import write_atomically
from LungCADLib.storage.codec import decode

SHIPPED = Path(__file__).parents[1] / "weights"
CARD_FORMAT = 1
ENSEMBLE = "ensemble"
NETWORKS: dict[str, Callable[[list[int]], nn.Module]] = {
    "detector": RetinaUNet,
    "verifier": Verifier,
    "outliner": UNet,
    "rater": Rater,
    "densenet": DenseNet39,
    "slices": SliceNet,
    "deeppnp": DeepPnp,
    "full-ct": ScanAttention,
    "chest": ChestNet,
    "masses": mass_network,
}

# These cover the whole scan, so they run in the fastest precision that the processor has.
SEARCHING = ("detector", "verifier", "chest", "masses")

Card = dict[str, Any]


@dataclass(frozen=True)
class Model:
    """The trained members of one kind, ready to run: `Predictor`s, or XGBoost's boosters."""

    members: list[Any]
    card: Card

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe(**self.card["recipe"])


@dataclass(frozen=True)
class Models:
    """Attributes:
    families: Those that the ensemble weighs, and the rater, which also gives the type.
    chest, masses: The shipped ones, unless the folder holds its own.
    full_ct: Present only where the folder holds a trained one.
    """

    detector: Model
    verifier: Model
    outliner: Model
    families: dict[str, Model]
    ensemble: Ensemble
    chest: Model
    masses: Model
    mass_limits: MassLimits
    full_ct: Model | None = None

    @classmethod
    def load(cls, folder: str | Path | None = None) -> "Models":
        """Load a site's folder, or the shipped models.

        Raises:
            ModelError: A file is missing or damaged, or does not belong with the others.
        """
        folder = Path(folder or SHIPPED)
        card = read_card(folder, ENSEMBLE)
        try:
            ensemble = decode(Ensemble, card["settings"])
            families = {name: load_model(folder, name) for name in card["fitted_to"]}
            for name, model in families.items():
                if card["fitted_to"][name] != version_of(model.card["weights"]):
                    raise ModelError(
                        f"{folder / name}.json is not the {name} that {ENSEMBLE}.json was fitted to."
                    )
            held = {path.stem for path in folder.glob("*.json")}
            masses = load_model(folder if "masses" in held else SHIPPED, "masses")
            models = cls(
                load_model(folder, "detector"),
                load_model(folder, "verifier"),
                load_model(folder, "outliner"),
                families,
                ensemble,
                load_model(folder if "chest" in held else SHIPPED, "chest"),
                masses,
                decode(MassLimits, masses.card["settings"]),
                load_model(folder, "full-ct") if "full-ct" in held else None,
            )
            if not (
                0 <= models.min_score <= 1 and {RATER, *ensemble.stack.weights} <= families.keys()
            ):
                raise ValueError("a setting is out of range")
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"A model card in {folder} is damaged ({error}).") from error
        return models

    @cached_property
    def versions(self) -> dict[str, str]:
        """Scores can be compared only under one version of "malignancy"."""
        weights = {name: model.card["weights"] for name, model in self._all().items()}
        scoring = [repr(self.ensemble), *(weights.pop(name) for name in self.families)]
        return {name: version_of(one) for name, one in weights.items()} | {
            "malignancy": version_of(scoring)
        }

    @property
    def min_score(self) -> float:
        """The default detection threshold."""
        return float(self.detector.card["settings"]["min_score"])

    def _all(self) -> dict[str, Model]:
        named = {
            "detector": self.detector,
            "verifier": self.verifier,
            "outliner": self.outliner,
            "chest": self.chest,
            "masses": self.masses,
            "full-ct": self.full_ct,
        }
        return {name: model for name, model in (named | self.families).items() if model}


def version_of(content: object) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:8]


def load_model(folder: Path, name: str) -> Model:
    members = load_members(folder, name)
    if name != BOOSTED:
        members = [
            Predictor(network, inference_device(), exact=name not in SEARCHING)
            for network in members
        ]
    return Model(members, read_card(folder, name))


@cache
def shipped_model(name: str) -> Model:
    return load_model(SHIPPED, name)


def read_card(folder: Path, name: str) -> Card:
    path = folder / f"{name}.json"
    try:
        card = json.loads(path.read_bytes())
        if card["format_version"] > CARD_FORMAT:
            raise ModelError(f"{path} was made by a newer LungCAD. Upgrade to use it.")
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"The model card {path} is missing or damaged.") from error
    return card


def load_members(folder: Path, name: str) -> list[Any]:
    card = read_card(folder, name)
    if not card.get("weights"):
        raise ModelError(f"The model card {folder / name}.json names no weights.")
    members = []
    for file_name, digest in card["weights"].items():
        path = folder / Path(file_name).name
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != digest:
            raise ModelError(f"The weights {path} are missing, damaged or not those of their card.")
        try:
            members.append(_booster(content) if name == BOOSTED else _network(name, card, content))
        except (RuntimeError, ValueError, safetensors.SafetensorError) as error:
            raise ModelError(
                f"The weights {path} do not fit the {name} model of their card."
            ) from error
    return members


def save_model(folder: Path, name: str, members: Sequence[Any], card: Card) -> None:
    digests = {}
    for number, member in enumerate(members, 1):
        content = bytes(member.save_raw("json")) if name == BOOSTED else _as_float16(member)
        file_name = f"{name}-{number}.{'json' if name == BOOSTED else 'safetensors'}"
        write_atomically(folder / file_name, content)
        digests[file_name] = hashlib.sha256(content).hexdigest()
    save_card(folder, name, card | {"weights": digests})


def save_card(folder: Path, name: str, card: Card) -> None:
    content = json.dumps({"format_version": CARD_FORMAT} | card, indent=2) + "\n"
    write_atomically(folder / f"{name}.json", content.encode())


def _network(name: str, card: Card, content: bytes) -> nn.Module:
    network = NETWORKS[name](card["recipe"]["widths"])
    network.load_state_dict(safetensors.torch.load(content))
    return network


def _booster(content: bytes) -> Any:
    import xgboost

    return xgboost.Booster({"nthread": 1}, model_file=bytearray(content))


def _as_float16(network: nn.Module) -> bytes:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    largest = torch.finfo(torch.float16).max  # only a running variance could come near it
    return safetensors.torch.save(
        {
            name: one.clamp(max=largest).half() if one.is_floating_point() else one
            for name, one in tensors.items()
        }
    )
