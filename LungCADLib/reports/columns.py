"""The ranked table's columns, for the terminal, the panel, the table node and the PDF."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from LungCADLib.common.rounding import rounded, signed
from LungCADLib.findings.clinical import Sign
from LungCADLib.findings.findings import Findings
from LungCADLib.findings.labels import PENDING
from LungCADLib.findings.nodule import Nodule, Review
from LungCADLib.findings.timeline import Change, Timeline
from LungCADLib.guidelines.advice import Advice
from LungCADLib.reports import growth_wording, wording

SIGN_WORDS = {sign: sign.name.lower().replace("_", " ") for sign in Sign}


class Title(StrEnum):
    """Of the columns that other tables are made from."""

    RANK = "Rank"
    NUMBER = "No."
    MALIGNANCY = "Malignancy"
    WITH_FOLLOW_UP = growth_wording.WITH_FOLLOW_UP
    CHANGE = "Change"
    LONG = "Long (mm)"
    SHORT = "Short (mm)"
    MEAN = "Mean (mm)"
    VOLUME = "Volume (mm³)"
    TYPE = "Type"
    LOOKS = "Looks"
    LOBE = "Lobe"
    GROWTH = "Growth (%)"
    VDT = "VDT (days)"
    DARCY_THOMPSON = "D'Arcy Thompson (research)"


@dataclass(frozen=True)
class Cell:
    """What a table shows, and what it sorts by: a number, or else the text."""

    text: str = ""
    number: float | None = None

    @property
    def sort_key(self) -> tuple[float, str]:
        return -math.inf if self.number is None else self.number, self.text


@dataclass(frozen=True)
class Column:
    title: str
    cell: Callable[[Nodule], Cell]


def table_columns(timeline: Timeline, advice: Advice, *, growth: bool = True) -> list[Column]:
    """Category and change stand beside the score, so that a low rank cannot bury them."""
    findings = timeline.findings
    columns = [
        Column(Title.RANK, lambda nodule: _rank(findings, nodule)),
        Column(Title.NUMBER, lambda nodule: _number(nodule.id)),
        Column(
            Title.MALIGNANCY,
            lambda one: Cell(wording.malignancy_text(findings, one), findings.malignancy(one)),
        ),
    ]
    if timeline.priors:
        columns.append(Column(Title.WITH_FOLLOW_UP, lambda nodule: _updated(timeline, nodule)))
    if advice.leading:
        columns.append(Column(advice.leading, lambda nodule: _category(advice, nodule)))
    if timeline.priors:
        columns.append(
            Column(
                Title.CHANGE, lambda nodule: Cell(growth_wording.follow_up_text(timeline, nodule))
            )
        )
    has_signs = any(map(findings.signs, findings.shown))
    columns += [
        Column(Title.LONG, lambda nodule: _number(nodule.whole.long_axis_mm, 1)),
        Column(Title.SHORT, lambda nodule: _number(nodule.whole.short_axis_mm, 1)),
        Column(Title.MEAN, lambda nodule: _number(nodule.whole.reported_mean_mm, 1)),
        Column(Title.VOLUME, lambda nodule: _number(nodule.whole.volume_mm3)),
        Column(Title.TYPE, _type),
        *([Column(Title.LOOKS, lambda nodule: _looks(findings, nodule))] if has_signs else []),
        Column(Title.LOBE, lambda nodule: Cell(nodule.lobe or "")),
        Column(
            "Image", lambda nodule: _number(findings.source.image_number_at(nodule.center_lps_mm))
        ),
    ]
    return columns + (_growth_columns(timeline) if growth and timeline.priors else [])


def review_columns(timeline: Timeline, advice: Advice) -> list[Column]:
    """The panel's table: with each nodule's state, and no old values for one that is being moved."""
    moving = {pending.moves for pending in timeline.findings.pending_points}

    def unless_moving(column: Column) -> Column:
        return Column(
            column.title,
            lambda one: Cell(PENDING) if one.id in moving else column.cell(one),
        )

    rank, number, *rest = table_columns(timeline, advice)
    review, origin = (
        Column("Review", lambda one: Cell(one.review)),
        Column("Origin", lambda one: Cell(one.origin)),
    )
    return [rank, number, review, *map(unless_moving, rest), origin]


def _growth_columns(timeline: Timeline) -> list[Column]:
    def column(title: str, cell: Callable[[Change], Cell]) -> Column:
        return Column(
            title, lambda one: cell(change) if (change := timeline.latest_change(one)) else Cell()
        )

    def size_column(title: str, cell: Callable[[Change], Cell]) -> Column:
        """The difference of two outlines that may not be of one structure means nothing."""
        return column(title, lambda change: cell(change) if change.outlines_agree else Cell())

    has_subsolid = any(
        change.mass for one in timeline.findings.nodules if (change := timeline.latest_change(one))
    )
    mass = size_column("Δ mass (%)", lambda one: _difference(one.mass_percent))
    return [
        size_column("Δ mean (mm)", lambda change: _difference(change.diameter_mm, 1)),
        size_column("Δ volume (mm³)", lambda change: _difference(change.volume.change_mm3)),
        size_column(Title.GROWTH, lambda change: _difference(change.volume.percent)),
        *([mass] if has_subsolid else []),
        column(Title.VDT, lambda one: Cell(growth_wording.vdt_text(one), one.vdt_days)),
        size_column("Doublings a year", lambda one: _difference(one.volume.doublings_per_year, 2)),
        column("NELSON growth", lambda change: Cell(change.nelson_category or "")),
        column(
            "Δ malignancy (points)",
            lambda one: _difference(one.malignancy and 100 * one.malignancy, 1),
        ),
        column(
            Title.DARCY_THOMPSON,
            lambda one: Cell(growth_wording.darcy_text(one), one.darcy_thompson),
        ),
    ]


def _number(value: float | Decimal, places: int = 0) -> Cell:
    return Cell(str(rounded(value, places)), float(value))


def _difference(value: float | Decimal | None, places: int = 0) -> Cell:
    return Cell() if value is None else Cell(signed(value, places), float(value))


def _rank(findings: Findings, nodule: Nodule) -> Cell:
    rank = findings.ranks[nodule.id]
    return Cell("" if nodule.review is Review.REJECTED else str(rank), rank)


def _updated(timeline: Timeline, nodule: Nodule) -> Cell:
    if not (updated := timeline.updated_estimate(nodule)):
        return Cell()
    chance = updated.probability
    return Cell(wording.starred_percent(timeline.findings, nodule, chance), chance)


def _type(nodule: Nodule) -> Cell:
    core = f", core {nodule.solid_core.reported_mean_mm}" if nodule.solid_core else ""
    return Cell(f"{nodule.type}{core}" if nodule.type else PENDING)


def _looks(findings: Findings, nodule: Nodule) -> Cell:
    """A question mark stands for a suggestion that the reader has not confirmed."""
    suggested = findings.suggestions(nodule)
    words = (SIGN_WORDS[sign] + "?" * (sign in suggested) for sign in findings.signs(nodule))
    return Cell(", ".join(words))


def _category(advice: Advice, nodule: Nodule) -> Cell:
    if verdict := advice.category_of(nodule.id):
        return Cell(verdict.label + " (decide)" * verdict.needs_decision, verdict.urgency)
    return Cell("" if nodule.review is Review.REJECTED else PENDING)
