"""Score an outlined nodule, say what the score rests on, and say what type it is and where it lies."""

import numpy as np
from numpy.typing import ArrayLike

from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.nodule import Assessment
from LungCADLib.imaging.anatomy import Lungs, Part
from LungCADLib.imaging.geometry import Array, Grid, Volume
from LungCADLib.imaging.measurement import has_dense_part, has_plain_core, measure
from LungCADLib.imaging.outline import Outline
from LungCADLib.inference.malignancy import families
from LungCADLib.inference.models import Models
from LungCADLib.inference.networks.rater import OUTPUTS
from LungCADLib.inference.signs import signs_of

MIN_PART_SOLID_MM = 6


def assess(outline: Outline, hu: Volume, lungs: Lungs | None, models: Models) -> Assessment:
    ensemble = models.ensemble
    outputs = {}
    leading_features: dict[str, float] = {}
    for name, model in models.families.items():
        if name == families.BOOSTED:
            margin, leading_features = families.boosted_margin(
                families.nodule_features(outline, hu), model.members
            )
            outputs[name] = np.array([[margin]])
        else:
            outputs[name] = families.network_outputs(outline, hu, model.recipe, model.members)
    ratings = dict(zip(OUTPUTS, outputs[families.RATER].mean(axis=0).tolist(), strict=True))
    stacked = {name: float(outputs[name][:, 0].mean()) for name in ensemble.stack.weights}
    malignancy = float(ensemble.calibration(ensemble.stack.log_odds(stacked)))

    def alone(name: str, output: ArrayLike) -> Array:
        return ensemble.calibration(ensemble.stack.scales[name].log_odds(output))

    by_member = np.concatenate([alone(name, outputs[name][:, 0]) for name in stacked])
    kind = _type_of(outline, hu, ratings["texture"], models)
    return Assessment(
        malignancy=malignancy,
        suspicion=float(np.clip(ratings["malignancy"], 1, 5)),
        spiculation=float(np.clip(ratings["spiculation"], 1, 5)),
        type=kind,
        lobe=lungs.lobe_at(outline.center_lps_mm) if lungs else None,
        band=ensemble.band_of(malignancy),
        family_scores={
            families.TITLES[name]: float(alone(name, output)) for name, output in stacked.items()
        },
        spread=(float(by_member.min()), float(by_member.max())),
        leading_features=leading_features,
        heat_map=heat_map(outline, hu, models),
        signs=signs_of(outline, hu, lungs, kind, ratings),
        in_lingula=lungs is not None and lungs.part_at(outline.center_lps_mm) is Part.LINGULA,
    )


def _type_of(outline: Outline, hu: Volume, texture: float, models: Models) -> NoduleType:
    """In a small nodule a core cannot be told from partial volume, so only a reader may see one."""
    kind = models.ensemble.types.type_of(texture, has_plain_core=has_plain_core(outline, hu))
    if kind is NoduleType.PART_SOLID and measure(outline, hu).reported_mean_mm < MIN_PART_SOLID_MM:
        return NoduleType.SOLID if has_dense_part(outline, hu) else NoduleType.NON_SOLID
    return kind


def heat_map(outline: Outline, hu: Volume, models: Models) -> Volume:
    """Grad-CAM, from 0 to 255, of the first member of the 3D network that weighs most."""
    weights = models.ensemble.stack.weights
    able = [
        name
        for name, model in models.families.items()
        if name != families.BOOSTED and model.members[0].has_heat_map
    ]
    model = models.families[max(able, key=lambda name: weights.get(name, 0))]
    patch, inputs = families.network_inputs(outline, hu, model.recipe)
    heat = model.members[0].grad_cam(*(one[:1] for one in inputs))
    grid = Grid.centered(
        patch.center_lps_mm, heat.shape, patch.steps_mm * patch.shape[0] / heat.shape[0]
    )
    return Volume(np.rint(255 * (heat - heat.min()) / (np.ptp(heat) or 1)).astype(np.uint8), grid)
