"""Where, and in what precision, the networks run."""

import copy
from functools import cache

import numpy as np
import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from LungCADLib.networks.unet import ConvBlock
from LungCADLib.scans.geometry import Array


@cache
def best_device() -> torch.device:
    """CUDA if it can really run a convolution, else the CPU."""
    if torch.cuda.is_available():
        try:
            nn.Conv3d(1, 1, 1).cuda()(torch.ones(1, 1, 2, 2, 2, device="cuda")).sum().item()
        except RuntimeError:  # a card that this build of torch does not support
            return torch.device("cpu")
        return torch.device("cuda")
    return torch.device("cpu")


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the processor has it. Emulated, it is far slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


class Predictor:
    """A frozen copy of a trained network that maps NumPy batches to NumPy batches."""

    def __init__(self, network: nn.Module, device: torch.device, *, exact: bool = False) -> None:
        """With `exact`, stay in float32, so that measurements agree between computers."""
        self._network = copy.deepcopy(network).eval()
        for block in self._network.modules():
            if isinstance(block, ConvBlock):
                block[0], block[1] = fuse_conv_bn_eval(block[0], block[1]), nn.Identity()
        self._network.to(device, memory_format=torch.channels_last_3d)
        self._device = device
        self._exact = exact

    def __call__(self, *batches: Array) -> Array:
        inputs = [
            torch.from_numpy(np.ascontiguousarray(batch, np.float32)).to(self._device)
            for batch in batches
        ]
        precision = (
            torch.autocast(self._device.type, enabled=False)
            if self._exact
            else mixed_precision(self._device)
        )
        with torch.inference_mode(), precision:
            return self._network(*inputs).cpu().numpy()
