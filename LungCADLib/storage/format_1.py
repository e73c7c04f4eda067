"""Open what format 1 stored. It kept the models' output and the reader's work in the same fields."""

import math
from dataclasses import dataclass, replace
from typing import Any

from LungCADLib.findings.clinical import Context, ReaderInput
from LungCADLib.findings.findings import (
    CounterpartSearch,
    Findings,
    Link,
    PendingPoint,
    Prior,
    ScanEvidence,
    Status,
)
from LungCADLib.findings.from_findings import record_of
from LungCADLib.findings.model_output import uid_from
from LungCADLib.findings.nodule import UNNUMBERED, Assessment, Nodule
from LungCADLib.findings.record import Record
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.imaging.anatomy import Lungs
from LungCADLib.imaging.axes import Axis
from LungCADLib.imaging.geometry import Grid, Point, Volume
from LungCADLib.imaging.measurement import Measurement
from LungCADLib.imaging.outline import Outline
from LungCADLib.scans.identity import real_date
from LungCADLib.scans.scan import Acquisition, Patient, Source
from LungCADLib.storage.codec import Keys, Schema, decode

SHIPPED_MIN_SCORE = 0.51  # the format did not say whether its threshold had been raised
MOVED_MM = 3.0  # beyond this, a search no longer counted for its nodule


@dataclass(frozen=True)
class _Search:
    nodule_id: int
    from_prior: bool
    center_lps_mm: Point
    found_id: int | None


@dataclass(frozen=True)
class _Prior:
    findings: "_State"
    alignment: Alignment | None
    searches: tuple[_Search, ...]


@dataclass(frozen=True)
class _State:
    source: Source
    pixel_hash: str
    status: Status
    failure: str
    lungs: Lungs | None
    all_nodules: tuple[Nodule, ...]
    unnumbered: tuple[Nodule, ...]
    pending_points: tuple[PendingPoint, ...]
    min_score: float
    next_id: int
    models: dict[str, str]
    score_basis: str
    scan_evidence: ScanEvidence | None
    fallbacks: tuple[str, ...]
    context: Context
    priors: tuple[_Prior, ...]
    links: tuple[Link, ...]
    record_uid: str


FORMAT_1: Schema = {
    _State: Keys(
        "source pixel_hash status failure lungs all_nodules pending_points min_score next_id "
        "models score_basis scan_evidence fallbacks context priors links record_uid",
        weaker="unnumbered",
    ),
    _Prior: Keys("findings", mapping="alignment", looks="searches"),
    _Search: Keys("nodule_id from_prior center_lps_mm found_id"),
    Link: Keys("prior_key current_id prior_id linked"),
    Nodule: Keys(
        "whole detection_score id tracking_uid assessment core core_edited outline_uncertain "
        "segmented_lobe review origin reader"
    ),
    Alignment: Keys("grid shift_mm steps similarity"),
    Source: Keys("grid path patient acquisition image_numbers warnings"),
    Patient: Keys("name id birth_date sex age_years"),
    Acquisition: Keys(
        "date study_uid series_uid series_number series_description accession_number "
        "manufacturer model kernel slice_thickness_mm patient_position contrast"
    ),
    Lungs: Keys("labels cut_off", "parts is_blanked airless absent is_mirrored aorta_hu"),
    Assessment: Keys(
        "malignancy suspicion spiculation type lobe band family_scores spread leading_features "
        "heat_map",
        "signs in_lingula",
    ),
    ScanEvidence: Keys("output output_slope nodule_slope intercept"),
    ReaderInput: Keys(
        "type lobe spiculated benign_feature note juxtapleural airway cyst suspicious_features "
        "proven_benign growing prior_category uptake",
        "cavitating infection",
    ),
    PendingPoint: Keys("lps_mm moves"),
    Context: Keys(
        "setting prior_category incomplete significant_finding by_volume age_years sex high_risk "
        "immunosuppressed family_history emphysema ever_smoker past_cancer recent_cancer",
        "pneumonectomy",
    ),
    Measurement: Keys("outline long_axis short_axis mean_hu may_hold_calcium"),
    Axis: Keys("start_lps_mm end_lps_mm"),
    Outline: Keys("values grid"),
    Volume: Keys("values grid"),
    Grid: Keys("shape steps_mm origin_lps_mm"),
}


def migrated(stored: Any) -> Record:
    state = decode(_State, stored, FORMAT_1)
    if not state.priors:  # a comparison keeps the dates that it rests on, until they are corrected
        acquisition = state.source.acquisition
        dated = replace(acquisition, date=real_date(acquisition.date))
        state = replace(state, source=replace(state.source, acquisition=dated))
    record = record_of(_findings(state, state.record_uid))
    return replace(record, next_number=max(record.next_number, state.next_id))


def _findings(state: _State, key: str) -> Findings:
    candidates = (*state.all_nodules, *state.unnumbered)
    is_raised = any(
        not one.is_pinned and SHIPPED_MIN_SCORE <= one.detection_score < state.min_score
        for one in candidates
    )
    keys = _prior_keys(state)
    links = (one for one in state.links if one.prior_key in keys)
    return Findings(
        state.source,
        state.pixel_hash,
        state.status,
        state.failure,
        state.lungs,
        _with_distinct_uids(state.all_nodules),
        state.unnumbered,
        state.pending_points,
        state.min_score,
        SHIPPED_MIN_SCORE if is_raised else max(state.min_score, SHIPPED_MIN_SCORE),
        state.models,
        state.score_basis,
        state.scan_evidence,
        state.fallbacks,
        state.context,
        priors=tuple(_prior(one, state, keys[_old_key(one.findings)]) for one in state.priors),
        links=tuple(replace(one, prior_key=keys[one.prior_key]) for one in links),
        key=key,
    )


def _old_key(state: _State) -> str:
    return f"{state.source.acquisition.date} {state.pixel_hash}"


def _prior_keys(state: _State) -> dict[str, str]:
    """One record could be a prior twice, under two dates."""
    keys: dict[str, str] = {}
    for prior in (one.findings for one in state.priors):
        is_taken = prior.record_uid in keys.values()
        keys[_old_key(prior)] = uid_from(_old_key(prior)) if is_taken else prior.record_uid
    return keys


def _with_distinct_uids(nodules: tuple[Nodule, ...]) -> tuple[Nodule, ...]:
    """Two of a prior's nodules could have taken the same UID from two scans before it."""
    first = {one.tracking_uid: one.id for one in reversed(nodules)}
    return tuple(
        one
        if first[one.tracking_uid] == one.id
        else replace(one, tracking_uid=uid_from(one.tracking_uid, one.id))
        for one in nodules
    )


def _prior(prior: _Prior, later: _State, key: str) -> Prior:
    searches = []
    for search in reversed(prior.searches):
        own, other = (prior.findings, later) if search.from_prior else (later, prior.findings)
        is_weak = search.nodule_id == UNNUMBERED
        found = next((one for one in other.all_nodules if one.id == search.found_id), None)
        place = search.center_lps_mm if is_weak else (found.center_lps_mm if found else None)
        searches += [
            CounterpartSearch(one.whole.outline.digest, search.from_prior, place, is_weak)
            for one in (own.unnumbered if is_weak else own.all_nodules)
            if one.id == search.nodule_id
            and math.dist(one.center_lps_mm, search.center_lps_mm) <= MOVED_MM
            and (found or search.found_id is None)
        ]
    return Prior(_findings(prior.findings, key), prior.alignment, tuple(searches))
