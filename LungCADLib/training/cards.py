"""The words of a model card. Its figures come from `validation`."""

from LungCADLib.models import Card

DATA = (
    "LIDC-IDRI (Armato et al., 2011; The Cancer Imaging Archive; CC BY 3.0), labelled by its "
    "radiologists, with LUNA16's nodule list (Setio et al., 2017; CC BY 4.0) and NODE21's crops. "
    "Patients whose number divides by 5 are never used."
)
PURPOSES = {
    "detector": "Finds nodules at 1 mm and masses at 3 mm: an anchor-free Retina U-Net.",
    "outliner": "Outlines the lesion in the middle of a patch that is zoomed to its size: a 3D U-Net.",
    "rater": "Predicts radiologists' ratings of malignancy, texture and spiculation: a 3D CNN.",
}
LIMITS = {
    "detector": [
        "Its whole-scan negatives come from a few GE scans, and its masses are enlarged nodules.",
        "It was not trained to find airway, hilar, mediastinal or pleural disease.",
        "The threshold was chosen on the validation scans, so their figures flatter it.",
    ],
    "outliner": [
        "It learnt from nodules resampled to 1 mm, and from simulated masses and ellipsoids.",
        "Where a mass meets the hilum, the chest wall or collapsed lung, its outline needs checking.",
    ],
    "rater": [
        "Its labels are radiologists' impressions, not biopsies, and size explains most of them.",
        "The score is scaled so that its mean by size matches cancer rates in the NLST screening "
        "trial. It is not validated against outcomes.",
        "It saw no lesion much over 30 mm.",
    ],
}


def describe(name: str, counts: dict[str, int]) -> Card:
    return {
        "purpose": PURPOSES[name],
        "licence": "Apache-2.0",
        "data": {"source": DATA, **counts},
        "limits": LIMITS[name],
    }
