"""The words of a model card. Its figures come from `figures` and `validation`."""

from LungCADLib.inference.models import Card

PURPOSES = {
    "detector": "Finds nodules at 1 mm: an anchor-free Retina U-Net.",
    "verifier": "Gives a second opinion on each candidate, from a zoomed patch: a 3D CNN.",
    "outliner": "Outlines the lesion in the middle of a patch that is zoomed to its size: a 3D U-Net.",
    "rater": "Predicts radiologists' ratings of malignancy, texture and spiculation: a 3D CNN.",
    "densenet": "Scores malignancy from a patch: a 3D DenseNet-39.",
    "slices": "Scores malignancy from axial slices in each other's context: a 2D CNN.",
    "deeppnp": "Scores malignancy from a patch: a 3D EfficientNet-B0.",
    "boosted": "Scores malignancy from radiomic, curvature and surrounding features: XGBoost.",
    "ensemble": "Stacks the malignancy families, calibrates the result and sets the risk bands.",
    "full-ct": "Scores a whole scan, attending to its lesions, and adjusts its nodules' scores.",
    "chest": "Segments lungs, lobes, airways and the aorta at 3 mm, and tells the pose: a 3D U-Net.",
    "masses": "Finds and outlines lesions of 10 mm and more at 2 mm, with wide context: a 3D U-Net.",
}
LIMITS = {
    "detector": [
        "It knows only the scanners of its whole scans well.",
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
        "The families' settings and the type thresholds were chosen with the out-of-fold outputs in "
        "view, so those figures flatter them a little.",
        "A mass, a contrast scan, a known cancer and a pure ground-glass nodule are outside the "
        "calibration.",
    ],
    "full-ct": [
        "Its weight against the nodules' scores was fitted on scans that the nodule models trained on."
    ],
    "chest": [
        "Its targets are model-labelled, and no radiologist has checked them.",
        "Nearly all of the opaque lung that it saw was simulated. It saw no pneumonectomy, "
        "pneumothorax, child or prone patient.",
        "It cannot see a fissure at 3 mm, so near one the lobe may be wrong. The lingula's border "
        "is the horizontal fissure's mirror image.",
    ],
    "masses": [
        "Nearly all of its hilar, mediastinal and cavitating tumours were simulated.",
        "It misses some real ones of the hilum and the mediastinum.",
        "Its thresholds were chosen on the validation data, so their figures flatter it.",
        "It saw next to no pneumonia or collapse, and may take either for a tumour.",
        "It does not tell a lymph node from a tumour, and was not trained on airway or pleural ones.",
    ],
}
# What the networks that see the chest learn from, besides the data set's own scans and nodules.
CHEST_SOURCES = (
    "Scans of QIN LUNG CT (Goldgof et al., 2015; CC BY 3.0), RIDER Lung CT (Zhao et al., 2015; CC BY "
    "4.0), CPTAC-LSCC and TCGA-THCA (CC BY 3.0, unverified), from The Cancer Imaging Archive; their "
    "anatomy and that of LIDC-IDRI's is model-labelled."
)
CANCER_SOURCE = (
    "Cancers of NSCLC Radiogenomics (Bakr et al., 2018; CC BY 3.0, unverified) with that collection's "
    "outlines, as cropped for a public challenge by Owkin whose own terms could not be read."
)


def describe(name: str, source: str, counts: dict[str, int]) -> Card:
    if name in ("chest", "masses") or counts.get("model_labelled_scans"):
        source = f"{source} {CHEST_SOURCES}"
    if counts.get("proven_cancers"):
        source = f"{source} {CANCER_SOURCE}"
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
