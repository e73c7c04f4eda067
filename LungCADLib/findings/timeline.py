"""Each nodule's history. It is derived from the findings on demand, so it cannot go stale."""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from enum import StrEnum

from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.findings import Findings, Prior
from LungCADLib.findings.growth import VolumeChange, darcy_thompson
from LungCADLib.findings.lesion import Appearance, Lesion, Size, is_growing, is_growing_slowly
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.pairing import FollowUp, Pairing, is_reliable, pair
from LungCADLib.imaging.measurement import Measurement


class Trend(StrEnum):
    GROWING = "growing"
    SLOWLY_GROWING = "slowly growing"
    STABLE = "stable"
    SMALLER = "smaller"
    SAME_DAY = "same day"


@dataclass(frozen=True)
class Change:
    """A nodule against itself in one prior."""

    findings: Findings
    nodule: Nodule
    prior: Findings
    earlier: Nodule

    @property
    def date(self) -> datetime.date:
        return date_of(self.prior)

    @property
    def volume(self) -> VolumeChange:
        days = (date_of(self.findings) - self.date).days
        return VolumeChange(self.earlier.whole.volume_mm3, self.nodule.whole.volume_mm3, days)

    @property
    def diameter_mm(self) -> Decimal:
        return self.nodule.whole.reported_mean_mm - self.earlier.whole.reported_mean_mm

    @property
    def scores(self) -> tuple[float, float] | None:
        """Then and now; None while either is being recomputed, and for a mass."""
        before, now = self.prior.malignancy(self.earlier), self.findings.malignancy(self.nodule)
        return (
            None
            if before is None or now is None or self.earlier.is_mass or self.nodule.is_mass
            else (before, now)
        )

    @property
    def malignancy(self) -> float | None:
        return self.scores[1] - self.scores[0] if self.scores else None

    @property
    def darcy_thompson(self) -> float | None:
        """A research index. For a mass it takes the lifted scores, which are no probabilities."""
        before, now = self.prior.malignancy(self.earlier), self.findings.malignancy(self.nodule)
        return None if before is None or now is None else darcy_thompson(now, before)

    @property
    def within_error(self) -> bool | None:
        """By QIBA's interval; None where that claims nothing."""
        diameters_mm = (float(one.whole.reported_mean_mm) for one in (self.earlier, self.nodule))
        error_mm3 = self.volume.error_mm3(*diameters_mm)
        if error_mm3 is None or {self.earlier.type, self.nodule.type} != {NoduleType.SOLID}:
            return None
        return abs(self.volume.change_mm3) <= error_mm3

    @property
    def differences(self) -> list[str]:
        """What differs between the scans, making the doubling time advisory."""

        def protocol(findings: Findings) -> dict[str, object]:
            acquisition = findings.source.acquisition
            return {
                "scanner": (acquisition.manufacturer, acquisition.model),
                "kernel": acquisition.kernel,
                "slice thickness": findings.source.slice_mm,
                "contrast": findings.has_contrast,
                "outlining model": findings.models.get("outliner"),
            }

        now, before = protocol(self.findings), protocol(self.prior)
        return [name for name in now if now[name] != before[name]]


class Timeline:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.priors = findings.priors  # the latest first
        self.pairings = [pair(findings, prior) for prior in self.priors]

    def pairing_with(self, prior: Prior) -> Pairing:
        return self.pairings[[one.key for one in self.priors].index(prior.key)]

    def follow_up(self, nodule: Nodule) -> FollowUp | None:
        """Against the latest prior; None without one."""
        return self.pairings[0].current.get(nodule.id) if self.pairings else None

    def changes(self, nodule: Nodule) -> list[Change]:
        """Against each prior in which it is paired, the latest first."""
        return [
            Change(self.findings, nodule, prior.findings, pairing.partners[nodule.id])
            for prior, pairing in zip(self.priors, self.pairings, strict=True)
            if nodule.id in pairing.partners
        ]

    def latest_change(self, nodule: Nodule) -> Change | None:
        return self.changes(nodule)[0] if self.follow_up(nodule) is FollowUp.PAIRED else None

    def tracking_uid(self, nodule: Nodule) -> str:
        """The UID that the nodule was given when it was first seen."""
        changes = self.changes(nodule)
        return changes[-1].earlier.tracking_uid if changes else nodule.tracking_uid

    def unpaired_in_latest_prior(self) -> list[tuple[Nodule, FollowUp]]:
        if not self.priors:
            return []
        follow_ups = self.pairings[0].prior
        return [
            (one, follow_ups[one.id])
            for one in self.priors[0].findings.nodules
            if follow_ups[one.id] is not FollowUp.PAIRED
        ]

    def lesion(self, nodule: Nodule) -> Lesion:
        is_new = self.follow_up(nodule) is FollowUp.NEW
        changes = [] if is_new else [one for one in self.changes(nodule) if one.volume.days > 0]
        # Until a type is known, sizes alone are compared.
        now, *earlier = (
            appearance_of(one, days) or Appearance(NoduleType.SOLID, _size(one.whole), None, days)
            for one, days in [
                (nodule, 0),
                *((change.earlier, change.volume.days) for change in changes),
            ]
        )
        return Lesion(now, tuple(earlier), is_new, reader=nodule.reader)

    def trend(self, nodule: Nodule) -> Trend | None:
        """Growth is over 1.5 mm of diameter, or 25% of volume; the reader's decision outranks both."""
        if self.follow_up(nodule) is FollowUp.NEW or not self.changes(nodule):
            return None
        lesion = self.lesion(nodule)
        if not lesion.earlier:
            return Trend.SAME_DAY
        volumes = lesion.volume_changes
        undecided = nodule.reader.growing is None
        if is_growing(lesion) or nodule.reader.growing or (undecided and volumes[0].is_growth):
            return Trend.GROWING
        if undecided and (is_growing_slowly(lesion) or any(one.is_growth for one in volumes)):
            return Trend.SLOWLY_GROWING
        return Trend.SMALLER if volumes[0].is_shrinkage else Trend.STABLE

    @property
    def warnings(self) -> list[str]:
        """The scan's own warnings, and its priors'."""
        warnings = self.findings.warnings
        for prior in self.priors:
            name = f"Prior of {date_of(prior.findings)}"
            if prior.alignment and not is_reliable(prior):
                warnings.append(
                    f"{name}: the lungs could not be aligned, so nothing was paired. Is it this patient's?"
                )
            warnings += [f"{name}: {warning}" for warning in prior.findings.source.warnings]
        return warnings


def date_of(findings: Findings) -> datetime.date:
    date = findings.source.acquisition.date
    assert date is not None, "a scan without a date is never compared"
    return date


def appearance_of(nodule: Nodule, days_ago: int = 0) -> Appearance | None:
    if nodule.type is None or nodule.lacks_core:
        return None
    core = nodule.solid_core
    return Appearance(nodule.type, _size(nodule.whole), _size(core) if core else None, days_ago)


def _size(measured: Measurement) -> Size:
    least_mm = 0.1  # a reader can drag an axis down to nothing
    return Size(
        max(measured.long_axis_mm, least_mm),
        max(measured.short_axis_mm, least_mm),
        measured.volume_mm3,
    )
