"""`lungcad analyze` against MONAI's `lung_nodule_ct_detection` RetinaNet, in one run.

    python -m benchmarks.peer SCAN...        (from Testing/)

The peer is built from its published configuration; untrained weights cost the same time. Only its
network is timed, in float32: no reading, resampling, overlap or box selection. It runs on windows
of the resampled scan, and the time is scaled by volume, as the whole does not fit in memory.
"""

import sys
import tempfile
import time

import numpy as np
import torch
from monai.apps.detection.networks.retinanet_network import RetinaNet
from monai.networks.blocks import FeaturePyramidNetwork
from monai.networks.blocks.feature_pyramid_network import LastLevelMaxPool
from monai.networks.nets.resnet import resnet50

from benchmarks.timing import report
from LungCADLib.scans.reading import read_scan

SPACING_MM = (1.25, 0.703125, 0.703125)
WINDOW = (192, 192, 80)


class Pyramid(torch.nn.Module):
    """ResNet-50's first two stages under a 256-channel pyramid, without torchvision's helper."""

    out_channels = 256

    def __init__(self):
        super().__init__()
        self.body = resnet50(
            spatial_dims=3, n_input_channels=1, conv1_t_stride=(2, 2, 1), conv1_t_size=(7, 7, 7)
        )
        self.pyramid = FeaturePyramidNetwork(3, [256, 512], 256, LastLevelMaxPool(3))

    def forward(self, images):
        body = self.body
        first = body.layer1(body.maxpool(body.act(body.bn1(body.conv1(images)))))
        return self.pyramid({"0": first, "1": body.layer2(first)})


def peer_seconds_per_voxel():
    network = RetinaNet(3, 1, 3, Pyramid(), size_divisible=(16, 16, 8)).eval()
    seconds = []
    with torch.inference_mode():
        for _ in range(4):
            start = time.perf_counter()
            network(torch.rand(1, 1, *WINDOW))
            seconds.append(time.perf_counter() - start)
    return min(seconds) / np.prod(WINDOW)


def main(*scans):
    per_voxel = peer_seconds_per_voxel()
    for scan in scans:
        grid = read_scan(scan).hu.grid
        peer = per_voxel * np.prod(grid.spacing_mm * grid.shape / SPACING_MM)
        with tempfile.TemporaryDirectory() as folder:
            ours = report(f"{scan} ({grid.shape[0]} slices)", "analyze", scan, "-o", folder)
        print(f"  the peer: {peer:.0f} s, {peer / ours:.1f} times as long")


if __name__ == "__main__":
    main(*sys.argv[1:])
