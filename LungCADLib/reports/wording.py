"""How findings read. The terminal, the panel and the reports all take their words from here."""

from collections import Counter
from collections.abc import Iterable

from LungCADLib.common.rounding import counted, millimetres, percent, rounded
from LungCADLib.findings.clinical import Sign
from LungCADLib.findings.findings import Findings, Status
from LungCADLib.findings.labels import PENDING, outside_calibration
from LungCADLib.findings.nodule import MASS_ABOVE_MM, Nodule
from LungCADLib.imaging.measurement import Measurement
from LungCADLib.reports.score_wording import reasons_for

RESEARCH_USE = "Research software, not a medical device. A radiologist must confirm every result."
MASS_NOTE = f"A mass, over {MASS_ABOVE_MM:g} mm, is outside the models' range and has no score."
CALCIUM_SIGNS = {Sign.CALCIFIED, Sign.ECCENTRIC_CALCIUM}
# The bands by which chest physicians choose between surveillance, biopsy and surgery.
INTERMEDIATE_FROM, HIGH_ABOVE = 0.05, 0.65
LOW, RAISED = "low", "raised"
RISK_SCALE = (
    f"low is under {INTERMEDIATE_FROM:.0%}, intermediate {INTERMEDIATE_FROM:.0%} to "
    f"{HIGH_ABOVE:.0%}, and high over {HIGH_ABOVE:.0%}"
)


def listed(parts: Iterable[object]) -> str:
    *first, last = map(str, parts)
    return f"{', '.join(first)} and {last}" if first else last


def risk_word(findings: Findings, nodule: Nodule) -> str:
    score = findings.malignancy(nodule)
    if nodule.is_mass or score is None:
        return ""
    return word_for(score, not outside_calibration(findings, nodule))


def word_for(score: float, is_calibrated: bool) -> str:
    """A score outside the calibration may still raise concern, but cannot allay it."""
    shown = float(rounded(score, 3 if score < 0.1 else 2))  # so that the word fits the figure
    if not is_calibrated:
        return RAISED * (shown >= INTERMEDIATE_FROM)
    return "high" if shown > HIGH_ABOVE else "intermediate" if shown >= INTERMEDIATE_FROM else LOW


def malignancy_text(findings: Findings, nodule: Nodule) -> str:
    if nodule.is_mass:
        return "mass"
    score = findings.malignancy(nodule)
    return PENDING if score is None else starred_percent(findings, nodule, score)


def starred_percent(findings: Findings, nodule: Nodule, score: float) -> str:
    return percent(score) + "*" * bool(outside_calibration(findings, nodule))


def score_notes(findings: Findings) -> list[str]:
    """What to read under a table of scores."""
    nodules = [nodule for nodule in findings.nodules if not nodule.is_mass]
    reasons = dict.fromkeys(
        reason for nodule in nodules for reason in outside_calibration(findings, nodule)
    )
    notes = [MASS_NOTE] if len(nodules) < len(findings.nodules) else []
    notes += (
        [f"* Outside the calibration ({', '.join(reasons)}), so not a probability."]
        if reasons
        else []
    )
    return notes + [findings.score_basis] * bool(findings.nodules and findings.score_basis)


def score_text(findings: Findings, nodule: Nodule) -> str:
    score = findings.malignancy(nodule)
    if nodule.is_mass or score is None:
        return MASS_NOTE if nodule.is_mass else "being recomputed"
    if reasons := outside_calibration(findings, nodule):
        caveat = f"outside the calibration ({', '.join(reasons)}), so not a probability"
        return "; ".join(filter(None, (risk_word(findings, nodule), percent(score), caveat)))
    return f"{risk_word(findings, nodule)} ({percent(score)})"


def explanation_facts(nodule: Nodule) -> list[tuple[str, str]]:
    """What the score rests on, as (title, text)."""
    if not (assessment := nodule.assessment) or nodule.is_mass:
        return []
    spread = assessment.spread
    facts = {
        "Suspicion": f"radiologists would rate it about {rounded(assessment.suspicion, 1)} out of 5",
        "Agreement": spread
        and f"the models give from {percent(spread[0])} to {percent(spread[1])}",
    }
    return reason_facts(nodule) + [(title, text) for title, text in facts.items() if text]


def reason_facts(nodule: Nodule) -> list[tuple[str, str]]:
    reasons = reasons_for(nodule.assessment) if nodule.assessment and not nodule.is_mass else ""
    return [("Reasons", reasons)] if reasons else []


def size_text(measured: Measurement) -> str:
    if measured.too_small_to_measure:
        return "too small to measure"
    return (
        f"{millimetres(measured.long_axis_mm)} \N{MULTIPLICATION SIGN} "
        f"{millimetres(measured.short_axis_mm)} mm, "
        f"mean {measured.reported_mean_mm} mm, {rounded(measured.volume_mm3)} mm³"
    )


def place_text(findings: Findings, nodule: Nodule) -> str:
    series = findings.source.acquisition.series_number
    parts = []
    if nodule.lobe:
        lobe = "lingula of the " * nodule.in_lingula + nodule.lobe.words
        parts.append(lobe + " (estimated)" * nodule.lobe_is_estimated)
    parts += [] if series is None else [f"series {series}"]
    return ", ".join([*parts, f"image {findings.source.image_number_at(nodule.center_lps_mm)}"])


def _may_hold_unsuggested_calcium(findings: Findings, nodule: Nodule) -> bool:
    """With contrast, any vessel that a mass encases is as dense."""
    is_dense = nodule.whole.may_hold_calcium and not findings.has_contrast
    return is_dense and not CALCIUM_SIGNS & set(findings.signs(nodule))


def nodule_facts(findings: Findings, nodule: Nodule) -> list[tuple[str, str]]:
    """A nodule's measurements and score, as (title, text)."""
    density = f"{nodule.type or PENDING}, mean {rounded(nodule.whole.mean_hu)} HU"
    if nodule.reader.benign_feature:
        density += f"; {nodule.reader.benign_feature} confirmed by the reader"
    elif _may_hold_unsuggested_calcium(findings, nodule):
        density += "; may hold calcium, which is not taken as benign"
    stated = {
        "spiculated": nodule.reader.spiculated,
        "cavitating": nodule.reader.cavitating,
        "taken for infection": nodule.reader.infection,
    }
    density += "".join(f"; {words}" for words, holds in stated.items() if holds)
    facts = [
        ("Place", place_text(findings, nodule)),
        ("Size", size_text(nodule.whole)),
        ("Type", density),
    ]
    if nodule.solid_core:
        facts.append(("Solid core", size_text(nodule.solid_core)))
    if looks := suggestions_text(findings, nodule):
        facts.append(("Appearance", looks))
    return [*facts, ("Malignancy", score_text(findings, nodule))]


def suggestions_text(findings: Findings, nodule: Nodule) -> str:
    signs = findings.suggestions(nodule)
    return f"{', '.join(signs)} (suggested, not confirmed)" if signs else ""


def counts_as(findings: Findings, nodule: Nodule) -> str:
    if nodule.reader.infection or Sign.INFECTION in findings.suggestions(nodule):
        return "patch"
    return "mass" if nodule.is_mass else "nodule"


def scan_result(findings: Findings) -> str:
    """The scan's result in a sentence. Only a complete search of whole lungs can be negative."""
    nodules = findings.nodules
    counts = Counter(counts_as(findings, nodule) for nodule in nodules)
    parts = [counted(counts[kind], kind) for kind in ("mass", "nodule") if counts[kind]]
    if patches := counts["patch"]:
        parts.append(f"{patches} patch{'es' * (patches > 1)} suggesting infection")
    if findings.status is Status.COMPLETE:
        if nodules:
            return f"{listed(parts)} found."
        if findings.covers_the_lungs:
            return "No nodules found."
        return "Incomplete: nothing was found in the part searched, but it is not the whole lungs."
    state = (
        f"Analysis failed. {findings.failure}"
        if findings.status is Status.FAILED
        else "Not analysed."
    )
    return f"{state} {listed(parts)} marked." if nodules else state
