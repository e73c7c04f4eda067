"""A model folder: for each model, float16 weights and a card that describes them."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from LungCADLib.errors import ModelError
from LungCADLib.networks.rater import Rater
from LungCADLib.networks.runtime import Predictor, best_device
from LungCADLib.networks.unet import RetinaUNet, UNet
from LungCADLib.storage.atomic import write_atomically

SHIPPED = Path(__file__).parent / "weights"
CARD_FORMAT = 1
NETWORKS: dict[str, type[RetinaUNet | UNet | Rater]] = {
    "detector": RetinaUNet,
    "outliner": UNet,
    "rater": Rater,
}

Card = dict[str, Any]


@dataclass(frozen=True)
class Model:
    """The trained members of one kind, ready to run, and their card."""

    members: list[Predictor]
    card: Card

    @property
    def version(self) -> str:
        return "+".join(digest[:8] for digest in self.card["weights"].values())


@dataclass(frozen=True)
class Models:
    detector: Model
    outliner: Model
    rater: Model

    @classmethod
    def load(cls, folder: str | Path | None = None) -> "Models":
        """Load a site's folder, or the shipped models.

        Raises:
            ModelError: A file is missing or damaged, or does not match its card.
        """
        return cls(*(load_model(Path(folder or SHIPPED), name) for name in NETWORKS))

    @property
    def versions(self) -> dict[str, str]:
        return {name: getattr(self, name).version for name in NETWORKS}

    @property
    def fallbacks(self) -> tuple[str, ...]:
        members = (member for name in NETWORKS for member in getattr(self, name).members)
        return tuple(dict.fromkeys(member.fallback for member in members if member.fallback))

    @property
    def min_score(self) -> float:
        """The default detection threshold."""
        return float(self.detector.card["settings"]["min_score"])


def load_model(folder: Path, name: str) -> Model:
    card = read_card(folder, name)
    exact = name != "detector"
    networks = load_networks(folder, name)
    return Model([Predictor(network, best_device(), exact=exact) for network in networks], card)


def read_card(folder: Path, name: str) -> Card:
    path = folder / f"{name}.json"
    try:
        card = json.loads(path.read_bytes())
        if card["format_version"] > CARD_FORMAT:
            raise ModelError(f"{path} was made by a newer LungCAD. Upgrade to use it.")
        if not (card["weights"] and card["recipe"]["widths"] and "settings" in card):
            raise KeyError(name)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ModelError(f"The model card {path} is missing or damaged.") from error
    return card


def load_networks(folder: Path, name: str) -> list[nn.Module]:
    card = read_card(folder, name)
    networks: list[nn.Module] = []
    for file_name, digest in card["weights"].items():
        path = folder / file_name
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != digest:
            raise ModelError(f"The weights {path} are missing, damaged or not those of their card.")
        networks.append(NETWORKS[name](card["recipe"]["widths"]))
        try:
            networks[-1].load_state_dict(safetensors.torch.load(content))
        except (RuntimeError, safetensors.SafetensorError) as error:
            raise ModelError(f"The weights {path} do not fit the {name} network.") from error
    return networks


def save_model(folder: Path, name: str, networks: list[nn.Module], card: Card) -> None:
    digests = {}
    for number, network in enumerate(networks, 1):
        tensors = {
            key: (tensor.to("cpu", torch.float16) if tensor.is_floating_point() else tensor.cpu())
            for key, tensor in network.state_dict().items()
        }
        content = safetensors.torch.save(
            {key: tensor.contiguous() for key, tensor in tensors.items()}
        )
        write_atomically(folder / f"{name}-{number}.safetensors", content)
        digests[f"{name}-{number}.safetensors"] = hashlib.sha256(content).hexdigest()
    save_card(folder, name, {"format_version": CARD_FORMAT, **card, "weights": digests})


def save_card(folder: Path, name: str, card: Card) -> None:
    write_atomically(folder / f"{name}.json", (json.dumps(card, indent=2) + "\n").encode())
