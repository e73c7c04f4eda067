"""What the mass network is shown in place of real central tumours, and of their look-alikes."""

import numpy as np
import pytest
from scipy import ndimage

from LungCADLib.training.central_tumours import Growth, Habit
from LungCADLib.training.chests import Tissue
from LungCADLib.training.diseases import unenhanced
from LungCADLib.training.warping import swollen

SHAPE = (40, 40, 40)
NO_GRAIN = np.zeros(SHAPE, np.float32)


def grown(habit, seed):
    """A tumour that starts on the flat border between mediastinal fat and lung, at i = 20."""
    rng, is_lung = np.random.default_rng(seed), np.indices(SHAPE)[2] >= 20
    growth = Growth.at(np.full(3, 19.0), SHAPE, habit, rng)
    is_lung = ndimage.map_coordinates(is_lung, growth.before, order=0, mode="nearest")
    hu = np.where(is_lung, -850, -90).astype(np.float32)
    return growth.as_tumour(hu, is_lung * np.uint8(Tissue.LUNG), 40, NO_GRAIN, rng)


def test_only_a_round_tumour_bulges_far_into_the_lung():
    shares = {}
    for habit in Habit:
        tumours = [one for seed in range(10) if (one := grown(habit, seed))]
        for hu, mask, _ in tumours:
            assert 0 < np.median(hu[ndimage.binary_erosion(mask)]) < 60
        shares[habit] = np.mean([mask[..., 24:].sum() / mask.sum() for _, mask, _ in tumours])
    assert max(shares[Habit.CUFF], shares[Habit.CONTAINED]) < shares[Habit.ROUND] / 2


@pytest.mark.parametrize("factor", [1.2, 2.0])
def test_a_tube_swells_along_its_course_and_leaves_the_rest(factor):
    k, j, i = indices = np.indices(SHAPE, np.float32)
    tube = (np.hypot(j - 20, i - 16 - k / 5) < 3.5).astype(np.float32)
    moved = swollen(indices, np.array([[39, 20, 23.8], [0, 20, 16]]), 3.5, factor)
    areas = ndimage.map_coordinates(tube, moved, order=1).sum(axis=(1, 2))
    assert areas / tube.sum(axis=(1, 2)) == pytest.approx(factor**2, rel=0.1)
    assert np.array_equal(moved[:, :, 0, 0], indices[:, :, 0, 0])


def test_without_contrast_blood_is_as_dense_as_muscle_but_fat_and_bone_stay():
    lung, fat, muscle, blood, bone = unenhanced(np.array([-850, -90, 50, 200, 700]), 200, 40, 0)
    assert (lung, fat, bone) == (-850, -90, 700)
    assert [muscle, blood] == pytest.approx([40, 40], abs=6)
