"""How large each model is and how long it trains. Both recipes run through the same code."""

from dataclasses import dataclass
from functools import partial

from LungCADLib.inference.recipe import Recipe


@dataclass(frozen=True)
class Recipes:
    """Attributes:
    models: By name. The rater and the verifier start from the outliner's encoder, so have its widths;
        likewise the mass network from the detector.
    folds: Each member of a malignancy family leaves out one, for out-of-fold predictions.
    min_scans_per_outcome: With fewer, the full-CT model is not trained.
    """

    models: dict[str, Recipe]
    folds: int
    min_scans_per_outcome: int = 100


_guided = partial(Recipe, members=4, guided=True, distilled=True)

RECIPES = {
    "compact": Recipes(
        {
            "detector": Recipe([32, 64, 96], 14000),
            "outliner": Recipe([32, 48, 64], 7000),
            "verifier": Recipe([32, 48, 64], 10000, 2e-3, batch=32),
            "chest": Recipe([32, 48, 64, 96], 10000, batch=2, patch_voxels=64, spacing_mm=3.0),
            "masses": Recipe(
                [32, 64, 96, 96, 96],
                30000,
                2e-3,
                members=2,
                batch=6,
                patch_voxels=48,
                spacing_mm=2.0,
            ),
            "rater": Recipe([32, 48, 64], 1000, 1e-3, members=4),
            "densenet": _guided([16, 8], 700, 4e-3, batch=16),
            "slices": _guided(
                [64, 128, 32], 700, 1e-3, muon=False, backbone="timm/resnet18.a1_in1k"
            ),
            "deeppnp": _guided([25, 30], 1000, 3e-3, batch=16, muon=False),
            "boosted": Recipe([], 150, 0.04, members=4, guided=True),
            "full-ct": Recipe(
                [16, 32, 64], 4000, 1e-3, members=4, batch=4, patch_voxels=96, spacing_mm=3.5
            ),
        },
        folds=4,
    ),
    # The papers' input sizes, widths, learning rates and member counts. It needs a GPU.
    "paper": Recipes(
        {
            "detector": Recipe([64, 128, 256], 125_000, members=5),
            "outliner": Recipe([64, 128, 256], 50_000, 1e-3, members=10, muon=False),
            "verifier": Recipe([64, 128, 256], 40_000, 1e-3, members=5, batch=64),
            "rater": Recipe([64, 128, 256], 5000, 1e-4, members=5, muon=False),
            "densenet": Recipe(
                [64, 32],
                60_000,
                1e-4,
                0,
                members=15,
                batch=3,
                patch_voxels=64,
                spacing_mm=0.625,
                benign_shares=15,
                muon=False,
            ),
            "slices": Recipe(
                [32, 64, 128],
                30_000,
                1e-4,
                0,
                members=15,
                batch=8,
                patch_voxels=64,
                spacing_mm=0.625,
                benign_shares=15,
                muon=False,
            ),
            "deeppnp": Recipe(
                [100, 100],
                25_000,
                2.092e-5,
                0,
                members=5,
                batch=16,
                patch_voxels=64,
                spacing_mm=50 / 64,
                muon=False,
            ),
            "boosted": Recipe([], 1000, 0.01, members=15, benign_shares=15),
            "full-ct": Recipe(
                [64, 128, 256, 512],
                100_000,
                1e-5,
                members=5,
                batch=8,
                patch_voxels=256,
                spacing_mm=1.4,
                muon=False,
            ),
            "chest": Recipe([64, 96, 128, 192], 50_000, batch=4, patch_voxels=80, spacing_mm=3.0),
            "masses": Recipe(
                [64, 128, 256, 256, 256],
                50_000,
                2e-3,
                members=3,
                batch=16,
                patch_voxels=64,
                spacing_mm=2.0,
            ),
        },
        folds=5,
    ),
}
