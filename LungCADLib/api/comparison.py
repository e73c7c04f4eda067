"""Compare analysed scans of one patient."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from LungCADLib.api.analysis import ModelsLike, loaded
from LungCADLib.common.errors import ComparisonError, DifferentPatientError, ResultsError
from LungCADLib.common.progress import OnProgress, stage, unreported
from LungCADLib.findings import comparing
from LungCADLib.findings.clinical import Context
from LungCADLib.findings.findings import Findings, Prior
from LungCADLib.findings.timeline import date_of
from LungCADLib.inference.counterparts import look_for
from LungCADLib.inference.detection.lungs import segment_lungs
from LungCADLib.inference.models import Models
from LungCADLib.inference.pipeline import with_missing_scores
from LungCADLib.inference.registration import register
from LungCADLib.scans.scan import Scan
from LungCADLib.storage.results import Stored, check_replaceable, read_results, write_results
from LungCADLib.storage.stored_scans import relocated, scan_of


def compare(
    folders: Sequence[str | Path],
    output: str | Path | None = None,
    *,
    context: Context | None = None,
    same_patient: bool = False,
    scans: Sequence[str | Path] = (),
    models: ModelsLike = None,
    on_progress: OnProgress = unreported,
) -> Findings:
    """Pair the nodules of results folders, and give the latest scan's findings with its priors.

    Args:
        folders: Two or more, in any order. Scans of one day stay in the order given.
        output: A results folder to write. It may be the latest scan's own.
        context: The clinical context, without which there is no category or advice.
        same_patient: Compare even though the scans name different patients.
        scans: Where scans that have moved are now.
    """
    *earlier, latest = _in_date_order(folders)
    findings = replace(latest.findings, context=latest.findings.context.updated(context))
    for stored in earlier:
        try:
            findings = comparing.with_prior(findings, stored.findings, same_patient=same_patient)
        except DifferentPatientError as error:
            raise DifferentPatientError(
                f"{error} If it is one patient, pass --same-patient."
            ) from error
    replacing = _stamp_to_replace(output, latest, earlier)

    on_progress("Reading the scans", 0.0)
    scan, models = scan_of(findings, scans), loaded(models)
    findings = _rescored(relocated(findings, scan), scan, models)
    # The latest prior goes first: what it reveals in this scan is then sought in the others.
    for done, prior in enumerate(findings.priors):
        span = (done / len(findings.priors), (done + 1) / len(findings.priors))
        on_done = stage(on_progress, f"Comparing with {date_of(prior.findings)}", *span)
        prior_scan = scan_of(prior.findings, scans)
        registered = _registered(prior, prior_scan, findings, scan, on_done)
        findings = _looked_through(
            findings.replacing_prior(registered), scan, registered, prior_scan, models
        )
    if output is not None:
        write_results(findings, output, replacing=replacing)
    return findings


def _in_date_order(folders: Sequence[str | Path]) -> list[Stored]:
    if len(folders) < 2:
        raise ComparisonError("Give two or more results folders to compare.")
    stored = [read_results(folder) for folder in folders]
    for folder, one in zip(folders, stored, strict=True):
        if one.findings.source.acquisition.date is None:
            raise ComparisonError(
                f"The scan of {folder} has no date. Analyse it again with --date YYYY-MM-DD."
            )
    return sorted(stored, key=lambda one: date_of(one.findings))


def _stamp_to_replace(
    output: str | Path | None, latest: Stored, earlier: list[Stored]
) -> str | None:
    present = check_replaceable(
        output,
        latest.findings.pixel_hash,
        keeps=lambda held: held.stamp == latest.stamp or held.findings.work_is_in(latest.findings),
    )
    if (
        present
        and present.stamp != latest.stamp
        and any(present.stamp == one.stamp for one in earlier)
    ):
        raise ResultsError(f"{output} holds a prior's results. Choose another folder.")
    return present.stamp if present else None


def _registered(
    prior: Prior, prior_scan: Scan, findings: Findings, scan: Scan, on_done: Callable[[float], None]
) -> Prior:
    if prior.alignment:
        return prior
    lungs = findings.lungs or segment_lungs(scan.hu)
    prior_lungs = prior.findings.lungs or segment_lungs(prior_scan.hu)
    return replace(prior, alignment=register(scan.hu, lungs, prior_scan.hu, prior_lungs, on_done))


def _looked_through(
    findings: Findings, scan: Scan, prior: Prior, prior_scan: Scan, models: Models
) -> Findings:
    for wanted in [one for one in comparing.wanted_looks(findings) if one.prior_key == prior.key]:
        own, other = (prior_scan, scan) if wanted.from_prior else (scan, prior_scan)
        found = look_for(
            wanted.nodule.whole.outline,
            own.hu,
            other.hu,
            wanted.place_lps_mm,
            models,
            doubtful=wanted.is_for_weak_candidate,
        )
        findings = comparing.with_look(findings, wanted, found)
    prior = findings.prior(prior.key) or prior
    prior = replace(
        prior, findings=_rescored(relocated(prior.findings, prior_scan), prior_scan, models)
    )
    return with_missing_scores(findings, scan, models).replacing_prior(prior)


def _rescored(findings: Findings, scan: Scan, models: Models) -> Findings:
    return with_missing_scores(
        findings.for_scorer(models.versions["malignancy"], models.ensemble.basis), scan, models
    )
