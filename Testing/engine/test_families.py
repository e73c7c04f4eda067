"""The malignancy families against the libraries that they stand in for, and what they say."""

import numpy as np
import pytest
import torch

from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.cues import CUES, leading_cues
from LungCADLib.findings.nodule import Assessment
from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.imaging.outline import FULL, Outline
from LungCADLib.inference.malignancy.assessment import assess
from LungCADLib.inference.malignancy.features import guided_features, paper_features
from LungCADLib.inference.malignancy.trees import Trees
from LungCADLib.inference.networks.deeppnp import DeepPnp
from LungCADLib.reports.score_wording import PHRASES, reasons_for
from LungCADLib.training.losses import dice_loss, focal_loss

GRID = Grid.centered((0, 0, 0), 48, AXIAL_AXES)
RADIUS_MM = np.linalg.norm(GRID.to_lps(np.moveaxis(np.indices(GRID.shape), 0, -1)), axis=-1)


def ball(diameter_mm, density_hu=40):
    filled = np.clip(diameter_mm / 2 - RADIUS_MM + 0.5, 0, 1)
    hu = Volume(np.int16(-850 + filled * (density_hu + 850)), GRID)
    return Outline.trimmed(np.uint8(FULL * filled), GRID), hu


@pytest.mark.parametrize("objective", ["binary:logistic", "reg:squarederror"])
def test_trees_give_xgboosts_margins_and_contributions(objective):
    import xgboost

    rng, names = np.random.default_rng(0), list("abcd")
    values = rng.normal(size=(300, 4))
    labels = values[:, 0] * values[:, 1] + values[:, 2] > 0.5
    values[rng.random(values.shape) < 0.1] = np.nan
    cases = xgboost.DMatrix(values, labels, feature_names=names)
    booster = xgboost.train({"objective": objective, "gamma": 0.5, "nthread": 1}, cases, 20)
    expected = booster.predict(cases, pred_contribs=True, approx_contribs=True)

    trees = Trees(bytes(booster.save_raw("json")))
    for row, parts in zip(values, expected, strict=True):
        margin, moves = trees({k: v for k, v in zip(names, row, strict=True) if np.isfinite(v)})
        assert margin == pytest.approx(parts.sum(), abs=1e-4)
        assert list(moves.values()) == pytest.approx(parts[:-1], abs=1e-4)


def test_the_losses_match_monais():
    from support.peers import monai

    torch.manual_seed(0)
    logits, masks = 3 * torch.randn(5, 1, 4, 4, 4), torch.rand(5, 1, 4, 4, 4)
    for power in (1, 2):
        theirs = monai.losses.DiceLoss(sigmoid=True, squared_pred=power == 2)(logits, masks)
        torch.testing.assert_close(dice_loss(logits.sigmoid(), masks, power=power), theirs)
    for alpha in (None, 0.75):
        theirs = monai.losses.FocalLoss(gamma=2.0, alpha=alpha)(logits, masks.round())
        torch.testing.assert_close(focal_loss(logits, masks.round(), alpha), theirs)


@pytest.mark.parametrize(("width", "depth", "side"), [(50, 50, 32), (25, 100, 64)])
def test_deeppnp_loads_and_matches_monais_efficientnet(width, depth, side):
    """Earlier releases trained MONAI's."""
    from support.peers import monai

    stages = (
        "r1_k3_s11_e1_i32_o16 r2_k3_s22_e6_i16_o24 r2_k5_s22_e6_i24_o40 r3_k3_s22_e6_i40_o80 "
        "r3_k5_s11_e6_i80_o112 r4_k5_s22_e6_i112_o192 r1_k3_s11_e6_i192_o320"
    )
    torch.manual_seed(0)
    blocks = [f"{stage}_se0.25" for stage in stages.split()]
    theirs = monai.networks.nets.EfficientNet(
        blocks, 3, 1, 1, width / 100, depth / 100, image_size=64, norm="batch"
    )
    hu = torch.rand(2, side, side, side) * 1400 - 1000
    for layer in theirs.modules():
        if isinstance(layer, torch.nn.BatchNorm3d):
            layer.momentum = 1  # or the signal fades to nothing on its way through
    ours = DeepPnp([width, depth]).eval()
    with torch.no_grad():
        assert ours(hu, hu, hu).abs().max() < 0.2  # untrained, it claims next to nothing
        theirs((hu[:, None] + 1000) / 1400)
        ours.network.load_state_dict(theirs.state_dict())
        expected = theirs.eval()((hu[:, None] + 1000) / 1400)
        assert (expected[0] - expected[1]).abs() > 0.01
        assert torch.allclose(ours(hu, hu, hu), expected, rtol=1e-3, atol=1e-3)


def test_every_feature_has_a_cue_and_every_cue_its_words():
    for name in guided_features(*ball(9)) | paper_features(*ball(9)):
        assert leading_cues({name: -1.0}), name
    assert PHRASES.keys() == CUES.keys()


@pytest.mark.parametrize("diameter_mm", [1.8, 4, 30])
def test_features_are_finite_at_any_size(diameter_mm):
    assert np.isfinite(list(guided_features(*ball(diameter_mm)).values())).all()


def test_reasons_sum_a_cues_features_and_read_older_results_too():
    def reasons(moves):
        return reasons_for(Assessment(0.1, 3, 1, NoduleType.SOLID, None, leading_features=moves))

    moves = {"size_volume_mm3": 0.3, "size_long_axis_mm": 0.3, "calcium_share": -2, "pleura": 0.01}
    assert (
        reasons(leading_cues(moves)) == "raised by its size; lowered by being as dense as calcium"
    )
    older = {"original_glcm_Idm": -0.4, "original_shape_Sphericity": 0.2}
    assert reasons(older) == "raised by its shape; lowered by its texture"
    assert reasons({}) == reasons({"calcium_share": 1}) == ""


def test_the_shipped_reasons_follow_size_and_calcium(models):
    tiny, small, large, calcified = (
        assess(*one, None, models) for one in (ball(3.5), ball(6), ball(20), ball(20, 900))
    )
    assert list(tiny.family_scores) == ["rating CNN"]
    assert len(small.family_scores) == 5
    assert small.leading_features["size"] < 0 < large.leading_features["size"]
    assert "calcium" not in large.leading_features
    assert calcified.leading_features["calcium"] < 0
    assert calcified.malignancy < large.malignancy / 5


def test_the_shipped_models_still_score_as_the_release_that_had_one_family(models):
    earlier = models.scoring_as("e46876eb")  # as Testing/released names it
    assert list(assess(*ball(12), None, earlier).family_scores) == ["rating CNN"]
    assert models.scoring_as("unknown") is None
