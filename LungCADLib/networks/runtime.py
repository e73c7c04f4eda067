"""Where, and in what precision, the networks run."""

import contextlib
import copy
import threading
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

from LungCADLib.networks.unet import ConvBlock
from LungCADLib.scans.geometry import Array

# A GPU that cannot take an input of this many voxels is given up for the CPU.
SMALL_INPUT_VOXELS = 96**3


class TooLargeForGpuError(Exception):
    """The caller should try again with inputs of at most `SMALL_INPUT_VOXELS`."""


@cache
def unusable_gpu() -> str:
    """Why a GPU that is present cannot be used; empty if it can, or if there is none."""
    if torch.cuda.is_available():
        try:
            nn.Conv3d(1, 1, 1).cuda()(torch.ones(1, 1, 2, 2, 2, device="cuda")).sum().item()
        except (
            RuntimeError,
            AssertionError,
        ) as error:  # such as a card that this build does not support
            return f"The GPU cannot be used ({str(error).splitlines()[0]}), so the CPU is."
    return ""


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() and not unusable_gpu() else "cpu")


def has_bfloat16(device: torch.device) -> bool:
    """Emulated, it is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16(device))


class Predictor:
    """A frozen copy of a trained network that maps NumPy batches to NumPy batches.

    Attributes:
        fallback: What it has had to do for want of a usable GPU; empty if nothing.
    """

    def __init__(self, network: nn.Module, device: torch.device, *, exact: bool = False) -> None:
        """With `exact`, stay in float32, so that measurements agree between computers."""
        self._network = copy.deepcopy(network).eval()
        for block in self._network.modules():
            if isinstance(block, ConvBlock):
                block.fold_normalisation()
        self._network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self._network.requires_grad_(False)
        self._lock = threading.Lock()
        self._device = device
        self._exact = exact
        self.fallback = unusable_gpu()

    def __call__(self, *batches: Array) -> Array:
        try:
            return self._run(batches)
        except torch.OutOfMemoryError as error:
            if batches[0].size > SMALL_INPUT_VOXELS:
                self.fallback = (
                    "The GPU ran short of memory, so the scan was searched in smaller tiles."
                )
                raise TooLargeForGpuError from error
        self._device, self.fallback = torch.device("cpu"), "The GPU is full, so the CPU was used."
        return self._run(batches)

    @property
    def has_heat_map(self) -> bool:
        return hasattr(self._network, "heat_map_layer")

    def grad_cam(self, *batches: Array) -> Array:
        """Selvaraju's Grad-CAM of output 0, at the network's `heat_map_layer`, for a batch of one."""
        maps: list[Tensor] = []

        def keep(layer: nn.Module, inputs: object, output: Tensor) -> Tensor:
            maps.append(output.detach().requires_grad_())
            return maps[0]

        with self._lock, self._network.heat_map_layer.register_forward_hook(keep):  # type: ignore[union-attr]
            output = self._network.to(self._device)(*self._tensors(batches))[0, 0]
        (gradient,) = torch.autograd.grad(output, maps)
        return (
            (gradient.mean((2, 3, 4), keepdim=True) * maps[0])
            .sum(1)
            .relu()[0]
            .detach()
            .cpu()
            .numpy()
        )

    def _run(self, batches: tuple[Array, ...]) -> Array:
        is_reduced = not self._exact and has_bfloat16(self._device)
        # A hook set for a heat map must not see another thread's batch.
        lock = self._lock if self.has_heat_map else contextlib.nullcontext()
        with lock, torch.autocast(self._device.type, torch.bfloat16, enabled=is_reduced):
            # Moved on first use, where a full GPU is dealt with.
            return self._network.to(self._device)(*self._tensors(batches)).cpu().numpy()

    def _tensors(self, batches: tuple[Array, ...]) -> list[Tensor]:
        return [
            torch.from_numpy(np.ascontiguousarray(batch, np.float32)).to(self._device)
            for batch in batches
        ]
