"""Outlining a pair together, on small generated scans whose truth is known."""

import datetime
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from LungCADLib.findings import comparing
from LungCADLib.findings.change_over_time import Ground, Trend
from LungCADLib.findings.clinical import Context, NoduleType
from LungCADLib.findings.findings import Findings, Prior
from LungCADLib.findings.from_findings import record_of
from LungCADLib.findings.nodule import Assessment, Nodule, Origin
from LungCADLib.findings.timeline import Timeline
from LungCADLib.guidelines.advice import advise
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.imaging.measurement import measure, solid_core
from LungCADLib.imaging.outline import Outline
from LungCADLib.inference.counterparts import has_plainly_gained
from LungCADLib.inference.joint_outlining import outline_jointly
from LungCADLib.reports.aligned_images import aligned_images
from LungCADLib.reports.growth_wording import change_text
from LungCADLib.scans.scan import Acquisition, Source

FINE = Grid.centered((0, 0, 0), 64, AXIAL_AXES * 0.75)
POINTS = FINE.to_lps(np.moveaxis(np.indices(FINE.shape), 0, -1))
# Both scans are of one place, so this is the error that the fine alignment must remove.
ROUGH = Alignment.of(Grid.centered((0, 0, 0), 2, AXIAL_AXES * 99), np.ones((2, 2, 2, 3)), 0.9)
SOLID, PART_SOLID, NON_SOLID = NoduleType
HAZE = 0.3


def ball(mm, center=(0, 0, 0)):
    """How much of each point it fills. `mm` is one diameter, or three."""
    beyond = np.linalg.norm((POINTS - center) / mm, axis=-1) - 0.5
    return np.clip(0.5 - beyond * np.min(mm) / 0.75, 0, 1)


def cored(core_mm):
    return np.maximum(HAZE * ball(14), ball(core_mm, (-2, -2, 0)))


def on_vessel(mm, vessel_mm=4.5):
    """A nodule that a thick vessel runs into."""
    return np.maximum(
        ball(mm, (-4.5, 0, 0)), ball(np.array([vessel_mm, vessel_mm, 99]), (-2.5, 0, 0))
    )


def anatomy(wall_mm=14):
    """A wall, and vessels, of which one touches the middle."""
    vessels = [((3, 3, 99), (4, 2, 0)), ((99, 2, 2), (0, -9, 6)), ((2, 99, 2), (-10, 0, -7))]
    wall = np.clip(POINTS[..., 1] - wall_mm + (POINTS[..., 0] / 12) ** 2, 0, 1)
    return np.max([wall, *(ball(np.array(mm), at) for mm, at in vessels)], axis=0)


def scanned(lesion, *, thick, wall_mm=14):
    slices, blur, lung_hu, noise_hu = (4, 1.0, -820, 10) if thick else (2, 0.4, -870, 40)
    tissue = ndimage.gaussian_filter(np.maximum(anatomy(wall_mm), lesion), blur)
    tissue = tissue.reshape(-1, slices, 64, 64).mean(axis=1)
    hu = (
        lung_hu
        + tissue * (40 - lung_hu)
        + np.random.default_rng(slices).normal(0, noise_hu, tissue.shape)
    )
    return Volume(hu, Grid.centered((0, 0, 0), hu.shape, AXIAL_AXES * [0.75 * slices, 0.75, 0.75]))


def exam(year, lesion, drawn=None, kind=SOLID, origin=Origin.AUTOMATIC, wall_mm=14):
    """The scan, and findings with one nodule that is outlined as `drawn`."""
    hu = scanned(lesion, thick=year % 2 == 0, wall_mm=wall_mm)
    shape = lesion / lesion.max() if drawn is None else drawn
    whole = measure(Outline.from_field(Volume(shape - 0.5, FINE), hu.grid), hu)
    nodule = Nodule(
        whole,
        0.9,
        1,
        assessment=Assessment(0.01, 2, 1, kind, None),
        core=solid_core(whole.outline, hu),
        origin=origin,
    )
    source = Source(hu.grid, acquisition=Acquisition(datetime.date(year, 1, 1)))
    return hu, Findings(source, str(year), all_nodules=(nodule,), context=Context("follow-up", "3"))


def compared(then, now):
    """The timeline, once the planner's joint outlining has run."""
    (prior_hu, earlier), (hu, findings) = then, now
    record = record_of(replace(findings, priors=(Prior(earlier, ROUGH),)))
    for wanted in comparing.wanted_joint_outlines(record.findings):
        outlines = (one.whole.outline for one in (wanted.nodule, wanted.earlier))
        is_subsolid = {wanted.nodule.type, wanted.earlier.type} != {SOLID}
        result = outline_jointly(*outlines, hu, prior_hu, ROUGH, is_subsolid=is_subsolid)
        record = comparing.with_joint_outlines(record, wanted, result)
    return Timeline(record.findings)


def change_of(then, now):
    timeline = compared(then, now)
    (nodule,) = timeline.findings.nodules
    return timeline.trend(nodule), timeline.latest_change(nodule)


SCAR = ball(np.array([18, 8, 8]))
PIECE = ball(6.5, (-4, 0, 0))


def test_a_scar_that_is_paired_with_a_piece_of_itself_has_not_grown():
    trend, change = change_of(exam(2020, SCAR, PIECE), exam(2021, SCAR))
    assert change.nodule.whole.volume_mm3 > 4 * change.partner.whole.volume_mm3
    assert (trend, change.vdt_days, change.within_error) == (Trend.STABLE, None, True)
    assert abs(change.volume.percent) < 10
    assert change.earlier.whole.volume_mm3 == pytest.approx(change.volume.earlier_mm3, rel=0.02)


def test_a_piece_is_completed_from_the_priors_outline():
    then = exam(2020, SCAR)
    (nodule,) = compared(then, exam(2021, SCAR, PIECE)).findings.nodules
    assert (nodule.id, nodule.origin) == (1, Origin.COMPARISON)
    assert nodule.whole.volume_mm3 == pytest.approx(then[1].nodule(1).whole.volume_mm3, rel=0.1)


@pytest.mark.parametrize("ratio", [1.0, 1.5, 2.0])
def test_swapping_the_scans_gives_the_opposite_change(ratio):
    small, large = ball(8), ball(8 * ratio ** (1 / 3))
    trend, forward = change_of(exam(2020, small), exam(2021, large))
    reverse, backward = change_of(exam(2021, large), exam(2022, small))
    ratios = [1 + one.volume.percent / 100 for one in (forward, backward)]
    assert ratios[0] == pytest.approx(ratio, rel=0.1)
    assert np.prod(ratios) == pytest.approx(1, abs=0.04)
    assert (trend, reverse) == (
        (Trend.GROWING, Trend.SMALLER) if ratio > 1 else (Trend.STABLE,) * 2
    )


WITH_VESSEL = ball(np.array([9, 7, 11]), (-3.5, 0, 0))


@pytest.mark.parametrize("years", [(2020, 2021), (2021, 2022)])
def test_a_doubling_counts_though_both_outlines_take_in_a_vessel(years):
    states = [
        (on_vessel(5), WITH_VESSEL),
        (on_vessel(6.3), np.maximum(WITH_VESSEL, ball(7, (-4.5, 0, 0)))),
    ]
    for order, expected in ((1, Trend.GROWING), (-1, Trend.SMALLER)):
        trend, change = change_of(
            *(exam(year, *one) for year, one in zip(years, states[::order], strict=True))
        )
        assert change.nodule.whole.volume_mm3 == pytest.approx(
            change.partner.whole.volume_mm3, rel=0.15
        )
        assert trend is expected
        assert 1.3 < (1 + change.volume.percent / 100) ** order < 2.3


@pytest.mark.parametrize("year", [2020, 2021])
@pytest.mark.parametrize(("now_mm", "expected"), [(5.5, Trend.STABLE), (7, Trend.UNCERTAIN)])
def test_a_vessel_does_not_make_a_doubled_subsolid_nodule_stable(year, now_mm, expected):
    def state(mm):
        return np.maximum(0.6 * ball(mm, (-5, 0, 0)), ball(np.array([4.5, 4.5, 99]), (-2.5, 0, 0)))

    then = exam(year, state(5.5), WITH_VESSEL, PART_SOLID)
    now = exam(year + 1, state(now_mm), ball(np.array([8, 7, 9]), (-4.5, 0, 0)), PART_SOLID)
    assert change_of(then, now)[0] is expected


def test_a_vessel_that_has_widened_is_no_growth_of_its_nodule():
    then, now = exam(2020, on_vessel(5), WITH_VESSEL), exam(2021, on_vessel(5, 5), WITH_VESSEL)
    assert change_of(then, now)[0] is Trend.STABLE


@pytest.mark.parametrize("is_firm", [True, False])
@pytest.mark.parametrize("ratio", [1.0, 1.4])
def test_a_deeper_breath_neither_hides_growth_nor_passes_for_it(ratio, is_firm):
    scale = 1.06

    def stretched(volume):
        grid = Grid.centered((0, 0, 0), volume.grid.shape, scale * volume.grid.steps_mm)
        return Volume(volume.values, grid)

    lesion = ball(9 * ratio ** (1 / 3) / (scale if is_firm else 1), (-3, -2, 0))
    hu, (prior_hu, earlier) = (
        stretched(scanned(lesion, thick=False)),
        exam(2021, ball(9, (-3, -2, 0))),
    )
    now = Outline.from_field(stretched(Volume(lesion - 0.5, FINE)), hu.grid)
    corners = ROUGH.grid.to_lps(np.moveaxis(np.indices(ROUGH.grid.shape), 0, -1))
    breath = Alignment.of(ROUGH.grid, corners / scale - corners, 0.9)
    then = earlier.nodule(1).whole.outline
    joint = outline_jointly(now, then, hu, prior_hu, breath, is_subsolid=False).outlines
    assert joint.agree
    assert (
        joint.volume_ratio > 1.3 if ratio > 1 else joint.volume_ratio == pytest.approx(1, abs=0.05)
    )


def test_outlines_that_miss_a_real_change_are_to_be_checked():
    timeline = compared(exam(2020, ball(7), ball(11)), exam(2021, ball(11)))
    (nodule,) = timeline.findings.nodules
    change = timeline.latest_change(nodule)
    assert (timeline.trend(nodule), change.vdt_days) == (Trend.UNCERTAIN, None)
    assert "%" not in change_text(change)
    verdict = advise(timeline).category_of(nodule.id)
    assert (verdict.label, verdict.needs_decision) == ("3", True)


def test_growth_into_the_chest_wall_is_not_called_stable():
    then, now = (ball(mm, (0, 8 + mm / 2, 0)) for mm in (11, 14))
    assert change_of(exam(2020, then, wall_mm=9), exam(2021, now, wall_mm=9))[0] is Trend.UNCERTAIN


@pytest.mark.parametrize(
    ("origin", "expected"), [(Origin.AUTOMATIC, Trend.UNCERTAIN), (Origin.EDITED, Trend.GROWING)]
)
def test_a_readers_outline_is_never_replaced(origin, expected):
    then = exam(2020, SCAR, PIECE, origin=Origin.EDITED)
    trend, change = change_of(then, exam(2021, SCAR, origin=origin))
    assert change.earlier.whole == then[1].nodule(1).whole
    assert trend is expected


@pytest.mark.parametrize(
    ("then", "now", "kinds", "ground"),
    [
        (HAZE * ball(14), cored(4), (NON_SOLID, PART_SOLID), Ground.NEW_CORE),
        (cored(3), cored(7), (PART_SOLID,) * 2, Ground.CORE),
        (HAZE * ball(14), 0.5 * ball(14), (NON_SOLID,) * 2, Ground.DENSITY),
        (HAZE * ball(14), ball(14), (NON_SOLID, SOLID), Ground.TURNED_SOLID),
        (HAZE * ball(14), HAZE * ball(14), (NON_SOLID, PART_SOLID), None),
    ],
    ids=["new core", "larger core", "denser", "turned solid", "only typed otherwise"],
)
def test_a_change_of_core_or_density_counts_only_if_the_scans_show_it(then, now, kinds, ground):
    trend, change = change_of(
        exam(2020, then, ball(14), kinds[0]), exam(2021, now, ball(14), kinds[1])
    )
    assert abs(change.volume.percent) < 10
    assert trend is (Trend.GROWING if ground else Trend.STABLE)
    assert ground in change.grounds if ground else not change.grounds


def test_faint_ground_glass_that_a_breath_makes_denser_has_not_grown():
    place = (-4, -3, 0)
    then = exam(2020, 0.1 * ball(7, place), kind=NON_SOLID)
    trend, change = change_of(then, exam(2021, 0.13 * ball(7.3, place), kind=NON_SOLID))
    assert trend is Trend.STABLE
    assert change.volume.percent < 20


def test_a_same_day_prior_changes_nothing():
    timeline = compared(exam(2020, ball(7)), exam(2021, ball(10)))
    findings = timeline.findings
    twin = Prior(replace(exam(2021, ball(10))[1], pixel_hash="twin"), ROUGH)
    padded = Timeline(replace(findings, priors=(twin, *findings.priors)))
    assert advise(padded) == advise(timeline)
    assert padded.latest_change(findings.nodule(1)).volume.days == 366


def test_a_weak_candidate_is_shown_only_where_the_subtraction_plainly_shows_change():
    def is_shown(lesion, prior_hu, drawn=None):
        hu, findings = exam(2021, lesion, drawn)
        outline = findings.nodule(1).whole.outline
        return has_plainly_gained(outline, hu, prior_hu, ROUGH.to_prior)

    assert is_shown(ball(6), scanned(0, thick=True))
    assert not is_shown(ball(6), scanned(ball(6), thick=True))
    beside_vessel = scanned(on_vessel(5.5), thick=True)
    assert is_shown(on_vessel(6.9), beside_vessel, WITH_VESSEL)
    assert not is_shown(on_vessel(5.5, 5), beside_vessel, WITH_VESSEL)
    # The diaphragm's dome lies a little deeper than it did, while the vessels have not moved.
    assert not is_shown(ball(6, (0, 15, 0)), scanned(0, thick=True, wall_mm=16.5))


def test_the_subtraction_shows_what_is_new_and_cancels_the_vessels():
    hu, findings = exam(2021, ball(7))
    prior = Prior(findings, ROUGH)
    images = aligned_images(hu, scanned(0, thick=True), prior, findings.nodule(1), None, 100)
    axial = np.array(images.difference[0].convert("L"))
    assert axial[50, 45] > 230
    assert np.abs(axial[75:85, 20:80] - 128.0).max() < 30
