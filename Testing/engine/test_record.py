"""No command loses a reader's decision, and only a reader makes an exam final."""

import datetime
import json
import shutil
from dataclasses import replace

import pytest

import LungCADLib
from LungCADLib.common.errors import (
    ComparisonError,
    LungCADError,
    ModelError,
    NotReadyError,
    ResultsError,
)
from LungCADLib.findings import editing, statements
from LungCADLib.findings.clinical import Context, ReaderInput
from LungCADLib.findings.findings import Status
from LungCADLib.findings.nodule import Origin, Review
from LungCADLib.findings.timeline import Timeline
from LungCADLib.guidelines import advice
from LungCADLib.reports.wording import scan_result
from LungCADLib.storage.results import read_results, write_results
from support.chests import EARLIER, LATER, PLACES, at
from support.files import assert_refused, lungcad
from support.records import edited, finalised

pytestmark = pytest.mark.usefixtures("remembered_models")


@pytest.fixture
def a(small_pair, tmp_path):
    return shutil.copytree(small_pair.results[0], tmp_path / "a")


@pytest.fixture
def b(small_pair, tmp_path):
    return shutil.copytree(small_pair.results[1], tmp_path / "b")


def document(folder):
    return json.loads((folder / "findings.json").read_text())


def first_word_of_report(folder):
    LungCADLib.report(folder)
    return (folder / "report.txt").read_text().split()[0].rstrip(":")


def in_prior(change):
    """A correction of the prior, as the panel makes it from the later scan."""
    return lambda record: record.with_prior_record(
        replace(record.priors[0], record=change(record.priors[0].record))
    )


def test_a_reader_reviews_and_finalises_from_the_command_line(b):
    assert_refused(lungcad("finalise", b), "Accept or reject nodules 1, 2, 3 first")
    arguments = ["--reject", "3", "--accept", "all", "--set", 1, "lobe", "rml"]
    run = lungcad("review", b, *arguments, "--set", 2, "note", "=1+1", "--context", "baseline")
    assert run.returncode == 0, run.stderr
    findings = LungCADLib.load(b)
    assert [one.review for one in findings.all_nodules] == ["accepted", "accepted", "rejected"]
    assert (findings.nodule(1).lobe, findings.nodule(2).reader.note) == ("RML", "=1+1")
    assert first_word_of_report(b) == "PRELIMINARY"

    assert "Finalised by Zoë" in lungcad("finalise", b, "--reader", "Zoë").stdout
    assert (first_word_of_report(b), document(b)["final"]["reader"]) == ("FINAL", "Zoë")


@pytest.mark.parametrize(
    ("decision", "cause"),
    [
        ({"accept": [9]}, "no nodule 9. The numbers are: 1, 2, 3"),
        ({"accept": [1], "reject": [1]}, "only one of"),
        ({"accept": [1], "override": {1: {"colour": "red"}}}, "no 'colour' to set"),
        ({"accept": [1], "override": {1: {"type": "soft"}}}, "solid, part-solid, non-solid"),
        ({"accept": [1], "add": [(0, 0, 900)]}, "outside the scan"),
        ({"link": [(1, 1)]}, "no prior"),
    ],
)
def test_a_wrong_decision_is_named_and_changes_nothing(b, decision, cause):
    before = document(b)
    with pytest.raises(LungCADError, match=cause):
        LungCADLib.review(b, **decision)
    assert document(b) == before


@pytest.mark.parametrize(
    "change",
    [
        {"override": {1: {"note": "one more word"}}},
        {"reject": [2]},
        {"context": Context("incidental")},
        {"date": LATER + datetime.timedelta(1)},
        "a prior",
        "a lower threshold",
    ],
    ids=str,
)
def test_a_change_makes_it_preliminary_and_keeps_the_final_report(a, b, small_pair, change):
    edited(b, lambda record: weakened(record, 3))
    assert first_word_of_report(finalised(b)) == "FINAL"
    if change == "a prior":
        LungCADLib.compare([a, b], b)
    elif change == "a lower threshold":
        edited(b, lambda record: record.with_min_score(0.1))
    else:
        LungCADLib.review(b, **change)
    assert not (b / "report.txt").exists()
    assert (document(b)["final"], first_word_of_report(b)) == (None, "PRELIMINARY")
    (kept,) = b.glob("superseded-*/superseded-report.txt")
    assert "FINAL" in kept.read_text()


def weakened(record, nodule_id):
    uid = record.findings.nodule(nodule_id).tracking_uid
    detections = (
        replace(one, score=0.2) if one.uid == uid else one for one in record.output.detections
    )
    return record.with_output(detections=tuple(detections))


def test_repeating_a_command_leaves_a_final_exam_final(a, b, small_pair):
    LungCADLib.compare([a, b], b, context=Context("follow-up"))
    assert first_word_of_report(finalised(b)) == "FINAL"
    before = document(b)
    LungCADLib.analyze(small_pair.scans[1], b)
    LungCADLib.compare([a, b], b, context=Context("follow-up"))
    LungCADLib.review(b, accept="all", add=[PLACES["stable"]])
    LungCADLib.finalise(b, "A. Reader")
    assert (document(b), (b / "report.txt").exists()) == (before, True)
    assert list(b.glob("superseded-*")) == []


def test_a_decision_is_stored_even_while_the_scan_is_missing(b):
    edited(b, lambda record: replace(record, source=replace(record.source, path="gone")))
    LungCADLib.review(b, override={1: {"type": "part-solid"}})
    assert LungCADLib.load(b).nodule(1).lacks_core
    with pytest.raises(ResultsError, match="--scan"):
        LungCADLib.finalise(b)


def test_a_raised_threshold_is_never_negative_or_final(b, small_pair):
    findings = LungCADLib.analyze(small_pair.scans[1], b, min_score=1, context=Context("baseline"))
    assert (findings.nodules, document(b)["exam"]["Lung-RADS"]["label"]) == ([], "0")
    assert scan_result(findings).startswith("Incomplete")
    assert any("threshold was raised" in warning for warning in document(b)["warnings"])
    with pytest.raises(NotReadyError, match="hides 3 unreviewed findings"):
        LungCADLib.finalise(b)


def test_a_failed_analysis_is_never_final(b):
    edited(b, lambda record: record.with_output(status=Status.FAILED, detections=(), failure="x"))
    with pytest.raises(NotReadyError, match="failed"):
        LungCADLib.finalise(b)
    assert first_word_of_report(b) == "PRELIMINARY"
    assert "No nodules found" not in (b / "report.txt").read_text()


def test_what_was_said_of_a_lesion_does_not_pass_to_other_tissue(b, small_pair):
    said = {"benign_feature": "benign calcification", "note": "old"}
    findings = LungCADLib.review(b, override={3: said, 2: {"spiculated": True}})
    hu, small, large = small_pair.hu[1], findings.nodule(3), findings.nodule(1)
    assert editing.with_outline(small, large.whole, hu).reader == ReaderInput(note="old")
    assert editing.with_outline(small, small.whole, hu).reader == small.reader
    merged, *_ = editing.merge([findings.nodule(2), replace(small, id=1)], hu)
    assert merged.reader == ReaderInput(spiculated=True, note="old")


def test_comparing_twice_changes_nothing_where_only_the_comparison_saw_the_prior_nodule(a, b):
    def missed(record):
        uid = at(record.findings, "growing").tracking_uid
        return record.with_output(
            detections=tuple(d for d in record.output.detections if d.uid != uid)
        )

    edited(a, missed)
    findings = LungCADLib.compare([a, b], b, context=Context("follow-up"))
    assert (
        Timeline(findings).latest_change(at(findings, "growing")).earlier.origin
        is Origin.COMPARISON
    )
    first = document(b)
    assert first["exam"]["Lung-RADS"]["label"] == "4B"
    LungCADLib.compare([a, b], b, context=Context("follow-up"))
    assert document(b) == first


@pytest.mark.parametrize("output", ["b", "c"])
@pytest.mark.parametrize("is_analysed_anew", [False, True])
def test_corrections_of_a_prior_outlive_the_next_comparison(
    a, b, small_pair, tmp_path, output, is_analysed_anew
):
    output = tmp_path / output
    findings = LungCADLib.compare([a, b], output)
    now, then = (at(one, "stable").id for one in (findings, findings.priors[0].findings))
    said = {"note": "seen from later", "type": "non-solid"}
    edited(output, in_prior(lambda prior: statements.overridden(prior, then, said)))
    with pytest.raises(ResultsError, match="reader's work"):
        LungCADLib.analyze(small_pair.scans[0], output)
    LungCADLib.review(output, unlink=[(now, then)])

    if is_analysed_anew:
        shutil.rmtree(a)
        LungCADLib.analyze(small_pair.scans[0], a)
    LungCADLib.review(a, accept=[then])
    findings = LungCADLib.compare([a, b], output)
    (prior,) = findings.priors
    earlier = prior.findings.nodule(then)
    assert (earlier.reader.note, earlier.type, earlier.review) == (*said.values(), "accepted")
    assert Timeline(findings).follow_up(findings.nodule(now)) == "new"


def test_a_change_of_mind_in_the_priors_folder_follows_but_a_conflict_is_named(a, b):
    for verdict in ("reject", "accept", "unreview"):
        LungCADLib.review(a, **{verdict: [1]})
        prior = LungCADLib.compare([a, b], b).priors[0].findings
        assert prior.nodule(1).review.startswith(verdict)

    edited(b, in_prior(lambda prior: statements.reviewed(prior, [1], Review.REJECTED)))
    LungCADLib.review(a, accept=[1])
    before = document(b)
    with pytest.raises(ComparisonError, match=f"Nodule 1 of the scan of {EARLIER}"):
        LungCADLib.compare([a, b], b)
    assert document(b) == before


@pytest.mark.parametrize("is_analysed_anew", [False, True])
def test_a_redated_prior_replaces_itself(a, b, small_pair, is_analysed_anew):
    LungCADLib.compare([a, b], b)
    vdt_days = document(b)["nodules"][0]["growth"]["vdt_days"]
    if is_analysed_anew:
        shutil.rmtree(a)
    LungCADLib.analyze(small_pair.scans[0], a, date=LATER - 2 * (LATER - EARLIER))
    assert len(LungCADLib.compare([a, b], b).priors) == 1
    assert document(b)["nodules"][0]["growth"]["vdt_days"] == pytest.approx(2 * vdt_days)
    assert f"the scan records {EARLIER}" in " ".join(document(a)["warnings"])


def test_a_scan_cannot_be_dated_before_its_prior(a, b, small_pair):
    LungCADLib.compare([a, b], b)
    before, too_early = document(b), EARLIER - datetime.timedelta(1)
    with pytest.raises(ComparisonError, match="would be later"):
        LungCADLib.analyze(small_pair.scans[1], b, date=too_early)
    assert document(b) == before
    assert LungCADLib.review(b, remove_prior=EARLIER, date=too_early).priors == ()


def test_measuring_keeps_the_context_and_refuses_to_drop_a_review(b, small_pair):
    LungCADLib.review(b, context=Context("incidental", ever_smoker=True))
    findings = LungCADLib.measure(small_pair.scans[1], [PLACES["stable"]], b)
    assert findings.context == Context("incidental", ever_smoker=True)
    first = document(b)
    LungCADLib.measure(small_pair.scans[1], [PLACES["stable"]], b)
    assert document(b) == first
    LungCADLib.review(b, accept=[1])
    with pytest.raises(ResultsError, match="reader's work"):
        LungCADLib.measure(small_pair.scans[1], [PLACES["growing"]], b)


def test_a_guideline_that_raises_neither_damages_results_nor_keeps_them_from_being_saved(
    b, monkeypatch
):
    monkeypatch.setattr(advice, "patient_context", lambda findings: 1 / 0)
    LungCADLib.review(b, accept=[1])
    assert "ZeroDivisionError" in document(b)["warnings"][0]
    assert LungCADLib.load(b).nodule(1).review is Review.ACCEPTED


def test_missing_scores_come_only_from_the_models_that_gave_the_others(b, tmp_path):
    record = read_results(b).record
    write_results(record.with_output(assessments={}), tmp_path / "shipped")
    LungCADLib.report(tmp_path / "shipped")
    assert [one.assessment.malignancy for one in LungCADLib.load(tmp_path / "shipped").nodules] == (
        pytest.approx([one.assessment.malignancy for one in record.findings.nodules], rel=0.05)
    )

    versions = record.output.versions | {"malignancy": "a site's"}
    write_results(record.with_output(assessments={}, versions=versions), tmp_path / "site")
    with pytest.raises(ModelError, match="--models"):
        LungCADLib.report(tmp_path / "site")
