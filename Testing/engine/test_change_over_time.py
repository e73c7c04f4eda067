"""The verdict on change, and what each guideline makes of a history."""

import random
from dataclasses import replace

import pytest
from scipy.special import expit, logit

from benchmarks import outcomes
from LungCADLib.findings.change_over_time import Ground, Trend, change_over_time
from LungCADLib.findings.clinical import Airway, Cyst
from LungCADLib.findings.updated_estimate import (
    RATIO_BY_DOUBLINGS_A_YEAR,
    RATIO_BY_STABLE_DAYS,
    UpdatedEstimate,
    course_of,
)
from LungCADLib.guidelines import bts, fleischner, lung_rads, nelson
from LungCADLib.guidelines.risk import Risk, nlst_brock
from support.histories import HAZY, lesion, seen, sphere

YEAR = 365
HISTORIES = 1000
GUIDELINES = {
    "Lung-RADS": lung_rads.categorise,
    "Lung-RADS by volume": lambda one: lung_rads.categorise(one, by_volume=True),
    "Fleischner": lambda one: fleischner.advise(one, multiple=False, high_risk=False),
    "Fleischner, high risk": lambda one: fleischner.advise(one, multiple=False, high_risk=True),
    "Fleischner, multiple": lambda one: fleischner.advise(one, multiple=True, high_risk=None),
    "BTS": lambda one: bts.advise(one, Risk(0.02), Risk(None)),
    "BTS, high risk": lambda one: bts.advise(one, Risk(0.3), Risk(None)),
    "BTS, unknown risk": lambda one: bts.advise(one, Risk(None), Risk(None)),
    "NELSON": nelson.classify,
}


def yearly(*states):
    """From the first exam to the current one; a state is a size, or a size and a core."""
    states = [state if isinstance(state, tuple) else (state, None) for state in states[::-1]]
    return [sphere(*state, YEAR * index) for index, state in enumerate(states)]


@pytest.mark.parametrize(
    ("history", "trend", "ground"),
    [
        (yearly((15, 2), (15, 8)), Trend.GROWING, Ground.CORE),
        (yearly((10, HAZY), (10, 3)), Trend.GROWING, Ground.NEW_CORE),
        (yearly((10, HAZY), 10), Trend.GROWING, Ground.TURNED_SOLID),
        (yearly((14, HAZY), 4), Trend.GROWING, Ground.TURNED_SOLID),
        (yearly((14, 8), 8), Trend.GROWING, Ground.TURNED_SOLID),
        (yearly((14, 8), 4), Trend.SMALLER, None),
        ([sphere(7, 4, density=1.5), sphere(14, 8, YEAR)], Trend.SMALLER, None),
        ([sphere(10, HAZY, density=1.5), sphere(10, HAZY, YEAR)], Trend.GROWING, Ground.MASS),
        (yearly(8, 8.7), Trend.GROWING, Ground.VOLUME),
        (yearly((8, HAZY), (8.7, HAZY)), Trend.STABLE, None),
        (yearly(3, 3.3), Trend.STABLE, None),
        ([sphere(6.6), sphere(5, days=4 * YEAR)], Trend.SLOWLY_GROWING, Ground.WIDER),
        (yearly((15, 2), (15, 3.4), (15, 4.8), (15, 5.9)), Trend.SLOWLY_GROWING, Ground.CORE),
        (yearly(15, 16, 17, 17), Trend.STABLE, None),
        ([sphere(7), sphere(7, days=90), sphere(5, days=270)], Trend.STABLE, None),
        (yearly(10, 8.6), Trend.SMALLER, None),
        ([sphere(17), sphere(7, days=YEAR, uncertain=True)], Trend.UNCERTAIN, None),
    ],
)
def test_the_verdict_on_change(history, trend, ground):
    overall = change_over_time(lesion(*history))
    assert overall.trend is trend
    assert ground in overall.grounds if ground else not overall.grounds


def test_another_protocol_needs_more_change_in_a_small_nodule():
    trends = [
        change_over_time(lesion(sphere(4.45), sphere(4, days=90, other_protocol=other))).trend
        for other in (False, True)
    ]
    assert trends == [Trend.GROWING, Trend.STABLE]


@pytest.mark.parametrize(
    ("guideline", "history", "options", "label", "words"),
    [
        ("BTS", yearly((10, HAZY), 10), {}, "Work-up", "altered morphology"),
        ("BTS", yearly((15, 3), (15, 7)), {}, "Work-up", "Favour resection"),
        ("BTS", yearly((8, HAZY), (8.7, HAZY)), {}, "Surveillance", "CT in 12 months"),
        ("BTS", yearly((8, HAZY), (10, HAZY)), {}, "Work-up", "2.0 mm larger"),
        ("BTS", yearly(*[(8, HAZY)] * 3), {}, "Surveillance", "CT in 24 months"),
        ("BTS", yearly(*[(8, HAZY)] * 5), {}, "Discharge", "48 months"),
        ("BTS", [seen(19), seen(24, days=365), seen(18.5, days=730)], {}, "Surveillance", ""),
        ("BTS", [sphere(7), sphere(7, days=90)], {}, "Surveillance", "CT in 9 months"),
        ("Fleischner", yearly((15, 2), (15, 5.4)), {}, "Growing", "Work up now"),
        ("Fleischner", yearly((15, HAZY), (15, 2)), {}, "Growing", "Work up now"),
        ("Fleischner", yearly(25), {"juxtapleural": True}, "Over 8 mm", "PET/CT"),
        ("Fleischner", yearly(9), {"juxtapleural": True}, "Benign", "No routine"),
        ("Fleischner", yearly(7, 7, 7, 7), {}, "Follow-up complete", "36 months"),
        ("Fleischner", yearly(7, 7), {}, "6 to 8 mm", "Consider CT in 6 to 12 months"),
        ("Fleischner", yearly(*[(9, HAZY)] * 2), {}, "6 mm or more", "CT in 24 months"),
        ("Fleischner", yearly(*[(9, 3)] * 5), {}, "6 mm or more", "CT in 12 months"),
        ("Fleischner", yearly(*[(9, 3)] * 6), {}, "Follow-up complete", "60 months"),
        (
            "Lung-RADS",
            yearly((15, 2), (15, 3.4), (15, 4.8), (15, 5.9)),
            {"prior": "2"},
            "2",
            "slow growth, which may be 4B",
        ),
        *(
            ("Lung-RADS", yearly((15, 3), (20, 3)), {"prior": prior}, prior, "growing")
            for prior in ("4A", "4B", "4X")
        ),
        ("Lung-RADS", yearly(5, 14), {"airway": Airway.SUBSEGMENTAL}, "4B", "growing"),
        ("Lung-RADS", yearly(14, 14), {"airway": Airway.SUBSEGMENTAL}, "2", "airway"),
        (
            "Lung-RADS",
            [sphere(7), sphere(7, days=90), sphere(5, days=270)],
            {"prior": "4A"},
            "3",
            "stable",
        ),
        *(
            (
                "Lung-RADS",
                [sphere(12), sphere(12, days=90)],
                {"cyst": Cyst.THICK_OR_MULTILOCULAR, "prior": prior},
                "3",
                "stable",
            )
            for prior in ("4A", None)
        ),
        ("Lung-RADS", yearly((32, HAZY), (32, HAZY)), {}, "2", "stable"),
        ("Lung-RADS", yearly((31, HAZY), (32, HAZY), (33, HAZY)), {"prior": "3"}, "2", "slowly"),
        ("Lung-RADS", yearly((10, HAZY), (21, HAZY)), {"prior": "2"}, "2", "may make it 4X"),
        ("Lung-RADS", yearly((10, HAZY), (21, HAZY)), {"suspicious_features": True}, "4X", ""),
        ("Lung-RADS", [sphere(6.6), sphere(5, days=4 * YEAR)], {"prior": "2"}, "3", "slow growth"),
        ("Lung-RADS", [sphere(6.6), sphere(5, days=540)], {"prior": "2"}, "4A", "growing"),
        ("NELSON", yearly((15, 3), (15, 7)), {}, "GROWCAT C", "solid part"),
        ("NELSON", yearly(10, 8.6), {}, "No growth", "down 36%"),
    ],
)
def test_guidelines_on_histories(guideline, history, options, label, words):
    verdict = GUIDELINES[guideline](lesion(*history, **options))
    assert verdict.label == label
    assert words in str(verdict)


@pytest.mark.parametrize("mm", [4, 7, 12])
def test_doubtful_outlines_never_ease_follow_up_until_the_reader_decides(mm):
    doubtful = lesion(sphere(mm), sphere(mm, days=3 * YEAR, uncertain=True), prior="3")
    verdicts = {name: advise(doubtful) for name, advise in GUIDELINES.items()}
    assert all(one.needs_decision for one in verdicts.values())
    assert verdicts["Lung-RADS"].label == "3"
    assert verdicts["Fleischner"].due_months
    assert verdicts["BTS"].due_months
    assert "Negative" not in verdicts["NELSON"].action
    settled = replace(doubtful, reader=replace(doubtful.reader, growing=False))
    assert (GUIDELINES["Lung-RADS"](settled).label, GUIDELINES["BTS"](settled).label) == (
        "2",
        "Discharge",
    )


def worsened(state, rng):
    """Larger, denser, or with more of a core."""
    mm, core, density = state
    step_mm = rng.choice([0.1, 0.4, 1.0, 1.6, 3.0, 9.0])
    ways = [(mm + step_mm, core, density)]
    if core == HAZY:
        ways += [(mm, min(step_mm, mm / 2), density)]
    elif core:
        ways += [(mm, min(core + step_mm, mm), density)]
    if core:
        ways += [(mm, None, density), (mm, core, density * (1 + step_mm / 4))]
    return rng.choice(ways)


def random_history(rng):
    """The current state, and the lesion that any such state would end."""
    mm = round(rng.choice([rng.uniform(3, 11), rng.uniform(3, 33)]), 1)
    state, earlier = (mm, rng.choice([None, HAZY, round(rng.uniform(1, mm), 1)]), 1.0), []
    gaps = [rng.choice([30, 90, 183, 365, 500, 800]) for _ in range(rng.randint(1, 4))]
    days = sum(gaps)
    for gap in gaps:
        doubts = {"uncertain": rng.random() < 0.1, "other_protocol": rng.random() < 0.3}
        earlier.append(sphere(*state[:2], days, density=state[2], **doubts))
        days -= gap
        state = worsened(state, rng) if rng.random() < 0.4 else state
    said = rng.choice(
        [{}] * 6
        + [{"juxtapleural": True}, {"spiculated": True}, {"growing": True}, {"growing": False}]
        + [{"airway": one} for one in Airway]
        + [{"cyst": one} for one in Cyst]
    )
    prior = rng.choice([None, "2", "3", "4A", "4B", "4X"])
    return state, lambda now: lesion(
        sphere(*now[:2], density=now[2]), *earlier, prior=prior, **said
    )


def assert_no_gentler(worse, than):
    for name, advise in GUIDELINES.items():
        assert advise(worse).priority >= advise(than).priority, (
            name,
            str(advise(worse)),
            str(advise(than)),
            worse,
            than.now,
        )


def test_growing_gaining_a_core_or_turning_denser_is_never_treated_more_gently():
    rng = random.Random(0)
    for _ in range(HISTORIES):
        state, ending_in = random_history(rng)
        worse, than = ending_in(worsened(state, rng)), ending_in(state)
        # Against a doubtful outline a change of type is unknown, and the baseline rows apply.
        is_unknown = worse.earlier[0].uncertain and worse.now.type is not than.now.type
        if not is_unknown and worse.reader.growing is not False:
            assert_no_gentler(worse, than)
            assert (
                change_over_time(worse).is_growth
                or not change_over_time(than).is_growth
                or worse.is_uncertain
            )


@pytest.mark.parametrize("sign", ["spiculated", "suspicious_features", "growing"])
def test_a_more_suspicious_nodule_is_never_treated_more_gently(sign):
    rng = random.Random(1)
    for _ in range(HISTORIES // 5):
        state, ending_in = random_history(rng)
        than = ending_in(state)
        assert_no_gentler(replace(than, reader=replace(than.reader, **{sign: True})), than)


@pytest.mark.parametrize(
    ("history", "said", "ratio"),
    [
        (yearly(8, 8 * 2 ** (1 / 3)), {}, 3.9),
        ([sphere(8 * 2 ** (1 / 3)), sphere(8, days=90)], {}, 3.9),
        (yearly(5, 15), {}, 6),
        (yearly((10, HAZY), (10, 3)), {}, 3.9),
        ([sphere(10, HAZY, density=2), sphere(10, HAZY, YEAR)], {}, 3.9),
        ([sphere(15), sphere(15, days=90), sphere(5, days=YEAR)], {}, 6),
        (yearly(8, 8.7), {}, 1),
        (yearly(8, 8), {}, 0.49),
        (yearly(8, 8, 8), {}, 0.15),
        (yearly(5, 8, 8, 8), {}, 0.15),
        (yearly(8, 8, 8), {"growing": True}, 1),
        (yearly(8, 11), {"growing": False}, 0.49),
        ([sphere(8), sphere(8, days=90)], {}, 1),
        ([sphere(8), sphere(8, days=3 * YEAR, uncertain=True)], {}, 1),
        (yearly(*[(9, HAZY)] * 4), {}, 1),
        (yearly(*[(9, 3)] * 4), {}, 1),
    ],
)
def test_the_likelihood_ratio_of_a_history(history, said, ratio):
    assert course_of(lesion(*history, **said)).likelihood_ratio == pytest.approx(ratio)


def test_growing_never_gives_a_lower_estimate():
    rng = random.Random(4)
    for _ in range(HISTORIES):
        (state, ending_in), score = random_history(rng), rng.random()
        worse, than = ending_in(worsened(state, rng)), ending_in(state)
        higher, lower = (
            UpdatedEstimate(score, course_of(one)).probability for one in (worse, than)
        )
        assert higher >= score or not change_over_time(worse).is_growth
        assert higher >= score or worse.now.type == "solid"
        assert lower <= higher <= 1, (worse, than.now)


def test_the_ratios_and_brocks_recalibration_are_those_that_the_outcomes_give(shared):
    series = shared / "paper-predictions" / "series.csv"
    shipped = [*RATIO_BY_DOUBLINGS_A_YEAR.values(), *RATIO_BY_STABLE_DAYS.values()]
    fitted = outcomes.Outcomes(shared / "tables" / "nlstx.csv", series).ratios()
    assert shipped == pytest.approx(fitted, rel=0.02)
    intercept, slope = outcomes.recalibration(*outcomes.brock_outcomes(series)[1:])
    assert nlst_brock(Risk(0.1)).probability == pytest.approx(
        expit(intercept + slope * logit(0.1)), rel=0.002
    )


def test_a_duplicate_or_same_day_prior_changes_nothing():
    rng = random.Random(2)
    for _ in range(HISTORIES // 5):
        state, ending_in = random_history(rng)
        plain = ending_in(state)
        extra = (seen(rng.uniform(3, 20)), rng.choice(plain.earlier))
        padded = replace(plain, earlier=(*extra, *plain.earlier))
        assert change_over_time(padded) == change_over_time(plain)
        assert all(advise(padded) == advise(plain) for advise in GUIDELINES.values())


def test_swapping_two_exams_gives_the_opposite_change():
    rng = random.Random(3)
    for _ in range(HISTORIES // 5):
        first, second = (rng.uniform(3, 9) for _ in range(2))
        forward, backward = (
            change_over_time(lesion(sphere(now), sphere(then, days=YEAR))).trend
            for now, then in ((second, first), (first, second))
        )
        assert (forward is Trend.GROWING) == (backward is Trend.SMALLER)
