"""Subtracting the whole lungs, for nodules that the detector has not proposed."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import LungCADLib
from LungCADLib.api.finalising import finalised
from LungCADLib.api.planner import is_complete
from LungCADLib.findings.comparing import SUBTRACTED
from LungCADLib.findings.nodule import Origin, Review
from LungCADLib.findings.pairing import FollowUp
from LungCADLib.findings.timeline import Timeline
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.imaging.geometry import Grid, Volume
from LungCADLib.inference.new_lesions import new_lesions
from LungCADLib.storage.results import read_results
from LungCADLib.training.lidc import Lidc
from LungCADLib.training.warping import smooth_noise
from support.records import rewritten
from support.simulation import ball_at, copy_of, free_places, implant


@pytest.fixture(scope="module")
def subtracted(findings, models):
    """What is new in a copy of the real scan, against another that lies as it does."""
    grid = Grid.covering(*findings.lungs.bounds_lps_mm(), 50.0)
    in_place = Alignment.of(grid, np.zeros((*grid.shape, 3)), 1.0)
    return lambda hu, prior_hu, known=(): new_lesions(
        hu, prior_hu, findings.lungs, in_place, known, models
    )


def test_small_nodules_that_appear_on_vessels_are_outlined_without_them(
    scan, findings, shared, subtracted
):
    donor = next(
        cube
        for cube in Lidc(shared).cubes("train")
        if 5.5 < cube.diameter_mm < 6 and cube.ratings["texture"] == 5
    )
    rng, later = np.random.default_rng(0), copy_of(scan)
    places = free_places(scan, findings.lungs, rng, 5, avoid=[], beside_vessel=True)
    for place in places:
        implant(later, donor, place)
    found = subtracted(later.hu, scan.hu)
    assert len(found) == len(places)
    for nodule in found:
        assert np.linalg.norm(np.subtract(places, nodule.center_lps_mm), axis=1).min() < 2.5
        assert nodule.whole.mean_diameter_mm == pytest.approx(donor.diameter_mm, abs=1.5)
    assert subtracted(scan.hu, later.hu) == ()

    # A known mass hides the one that it holds, but not one that only the box around it holds.
    masses = [
        ball_at(places[0], 15, scan.hu.grid),
        ball_at(np.add(places[1], 13), 15, scan.hu.grid),
    ]
    left = [one.center_lps_mm for one in subtracted(later.hu, scan.hu, masses)]
    assert [any(math.dist(place, one) < 2.5 for one in left) for place in places[:2]] == [
        False,
        True,
    ]


def test_vessels_that_have_only_moved_are_not_new(scan, subtracted):
    """Each slice slips by a few millimetres of its own, as beside a beating heart."""
    slips = 3 * smooth_noise((len(scan.hu.values), 2, 2), 2, np.random.default_rng(0))[:, 0]
    planes = zip(scan.hu.values, slips.round().astype(int), strict=True)
    moved = np.array([np.roll(plane, slip, (0, 1)) for plane, slip in planes])
    assert subtracted(scan.hu, Volume(moved, scan.hu.grid)) == ()


def test_a_shallower_breath_and_a_softer_kernel_show_nothing_new(scan, subtracted):
    softer = ndimage.gaussian_filter(scan.hu.values.astype(np.float32), (0, 1.5, 1.5))
    denser = Volume(softer + 0.15 * (40 - softer).clip(0), scan.hu.grid)
    assert subtracted(denser, scan.hu) == subtracted(scan.hu, denser) == ()


def test_compare_reports_a_new_nodule_that_the_detector_missed(exams, models, tmp_path):
    def without_it(findings):
        kept = (one for one in findings.all_nodules if one != exams.nodule(findings, "new"))
        return replace(findings, all_nodules=tuple(kept))

    missed = rewritten(exams.results[2], tmp_path, without_it)
    findings = LungCADLib.compare([exams.results[1], missed], models=models)
    new = exams.nodule(findings, "new")
    assert (new.origin, Timeline(findings).follow_up(new)) == (Origin.COMPARISON, FollowUp.NEW)
    assert new.whole.mean_diameter_mm == pytest.approx(9, abs=1)
    assert new.assessment is not None


def test_only_an_exam_that_is_final_goes_without_its_subtraction(compared):
    def unsubtracted(record):
        priors = (
            replace(prior, searches=tuple(one for one in prior.searches if one != SUBTRACTED))
            for prior in record.priors
        )
        return replace(record, priors=tuple(priors))

    record = read_results(compared).record
    accepted = (replace(one, review=Review.ACCEPTED) for one in record.findings.nodules)
    record = record.with_nodules(accepted)
    assert not is_complete(unsubtracted(record))
    signed = unsubtracted(finalised(record, "A. Reader"))
    assert is_complete(signed)
    assert not is_complete(replace(signed, priors=signed.priors[:1]))
