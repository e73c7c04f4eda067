"""The papers' malignancy networks. Like the rater, each maps HU patches, their masks and their
spacing to (batch, outputs), and output 0 rises with malignancy."""

import torch
from torch import Tensor, nn

from LungCADLib.inference.networks.unet import normalise_hu


class DenseNet39(nn.Module):
    """Three dense blocks of four layers. The paper gives the count of 39 but not a layer's make-up;
    ours has three convolutions, which with the stem and two transitions makes 39."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        channels, growth = widths
        layers: list[nn.Module] = [nn.Conv3d(1, channels, 4, 2, 1, bias=False)]
        for block in range(3):
            if block:
                layers += [_activated(channels, channels // 2, 1), nn.AvgPool3d(2)]
                channels //= 2
            for _ in range(4):
                layers.append(_DenseLayer(channels, growth))
                channels += growth
        self.features = nn.Sequential(*layers, nn.BatchNorm3d(channels), nn.ReLU())
        self.head = nn.Sequential(nn.Dropout(0.5), nn.Linear(channels, 1))

    @property
    def heat_map_layer(self) -> nn.Module:
        return self.features

    def forward(self, hu: Tensor, mask: Tensor, spacing_mm: Tensor) -> Tensor:
        return self.head(self.features(normalise_hu(hu)[:, None]).mean((2, 3, 4))).float()


class SliceNet(nn.Module):
    """The 2D CNN: each axial slice of the nodule is scored in the light of all its slices, through
    a bilinear map, and the nodule takes the highest score."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        first, second, third = widths
        # Kernels one slice deep, so that a patch's slices go through together.
        self.features = nn.Sequential(
            nn.Conv3d(1, first, (1, 4, 4), (1, 2, 2), (0, 1, 1)),
            nn.ReLU(),
            nn.Conv3d(first, second, (1, 3, 3), padding=(0, 1, 1)),
            nn.BatchNorm3d(second),
            nn.ReLU(),
            nn.MaxPool3d((1, 2, 2)),
            nn.Conv3d(second, third, (1, 3, 3), padding=(0, 1, 1)),
            nn.BatchNorm3d(third),
            nn.ReLU(),
        )
        self.in_context = nn.Bilinear(third, third, third)
        self.head = nn.Sequential(nn.ReLU(), nn.Dropout(0.2), nn.Linear(third, 1))

    def forward(self, hu: Tensor, mask: Tensor, spacing_mm: Tensor) -> Tensor:
        slices = self.features(normalise_hu(hu)[:, None]).mean((3, 4)).transpose(1, 2).float()
        fullest = mask.amax((2, 3))
        has_nodule = (fullest >= 0.5 * fullest.amax(1, keepdim=True))[..., None]
        context = (slices * has_nodule).sum(1, keepdim=True) / has_nodule.sum(1, keepdim=True)
        scores = self.head(slices + self.in_context(slices, context.expand_as(slices))).float()
        return scores.masked_fill(~has_nodule, -torch.inf).amax(1)


class DeepPnp(nn.Module):
    """A 3D EfficientNet-B0 on a window of 1400 HU about -300. `widths` holds the percentages of
    B0's width and depth."""

    def __init__(self, widths: list[int]) -> None:
        from monai.networks.nets import EfficientNet  # slow to import, and seldom needed

        super().__init__()
        stages = (
            "r1_k3_s11_e1_i32_o16", "r2_k3_s22_e6_i16_o24", "r2_k5_s22_e6_i24_o40", "r3_k3_s22_e6_i40_o80",
            "r3_k5_s11_e6_i80_o112", "r4_k5_s22_e6_i112_o192", "r1_k3_s11_e6_i192_o320",
        )  # fmt: skip
        width, depth = (percent / 100 for percent in widths)
        self.network = EfficientNet(
            [f"{stage}_se0.25" for stage in stages],
            3,
            1,
            1,
            width,
            depth,
            dropout_rate=0.223,
            image_size=64,
            norm="batch",
        )

    @property
    def heat_map_layer(self) -> nn.Module:
        return self.network._blocks[2]  # later maps are too few voxels across to point anywhere

    def forward(self, hu: Tensor, mask: Tensor, spacing_mm: Tensor) -> Tensor:
        with torch.autocast(
            hu.device.type, enabled=hu.is_cuda and torch.is_autocast_enabled("cuda")
        ):
            return self.network(((hu + 1000) / 1400).clamp(0, 1)[:, None]).float()


class _DenseLayer(nn.Module):
    def __init__(self, inputs: int, growth: int) -> None:
        super().__init__()
        self.grow = nn.Sequential(
            _activated(inputs, 2 * growth, 1),
            _activated(2 * growth, growth, 3),
            _activated(growth, growth, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([features, self.grow(features)], 1)


def _activated(inputs: int, outputs: int, kernel: int) -> nn.Module:
    convolution = nn.Conv3d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(nn.BatchNorm3d(inputs), nn.ReLU(inplace=True), convolution)
