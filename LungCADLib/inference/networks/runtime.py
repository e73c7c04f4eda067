"""Where, and in what precision, the networks run."""

import contextlib
import copy
import os
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache, cached_property

import numpy as np
import torch
from torch import Tensor, nn

from LungCADLib.imaging.geometry import Array
from LungCADLib.inference.networks.unet import ConvBlock

CPU = torch.device("cpu")

_gpu_failures: ContextVar[list[str]] = ContextVar("gpu_failures")
_gpu_turn = threading.Lock()  # one batch at a time: that bounds its memory, and Apple's needs it


def present_gpu() -> torch.device | None:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps") if torch.backends.mps.is_available() else None


@cache
def unusable_gpu() -> str:
    """Why a GPU that is present cannot be used; empty if it can, or if there is none."""
    if gpu := present_gpu():
        try:
            nn.Conv3d(1, 1, 1).to(gpu)(torch.ones(1, 1, 2, 2, 2, device=gpu)).sum().item()
        except (RuntimeError, AssertionError) as error:
            if not _is_shortage(error):  # which passes, unlike a card that torch does not support
                return f"The GPU cannot be used ({_first_line(error)}), so the CPU is."
    return ""


def inference_device() -> torch.device:
    return CPU if unusable_gpu() else present_gpu() or CPU


def best_device() -> torch.device:
    """For training, which cannot fall back step by step and so keeps off Apple's GPU."""
    return inference_device() if inference_device().type == "cuda" else CPU


def has_bfloat16(device: torch.device) -> bool:
    """Emulated, it is far slower than float32."""
    if os.environ.get("LUNGCAD_FLOAT32") == "1":
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device == CPU and torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> contextlib.AbstractContextManager[object]:
    if has_bfloat16(device):
        return torch.autocast(device.type, torch.bfloat16)
    return contextlib.nullcontext()


@contextlib.contextmanager
def noting_fallbacks() -> Iterator[None]:
    """Bounds one scan's work, so that `fallbacks` tells of that scan alone."""
    token = _gpu_failures.set([])
    try:
        yield
    finally:
        _gpu_failures.reset(token)


def fallbacks() -> tuple[str, ...]:
    """Why this scan's work ran on the CPU although there is a GPU."""
    return tuple(filter(None, [unusable_gpu(), *_gpu_failures.get([])[:1]]))


class Predictor:
    """A frozen copy of a trained network that maps NumPy batches to NumPy batches.

    Whatever fails on a GPU is done again on the CPU, and the next call tries the GPU anew.
    Several threads may call it at once.
    """

    def __init__(
        self, network: nn.Module, device: torch.device, *, exact: bool = False, spent: bool = False
    ) -> None:
        """Args:
        exact: Stay in float32, so that measurements agree between computers.
        spent: The caller has no more use for the network, which saves copying it.
        """
        self._on_cpu = (network if spent else copy.deepcopy(network)).eval()
        for block in self._on_cpu.modules():
            if isinstance(block, ConvBlock):
                block.fold_normalisation()
        self._on_cpu.to(CPU, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        self._on_cpu.requires_grad_(False)
        self._device = device
        self._exact = exact
        if exact and device.type == "cuda":
            torch.backends.cudnn.allow_tf32 = False  # it keeps 10 bits of float32's 23

    def __call__(self, *batches: Array) -> Array:
        def predict(network: nn.Module, inputs: list[Tensor]) -> Tensor:
            device = inputs[0].device
            with contextlib.nullcontext() if self._exact else mixed_precision(device):
                return network(*inputs)

        return self._run(predict, batches)

    @property
    def has_heat_map(self) -> bool:
        return hasattr(self._on_cpu, "heat_map_layer")

    def grad_cam(self, *batches: Array) -> Array:
        """Selvaraju's Grad-CAM of output 0, at the network's `heat_map_layer`, for a batch of one."""
        return self._run(_grad_cam, batches)

    @cached_property
    def _on_gpu(self) -> nn.Module:
        """Copied on first use, where a full GPU is dealt with."""
        network = copy.deepcopy(self._on_cpu)
        if self._device.type == "mps":  # which has no 3D channels-last layout
            network.to(memory_format=torch.contiguous_format)
        return network.to(self._device)

    def _run(
        self, work: Callable[[nn.Module, list[Tensor]], Tensor], batches: tuple[Array, ...]
    ) -> Array:
        inputs = [torch.from_numpy(np.ascontiguousarray(batch, np.float32)) for batch in batches]
        if self._device != CPU:
            try:
                with _gpu_turn:
                    return (
                        work(self._on_gpu, [one.to(self._device) for one in inputs]).cpu().numpy()
                    )
            except RuntimeError as error:  # cuBLAS and cuDNN raise plain ones when it is full
                cause = "is full" if _is_shortage(error) else f"failed ({_first_line(error)})"
                _gpu_failures.get([]).append(f"The GPU {cause}, so the CPU was used.")
            with contextlib.suppress(RuntimeError):
                torch.cuda.empty_cache()  # Slicer's views need that memory too
        return work(self._on_cpu, inputs).numpy()


def _grad_cam(network: nn.Module, inputs: list[Tensor]) -> Tensor:
    network = copy.deepcopy(network)  # the hook must not see another thread's batch
    maps: list[Tensor] = []

    def keep(layer: nn.Module, inputs: object, output: Tensor) -> Tensor:
        maps.append(output.detach().requires_grad_())
        return maps[0]

    with network.heat_map_layer.register_forward_hook(keep):  # type: ignore[union-attr]
        output = network(*inputs)[0, 0]
    (gradient,) = torch.autograd.grad(output, maps)
    return (gradient.mean((2, 3, 4), keepdim=True) * maps[0]).sum(1).relu()[0].detach()


def _is_shortage(error: Exception) -> bool:
    signs = ("out of memory", "ALLOC_FAILED", "ALLOCATION_FAILED")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
