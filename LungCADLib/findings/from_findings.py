"""A record for findings that come with none: imported ones, and those stored in format 1."""

from dataclasses import replace

from LungCADLib.findings.decisions import Decisions, NoduleDecision, StatedLink
from LungCADLib.findings.findings import Findings
from LungCADLib.findings.model_output import Detection, ModelOutput
from LungCADLib.findings.nodule import Origin
from LungCADLib.findings.record import PriorRecord, Record

READERS_OWN = (Origin.EDITED, Origin.READER_ADDED)


def record_of(findings: Findings) -> Record:
    """The record that shows as `findings`. What the models had drawn before an edit is unknown."""
    nodules = (*findings.all_nodules, *findings.unnumbered)
    seen = {one.tracking_uid: Detection.of(one) for one in nodules}
    output = ModelOutput(
        findings.status,
        findings.failure,
        findings.lungs,
        detections=tuple(one for one in seen.values() if one.origin is Origin.AUTOMATIC),
        pointed=tuple(
            one for one in seen.values() if one.origin not in (Origin.AUTOMATIC, *READERS_OWN)
        ),
        default_min_score=findings.default_min_score,
        versions=findings.models,
        score_basis=findings.score_basis,
        scan_evidence=findings.scan_evidence,
        fallbacks=findings.fallbacks,
    )
    decided = {
        one.tracking_uid: NoduleDecision.making(one, seen[one.tracking_uid])
        for one in nodules
        if one.is_touched
    }
    priors = (
        PriorRecord(
            _copy_of(prior.findings),
            prior.alignment,
            prior.searches,
            joint_outlines=prior.joint_outlines,
        )
        for prior in findings.priors
    )
    source, stated_date = findings.source, None
    if not source.acquisition.series_uid:  # only DICOM records a date
        stated_date = source.acquisition.date
        source = replace(source, acquisition=replace(source.acquisition, date=None))
    links = _stated_links(findings)
    return Record(
        source,
        findings.pixel_hash,
        output.with_results_of(nodules),
        Decisions(decided, findings.pending_points, links, findings.context, stated_date),
        tuple(priors),
        None if findings.min_score == findings.default_min_score else findings.min_score,
        {one.tracking_uid: one.id for one in findings.all_nodules},
        max((one.id for one in findings.all_nodules), default=0) + 1,
        uid=findings.key,
    ).numbered()


def _copy_of(findings: Findings) -> Record:
    """Its nodules may have been corrected in this copy alone, so no later comparison reverts them."""
    record = record_of(findings)
    return replace(record, copied_decisions=replace(record.decisions, nodules={}))


def _stated_links(findings: Findings) -> tuple[StatedLink, ...]:
    return tuple(
        StatedLink(prior.findings.pixel_hash, now.center_lps_mm, then.center_lps_mm, link.linked)
        for link in findings.links
        if (prior := findings.prior(link.prior_key))
        and (now := findings.by_id.get(link.current_id))
        and (then := prior.findings.by_id.get(link.prior_id))
    )
