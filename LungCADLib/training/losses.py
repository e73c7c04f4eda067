"""Losses that torch lacks. MONAI has them, but cannot be imported beside the newest torch."""

from torch import Tensor
from torch.nn import functional

SMOOTHING = 1e-5


def dice_loss(chances: Tensor, masks: Tensor, *, power: int = 1) -> Tensor:
    """The mean over a batch. With a `power` of 2 it is least at soft masks' own values."""
    chances, masks = chances.flatten(1), masks.flatten(1)
    sizes = (chances**power + masks**power).sum(1)
    return 1 - ((2 * (chances * masks).sum(1) + SMOOTHING) / (sizes + SMOOTHING)).mean()


def focal_loss(logits: Tensor, labels: Tensor, positive_share: float | None = None) -> Tensor:
    """Lin's, with a gamma of 2, for labels of 0 and 1. `positive_share` is its alpha."""
    entropy = functional.binary_cross_entropy_with_logits(logits, labels, reduction="none")
    losses = (logits.sigmoid() - labels) ** 2 * entropy
    if positive_share is not None:
        losses = losses * (positive_share * labels + (1 - positive_share) * (1 - labels))
    return losses.mean()
