"""The resumable optimisation loop that every network shares."""

import json
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from LungCADLib.common.errors import ModelError
from LungCADLib.imaging.geometry import Array
from LungCADLib.inference.networks.runtime import Predictor, best_device
from LungCADLib.inference.recipe import Recipe
from LungCADLib.training.loaders import drawn_ahead

CHECKPOINT_STEPS = 100
WARM_UP_SHARE = 0.02
DECAY_SHARE = 0.6
# A step's independent streams of random numbers.
_DRAWING, _DROPOUT, _MINING = range(3)

OnStep = Callable[[int, float], None]


@dataclass(frozen=True)
class Mining:
    """How a trainer collects the network's own false findings, in rounds numbered from 1.

    Attributes:
        find: A round's findings. The checkpoint holds them, as the network that made them is gone.
        keep: Lets later batches draw on a round's findings. No batch is being drawn meanwhile.
    """

    every_steps: int
    find: Callable[[Predictor, int, np.random.Generator], Array]
    keep: Callable[[int, Array], None]


def as_batch(arrays: list[Array] | Array) -> Tensor:
    return torch.from_numpy(np.asarray(arrays, np.float32)).to(best_device())


def fit[Batch](
    network: nn.Module,
    draw: Callable[[int, np.random.Generator], Batch],
    loss_of: Callable[[Batch], Tensor],
    recipe: Recipe,
    checkpoint: Path,
    on_step: OnStep,
    mining: Mining | None = None,
) -> None:
    """Train `network` in place, carrying on from `checkpoint` if there is one.

    `draw` runs for several steps at once, so it must change nothing, keep off the GPU, and take all
    chance from its generator. That is seeded by the step, as dropout is, so a run sees the same data
    however many loaders it has and wherever it was interrupted.
    """

    def generator(step: int, stream: int) -> np.random.Generator:
        return np.random.default_rng([recipe.seed, step, stream])

    def batch_of(step: int) -> Batch:
        return draw(step, generator(step, _DRAWING))

    network.to(best_device()).train()
    network.to(memory_format=torch.channels_last_3d)
    optimiser = _Optimiser(network, recipe)
    start, mined = (
        _restore(checkpoint, network, optimiser, recipe) if checkpoint.exists() else (0, {})
    )
    round_steps = mining.every_steps if mining else max(recipe.steps, 1)
    for number, first in enumerate(range(0, recipe.steps, round_steps)):
        steps = range(max(first, start), min(first + round_steps, recipe.steps))
        if mining and number and steps and number not in mined:
            predictor = Predictor(network, best_device())
            mined[number] = mining.find(predictor, number, generator(first, _MINING))
        if mining and number in mined:
            mining.keep(number, mined[number])
        with closing(drawn_ahead(batch_of, steps)) as batches:
            for step, batch in zip(steps, batches, strict=True):
                torch.manual_seed(int(generator(step, _DROPOUT).integers(2**31)))
                loss = loss_of(batch)
                network.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(network.parameters(), 5.0)
                optimiser.step(recipe.learning_rate * _schedule((step + 0.5) / recipe.steps))
                if (step + 1) % CHECKPOINT_STEPS == 0 or step + 1 == recipe.steps:
                    _save(checkpoint, network, optimiser, recipe, step + 1, mined)
                on_step(step + 1, loss.item())
    network.eval()


def _schedule(progress: float) -> float:
    return min(progress / WARM_UP_SHARE, 1.0, (1 - progress) / DECAY_SHARE)


class _Optimiser:
    """Muon for the 3 x 3 x 3 kernels, if the recipe says so, and AdamW for the rest."""

    def __init__(self, network: nn.Module, recipe: Recipe) -> None:
        def is_for_muon(weight: Tensor) -> bool:
            return recipe.muon and weight.shape[2:] == (3, 3, 3) and weight.shape[1] > 1

        self._kernels = list(filter(is_for_muon, network.parameters()))
        # Muon takes only matrices. These views share the channels-last kernels' memory.
        self._matrices = [_as_matrix(kernel.detach()) for kernel in self._kernels]
        rest = [weight for weight in network.parameters() if not is_for_muon(weight)]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(rest, weight_decay=recipe.weight_decay / 10)
        ]
        if self._matrices:
            muon = torch.optim.Muon(
                self._matrices, weight_decay=recipe.weight_decay, adjust_lr_fn="match_rms_adamw"
            )
            self.parts.insert(0, muon)

    def step(self, learning_rate: float) -> None:
        for matrix, kernel in zip(self._matrices, self._kernels, strict=True):
            assert kernel.grad is not None
            matrix.grad = _as_matrix(kernel.grad)
        for part in self.parts:
            part.param_groups[0]["lr"] = learning_rate
            part.step()


def _as_matrix(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 4, 1).view(len(kernel), -1)


def _save(
    path: Path,
    network: nn.Module,
    optimiser: _Optimiser,
    recipe: Recipe,
    step: int,
    mined: dict[int, Array],
) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    tensors |= {f"mined/{number}": torch.from_numpy(found) for number, found in mined.items()}
    for number, part in enumerate(optimiser.parts):
        for index, state in part.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": tensor for name, tensor in state.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    safetensors.torch.save_file(
        {name: tensor.contiguous() for name, tensor in tensors.items()},
        partial,
        metadata={"step": str(step), "recipe": json.dumps(asdict(recipe))},
    )
    partial.replace(path)


def _restore(
    path: Path, network: nn.Module, optimiser: _Optimiser, recipe: Recipe
) -> tuple[int, dict[int, Array]]:
    """The number of steps taken, and the findings of each round of mining."""
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
    if replace(Recipe(**json.loads(metadata["recipe"])), members=recipe.members) != recipe:
        raise ModelError(
            f"{path} was made with another recipe. Delete it, or train into a new folder."
        )
    weights, mined = {}, {}
    states = [part.state_dict() for part in optimiser.parts]
    for key, tensor in safetensors.torch.load_file(path).items():
        match key.split("/"):
            case ["network", name]:
                weights[name] = tensor
            case ["mined", number]:
                mined[int(number)] = tensor.numpy().copy()  # the file is replaced later
            case [number, index, name]:
                states[int(number)]["state"].setdefault(int(index), {})[name] = tensor
    network.load_state_dict(weights)
    for part, state in zip(optimiser.parts, states, strict=True):
        part.load_state_dict(state)
    return int(metadata["step"]), mined
