"""The network that scores a whole scan. It is not shipped: it runs only from a site's model folder."""

import torch
from torch import Tensor, nn

from LungCADLib.inference.networks.unet import ConvBlock


class ScanAttention(nn.Module):
    """After Sybil: a residual encoder, pooled both by a learnt attention and by the maximum."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs in zip([1, *widths], widths, strict=False):
            layers += [ConvBlock(inputs, outputs, stride=2), _Residual(outputs)]
        self.encoder = nn.Sequential(*layers)
        self.attention = nn.Conv3d(widths[-1], 1, 1)
        self.head = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * widths[-1], 1))

    def attend(self, hu: Tensor) -> tuple[Tensor, Tensor]:
        """Cancer logits (batch,), and log attention (batch, k, j, i), whose exponentials sum to 1."""
        features = self.encoder(((hu.clamp(-1020, 300) + 1020) / 1320)[:, None])
        log_attention = self.attention(features).float().flatten(1).log_softmax(1)
        cells = features.float().flatten(2)
        pooled = torch.cat([(cells * log_attention.exp()[:, None]).sum(2), cells.amax(2)], 1)
        return self.head(pooled).float()[:, 0], log_attention.view(-1, *features.shape[2:])

    def forward(self, hu: Tensor) -> Tensor:
        return self.attend(hu)[0]


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(ConvBlock(channels, channels), ConvBlock(channels, channels))

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)
