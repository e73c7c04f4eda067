"""Masses, the ranking, and what findings are suggested to look like."""

import json
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import LungCADLib
from LungCADLib.findings import statements
from LungCADLib.findings.clinical import NoduleType, ReaderInput, Sign
from LungCADLib.findings.from_findings import record_of
from LungCADLib.findings.labels import risk_band
from LungCADLib.findings.nodule import Nodule, Review
from LungCADLib.findings.timeline import Timeline
from LungCADLib.guidelines.advice import advise
from LungCADLib.imaging.anatomy import RIGHT, Lobe, Part
from LungCADLib.imaging.axes import Axis
from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume
from LungCADLib.imaging.measurement import measure
from LungCADLib.imaging.outline import FULL, Outline
from LungCADLib.inference.detection.merging import belongs_to
from LungCADLib.reports.content import Report
from LungCADLib.reports.wording import scan_result
from LungCADLib.training.lidc import Lidc
from LungCADLib.training.validation import off_center
from support.files import scan_from
from support.records import with_nodules
from support.simulation import ball_at

AORTA_LPS_MM = np.array([12.0, 52.0, -250.0])  # its axis, in LIDC-IDRI-0003
BENIGN = {Sign.CALCIFIED, Sign.FAT, Sign.JUXTAPLEURAL, Sign.SCAR, Sign.INFECTION}


def distances_mm(grid, center_lps_mm):
    points = grid.to_lps(np.moveaxis(np.indices(grid.shape), 0, -1))
    return np.linalg.norm(points - center_lps_mm, axis=-1)


def with_ball(hu, center_lps_mm, radius_mm, *, cavity_mm=0.0):
    """A ball of tissue that fills what lung there is, and the mask of that."""
    grid = hu.grid.cropped(hu.grid.region_around(Grid.centered(center_lps_mm, 90, AXIAL_AXES)))
    values, away_mm = hu.values.copy(), distances_mm(grid, center_lps_mm)
    around = values[hu.grid.region_of(grid)]
    mask = ndimage.binary_closing((away_mm < radius_mm) & (around < -300), iterations=2)
    tissue = np.random.default_rng(0).normal(35, 15, grid.shape)
    opacity = ndimage.gaussian_filter((away_mm < radius_mm).astype(float), 0.7)
    around += (opacity * np.where(mask | (around < -120), tissue - around, 0)).astype(np.int16)
    around[away_mm < cavity_mm] = -970
    return Volume(values, hu.grid), Volume(mask, grid)


def overlap(nodule, mask):
    found = nodule.whole.outline.mask
    shared = np.count_nonzero(found.placed_on(mask.grid) & mask.values)
    return 2 * shared / (found.values.sum() + mask.values.sum())


def test_no_normal_structure_is_a_mass_and_the_cancer_leads(findings, true_nodules):
    assert not any(nodule.is_mass for nodule in findings.nodules)
    assert findings.nodules[0].whole.outline.contains(tuple(true_nodules[0, :3]))


def test_a_mass_on_the_pleura_is_one_finding_ranked_first(scan, findings, models, tmp_path):
    low, high = findings.lungs.bounds_lps_mm(RIGHT)
    center = np.array([low[0] + 32, (low[1] + high[1]) / 2 + 10, (low[2] + high[2]) / 2 - 20])
    hu, mask = with_ball(scan.hu, center, 30)
    found = LungCADLib.analyze(scan_from(hu), tmp_path, models=models)
    mass, *others = found.nodules
    assert overlap(mass, mask) > 0.88
    assert not any(overlap(other, mask) for other in others)
    assert risk_band(found, mass) == "none"
    assert found.covers_the_lungs
    assert found.lungs.touches(center - 1, center + 1)

    stored = json.loads((tmp_path / "findings.json").read_text())["nodules"]
    by_rank = sorted(stored, key=lambda one: one["rank"])
    assert [one["id"] for one in by_rank] == [one.id for one in found.nodules]
    assert by_rank[0]["outside_model_range"]
    assert by_rank[0]["malignancy"] == mass.assessment.malignancy

    for click in (center, np.add(center, (12, -10, 8))):
        (measured,) = LungCADLib.measure(scan_from(hu), [click], models=models).nodules
        assert measured.whole.volume_mm3 == pytest.approx(mass.whole.volume_mm3, rel=0.05)


@pytest.mark.parametrize("cavity_mm", [0, 15])
def test_a_tumour_on_the_aorta_is_outlined_without_it_even_in_a_crop(scan, models, cavity_mm):
    center = np.add(AORTA_LPS_MM, (28, 4, 0))
    hu, mask = with_ball(scan.hu, center, 22, cavity_mm=cavity_mm)
    crop = hu.cropped(hu.grid.region_around(Grid.centered(center + 9, 92, AXIAL_AXES)))
    found = LungCADLib.analyze(scan_from(crop), lung_filter=False, models=models)
    first = found.nodules[0]
    assert overlap(first, mask) > 0.8
    outline = first.whole.outline.mask
    from_axis = outline.grid.to_lps(np.argwhere(outline.values)) - AORTA_LPS_MM
    assert np.mean(np.linalg.norm(from_axis[:, :2], axis=1) < 12) < 0.01
    assert (Sign.CAVITATING in found.signs(first)) is bool(cavity_mm)


@pytest.mark.parametrize("has_contrast", [True, False])
def test_a_tumour_that_encases_a_main_bronchus_leads(scan, findings, models, has_contrast):
    parts = findings.lungs.parts
    airways = parts.grid.to_lps(np.argwhere(parts.values == Part.AIRWAYS))
    center = airways[airways[:, 0].argmin()] + (0, 6, 0)
    crop = scan.hu.cropped(scan.hu.grid.region_around(Grid.centered(center, 100, AXIAL_AXES)))
    hu, smooth = crop.values.astype(float), ndimage.gaussian_filter(crop.values, (0, 1, 1))
    bronchus = Volume(parts.values == Part.AIRWAYS, parts.grid).resampled(crop.grid).values > 0.9
    mask = (distances_mm(crop.grid, center) < 19) & (smooth < 120) & ~bronchus
    hu[mask] = np.random.default_rng(0).normal(45, 15, mask.sum())
    if not has_contrast:
        hu = np.where(hu > 45, 45 + (hu - 45) * np.where(smooth < 450, 0.1, 1), hu)
    found = LungCADLib.analyze(scan_from(Volume(hu, crop.grid)), lung_filter=False, models=models)
    assert overlap(found.nodules[0], Volume(mask, crop.grid)) > 0.6


def test_a_padded_crops_chest_wall_is_no_mass_and_swallows_no_nodule(shared, models):
    def wall_share(cube):
        return np.mean(cube.hu.values > -200)

    rng = np.random.default_rng(0)
    cubes = [cube for cube in Lidc(shared).cubes("val") if 6 < cube.diameter_mm < 20]
    for cube in sorted(cubes, key=wall_share)[-8:]:
        found = LungCADLib.analyze(off_center(cube, rng), lung_filter=False, models=models)
        assert not any(one.is_mass for one in found.nodules)
        away_mm = [np.linalg.norm(one.center_lps_mm - cube.center_lps_mm) for one in found.nodules]
        assert min(away_mm) < cube.diameter_mm / 2


@pytest.mark.parametrize(("away_mm", "is_part"), [(10, True), (22, True), (32, False)])
def test_a_mass_takes_in_its_bumps_but_no_satellite_on_a_strand(chest, away_mm, is_part):
    hu = chest.hu
    small = ball_at((away_mm, 0, 0), 6, hu.grid)
    strand = [ball_at((x_mm, 0, 0), 2.5, hu.grid) for x_mm in range(20, away_mm, 2)]
    whole = reduce(Outline.union, [ball_at((0, 0, 0), 20, hu.grid), *strand, small])
    nodule, mass = Nodule(measure(small, hu), 0.9), Nodule(measure(whole, hu), 0.99)
    assert belongs_to(nodule, mass) is is_part


@pytest.fixture(scope="module")
def template(chest_results):
    return LungCADLib.load(chest_results)


def like(nodule, number, *, score=0.99, malignancy=0.2, long_mm=20, **assessed):
    whole = replace(nodule.whole, long_axis=Axis((0, 0, 0), (long_mm, 0, 0)))
    assessed = {"signs": (), "type": NoduleType.SOLID, "malignancy": malignancy} | assessed
    assessment = replace(nodule.assessment, **assessed)
    return replace(nodule, id=number, whole=whole, detection_score=score, assessment=assessment)


def holding(findings, *nodules):
    return replace(findings, all_nodules=nodules, unnumbered=())


def test_a_doubtful_mass_does_not_lead_because_it_is_large(template):
    nodule = template.nodule(1)
    for score, first in ((0.55, 2), (0.97, 1)):
        both = holding(template, like(nodule, 1, score=score, long_mm=50), like(nodule, 2))
        assert both.nodules[0].id == first
        assert f"(no. {first})" in Report(both).impression()[0]


def test_a_sure_mass_leads_the_worst_nodule(template):
    worst = like(template.nodule(1), 1, score=1, malignancy=0.9, signs=(Sign.SPICULATED,))
    mass = like(worst, 2, score=0.95, long_mm=50)
    assert holding(template, worst, mass).nodules[0].id == 2


def test_the_readers_word_outranks_doubt_and_signs(template):
    plain = like(template.nodule(1), 1)
    accepted = like(plain, 2, score=0.55, malignancy=0.3)
    spiculated = like(plain, 2, signs=(Sign.SPICULATED,))
    for second, first_id in (
        (accepted, 1),
        (replace(accepted, review=Review.ACCEPTED), 2),
        (spiculated, 2),
        (replace(spiculated, reader=ReaderInput(spiculated=False)), 1),
    ):
        assert holding(template, plain, second).nodules[0].id == first_id


@given(st.sampled_from(Sign), st.floats(0.55, 1), st.floats(1e-4, 0.99))
def test_only_benign_signs_lower_the_rank_and_none_hides_a_finding(
    template, sign, score, malignancy
):
    def rank(signed_id):
        twins = (
            like(template.nodule(1), one, score=score, malignancy=malignancy, signs=signs)
            for one, signs in ((signed_id, (sign,)), (3 - signed_id, ()))
        )
        both = holding(template, *twins)
        assert len(both.nodules) == 2
        return both.ranks[signed_id]

    expected = [2, 2] if sign in BENIGN else [1, 1] if sign is Sign.SPICULATED else [1, 2]
    assert [rank(1), rank(2)] == expected


def test_many_hazy_patches_suggest_infection_until_the_reader_agrees(template):
    hazy = [
        like(template.nodule(1), number, long_mm=12 * number, type=NoduleType.NON_SOLID, lobe=lobe)
        for number, lobe in enumerate(Lobe, 1)
    ]
    assert Sign.INFECTION not in holding(template, *hazy[:2]).signs(hazy[0])
    faint = (replace(one, detection_score=0.35) for one in hazy[2:])
    assert Sign.INFECTION in holding(template, *hazy[:2], *faint).signs(hazy[0])
    many = holding(template, *hazy, like(template.nodule(1), 6))
    assert scan_result(many) == "1 nodule and 5 patches suggesting infection found."
    confirmed = with_nodules(
        many, (replace(one, reader=one.reader.confirming(many.suggestions(one))) for one in hazy)
    )
    screened = replace(confirmed, context=LungCADLib.Context("baseline"))
    assert "infection" in advise(Timeline(screened)).exam["Lung-RADS"].rule


def test_amid_pneumonia_ragged_consolidation_is_a_patch_but_a_lump_is_not(template):
    def solid(inside):
        mass = like(template.nodule(1), 6, long_mm=50)
        outline = Outline.trimmed(FULL * inside, grid)
        return replace(mass, whole=replace(mass.whole, outline=outline, mean_hu=-90))

    grid = Grid.centered((0, 0, 0), 32, AXIAL_AXES * 2)
    away_mm = distances_mm(grid, (0, 0, 0))
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=grid.shape), 2)
    lump, ring = solid(away_mm < 25), solid((away_mm < 25) & (away_mm > 19))
    ragged = solid((away_mm < 30) & (noise > 0.01))
    hazy = [
        like(template.nodule(1), number, type=NoduleType.NON_SOLID, lobe=lobe)
        for number, lobe in enumerate(Lobe, 1)
    ]
    assert holding(template, *hazy, ragged).signs(ragged) == (Sign.INFECTION,)
    assert holding(template, ragged).signs(ragged) == ()
    others = [replace(ragged, id=number, tracking_uid=f"1.{number}") for number in (7, 8)]
    assert holding(template, *hazy[:3], ragged, others[0]).signs(ragged) == (Sign.INFECTION,)
    assert holding(template, *hazy[:2], ragged, *others).signs(ragged) == ()
    for tumour in (lump, ring):
        assert holding(template, *hazy, tumour).signs(tumour) == ()


def test_only_a_large_solid_lesion_gets_the_benefit_of_the_doubt(models):
    """The oesophagus and the azygos vein are of under 10 ml, and mediastinal tumours of over 20."""
    shown = [
        models.mass_limits.score(-0.5, volume_ml, density_hu) >= models.min_score
        for volume_ml, density_hu in ((9, 30), (25, 30), (25, -400))
    ]
    assert shown == [False, True, False]


def painted(models, *balls, noise_hu=20):
    """The finding at the origin, among balls (centre, radius, HU) in plain lung."""
    grid = Grid.centered((0, 0, 0), 64, AXIAL_AXES * 0.8)
    hu = np.full(grid.shape, -860.0)
    for center, radius_mm, ball_hu in balls:
        hu[distances_mm(grid, center) < radius_mm] = ball_hu
    hu = ndimage.gaussian_filter(hu, 0.8) + np.random.default_rng(0).normal(0, noise_hu, hu.shape)
    return LungCADLib.measure(scan_from(Volume(hu, grid)), [(0, 0, 0)], models=models)


def test_a_granuloma_is_suggested_to_be_calcified_and_only_confirming_it_counts(models):
    found = painted(models, (0, 4.5, 60), (0, 3.3, 630))
    found = replace(found, context=LungCADLib.Context("incidental"))
    assert found.suggestions(found.nodule(1)) == (Sign.CALCIFIED,)
    assert any("may be benignly calcified" in line for line in Report(found).impression())
    assert advise(Timeline(found)).category_of(1).label != "Benign"

    confirmed = statements.confirmed(record_of(found), [1]).findings
    assert confirmed.suggestions(confirmed.nodule(1)) == ()
    assert advise(Timeline(confirmed)).category_of(1).label == "Benign"


@pytest.mark.parametrize(
    ("balls", "noise_hu", "signs"),
    [
        ([(0, 7, 40), ((4, 0, 0), 2.2, 800)], 20, (Sign.ECCENTRIC_CALCIUM,)),
        ([(0, 5, 120)], 130, ()),  # enhancement under a sharp kernel
        ([(0, 9, 30), (0, 6, -80)], 20, (Sign.FAT,)),
        ([(0, 11, 30), (0, 6, -950)], 20, (Sign.CAVITATING,)),
        ([(0, 5, 30), (0, 2.6, -950)], 20, (Sign.CAVITATING,)),
        ([(0, 5, -100), (0, 4, -900)], 20, (Sign.CAVITATING,)),  # a thin-walled cyst
        ([(0, 6, -100), (0, 4.8, -900), ((5.5, 0, 0), 1.5, -860)], 20, (Sign.CAVITATING,)),
        ([(0, 19, 30), (0, 8, -680)], 20, ()),  # trapped lung
        ([(0, 10, 30), ((4, 0, 0), 3.5, -720), ((-4, 2, 0), 3.5, -720)], 20, ()),  # spared lobules
        ([(0, 9, -650)], 60, ()),  # noise in ground glass is no wall
        ([(0, 12, 30), ((5, 0, 0), 3, -950), ((-3, 5, 0), 3, -950)], 20, (Sign.CAVITATING,)),
        ([(0, 12, 30), ((5, 0, 0), 2, -950)], 20, ()),  # as wide as a bronchus
    ],
)
def test_what_a_nodule_holds_is_told_from_noise(models, balls, noise_hu, signs):
    found = painted(models, *balls, noise_hu=noise_hu)
    assert found.signs(found.nodule(1)) == signs


def test_a_cap_on_the_apex_is_suggested_to_be_one(scan, findings, models):
    lungs = findings.lungs.labels
    top = lungs.grid.to_lps(np.argwhere(lungs.values == RIGHT)[-40:].mean(axis=0))
    hu, _ = with_ball(scan.hu, np.add(top, (0, 0, 12)), 16)
    found = LungCADLib.measure(scan_from(hu), [top - [0, 0, 2]], models=models)
    assert found.signs(found.nodule(1)) == (Sign.SCAR,)


def test_a_small_nodule_is_part_solid_only_on_the_readers_word(scan, models):
    points = [(38, -16, -184), (-113, 21, -266), (86, -7, -170)]
    small = LungCADLib.measure(scan, points, models=models).nodules
    assert all(one.whole.reported_mean_mm < 6 for one in small)
    assert {one.type for one in small} == {NoduleType.SOLID, NoduleType.NON_SOLID}
    told = replace(small[0], reader=replace(small[0].reader, type=NoduleType.PART_SOLID))
    assert told.type is NoduleType.PART_SOLID
