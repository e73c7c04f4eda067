"""The network that sees the whole chest: lungs, airways, sides, lobes, the aorta and the pose."""

import itertools
from enum import IntEnum

from torch import Tensor, nn

from LungCADLib.inference.networks.unet import (
    CELL_VOXELS,
    ConvBlock,
    doubled,
    folded,
    normalise_hu,
    unfolded,
)

SPACING_MM = 3.0
SIDE_MULTIPLE = 16


class Cell(IntEnum):
    """The logits that each cell of 2 x 2 x 2 voxels has. Left is as the input has it."""

    LEFT = 0
    BELOW_OBLIQUE_FISSURE = 1
    BELOW_HORIZONTAL_FISSURE = 2  # on the left, below the lingula's upper border
    AORTA = 3
    UPSIDE_DOWN = 4
    BACK_TO_FRONT = 5
    MIRRORED = 6


POSE = slice(Cell.UPSIDE_DOWN, Cell.MIRRORED + 1)  # whether k, j and i each run backwards


class ChestNet(nn.Module):
    """A U-Net of four levels. Its deepest sees from one chest wall to the other."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        pairs = list(itertools.pairwise(widths))
        self.stem = ConvBlock(CELL_VOXELS**3, widths[0])
        self.down = nn.ModuleList(
            nn.Sequential(ConvBlock(upper, lower, stride=2), ConvBlock(lower, lower))
            for upper, lower in pairs
        )
        self.bottom = ConvBlock(widths[-1], widths[-1])
        self.narrow = nn.ModuleList(nn.Conv3d(lower, upper, 1) for upper, lower in pairs)
        self.up = nn.ModuleList(ConvBlock(upper, upper) for upper, _ in pairs)
        self.head = nn.Conv3d(widths[0], len(Cell) + 2 * CELL_VOXELS**3, 1)

    def forward(self, hu: Tensor) -> Tensor:
        """HU (batch, k, j, i) to cells (batch, channels, k / 2, j / 2, i / 2); see `parts_of`."""
        levels = [self.stem(folded(normalise_hu(hu)))]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        features = features + self.bottom(features)
        for narrow, up in zip(reversed(self.narrow), reversed(self.up), strict=True):
            features = up(levels.pop() + doubled(narrow(features)))
        return self.head(features).float()


def parts_of(output: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The logits of `Cell`, and each voxel's logits of lung and of airway."""
    cells, lung, airway = output.split([len(Cell), CELL_VOXELS**3, CELL_VOXELS**3], dim=1)
    return cells, unfolded(lung), unfolded(airway)
