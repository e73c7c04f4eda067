"""Findings from a few words each, for tests of what is said about them. No model runs."""

import datetime
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from LungCADLib.findings.clinical import Context, NoduleType, ReaderInput
from LungCADLib.findings.findings import Findings, Link, Prior, Status
from LungCADLib.findings.nodule import Assessment, Nodule
from LungCADLib.imaging.anatomy import Lobe, Lungs, Part
from LungCADLib.imaging.axes import Axis
from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.imaging.measurement import Measurement
from LungCADLib.imaging.outline import FULL, Outline
from LungCADLib.scans.scan import Acquisition, Patient, Source

DATE = datetime.date(2024, 8, 31)
GRID = Grid.centered((0, 0, 0), (100, 100, 140), AXIAL_AXES * 2.0)


@dataclass(frozen=True)
class Spec:
    """`was_mm` is its size in the prior, where there is one; without it the nodule is new."""

    mm: float
    type: NoduleType = NoduleType.SOLID
    signs: tuple = ()
    reader: ReaderInput = ReaderInput()
    score: float = 0.02
    was_mm: float | None = None


def made_up(*specs, context=Context(), prior_days=None, **changes):
    """The nodules are numbered from 1, in order."""
    findings = _findings([_nodule(one, n, one.mm) for n, one in enumerate(specs, 1)], DATE)
    if prior_days:
        earlier = [_nodule(one, n, one.was_mm) for n, one in enumerate(specs, 1) if one.was_mm]
        prior = _findings(earlier, DATE - datetime.timedelta(prior_days))
        links = (Link(prior.key, n, n, bool(one.was_mm)) for n, one in enumerate(specs, 1))
        findings = replace(findings, priors=(Prior(prior),), links=tuple(links))
    return replace(findings, context=context, **changes)


def _findings(nodules, date):
    patient = Patient("Doe^Jane", "P-1", datetime.date(1958, 7, 2), "F", 66)
    study = Acquisition(date, series_number=2, accession_number="A-1", kernel="B70f", kvp=120)
    return Findings(
        Source(GRID, "", patient, replace(study, ctdi_vol_mgy=1.84)),
        str(date),
        Status.COMPLETE,
        lungs=_lungs(),
        all_nodules=tuple(nodules),
        score_basis="Malignancy is learnt from " + "very " * 26 + "many ratings.",
    )


def _nodule(spec, number, mm):
    lobe = list(Lobe)[number % 5]
    center = (-60 if lobe.side == "right" else 60, 8 * (number % 7) - 24, 6 * (number % 17) - 48)
    core = _ball(mm / 2, center, 0) if spec.type is NoduleType.PART_SOLID else None
    whole = _ball(mm, center, 0 if spec.type is NoduleType.SOLID else -500)
    assessment = Assessment(spec.score, 3, 1, spec.type, lobe, signs=spec.signs)
    return Nodule(whole, 0.99, number, assessment=assessment, core=core, reader=spec.reader)


@cache
def _ball(mm, center, hu):
    """As flat as a coin, so that it is largest in the axial plane, with the volume of a ball."""
    grid = Grid.centered(center, (1, 3, 3), AXIAL_AXES * [mm * np.pi / 6, mm / 3, mm / 3])
    ends = [Axis(tuple(center - step), tuple(center + step)) for step in np.eye(3)[:2] * mm / 2]
    return Measurement(Outline(np.full(grid.shape, FULL, np.uint8), grid), *ends, hu, False)


@cache
def _lungs():
    grid = Grid.centered((0, 0, 0), (25, 25, 35), AXIAL_AXES * 8.0)
    x, y, z = np.moveaxis(grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1)), -1, 0)
    inside = ((abs(x) - 62) / 54) ** 2 + (y / 78) ** 2 + (z / 90) ** 2 < 1
    upper = np.where(x < 0, Part.RIGHT_UPPER, Part.LEFT_UPPER)
    parts = np.where(z > y, upper, upper + 2) * inside
    labels = (1 + (x > 0)) * inside
    return Lungs(Volume(labels.astype(np.uint8), grid), parts=Volume(parts.astype(np.uint8), grid))
