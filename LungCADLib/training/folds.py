"""Which cases each member of an ensemble trains on."""

import numpy as np

from LungCADLib.imaging.geometry import Array
from LungCADLib.inference.recipe import Recipe


def patient_folds(patients: list[str], count: int) -> Array:
    """A fold for each row, the same for all rows of a patient."""
    names, patient_of_row = np.unique(patients, return_inverse=True)
    return (np.random.default_rng(0).permutation(len(names)) % count)[patient_of_row]


def member_rows(member: int, folds: Array, labels: list[bool | None], recipe: Recipe) -> Array:
    """Outside its own fold: every case that is not benign, and one share of the benign.

    There are never so many shares that a member would see fewer benign cases than malignant.
    """
    is_benign = np.array([label is False for label in labels])
    shares = max(1, min(recipe.benign_shares, int(is_benign.sum()) // max(labels.count(True), 1)))
    share_of = np.random.default_rng(1).permutation(len(labels)) % shares
    return (folds != own_fold(member, folds)) & (~is_benign | (share_of == member % shares))


def own_fold(member: int, folds: Array) -> int:
    return member % (int(folds.max()) + 1)
