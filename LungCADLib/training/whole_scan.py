"""Train the full-CT model, which scores a whole scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from LungCADLib.findings.findings import ScanEvidence
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.geometry import Array, Volume
from LungCADLib.inference.malignancy.calibration import Logistic
from LungCADLib.inference.malignancy.stacking import Stack
from LungCADLib.inference.malignancy.whole_scan import lungs_grid
from LungCADLib.inference.models import Card
from LungCADLib.inference.networks.runtime import best_device, mixed_precision
from LungCADLib.inference.networks.whole_scan import ScanAttention
from LungCADLib.inference.recipe import Recipe
from LungCADLib.scans.scan import AIR_HU
from LungCADLib.storage.codec import encode
from LungCADLib.training.loop import OnStep, as_batch, fit
from LungCADLib.training.losses import focal_loss

MAX_SHIFT_SHARE = 0.06


@dataclass(frozen=True, eq=False)
class Example:
    """A scan as a network sees it; `target` marks its cancers."""

    hu: Array
    target: Array
    has_cancer: bool = False

    @classmethod
    def for_full_ct(
        cls, hu: Volume, lungs: Lungs, cancers: Array, has_cancer: bool, recipe: Recipe
    ) -> "Example":
        """`cancers` holds rows (x, y, z, diameter)."""
        grid = lungs_grid(lungs, recipe)
        target = np.zeros(grid.shape, bool)
        for cancer in cancers:
            target[grid.nearest_index(cancer[:3])] = True
        return cls(hu.resampled(grid, outside=AIR_HU).values.astype(np.int16), target, has_cancer)


def train_full_ct(
    network: nn.Module,
    examples: Sequence[Example],
    recipe: Recipe,
    checkpoint: Path,
    on_step: OnStep,
) -> None:
    """Focal loss on the outcome, and a loss on the attention that misses a marked cancer."""
    assert isinstance(network, ScanAttention)
    outcomes = np.array([example.has_cancer for example in examples])
    chances = np.where(outcomes, 0.5 / outcomes.sum(), 0.5 / (~outcomes).sum())

    def draw(step: int, rng: np.random.Generator) -> tuple[Array, Array, Array]:
        drawn = rng.choice(len(examples), recipe.batch, p=chances)
        return *_augmented([examples[int(index)] for index in drawn], rng), outcomes[drawn, None]

    def loss_of(batch: tuple[Array, Array, Array]) -> Tensor:
        hu, cancers, has_cancer = map(as_batch, batch)
        with mixed_precision(best_device()):
            logits, log_attention = network.attend(hu)
        cells = functional.adaptive_max_pool3d(cancers, list(log_attention.shape[1:]))
        misplaced = -(cells * log_attention).sum() / cells.sum().clamp(min=1)
        return focal_loss(logits[:, None], has_cancer) + 0.1 * misplaced

    fit(network, draw, loss_of, recipe, checkpoint, on_step)


def fit_scan_stack(full_ct_outputs: Array, highest_nodule_scores: Array, outcomes: Array) -> Card:
    """The settings of `ScanEvidence`, from held-out outputs."""
    outputs = {
        "full-ct": full_ct_outputs,
        "nodule": ScanEvidence.nodule_log_odds(highest_nodule_scores),
    }
    stack = Stack.fit(outputs, outcomes)
    calibration = Logistic.fit(stack.log_odds(outputs), outcomes)
    slopes = {
        name: calibration.slope * stack.weights[name] * stack.scales[name].slope for name in outputs
    }
    intercept = calibration.log_odds(stack.log_odds(dict.fromkeys(outputs, 0.0)))
    return encode(
        {
            "output_slope": slopes["full-ct"],
            "nodule_slope": slopes["nodule"],
            "intercept": intercept,
            "weights": stack.weights,
        }
    )


def _augmented(examples: list[Example], rng: np.random.Generator) -> tuple[Array, Array]:
    pairs = []
    for example in examples:
        reach = max(1, round(MAX_SHIFT_SHARE * len(example.hu)))
        shift, flip = (
            rng.integers(-reach, reach + 1, 3).tolist(),
            (2,) if rng.random() < 0.5 else (),
        )
        pairs.append(
            [np.flip(np.roll(one, shift, (0, 1, 2)), flip) for one in (example.hu, example.target)]
        )
    hu, targets = (np.array(part, np.float32) for part in zip(*pairs, strict=True))
    return hu + rng.normal(0, 20, (len(hu), 1, 1, 1)).astype(np.float32), targets
