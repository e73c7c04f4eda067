"""How findings read. The terminal, the panel and the reports all take their words from here."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal

from LungCADLib.findings import MASS_ABOVE_MM, Findings, Nodule, Review, Status
from LungCADLib.measuring.measurement import Measurement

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


def rounded(value: float, places: int = 0) -> Decimal:
    """Round half up in decimal arithmetic, as the guidelines do."""
    return Decimal(f"{value:.9f}").quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)


def millimetres(value: float) -> str:
    return str(rounded(value, 1))


def percent(probability: float) -> str:
    if probability < 0.001:
        return "<0.1%"
    return (
        ">99%" if probability > 0.99 else f"{rounded(100 * probability, int(probability < 0.1))}%"
    )


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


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
        f"mean {millimetres(measured.mean_diameter_mm)} mm, {rounded(measured.volume_mm3)} mm³"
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
    parts = [f"{masses} mass{'es' if masses > 1 else ''}"] if masses else []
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


@dataclass(frozen=True)
class Cell:
    """What a table shows, and what it sorts by: a number, or else the text."""

    text: str
    number: float | None = None

    @property
    def sort_key(self) -> tuple[float, str]:
        return -math.inf if self.number is None else self.number, self.text


@dataclass(frozen=True)
class Column:
    title: str
    cell: Callable[[Findings, Nodule], Cell]


def _length(value_mm: float) -> Cell:
    return Cell(millimetres(value_mm), value_mm)


def _whole_number(value: float) -> Cell:
    return Cell(str(rounded(value)), value)


def _rank(findings: Findings, nodule: Nodule) -> Cell:
    rank = findings.ranks[nodule.id]
    return Cell("" if nodule.review is Review.REJECTED else str(rank), rank)


def _type(nodule: Nodule) -> Cell:
    core = f", core {millimetres(nodule.solid_core.mean_diameter_mm)}" if nodule.solid_core else ""
    return Cell(f"{nodule.type}{core}" if nodule.type else PENDING)


COLUMNS = (
    Column("Rank", _rank),
    Column("No.", lambda _, nodule: _whole_number(nodule.id)),
    Column(
        "Malignancy",
        lambda findings, nodule: Cell(
            malignancy_text(findings, nodule), findings.malignancy(nodule)
        ),
    ),
    Column("Long (mm)", lambda _, nodule: _length(nodule.whole.long_axis_mm)),
    Column("Short (mm)", lambda _, nodule: _length(nodule.whole.short_axis_mm)),
    Column("Mean (mm)", lambda _, nodule: _length(nodule.whole.mean_diameter_mm)),
    Column("Volume (mm³)", lambda _, nodule: _whole_number(nodule.whole.volume_mm3)),
    Column("Type", lambda _, nodule: _type(nodule)),
    Column("Lobe", lambda _, nodule: Cell(nodule.lobe or "")),
    Column(
        "Image",
        lambda findings, nodule: _whole_number(
            findings.source.image_number_at(nodule.center_lps_mm)
        ),
    ),
)


def review_columns(findings: Findings) -> tuple[Column, ...]:
    """The panel's table: the ranked table, with each nodule's state near the front."""
    state = Column("Review", lambda _, nodule: Cell(nodule.review))
    origin = Column("Origin", lambda _, nodule: Cell(nodule.origin))
    moving = {pending.moves for pending in findings.pending_points}

    def unless_moving(column: Column) -> Column:
        return Column(
            column.title,
            lambda _, nodule: (
                Cell(PENDING) if nodule.id in moving else column.cell(findings, nodule)
            ),
        )

    return (*COLUMNS[:2], state, *map(unless_moving, COLUMNS[2:]), origin)
