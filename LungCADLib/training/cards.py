"""The words of a model card. Its figures come from `figures` and `validation`."""

from LungCADLib.models import Card

PURPOSES = {
    "detector": "Finds nodules at 1 mm and masses at 3 mm: an anchor-free Retina U-Net.",
    "verifier": "Gives a second opinion on each candidate, from a zoomed patch: a 3D CNN.",
    "outliner": "Outlines the lesion in the middle of a patch that is zoomed to its size: a 3D U-Net.",
    "rater": "Predicts radiologists' ratings of malignancy, texture and spiculation: a 3D CNN.",
    "densenet": "Scores malignancy from a patch: a 3D DenseNet-39.",
    "slices": "Scores malignancy from axial slices in each other's context: a 2D CNN.",
    "deeppnp": "Scores malignancy from a 50 mm patch: a 3D EfficientNet-B0.",
    "boosted": "Scores malignancy from radiomic and curvature features: XGBoost.",
    "ensemble": "Stacks the malignancy families, calibrates the result and sets the risk bands.",
    "full-ct": "Scores a whole scan, attending to its lesions, and adjusts its nodules' scores.",
    "lungs": "Segments the lungs: a SegResNet.",
}
LIMITS = {
    "detector": [
        "Its masses are enlarged nodules, and it knows only the scanners of its whole scans well.",
        "It was not trained to find airway, hilar, mediastinal or pleural disease.",
        "The threshold was chosen on the validation scans, so their figures flatter it.",
    ],
    "verifier": ["It is used only with the detector, whose card has their figures and limits."],
    "outliner": [
        "It learnt from nodules resampled to 1 mm, and from simulated masses and ellipsoids.",
        "Where a mass meets the hilum, the chest wall or collapsed lung, its outline needs checking.",
    ],
    "ensemble": [
        "Without outcomes, labels are radiologists' impressions, and size explains most of them. The "
        "score is then scaled so that its mean in each size band matches the NLST's cancer rate, "
        "and it is not validated against outcomes.",
        "The operating points' specificities hold for these labels, not for a screening population.",
        "The choice of families and the type thresholds were fitted to the out-of-fold outputs, so "
        "those figures flatter them a little. The validation figures do not.",
        "A mass, a contrast scan, a known cancer and a pure ground-glass nodule are outside the "
        "calibration.",
    ],
    "full-ct": [
        "Its weight against the nodules' scores was fitted on scans that the nodule models trained on."
    ],
    "lungs": ["Its targets are model-labelled, by the threshold method, whose faults it inherits."],
}


def describe(name: str, source: str, counts: dict[str, int]) -> Card:
    return {
        "purpose": PURPOSES[name],
        "licence": "Apache-2.0, subject to the terms of the data",
        "data": {"source": source, **counts},
        "limits": LIMITS.get(
            name, ["It is used only through the ensemble, whose limits are its own."]
        ),
    }


def basis(nodules: int, malignant: int, *, has_outcomes: bool) -> str:
    """What the panel and the reports say that the score rests on."""
    if has_outcomes:
        return (
            f"Malignancy is calibrated to this site's own outcomes in {nodules} nodules, {malignant} of "
            "them malignant, and holds only for patients like those."
        )
    return (
        "Malignancy is learnt from radiologists' ratings of LIDC-IDRI nodules, not from biopsies, and "
        "scaled to cancer rates by size in the NLST screening trial. It is not validated against outcomes."
    )
