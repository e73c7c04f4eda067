"""Where, and in what precision, the networks run."""

import copy
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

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
                block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()
        self._network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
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

    def _run(self, batches: tuple[Array, ...]) -> Array:
        device = self._device
        network = self._network.to(device)  # on first use, where a full GPU is dealt with
        inputs = [
            torch.from_numpy(np.ascontiguousarray(batch, np.float32)).to(device)
            for batch in batches
        ]
        is_reduced = not self._exact and has_bfloat16(device)
        with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, enabled=is_reduced):
            return network(*inputs).cpu().numpy()
