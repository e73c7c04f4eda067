"""The 3D CNN that predicts the ratings that radiologists would give a nodule."""

import torch
from torch import Tensor, nn

from LungCADLib.inference.networks.unet import Encoder

OUTPUTS = ("malignancy", "texture", "spiculation", "lobulation", "margin")
SIZE_FEATURES = 4


class Rater(nn.Module):
    """Pools the encoder's features within and around the outline, and adds the nodule's size."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.encoder = Encoder(widths)
        self.head = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(2 * sum(widths), 64), nn.ReLU(), nn.Linear(64, len(OUTPUTS))
        )
        # The patch is zoomed to the nodule, so size has to come in by itself.
        self.from_size = nn.Sequential(
            nn.Linear(SIZE_FEATURES, 16), nn.Tanh(), nn.Linear(16, len(OUTPUTS))
        )

    @property
    def heat_map_layer(self) -> nn.Module:
        return self.encoder.middle  # the coarse map is only four cells across

    def forward(self, hu: Tensor, mask: Tensor, spacing_mm: Tensor) -> Tensor:
        """Ratings (batch, outputs) on the 1 to 5 scale, from patches and masks (batch, k, j, i)."""
        pooled = []
        for features in self.encoder(hu):
            inside = nn.functional.avg_pool3d(mask[:, None], mask.shape[-1] // features.shape[-1])
            rim = nn.functional.max_pool3d(inside, 3, stride=1, padding=1) - inside
            pooled += [_weighted_mean(features.float(), weights) for weights in (inside, rim)]
        return (
            3
            + self.head(torch.cat(pooled, 1)).float()
            + self.from_size(_size(hu, mask, spacing_mm))
        )


def _weighted_mean(features: Tensor, weights: Tensor) -> Tensor:
    return (features * weights).sum((2, 3, 4)) / (weights.sum((2, 3, 4)) + 1e-3)


def _size(hu: Tensor, mask: Tensor, spacing_mm: Tensor) -> Tensor:
    """Log equivalent diameter, log widest section, and the shares that are solid and ground glass."""
    voxels = mask.sum((1, 2, 3)) + 1
    diameter_mm = spacing_mm * (6 / torch.pi * voxels) ** (1 / 3)
    section_mm = spacing_mm * (4 / torch.pi * (mask.sum((2, 3)).amax(1) + 1)).sqrt()
    shares = [(mask * (hu > level)).sum((1, 2, 3)) / voxels for level in (-250, -500)]
    return torch.stack([2 * (diameter_mm / 8).log(), 2 * (section_mm / 8).log(), *shares], 1)
