"""The second-stage classifier, which takes a closer look at each of the detector's candidates."""

import torch
from torch import Tensor, nn

from LungCADLib.inference.networks.unet import Encoder


class Verifier(nn.Module):
    """Patches zoomed to a candidate (batch, k, j, i) and their spacing, to logits (batch,)."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.encoder = Encoder(widths)
        _, middle, coarse = widths
        self.head = nn.Sequential(
            nn.Linear(middle + 2 * coarse + 1, 96), nn.ReLU(), nn.Dropout(0.2), nn.Linear(96, 1)
        )

    def forward(self, hu: Tensor, spacing_mm: Tensor) -> Tensor:
        _, middle, coarse = self.encoder(hu)
        pooled = [
            one.float().mean((2, 3, 4)) for one in (_central(middle), _central(coarse), coarse)
        ]
        return self.head(torch.cat([*pooled, spacing_mm.log()[:, None]], 1)).float()[:, 0]


def _central(features: Tensor) -> Tensor:
    margin = features.shape[-1] // 4
    return features[..., margin:-margin, margin:-margin, margin:-margin]
