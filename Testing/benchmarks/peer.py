"""`lungcad analyze` against MONAI's `lung_nodule_ct_detection` RetinaNet, in one run.

    python -m benchmarks.peer SCAN...        (from Testing/)

The peer is built from its published configuration; untrained weights cost the same time. Only its
network is timed, in float32: no reading, resampling, overlap or box selection. It runs on windows
of the resampled scan, and the time is scaled by volume, as the whole does not fit in memory.

LungCAD is timed as it is, in float32, and beside a process that keeps one core busy.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import busy_core, report
from LungCADLib.scans.reading import read_scan
from support.peers import monai

SPACING_MM = (1.25, 0.703125, 0.703125)
WINDOW = (192, 192, 80)


class Pyramid(torch.nn.Module):
    """ResNet-50's first two stages under a 256-channel pyramid, without torchvision's helper."""

    out_channels = 256

    def __init__(self):
        super().__init__()
        pyramids = monai.networks.blocks.feature_pyramid_network
        self.body = monai.networks.nets.resnet50(
            spatial_dims=3, n_input_channels=1, conv1_t_stride=(2, 2, 1), conv1_t_size=(7, 7, 7)
        )
        self.pyramid = pyramids.FeaturePyramidNetwork(
            3, [256, 512], 256, pyramids.LastLevelMaxPool(3)
        )

    def forward(self, images):
        body = self.body
        first = body.layer1(body.maxpool(body.act(body.bn1(body.conv1(images)))))
        return self.pyramid({"0": first, "1": body.layer2(first)})


def peer_seconds_per_voxel():
    retina_net = monai.apps.detection.networks.retinanet_network.RetinaNet
    network = retina_net(3, 1, 3, Pyramid(), size_divisible=(16, 16, 8)).eval()
    seconds = []
    with torch.inference_mode():
        for _ in range(3):
            start = time.perf_counter()
            network(torch.rand(1, 1, *WINDOW))
            seconds.append(time.perf_counter() - start)
    return min(seconds) / np.prod(WINDOW)


def main(*scans):
    print(f"{torch.get_num_threads()} cores")
    per_voxel = peer_seconds_per_voxel()
    for scan in (Path(one).absolute() for one in scans):
        grid = read_scan(scan).hu.grid
        peer = per_voxel * np.prod(grid.spacing_mm * grid.shape / SPACING_MM)
        print(f"{scan.name}, {grid.shape[0]} slices. The peer: {peer:.0f} s")
        usual = analysis_seconds("LungCAD", scan)
        exact = analysis_seconds("in float32", scan, LUNGCAD_FLOAT32="1")
        with busy_core():
            crowded = analysis_seconds("beside a busy core", scan)
        print(
            f"  {peer / usual:.1f} times as fast as the peer, {peer / exact:.1f} times in float32; "
            f"{crowded / usual:.2f} times slower beside a busy core"
        )


def analysis_seconds(name, scan, **variables):
    with tempfile.TemporaryDirectory() as folder:
        return report(f"  {name}", "analyze", scan, "-o", folder, **variables)


if __name__ == "__main__":
    main(*sys.argv[1:])
