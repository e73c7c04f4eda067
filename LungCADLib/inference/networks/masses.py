"""The network that finds and outlines large lesions."""

import torch
from torch import Tensor, nn

from LungCADLib.inference.networks.unet import (
    CELL_VOXELS,
    ConvBlock,
    Encoder,
    UNet,
    folded,
    normalise_hu,
)

FAINT_START = 0.05


def mass_network(widths: list[int]) -> UNet:
    """A U-Net of the first three widths. Any more add the mediastinal window, and each a residual
    block of wider context."""
    network = UNet(widths[:3])
    if len(widths) > 3:
        network.encoder = _MediastinalEncoder(widths)
    return network


class _MediastinalEncoder(Encoder):
    """In the lung window, tumour, fat and enhanced blood are nearly alike."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__(widths[:3])
        fine, _, coarse, *inner = widths
        self.soft_tissue = _faint(ConvBlock(CELL_VOXELS**3, fine))
        self.context = nn.ModuleList(
            nn.Sequential(ConvBlock(coarse, width), _faint(ConvBlock(width, coarse)))
            for width in inner
        )

    def forward(self, hu: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        stem, rest = self.fine
        soft_tissue = self.soft_tissue(folded(torch.tanh((hu - 40) / 100)))
        fine = rest(stem(folded(normalise_hu(hu))) + soft_tissue)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        for block in self.context:
            coarse = coarse + block(coarse)
        return fine, middle, coarse


def _faint(block: ConvBlock) -> ConvBlock:
    """So that it does not upset the detector's weights, from which the rest starts."""
    nn.init.constant_(block.get_parameter("1.weight"), FAINT_START)
    return block
