"""What the chest network makes of a real scan, and of the same scan diseased, cut or turned."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import LungCADLib
from LungCADLib.api.completing import Completer
from LungCADLib.common.errors import ScanError
from LungCADLib.findings.from_findings import record_of
from LungCADLib.findings.timeline import Timeline
from LungCADLib.guidelines.advice import advise
from LungCADLib.imaging.anatomy import LEFT, PARTS_OF, RIGHT, Lobe, Part
from LungCADLib.imaging.geometry import AXIAL_AXES, Grid, Volume, region_at
from LungCADLib.imaging.masks import largest_part
from LungCADLib.inference.detection.lungs import segment_lungs
from LungCADLib.inference.models import SHIPPED, Models
from LungCADLib.reports.wording import place_text, scan_result
from support.files import assert_refused, lungcad, scan_from, write_image
from support.records import with_nodules


@pytest.fixture(scope="module")
def hu(scan):
    """At 1.5 mm, which is all that the network reads."""
    return scan.hu.resampled(Grid.covering(*scan.hu.grid.bounds_lps_mm(), 1.5))


@pytest.fixture(scope="module")
def sides(hu, findings):
    labels = findings.lungs.labels
    return {
        side: Volume(labels.values == side, labels.grid).resampled(hu.grid, outside=0).values > 0.3
        for side in (RIGHT, LEFT)
    }


def without_nodules(findings, lungs, **context):
    clear = replace(findings, all_nodules=(), unnumbered=(), lungs=lungs)
    return replace(clear, context=LungCADLib.Context("baseline", **context))


def category(findings):
    return advise(Timeline(findings)).exam["Lung-RADS"].label


def turned(hu, axes):
    return Volume(np.flip(hu.values, axes), hu.grid)


def test_the_lobes_have_their_places_and_sizes(findings, true_nodules):
    lungs = findings.lungs
    assert [lungs.lobe_at(row[:3]) for row in true_nodules] == ["LLL", "RUL", "LUL"]
    voxels = np.bincount(lungs.parts.values.ravel())
    shares = {
        lobe: voxels[parts].sum() / lungs.mask.values.sum() for lobe, parts in PARTS_OF.items()
    }
    assert 0.04 < shares.pop(Lobe.RIGHT_MIDDLE) < 0.14
    assert all(0.13 < share < 0.33 for share in shares.values())
    assert 20 < voxels[Part.AIRWAYS] * lungs.parts.grid.voxel_volume_mm3 / 1000 < 90
    for side, lobe in ((RIGHT, "RUL"), (LEFT, "LUL")):
        low, high = lungs.bounds_lps_mm(side)
        assert lungs.lobe_at(((low[0] + high[0]) / 2, high[1] - 50, high[2] - 15)) == lobe


def test_the_lingula_is_named(scan, findings, models):
    parts = findings.lungs.parts
    point = parts.grid.to_lps(np.median(np.argwhere(parts.values == Part.LINGULA), axis=0))
    measured = LungCADLib.measure(scan, [point], models=models)
    assert place_text(measured, measured.nodule(1)).startswith("lingula of the left upper lobe")


@pytest.mark.parametrize(("columns", "side"), [(np.s_[0:256], "right"), (np.s_[290:512], "left")])
def test_half_a_chest_keeps_its_side_and_is_incomplete(scan, true_nodules, columns, side):
    half = scan.hu.cropped((np.s_[0:140], np.s_[0:512], columns))
    lungs = segment_lungs(half)
    within = [row[:3] for row in true_nodules if half.grid.contains(row[:3])]
    assert {lungs.lobe_at(point).side for point in within} == {side}
    assert "sides are cut off" in lungs.gaps(after_pneumonectomy=True)[0]
    assert not lungs.is_mirrored


def altered(name, hu, sides):
    values, rng = hu.values.copy(), np.random.default_rng(0)
    lungs = sides[RIGHT] | sides[LEFT]
    air = lungs & (values < -400)
    height, depth, _ = np.indices(values.shape, sparse=True)
    levels = np.flatnonzero(air.any(axis=(1, 2)))
    tissue = rng.normal(30, 12, values.shape)
    if name == "effusion":
        level = np.percentile(np.nonzero(air)[1], 80)
        values = np.where(sides[RIGHT] & (depth > level), tissue - 20, values)
    elif name == "a little atelectasis":
        values = np.where(sides[LEFT] & (height < levels[0] + 25), tissue, values)
    elif name == "fibrosis":
        rim = air & ~ndimage.binary_erosion(lungs, iterations=8)
        values[rim] = rng.normal(-420, 200, rim.sum())
    elif name == "emphysema":
        values[air] = np.minimum(values[air] - 130, rng.normal(-960, 25, air.sum())).clip(-1024)
    elif name == "apex parted by a tumour":
        values = np.where(sides[RIGHT] & (np.abs(height - levels[-1] + 25) < 7), tissue, values)
    elif name == "metal":
        angle = np.arctan2(*(np.indices(values.shape[1:]) - 140))
        values[80:100] += 500 * np.sin(24 * angle) ** 9
    elif name == "bowel gas":
        stomach = largest_part(ndimage.binary_opening((values > 150) & (height < levels[0] + 25)))
        values = np.where(ndimage.binary_dilation(stomach, iterations=2), tissue - 1010, values)
    elif name == "whole body":
        grid = hu.grid.cropped(region_at((-300, 0, 0), np.add(values.shape, (400, 0, 0))))
        return hu.resampled(grid), air
    elif name == "airless lung":
        values = np.where(ndimage.binary_dilation(sides[LEFT]) & (values < 0), tissue, values)
    elif name == "lost slab":
        values[levels[60] : levels[78]] = np.nan
    elif name == "slab of zeros":
        values[levels[60] : levels[78]] = 0
    elif name == "padded below":
        values[: levels[60]] = -2000
    return Volume(values, hu.grid), air & (values < (-250 if name != "metal" else 9999))


@pytest.mark.parametrize(
    "name",
    [
        "effusion",
        "a little atelectasis",
        "fibrosis",
        "emphysema",
        "apex parted by a tumour",
        "metal",
        "bowel gas",
        "whole body",
    ],
)
def test_disease_and_protocol_neither_lose_lung_nor_add_any(hu, sides, findings, name):
    changed, aerated = altered(name, hu, sides)
    lungs = segment_lungs(changed)
    searched = lungs.mask.resampled(hu.grid, outside=0).values
    assert np.mean(searched[aerated] > 0) > 0.985
    assert np.mean((sides[RIGHT] | sides[LEFT])[searched > 0.5]) > 0.97
    assert category(without_nodules(findings, lungs)) == "1"


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("lost slab", "blank"),
        ("slab of zeros", "blank"),
        ("padded below", "blank"),
        ("airless lung", "left lung is airless"),
    ],
)
def test_missing_lung_is_never_a_negative_exam(hu, sides, findings, name, words):
    lungs = segment_lungs(scan_from(altered(name, hu, sides)[0]).hu)
    clear = without_nodules(findings, lungs)
    assert (category(clear), scan_result(clear)[:10]) == ("0", "Incomplete")
    assert any(words in warning for warning in clear.warnings)
    operated = without_nodules(findings, lungs, pneumonectomy=True)
    assert category(operated) == ("1" if name == "airless lung" else "0")


@pytest.mark.parametrize(
    ("axes", "words"),
    [
        ((1, 2), "back to front.*x and y"),
        ((1,), "back to front.*reverse y"),
        ((0,), "upside down.*z"),
    ],
)
def test_a_header_that_turns_the_chest_is_refused_with_the_remedy(hu, models, axes, words):
    with pytest.raises(ScanError, match=words):
        LungCADLib.analyze(scan_from(turned(hu, axes)), models=models)


def test_a_turned_chest_gets_no_side_and_leaves_no_results(hu, true_nodules, models, tmp_path):
    path = write_image(turned(hu, (1, 2)), tmp_path / "ct.nii")
    assert_refused(lungcad("analyze", path, "-o", tmp_path / "out"), "back to front")
    assert not (tmp_path / "out").exists()
    assert LungCADLib.measure(path, [true_nodules[0, :3]], models=models).nodule(1).lobe is None


def test_situs_inversus_is_analysed_and_flagged(hu, findings):
    mirrored = replace(findings, lungs=segment_lungs(turned(hu, (2,))))
    assert mirrored.covers_the_lungs
    for one, is_flagged in ((mirrored, True), (findings, False)):
        assert any("situs inversus" in warning for warning in one.warnings) is is_flagged


def test_contrast_is_seen_without_a_header(hu, findings):
    def headerless(volume):
        return replace(findings, source=scan_from(volume).source, lungs=segment_lungs(volume))

    is_blood = ndimage.gaussian_filter(hu.values, 1) < 330
    plain = np.where(is_blood & (hu.values > 45), 45 + (hu.values - 45) / 20, hu.values)
    assert any("aorta shows contrast" in warning for warning in headerless(hu).warnings)
    assert not headerless(Volume(plain, hu.grid)).has_contrast


def test_the_aortas_density_is_that_of_its_lumen(hu, findings):
    lumen = hu.resampled(Grid.centered((12, 52, -250), 10, AXIAL_AXES))
    assert findings.lungs.aorta_hu == pytest.approx(np.median(lumen.values), abs=15)


def test_what_release_0_1_0_stored_needs_no_anatomy_of_its_own(scan, findings, models, tmp_path):
    folder = shutil.copytree(SHIPPED, tmp_path / "models")
    for path in (*folder.glob("chest*"), *folder.glob("masses*")):
        path.unlink()
    (folder / "lungs.json").write_text(json.dumps({"format_version": 1}))
    assert Models.load(folder).versions == models.versions

    old = replace(findings, lungs=replace(findings.lungs, parts=None))
    old = with_nodules(old, [replace(findings.nodule(1), assessment=None)])
    scored = Completer(models, at_hand=scan).completed(record_of(old)).findings
    assert scored.nodule(1).lobe == findings.nodule(1).lobe
