"""`lungcad compare`, on simulated exams of a generated chest."""

import csv
import datetime
import json
from dataclasses import replace

import numpy as np
import pytest

import LungCADLib
from LungCADLib.common.errors import ComparisonError, DifferentPatientError, ResultsError
from LungCADLib.findings import comparing
from LungCADLib.findings.change_over_time import Trend
from LungCADLib.findings.clinical import Context
from LungCADLib.findings.findings import Link, Prior
from LungCADLib.findings.from_findings import record_of
from LungCADLib.findings.nodule import Origin, Review
from LungCADLib.findings.pairing import FollowUp, pair
from LungCADLib.findings.timeline import Timeline
from LungCADLib.guidelines.advice import advise
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.imaging.geometry import Grid
from LungCADLib.imaging.measurement import measure
from LungCADLib.inference.counterparts import find_counterpart
from LungCADLib.reports.content import Report
from LungCADLib.reports.growth_wording import vdt_text
from LungCADLib.reports.spreadsheet import nodules_csv
from LungCADLib.scans.phantom import chest_phantom
from support.files import assert_refused, lungcad, write_image
from support.records import rewritten, with_nodules
from support.simulation import ball_at, free_places


@pytest.fixture(scope="module")
def timeline(compared):
    return Timeline(LungCADLib.load(compared))


def with_source(**changes):
    def change(findings):
        parts = {
            name: replace(getattr(findings.source, name), **values)
            for name, values in changes.items()
        }
        return replace(findings, source=replace(findings.source, **parts))

    return change


def test_nodules_are_paired_new_or_resolved(exams, timeline):
    findings, latest = timeline.findings, timeline.priors[0].findings
    stable, growing, new = (exams.nodule(findings, name) for name in ("stable", "growing", "new"))
    assert [timeline.trend(one) for one in (stable, growing, new)] == [
        Trend.STABLE,
        Trend.GROWING,
        None,
    ]
    assert timeline.follow_up(new) is FollowUp.NEW
    assert (
        exams.nodule(latest, "resolved", 1),
        FollowUp.RESOLVED,
    ) in timeline.unpaired_in_latest_prior()
    assert [change.partner for change in timeline.changes(growing)] == [
        exams.nodule(prior.findings, "growing", number)
        for prior, number in zip(timeline.priors, (1, 0), strict=True)
    ]
    mapped = timeline.priors[0].alignment.to_prior(exams.places["new"][2])
    assert np.linalg.norm(mapped - exams.places["new"][1]) < 2


def test_growth_in_the_results_file(exams, compared, timeline):
    nodules = {
        one["id"]: one for one in json.loads((compared / "findings.json").read_text())["nodules"]
    }
    growing, new = (
        nodules[exams.nodule(timeline.findings, name).id] for name in ("growing", "new")
    )
    growth, earlier = (
        growing["growth"],
        exams.nodule(LungCADLib.load(exams.results[1]), "growing", 1),
    )
    assert (growth["prior_id"], growth["days"], growth["nelson_growcat"]) == (earlier.id, 200, "C")
    assert growth["vdt_days"] == pytest.approx(200, rel=0.3)
    assert growth["vdt_advisory_because"] == ["slice thickness"]
    now, before = growing["malignancy"], earlier.assessment.malignancy
    assert growth["darcy_thompson"] == pytest.approx(now / ((now - before + 1) / 2))
    assert growing["malignancy_with_follow_up"] > now
    assert 3 < growing["follow_up_likelihood_ratio"] <= 6
    assert new["malignancy_with_follow_up"] is None
    assert [one["days"] for one in growing["growth_since_each_prior"]] == [200, 565]
    assert (new["growth"], new["follow_up"]) == (None, "new")
    assert (
        growing["tracking_uid"]
        == exams.nodule(LungCADLib.load(exams.results[0]), "growing", 0).tracking_uid
    )
    assert [one["guidelines"]["Lung-RADS"]["label"] for one in (growing, new)] == ["4B", "4B"]


def test_advice_needs_a_stated_context_and_baseline_is_never_inferred(timeline, findings):
    def advice(of, **context):
        return advise(Timeline(replace(of, context=Context(**context))))

    for setting in (None, "known-cancer"):
        assert (
            advice(timeline.findings, setting=setting).exam,
            advice(findings, setting=setting).nodules,
        ) == ({}, {})
    assert advice(findings, setting="baseline").exam["Lung-RADS"].label == "4B"
    assert advice(findings, setting="follow-up").exam["Lung-RADS"].label == "0"
    assert list(advice(findings, setting="incidental").exam) == ["Fleischner", "BTS"]
    # Age and sex come from DICOM; the rest is never assumed.
    key = next(one.id for one in timeline.findings.nodules if not one.is_mass)
    assert (
        str(advice(timeline.findings, setting="baseline").nodules[key].risks["Brock"])
        == "missing family history, emphysema"
    )


def test_a_detectors_miss_is_not_a_new_or_resolved_nodule(exams, models, tmp_path):
    def missing(name, exam):
        return lambda findings: replace(
            findings,
            all_nodules=tuple(
                one for one in findings.all_nodules if one != exams.nodule(findings, name, exam)
            ),
        )

    folders = [
        rewritten(exams.results[exam], tmp_path / name, missing(name, exam))
        for name, exam in (("stable", 1), ("growing", 2))
    ]
    timeline = Timeline(LungCADLib.compare(folders, models=models))
    stable, growing = (exams.nodule(timeline.findings, name) for name in ("stable", "growing"))
    assert (timeline.trend(stable), timeline.trend(growing)) == (Trend.STABLE, Trend.GROWING)
    assert (timeline.latest_change(stable).earlier.origin, growing.origin) == (
        Origin.COMPARISON,
    ) * 2


def test_a_search_answers_nothing_there_beside_a_vessel(
    scan, findings, true_nodules, shared, models
):
    from LungCADLib.training.lidc import Lidc
    from support.simulation import copy_of, implant

    donor = next(
        cube
        for cube in Lidc(shared).cubes("train")
        if 6 < cube.diameter_mm < 7 and cube.ratings["texture"] == 5
    )
    places = free_places(
        scan,
        findings.lungs,
        np.random.default_rng(0),
        8,
        avoid=true_nodules[:, :3],
        beside_vessel=True,
    )
    later = copy_of(scan)
    for place in places:
        implant(later, donor, place)
    added = LungCADLib.measure(later, places, models=models).all_nodules
    assert [
        find_counterpart(one.whole.outline, later.hu, scan.hu, np.array, models) for one in added
    ] == [None] * 8
    assert all(
        find_counterpart(one.whole.outline, later.hu, later.hu, np.array, models) for one in added
    )


def test_a_nodule_beyond_the_priors_coverage_is_not_called_new(exams, timeline):
    prior, new = timeline.priors[0], exams.nodule(timeline.findings, "new")
    source = prior.findings.source
    above = source.grid.nearest_index(exams.places["new"][1])[0] + 3
    short = replace(
        source,
        grid=source.grid.cropped(
            (
                slice(above, source.grid.shape[0]),
                *(slice(0, side) for side in source.grid.shape[1:]),
            )
        ),
    )
    cut = Timeline(
        replace(
            timeline.findings,
            priors=(replace(prior, findings=replace(prior.findings, source=short)),),
        )
    )
    assert cut.follow_up(new) is FollowUp.OUTSIDE


@pytest.mark.parametrize(
    ("now", "then", "partners"),
    [
        # A mass, with a new neighbour on one side and a resolved one on the other.
        ([(0, 25), (-26, 3)], [(0, 25), (26, 3)], {1: 1}),
        # Two neighbours, mapped so far off that one lands on the other.
        ([(3.5, 3), (7, 3)], [(0, 3), (3.5, 3)], {1: 1, 2: 2}),
        ([(0, 20)], [(15, 2)], {1: 1}),
    ],
)
def test_neighbours_are_paired_each_with_itself(chest, chest_results, now, then, partners):
    template, hu = LungCADLib.load(chest_results), chest.hu

    def holding(balls):
        outlines = (ball_at((x_mm, 0, 0), radius_mm, hu.grid) for x_mm, radius_mm in balls)
        nodules = (
            replace(template.nodule(1), id=number, whole=measure(outline, hu))
            for number, outline in enumerate(outlines, 1)
        )
        return replace(template, all_nodules=tuple(nodules), unnumbered=())

    grid = Grid.covering(*hu.grid.bounds_lps_mm(), 50.0)
    in_place = Alignment.of(grid, np.zeros((*grid.shape, 3)), 1.0)
    pairing = pair(holding(now), Prior(holding(then), in_place))
    assert {key: one.id for key, one in pairing.partners.items()} == partners


def test_the_reader_can_unlink_and_link(exams, timeline):
    findings, prior = timeline.findings, timeline.priors[0]
    stable, new = exams.nodule(findings, "stable"), exams.nodule(findings, "new")
    was = exams.nodule(prior.findings, "stable", 1)
    unlinked = comparing.with_link(
        record_of(findings), Link(prior.key, stable.id, was.id, linked=False)
    )
    assert Timeline(unlinked.findings).follow_up(stable) is FollowUp.NEW
    linked = Timeline(
        comparing.with_link(unlinked, Link(prior.key, new.id, was.id, linked=True)).findings
    )
    assert linked.latest_change(new).partner == was


def test_same_day_unchanged_and_shrinking_pairs_give_words(exams, timeline):
    change = timeline.latest_change(exams.nodule(timeline.findings, "growing"))
    same_day = with_source(acquisition={"date": datetime.date(2023, 9, 17)})(change.prior)
    assert vdt_text(replace(change, prior=same_day)) == "same day"
    assert vdt_text(replace(change, partner=change.nodule, joint=None)) == "unchanged"
    swapped = replace(change, partner=change.nodule, nodule=change.partner, joint=None)
    assert vdt_text(swapped) == "smaller"
    assert timeline.latest_change(exams.nodule(timeline.findings, "stable")).within_error


def test_a_resolved_nodule_is_exported_with_its_own_scan_beside_a_same_day_prior(timeline):
    findings = timeline.findings
    again = Prior(replace(findings, priors=(), key="another kernel"))
    content = nodules_csv(Report(replace(findings, priors=(again, *findings.priors))))
    rows = csv.DictReader(content.decode("utf-8-sig").splitlines())
    assert [one["date"] for one in rows if one["change"] == "resolved"] == ["2023-03-01"]


def test_a_prior_that_another_model_scored_is_rescored(exams, models, tmp_path):
    def stale(findings):
        scored = (
            replace(one, assessment=replace(one.assessment, malignancy=0.987))
            for one in findings.all_nodules
        )
        return replace(
            with_nodules(findings, scored), models=findings.models | {"malignancy": "older"}
        )

    prior = (
        LungCADLib.compare(
            [rewritten(exams.results[1], tmp_path, stale), exams.results[2]], models=models
        )
        .priors[0]
        .findings
    )
    original = LungCADLib.load(exams.results[1])
    assert [
        prior.nodule(one.id).assessment.malignancy for one in original.nodules
    ] == pytest.approx([one.assessment.malignancy for one in original.nodules], rel=0.02)


def test_different_patients_missing_dates_and_moved_scans_are_refused(exams, models, tmp_path):
    other = rewritten(exams.results[1], tmp_path / "other", with_source(patient={"id": "PAT-1"}))
    with pytest.raises(DifferentPatientError, match=r"ID differ.*--same-patient"):
        LungCADLib.compare([other, exams.results[2]], models=models)

    undated = rewritten(
        exams.results[1], tmp_path / "undated", with_source(acquisition={"date": None})
    )
    assert_refused(lungcad("compare", undated, exams.results[2], "-o", tmp_path / "out"), "--date")
    with pytest.raises(ComparisonError, match="two or more"):
        LungCADLib.compare([undated])

    moved = rewritten(
        other,
        tmp_path / "moved",
        lambda findings: replace(
            findings, source=replace(findings.source, path=str(exams.scans[0]))
        ),
    )
    with pytest.raises(ResultsError, match=r"not the one that was analysed.*--scan"):
        LungCADLib.compare([moved, exams.results[2]], same_patient=True, models=models)
    assert not (tmp_path / "out").exists()
    run = lungcad(
        "compare",
        moved,
        exams.results[2],
        "-o",
        tmp_path / "out",
        "--same-patient",
        "--scan",
        exams.scans[1],
        "--context",
        "incidental",
    )
    assert all(
        word in run.stdout for word in ("Compared with 2023-03-01", "growing", "VDT", "Fleischner")
    ), run.stderr


def test_another_persons_lungs_are_not_paired_even_without_names(results, models, tmp_path):
    path = write_image(chest_phantom().hu, tmp_path / "phantom.nrrd")
    LungCADLib.analyze(path, tmp_path / "phantom", date=datetime.date(2020, 1, 1), models=models)
    folders = [tmp_path / "phantom", results]
    with pytest.raises(DifferentPatientError, match="lungs do not match"):
        LungCADLib.compare(folders, models=models)
    timeline = Timeline(LungCADLib.compare(folders, same_patient=True, models=models))
    assert set(timeline.pairings[0].current.values()) == {FollowUp.UNCHECKED}
    assert any("could not be aligned" in warning for warning in timeline.warnings)


def test_only_a_nodule_that_could_have_had_the_prior_category_steps_down_from_it(exams, timeline):
    findings = timeline.findings
    largest = max(findings.nodules, key=lambda one: one.whole.volume_mm3)
    advice = advise(timeline)
    assert findings.context.prior_category == "4A"
    assert [
        advice.category_of(one.id).label for one in (largest, exams.nodule(findings, "stable"))
    ] == ["4B", "3"]


def test_the_twin_of_a_rejected_nodule_is_not_reported_as_resolved(exams, timeline):
    rejected = replace(exams.nodule(timeline.findings, "stable"), review=Review.REJECTED)
    after = Timeline(with_nodules(timeline.findings, [rejected]))
    assert after.unpaired_in_latest_prior() == timeline.unpaired_in_latest_prior()
