"""How findings read. The terminal, the panel and the reports all take their words from here."""

from LungCADLib.findings import MASS_ABOVE_MM, Findings, Nodule, Review, Status
from LungCADLib.measuring.measurement import Measurement
from LungCADLib.rounding import counted, millimetres, percent, rounded

RESEARCH_USE = "Research software, not a medical device. A radiologist must confirm every result."
SCORE_BASIS = (
    "Malignancy is learnt from radiologists' ratings of LIDC-IDRI nodules, not from biopsies, and "
    "scaled to cancer rates by size in the NLST screening trial. It is not validated against outcomes."
)
PENDING = "…"

# The Okabe-Ito palette, which colour-blind readers can tell apart.
REVIEW_COLORS = {
    Review.UNREVIEWED: (0.9, 0.62, 0.0),
    Review.ACCEPTED: (0.0, 0.62, 0.45),
    Review.REJECTED: (0.6, 0.6, 0.6),
}


def nodule_name(nodule: Nodule) -> str:
    return f"{'Mass' if nodule.is_mass else 'Nodule'} {nodule.id}"


def segment_id(nodule_id: int, *, of_core: bool = False) -> str:
    return f"Nodule{nodule_id}{'Core' if of_core else ''}"


def nodule_color(nodule: Nodule) -> tuple[float, float, float]:
    return REVIEW_COLORS[nodule.review]


def malignancy_text(findings: Findings, nodule: Nodule) -> str:
    if nodule.is_mass:
        return "mass"
    score = findings.malignancy(nodule)
    return PENDING if score is None else percent(score)


def score_caveat(nodule: Nodule) -> str:
    """Why this nodule's score must not be read as a probability; empty if it may be."""
    if nodule.is_mass:
        return f"A mass, over {MASS_ABOVE_MM:g} mm, is outside the models' range and has no score."
    return ""


def size_text(measured: Measurement) -> str:
    if measured.too_small_to_measure:
        return "too small to measure"
    return (
        f"{millimetres(measured.long_axis_mm)} \N{MULTIPLICATION SIGN} {millimetres(measured.short_axis_mm)} mm, "
        f"mean {measured.reported_mean_mm} mm, {rounded(measured.volume_mm3)} mm³"
    )


def place_text(findings: Findings, nodule: Nodule) -> str:
    series = findings.source.acquisition.series_number
    parts = [nodule.lobe.words + " (estimated)" * nodule.lobe_is_estimated] if nodule.lobe else []
    parts += [] if series is None else [f"series {series}"]
    return ", ".join([*parts, f"image {findings.source.image_number_at(nodule.center_lps_mm)}"])


def nodule_facts(findings: Findings, nodule: Nodule) -> list[tuple[str, str]]:
    """A nodule's measurements and score, as (title, text)."""
    density = f"{nodule.type or PENDING}, mean {rounded(nodule.whole.mean_hu)} HU"
    if nodule.reader.benign_feature:
        density += f"; {nodule.reader.benign_feature} confirmed by the reader"
    elif nodule.whole.may_hold_calcium:
        density += "; may hold calcium, which is not taken as benign"
    if nodule.reader.spiculated:
        density += "; spiculated"
    facts = [
        ("Place", place_text(findings, nodule)),
        ("Size", size_text(nodule.whole)),
        ("Type", density),
    ]
    if nodule.solid_core:
        facts.append(("Solid core", size_text(nodule.solid_core)))
    if nodule.assessment is None:
        score = "being recomputed"
    else:
        score = score_caveat(nodule) or (
            f"{malignancy_text(findings, nodule)}, from a predicted suspicion rating of "
            f"{rounded(nodule.assessment.suspicion, 1)} out of 5"
        )
    return [*facts, ("Malignancy", score)]


def scan_result(findings: Findings) -> str:
    """The scan's result in a sentence. Only a complete search of whole lungs can be negative."""
    nodules = findings.nodules
    masses = sum(nodule.is_mass for nodule in nodules)
    parts = [counted(masses, "mass")] if masses else []
    parts += [counted(len(nodules) - masses, "nodule")] if len(nodules) > masses else []
    listed = " and ".join(parts)
    if findings.status is Status.COMPLETE:
        if nodules:
            return f"{listed} found."
        if findings.covers_the_lungs:
            return "No nodules found."
        return "Incomplete: nothing was found in the part searched, but it is not the whole lungs."
    state = (
        f"Analysis failed. {findings.failure}"
        if findings.status is Status.FAILED
        else "Not analysed."
    )
    return f"{state} {listed} marked." if nodules else state
