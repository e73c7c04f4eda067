"""What a report says, as a radiologist reads it."""

import csv
import datetime
import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from LungCADLib.common.errors import ResultsError
from LungCADLib.findings.clinical import BenignFeature, Context, NoduleType, ReaderInput, Sign
from LungCADLib.findings.findings import Status
from LungCADLib.imaging.anatomy import Lobe
from LungCADLib.reports.columns import table_columns
from LungCADLib.reports.content import Report
from LungCADLib.reports.options import ReportOptions
from LungCADLib.reports.recommendation import months_after
from LungCADLib.reports.spreadsheet import nodules_csv
from LungCADLib.reports.text import report_text
from LungCADLib.reports.triage import Concern
from LungCADLib.reports.wording import nodule_facts
from support.made_up import Spec, made_up

BASELINE, INCIDENTAL, CANCER = map(Context, ("baseline", "incidental", "known-cancer"))
PATCH = Spec(14, NoduleType.NON_SOLID, (Sign.INFECTION,))
JARGON = r"Worst that|S8[05]|S90|Risk needed|CNN|members|missing|Mayo|Thompson|None\b(?!\n)"


def report(*specs, options=ReportOptions(), **changes):
    return Report(made_up(*specs, **changes), options)


def test_a_whole_report():
    growing = Spec(12, was_mm=8, reader=ReaderInput(spiculated=True), score=0.3)
    follow_up = Context("follow-up", prior_category="4A")
    found = report(Spec(4, was_mm=4), growing, Spec(7), context=follow_up, prior_days=182)
    assert report_text(found).split("\n\n")[:-1] == [
        "PRELIMINARY: 3 findings not yet reviewed by a radiologist.",
        "Patient: Doe, Jane, ID P-1, born 1958-07-02, female, 66 years\n"
        "Exam: Chest CT, 2024-08-31, accession A-1\n"
        "Indication: Lung cancer screening, follow-up\n"
        "Technique: 2 mm slices, B70f kernel, 120 kV, CTDIvol 1.8 mGy\n"
        "Comparison: CT of 2024-03-02",
        "FINDINGS\n"
        "Nodule 2: Solid nodule in the right lower lobe (series 2, image 33), 12.0 x 12.0 mm (mean "
        "12.0 mm, 905 mm3). Spiculated. Growing: was 8.0 mm on 2024-03-02; volume doubling time 104 "
        "days. Lung-RADS 4X. Estimated cancer risk high (70%) given its growth; 30% by appearance "
        "alone.\n"
        "Nodule 3: Solid nodule in the left upper lobe (series 2, image 35), 7.0 x 7.0 mm (mean 7.0 "
        "mm, 180 mm3). New. Lung-RADS 4A.\n"
        "One other solid nodule in the right middle lobe (image 29) measures 4.0 mm (Lung-RADS 2); "
        "stable.",
        "IMPRESSION\n"
        "1. Lung-RADS 4X (very suspicious). Growing spiculated solid nodule of 12.0 mm in the right "
        "lower lobe (no. 2).\n"
        "2. Also suspicious: new solid nodule of 7.0 mm in the left upper lobe (no. 3).\n"
        "3. Recommendation (Lung-RADS v2022): Diagnostic chest CT, PET/CT, tissue sampling and/or "
        "referral. Due now.",
    ]


@pytest.mark.parametrize(
    ("context", "chosen", "expected"),
    [
        (BASELINE, "", "(Lung-RADS v2022): Low-dose CT in 6 months. Due by 2025-02-28."),
        (INCIDENTAL, "", "(Fleischner 2017): "),
        (INCIDENTAL, "", "Due between 2025-02-28 and 2025-08-31."),
        (BASELINE, "bts", "(BTS 2015): CT at 3 months and at 1 year. Due by 2024-11-30."),
        (BASELINE, "Fleischner", "(Lung-RADS v2022)"),
    ],
)
def test_one_guideline_with_its_version_and_a_due_date(context, chosen, expected):
    found = report(Spec(7), context=context, options=ReportOptions(guideline=chosen))
    assert expected in found.impression()[-1]
    assert len(set(re.findall("Lung-RADS|Fleischner|BTS|NELSON", report_text(found)))) == 1


def test_an_unknown_guideline_is_refused():
    with pytest.raises(ResultsError, match="Choose from Lung-RADS, Fleischner"):
        ReportOptions(guideline="ACCP")


def test_due_dates_keep_to_the_calendar():
    assert months_after(datetime.date(2023, 8, 31), 6) == datetime.date(2024, 2, 29)
    assert months_after(datetime.date(2023, 12, 15), 12) == datetime.date(2024, 12, 15)


@pytest.mark.parametrize(
    ("context", "reason"),
    [
        (Context(), "the indication is not stated"),
        (CANCER, "the patient has a known cancer"),
        (replace(INCIDENTAL, age_years=30), "the patient is under 35"),
    ],
)
def test_without_a_guideline_what_is_suspicious_is_still_worked_up(context, reason):
    first, *_, last = report(
        Spec(4, score=0.5), Spec(22), *[PATCH] * 8, context=context
    ).impression()
    assert "22 mm in the right lower lobe (no. 2)" in first
    assert last.startswith(
        f"No guideline applies, as {reason}. Recommendation: Work-up with PET/CT"
    )
    assert "referral. Due now. If infection is confirmed" in last
    assert "Work-up" in report(Spec(40, NoduleType.NON_SOLID), context=context).impression()[-1]
    assert "Work-up" not in report(Spec(4), context=context).impression()[-1]


def test_infection_is_named_and_displaces_no_work_up():
    known = replace(PATCH, reader=ReaderInput(infection=True))
    suggested, confirmed, alone = (
        report(*specs, context=BASELINE).impression()
        for specs in ([Spec(18), PATCH, PATCH], [Spec(18), known, known], [known, known])
    )
    assert "suggest infection; if that is confirmed, the category would be 0." in suggested[1]
    assert confirmed[0].startswith("Lung-RADS 0 (incomplete). Solid nodule of 18.0 mm")
    assert "itself category 4B" in confirmed[0]
    assert confirmed[-1].endswith("referral. Due now. CT in 1 to 3 months to show clearing.")
    assert alone[-1].endswith(
        ": CT in 1 to 3 months to show clearing. Due between 2024-09-30 and 2024-11-30."
    )


def test_a_mass_leads_a_growing_nodule_and_a_growing_nodule_is_described_before_stable_ones():
    follow_up = {"context": Context("follow-up"), "prior_days": 182}
    assert "(no. 1)" in report(Spec(60, was_mm=60), Spec(12, was_mm=8), **follow_up).impression()[0]
    stable, haze = Spec(7, was_mm=7), Spec(12, NoduleType.NON_SOLID, was_mm=8)
    assert "Nodule 9: Ground-glass" in report_text(report(*[stable] * 8, haze, **follow_up))


def test_a_missing_input_is_named_only_where_the_advice_turns_on_it():
    bts = {"context": INCIDENTAL, "options": ReportOptions(guideline="BTS")}
    first, last = report(Spec(10), **bts).impression()
    assert first.endswith("indeterminate.")
    assert last.endswith("Due now. The Brock risk needs: family history, emphysema.")
    assert "Brock" not in report_text(report(Spec(7), **bts))


def test_an_airless_lobe_is_not_met_with_another_scan():
    findings = made_up(context=BASELINE)
    airless = replace(findings, lungs=replace(findings.lungs, airless=(Lobe.RIGHT_UPPER,)))
    assert Report(airless).impression() == [
        "Lung-RADS 0 (incomplete). Part of the lung is airless, so nodules are not excluded.",
        "Recommendation (Lung-RADS v2022): Establish why part of the lung is airless. Due now.",
    ]


def test_a_suggested_benign_feature_says_what_the_category_would_be():
    granuloma = Spec(9, signs=(Sign.CALCIFIED,))
    assert report(granuloma, Spec(5), context=BASELINE).impression()[2] == (
        "No. 1 may be benignly calcified; if that is confirmed, the category would be 2."
    )
    assert (
        "would be category 1, and the exam still 4B"
        in (report(granuloma, Spec(20), context=BASELINE).impression()[2])
    )
    assert (
        'would become "No routine follow-up"'
        in report(granuloma, context=INCIDENTAL).impression()[1]
    )
    confirmed = replace(granuloma, reader=ReaderInput(benign_feature=BenignFeature.CALCIFICATION))
    text = report_text(report(confirmed, context=BASELINE))
    assert "1. Lung-RADS 1 (negative)" in text
    assert not re.search("confirmed|cancer risk", text)


@pytest.mark.parametrize("context", [Context(), BASELINE, INCIDENTAL, CANCER])
@pytest.mark.parametrize("specs", [(), (Spec(3),)])
@pytest.mark.parametrize("chosen", ["", "BTS", "NELSON"])
def test_an_incomplete_exam_never_reads_as_negative(context, specs, chosen):
    whole = made_up(*specs, context=context)
    for gap in (
        {"status": Status.FAILED, "failure": "Out of memory."},
        {"status": Status.NOT_ANALYSED},
        {"lungs": replace(whole.lungs, cut_off=("bases",))},
        {"min_score": 0.9, "default_min_score": 0.5},
    ):
        found = Report(replace(whole, **gap), ReportOptions(guideline=chosen))
        text = report_text(found)
        assert "nodules are not excluded" in " ".join(found.impression())
        assert not re.search("no nodule|negative|benign|no (routine|further)? ?follow", text, re.I)
        assert text.count("Due now.") == 1


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (Spec(7, score=0.009), "low (0.9%)"),
        (Spec(7, score=0.0499), "intermediate (5.0%)"),
        (Spec(20, score=0.52), "intermediate (52%)"),
        (Spec(20, score=0.7), "high (70%)"),
        (Spec(20, NoduleType.NON_SOLID, score=0.2), None),
        (Spec(20, NoduleType.NON_SOLID, score=0.01), None),
        (Spec(20, score=0.01), None),
        (Spec(40, score=0.5), None),
    ],
)
def test_the_estimate_is_in_words_and_never_argues_against_a_work_up(spec, words):
    text = report_text(report(spec, context=BASELINE))
    assert re.findall(r"cancer risk (.*)\.\n", text) == ([words] if words else [])


@pytest.mark.parametrize(
    ("spec", "days", "words"),
    [
        (Spec(7, was_mm=5), 365, "intermediate (8.8%) given its growth; 2.0% by appearance alone"),
        (
            Spec(7, was_mm=7, score=0.08),
            730,
            "low (1.3%) given no growth in 24 months; 8.0% by appearance alone",
        ),
        (Spec(7, was_mm=7), 90, "low (2.0%)"),
        (Spec(12, NoduleType.PART_SOLID, was_mm=12), 730, "low (2.0%)"),
        (Spec(7, was_mm=5, score=0.002), 365, None),
        (Spec(20, was_mm=20, score=0.2), 730, "intermediate (20%)"),
        (Spec(14, NoduleType.NON_SOLID, was_mm=10), 365, "raised given its growth"),
    ],
    ids=["grown", "stable", "too soon", "subsolid", "grown but low", "4B", "ground glass"],
)
def test_follow_up_moves_the_estimate_but_never_against_a_work_up(spec, days, words):
    context = Context("follow-up", prior_category="4B" if spec.mm == 20 else "3")
    text = report_text(report(spec, context=context, prior_days=days))
    assert re.findall(r"cancer risk (.*)\.\n", text) == ([words] if words else [])
    assert ("combination is unvalidated" in text) == ("given" in (words or ""))


def test_every_format_has_the_same_estimate_with_follow_up():
    found = report(Spec(7, was_mm=5), Spec(40, was_mm=30), Spec(6), prior_days=365)
    grown, mass, new = map(found.findings.nodule, (1, 2, 3))
    (column,) = (
        one for one in table_columns(found.timeline, found.advice) if one.title == "With follow-up"
    )
    assert [column.cell(one).text for one in (grown, mass, new)] == ["8.8%", "", ""]
    assert dict(found.details(grown))["With follow-up"].startswith("8.8% given its growth; 2.0%")
    rows = csv.DictReader(nodules_csv(found).decode("utf-8-sig").splitlines())
    (row,) = (one for one in rows if one["follow_up_likelihood_ratio"])
    assert (row["id"], row["malignancy_percent"]) == ("1", "2.000")
    assert row["unvalidated_malignancy_with_follow_up_percent"].startswith("8.8")


def test_outside_its_calibration_an_estimate_has_no_figure():
    text = report_text(report(Spec(20, NoduleType.NON_SOLID, score=0.2), context=INCIDENTAL))
    assert "Estimated cancer risk raised.\n" in text


def test_the_spot_that_is_drawn_where_no_lesion_is_seen_never_reads_as_low():
    findings = made_up(Spec(7, score=0.001), context=BASELINE)
    spot = replace(findings.nodule(1), outline_uncertain=True)
    found = Report(replace(findings, all_nodules=(spot,)), ReportOptions(detailed=True))
    assert "not a probability" in dict(found.details(spot))["Malignancy"]
    assert not re.search(r"\blow\b", report_text(found))


def test_scores_of_two_versions_of_the_model_are_not_compared():
    def indices(**changes):
        found = report(Spec(9, was_mm=7), prior_days=365, **changes)
        change = found.timeline.latest_change(found.findings.nodule(1))
        return change.darcy_thompson, change.malignancy

    assert indices() == (pytest.approx(0.04), 0)
    assert indices(models={"malignancy": "newer"}) == (None, None)


def test_details_come_only_when_asked_for():
    patient = replace(BASELINE, family_history=False, emphysema=False)
    plain, detailed = (
        report_text(report(Spec(12), context=patient, options=ReportOptions(detailed=asked)))
        for asked in (False, True)
    )
    assert detailed.startswith(plain)
    for words in ("BTS", "NELSON", "Brock", "out of 5"):
        assert (words in plain, words in detailed) == (False, True)


def test_no_note_is_lost_to_the_length_limit():
    specs = [Spec(9, reader=ReaderInput(note=f"Remark {n}.")) for n in range(9)]
    text = report_text(report(*specs, context=BASELINE))
    assert all(one.reader.note in text for one in specs)


SIZES = st.sampled_from([3.2, 5.0, 6.4, 9.0, 13.0, 24.0, 41.0])
SPECS = st.builds(
    Spec,
    SIZES,
    st.sampled_from(NoduleType),
    st.lists(st.sampled_from(Sign), max_size=1).map(tuple),
    st.sampled_from(
        [ReaderInput()] * 4 + [ReaderInput(spiculated=True), ReaderInput(infection=True)]
    ),
    st.sampled_from([0.001, 0.1, 0.7]),
    st.none() | SIZES,
)


@settings(max_examples=80)
@given(
    st.lists(SPECS, max_size=4) | st.lists(SPECS, min_size=15, max_size=15),
    st.sampled_from([Context(), BASELINE, Context("follow-up"), INCIDENTAL, CANCER]),
    st.sampled_from(["", "BTS", "NELSON"]),
    st.sampled_from([None, 365]),
)
def test_any_report_is_short_and_names_all_that_is_suspicious(specs, context, chosen, prior_days):
    options = ReportOptions(guideline=chosen)
    found = report(*specs, context=context, prior_days=prior_days, options=options)
    text, impression, items = report_text(found), found.impression(), found.triage.items
    assert len(text.split()) <= 400
    assert len(impression) <= 4
    assert text.count("Recommendation") == 1
    assert len(re.findall(r"^(Nodule|Mass) \d+:", text, re.M)) <= 6
    assert not re.search(JARGON, text)
    numbers = re.findall(r"(?<![\d.])\d+(?![\d.]| mm| x| ×)", " ".join(impression[:-1]))  # noqa: RUF001
    for item in items:
        if item.concern >= Concern.SUSPICIOUS:
            assert str(item.nodule.id) in numbers
        if item.nodule.is_mass and item.nodule.type is NoduleType.SOLID and not item.is_infection:
            assert (
                item.concern > Concern.NONE or item.nodule.id in found.timeline.pairings[0].partners
            )
    if any(one.concern is Concern.WORK_UP for one in items) and not found.triage.guideline:
        assert "Due now." in impression[-1]


def test_an_enhanced_vessel_in_a_mass_is_not_called_calcium():
    plain = made_up(Spec(40))
    (mass,) = plain.nodules
    mass = replace(mass, whole=replace(mass.whole, may_hold_calcium=True))
    acquisition = replace(plain.source.acquisition, contrast=True)
    enhanced = replace(plain, source=replace(plain.source, acquisition=acquisition))
    said = ["calcium" in dict(nodule_facts(one, mass))["Type"] for one in (plain, enhanced)]
    assert said == [True, False]


def test_the_rule_for_a_mass_gives_the_size_that_it_went_by():
    assert "34.0 mm in its longest plane" in report_text(
        report(Spec(34), context=INCIDENTAL, options=ReportOptions(detailed=True))
    )
