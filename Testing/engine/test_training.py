"""`lungcad train`, with tiny recipes: every model trains, resumes, loads and predicts."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import LungCADLib
from LungCADLib.common.errors import LungCADError
from LungCADLib.evaluation.auc import auc
from LungCADLib.imaging.anatomy import Part
from LungCADLib.imaging.geometry import Volume, as_point
from LungCADLib.inference.malignancy.calibration import SCREENING_BANDS
from LungCADLib.inference.malignancy.families import FAMILIES
from LungCADLib.inference.malignancy.stacking import Stack
from LungCADLib.inference.models import KINDS, SHIPPED, Models, save_model
from LungCADLib.inference.networks.unet import UNet
from LungCADLib.inference.networks.whole_scan import ScanAttention
from LungCADLib.inference.recipe import Recipe
from LungCADLib.scans.phantom import Sphere, chest_phantom
from LungCADLib.training import lidc, loop, starts, whole_scan
from LungCADLib.training.chests import ChestLabels, chest_labels
from LungCADLib.training.data import LabelledScan
from LungCADLib.training.folds import member_rows, patient_folds
from LungCADLib.training.lesions import Background
from LungCADLib.training.lidc import Lidc
from LungCADLib.training.mining import false_in_scan
from LungCADLib.training.recipes import RECIPES, Recipes
from LungCADLib.training.site import SiteData
from support.files import write_image

SMALL = {"members": 2, "batch": 4}
TINY = Recipes(
    {
        "detector": Recipe([8, 8, 8], 3),
        "outliner": Recipe([8, 8, 8], 3),
        "verifier": Recipe([8, 8, 8], 3, batch=4),
        "rater": Recipe([8, 8, 8], 3, **SMALL),
        "densenet": Recipe([4, 2], 3, spacing_mm=1, **SMALL),
        "slices": Recipe([4, 4, 4], 3, spacing_mm=1, **SMALL),
        "deeppnp": Recipe(
            [10, 10], 1, patch_voxels=64, spacing_mm=50 / 64, muon=False, members=2, batch=2
        ),
        "boosted": Recipe([], 5, 0.3, members=2),
        "full-ct": Recipe([4, 4], 3, patch_voxels=24, spacing_mm=12, members=2, batch=2),
        "chest": Recipe([8, 8, 8, 8], 2, batch=2, patch_voxels=32),
        "masses": Recipe([8, 8, 8, 8], 6, batch=4, patch_voxels=24),
    },
    folds=2,
    min_scans_per_outcome=5,
)


def card(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Slabs of sixteen generated chests with one nodule each; the large ones are cancers."""
    folder, rng = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    clear = chest_phantom(nodules=()).hu.block_averaged(2).cropped(np.s_[36:60, 0:110, 0:150])
    points = clear.grid.to_lps(np.moveaxis(np.indices(clear.grid.shape), 0, -1))
    rows = []
    for number in range(16):
        center, diameter_mm = (
            rng.uniform([-85, -20, 20], [-60, 20, 50]),
            (7 if number % 2 else 18) + rng.random(),
        )
        inside = np.clip(
            0.5 + (diameter_mm / 2 - np.linalg.norm(points - center, axis=-1)) / 2, 0, 1
        )
        write_image(
            Volume(np.int16(clear.values + inside * (40 - clear.values)), clear.grid),
            folder / f"1.2.{number}.nrrd",
        )
        write_image(Volume(np.uint8(inside > 0.5), clear.grid), folder / f"mask{number}.nrrd")
        rows.append(
            {
                "name": f"1.2.{number}",
                "n": number,
                "at": ",".join(map(str, center)),
                "mm": diameter_mm,
                "cancer": 1 - number % 2,
            }
        )
    for name, header, line in (
        (
            "outlines",
            "path,patient_id,outline,outcome,complete",
            "{name}.nrrd,P{n},mask{n}.nrrd,{cancer},yes",
        ),
        (
            "luna25",
            "PatientID,SeriesInstanceUID,CoordX,CoordY,CoordZ,label",
            "P{n},{name},{at},{cancer}",
        ),
        ("luna16", "seriesuid,coordX,coordY,coordZ,diameter_mm", "{name},{at},{mm}"),
    ):
        (folder / f"{name}.csv").write_text(
            "\n".join([header, *(line.format(**row) for row in rows)])
        )
    return folder


def test_every_model_trains_anew_on_a_sites_manifest_and_predicts(site, tmp_path):
    stages = ["outliner", *FAMILIES, "ensemble", "detector", "verifier", "lungs"]
    LungCADLib.train(site / "outlines.csv", tmp_path, mode="anew", recipe=TINY, stages=stages)
    models = Models.load(tmp_path)
    (nodule,) = LungCADLib.measure(chest_phantom(), [(-78, -8, 38)], models=models).nodules
    assert set(nodule.assessment.family_scores) == {one.title for one in FAMILIES.values()}
    assert all(0 < score < 1 for score in nodule.assessment.family_scores.values())
    assert "site's own outcomes" in models.ensemble.basis
    assert "diameter" in card(tmp_path, "ensemble")["out_of_fold"]["ablation"]
    assert models.full_ct is None
    for name in ("densenet", "deeppnp"):
        model = models.families[name]
        looked_at = (nodule.whole.outline, chest_phantom().hu, model.recipe, model.members[0])
        assert FAMILIES[name].heat_map(*looked_at).grid.contains(nodule.center_lps_mm)
    assert models.chest.card == card(SHIPPED, "chest")  # a site's data do not teach it


def test_a_site_fine_tunes_every_shipped_family_with_no_download(site, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("no network")

    monkeypatch.setattr(starts, "hf_hub_download", refuse)
    compact = RECIPES["compact"].models
    recipes = replace(
        TINY, models={name: replace(compact[name], steps=10, **SMALL) for name in FAMILIES}
    )
    options = {"scans": site, "recipe": recipes}
    LungCADLib.train(site / "luna25.csv", tmp_path, stages=[*FAMILIES, "ensemble"], **options)
    for name in FAMILIES:
        assert card(tmp_path, name)["weights"] != card(SHIPPED, name)["weights"]
    phantom = chest_phantom((Sphere((-78, -8, 38), 18), Sphere((72, 38, -32), 7)))
    large, small = LungCADLib.measure(
        phantom, [(-78, -8, 38), (72, 38, -32)], models=tmp_path
    ).nodules
    assert large.assessment.malignancy > 0.5 > small.assessment.malignancy
    assert len(large.assessment.family_scores) == len(FAMILIES)

    with pytest.raises(LungCADError, match="could not be downloaded"):
        LungCADLib.train(site / "luna25.csv", tmp_path, mode="anew", stages=["slices"], **options)


def test_the_chest_and_mass_networks_train_from_coordinates(
    shared, scan, findings, tmp_path, monkeypatch
):
    """Only a validation scan is at hand. These few steps are thrown away."""
    for name in ("nodule-cubes", "scans"):
        (tmp_path / name).symlink_to(shared / name)
    (tmp_path / "tumour-cubes").mkdir()
    (tmp_path / "tables").mkdir()
    (tmp_path / "tables" / "tumour-cubes.csv").write_text("id,use,file\n1,train,1.npz\n2,val,no\n")
    ball = np.linalg.norm(np.indices((92,) * 3) - 46, axis=0) < 15
    np.savez(tmp_path / "tumour-cubes" / "1.npz", scan=np.int16(880 * ball - 850), mask=ball)
    parts, uid = findings.lungs.parts, scan.source.acquisition.series_uid
    airways = parts.grid.to_lps(np.argwhere(parts.values == Part.AIRWAYS))
    trachea = as_point(airways[np.abs(airways[:, 2] - airways[:, 2].max() + 30) < 2].mean(axis=0))
    sloping = tuple((x, y, y - 200 + x**2 / 999) for x in (-90, -50, 50, 90) for y in (0, 60))
    tumour = (*findings.nodules[0].center_lps_mm, 16, 16, 16)
    labels = ChestLabels(uid, trachea, ((25, 50, -170), (20, 50, -220)), (tumour,))
    labels = replace(labels, right_oblique=sloping, left_oblique=sloping, horizontal=sloping)
    monkeypatch.setattr(lidc, "chest_labels", lambda: {uid: labels})

    output = tmp_path / "models"
    LungCADLib.train(tmp_path, output, mode="fine-tune", recipe=TINY, stages=["lungs", "masses"])
    for name in ("chest", "masses"):
        assert card(output, name)["data"]["proven_cancers"] == 1
        assert card(output, name)["weights"] != card(SHIPPED, name)["weights"]
    (chest,) = Lidc(tmp_path).chests()
    found = findings.lungs.mask.resampled(chest.hu.grid, outside=0).values > 0.5
    assert np.count_nonzero(found & chest.lungs) > 0.95 * np.count_nonzero(found | chest.lungs)
    (tmp_path / "tables" / "lidc-scans.csv").write_text("series_uid\n")
    (other,) = Lidc(tmp_path).other_sites_scans()
    assert not other.is_complete
    assert other.excluded.tolist() == [[*tumour[:3], 32]]
    assert 8 * chest.tumours.sum() == pytest.approx(findings.nodules[0].whole.volume_mm3, rel=0.5)


def test_no_patient_who_is_held_out_has_labels(shared):
    with (shared / "scans" / "sources.csv").open() as file:
        sources = [row for row in csv.DictReader(file) if row["series_uid"] in chest_labels()]
    assert len(sources) == len(chest_labels())
    assert {row["use"] for row in sources} == {"train", "unlabelled"}
    assert not any(row["name"].startswith("lungdx") for row in sources)


def test_fine_tuning_resumes_after_an_interruption_with_the_same_result(
    site, tmp_path, monkeypatch
):
    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 10)
    recipes = replace(TINY, models={"rater": Recipe([], 65, members=2, batch=2)})

    def interrupt(stage, fraction):
        if stage.startswith("Training rater 1") and fraction > 0.9:
            raise KeyboardInterrupt

    def run(name, **options):
        LungCADLib.train(
            site / "luna25.csv", tmp_path / name, scans=site, recipe=recipes, **options
        )

    with pytest.raises(KeyboardInterrupt):
        run("resumed", on_progress=interrupt)
    steps = []
    run("resumed", on_progress=lambda stage, _: steps.append(stage.startswith("Training rater 1")))
    run("straight", stages=["rater"])
    assert sum(steps) == 3
    assert (
        card(tmp_path / "resumed", "rater")["weights"]
        == card(tmp_path / "straight", "rater")["weights"]
        != card(SHIPPED, "rater")["weights"]
    )
    assert card(tmp_path / "resumed", "detector")["weights"] == card(SHIPPED, "detector")["weights"]
    assert card(tmp_path / "resumed", "ensemble")["validation"]["ensemble"]["n"] == 3


def test_recalibration_and_a_full_ct_model_change_only_the_scores(site, models, tmp_path):
    LungCADLib.train(site / "luna25.csv", tmp_path, scans=site, mode="recalibrate")
    assert card(tmp_path, "rater")["weights"] == card(SHIPPED, "rater")["weights"]
    phantom = chest_phantom((Sphere((-78, -8, 38), 18), Sphere((72, 38, -32), 7)))
    shipped, recalibrated = (LungCADLib.analyze(phantom, models=one) for one in (models, tmp_path))
    assert (
        recalibrated.malignancy(recalibrated.nodule(1))
        > 0.5
        > shipped.malignancy(shipped.nodule(1))
    )
    assert shipped.scan_score == shipped.malignancy(shipped.nodule(1))

    LungCADLib.train(site / "luna25.csv", tmp_path, scans=site, recipe=TINY, stages=["full-ct"])
    updated = LungCADLib.analyze(phantom, models=tmp_path)
    first, second = (
        updated.malignancy(one) / recalibrated.malignancy(recalibrated.nodule(one.id))
        for one in updated.nodules
    )
    assert first == pytest.approx(second)
    assert (
        updated.malignancy(updated.nodule(1))
        == pytest.approx(updated.scan_score)
        != recalibrated.scan_score
    )


def test_luna16_tables_and_corrected_results_are_split_by_patient(site, models, tmp_path):
    data = SiteData(site / "luna16.csv", site, models, lambda *_: None)
    train, val = ({cube.patient for cube in data.cubes(split)} for split in ("train", "val"))
    assert (len(train), len(val), train & val, data.has_complete_scans) == (13, 3, set(), True)
    assert not any(cube.is_outlined for cube in data.cubes("train"))

    findings = LungCADLib.analyze(site / "1.2.0.nrrd", tmp_path / "unread", models=models)
    with pytest.raises(LungCADError, match="unreviewed"):
        LungCADLib.train(tmp_path / "unread", tmp_path / "out")
    LungCADLib.review(shutil.copytree(tmp_path / "unread", tmp_path / "read"), accept=[1])
    (tmp_path / "outcomes.csv").write_text("path,patient_id,id,outcome\nread,P,1,cancer\n")
    (cube,) = SiteData(tmp_path / "outcomes.csv", None, models, lambda *_: None).cubes("train")
    assert (cube.outcome, cube.is_outlined, cube.volume_mm3) == (
        True,
        True,
        findings.nodule(1).whole.volume_mm3,
    )

    (tmp_path / "sealed.csv").write_text("path,patient_id\nread,LIDC-IDRI-0015\n")
    assert SiteData(tmp_path / "sealed.csv", None, models, lambda *_: None).cubes("train") == []


def test_the_full_ct_model_learns_and_attends_to_the_lesion(tmp_path):
    rng, recipe = np.random.default_rng(0), Recipe([8, 16], 150, batch=8, patch_voxels=24)

    def example(has_cancer):
        hu, target = rng.normal(-850, 60, (24, 24, 24)), np.zeros((24, 24, 24), bool)
        for _ in range(4):  # vessels
            hu[:, rng.integers(24), rng.integers(24)] = 0
        if has_cancer:
            k, j, i = rng.integers(4, 20, 3)
            hu[k - 1 : k + 2, j - 1 : j + 2, i - 1 : i + 2], target[k, j, i] = 0, True
        return whole_scan.Example(hu, target, has_cancer)

    torch.manual_seed(0)
    network = ScanAttention(recipe.widths)
    whole_scan.train_full_ct(
        network,
        [example(n % 2 == 0) for n in range(120)],
        recipe,
        tmp_path / "checkpoint",
        lambda *_: None,
    )
    unseen = [example(n % 2 == 0) for n in range(40)]
    with torch.no_grad():
        logits, attention = network.cpu().attend(
            torch.tensor(np.array([one.hu for one in unseen]), dtype=torch.float32)
        )
    assert auc(np.array([one.has_cancer for one in unseen]), logits.numpy()) > 0.95
    peaks = [
        4 * np.array(np.unravel_index(one.argmax(), one.shape)) + 1.5
        for one in attention.numpy()[::2]
    ]
    assert (
        np.mean(
            [
                np.abs(peak - np.argwhere(one.target)[0]).max() < 4
                for peak, one in zip(peaks, unseen[::2], strict=True)
            ]
        )
        >= 0.9
    )


def test_members_see_every_malignant_case_and_one_share_of_the_benign():
    labels = [row % 7 == 0 for row in range(700)]
    folds = patient_folds([str(row // 2) for row in range(700)], 5)
    assert np.array_equal(folds[::2], folds[1::2])
    for member in range(15):
        rows = member_rows(member, folds, labels, Recipe([], 1, benign_shares=3))
        outside = folds != member % 5
        assert np.array_equal(rows[labels], outside[labels])
        assert not rows[~outside].any()
        assert rows[~np.array(labels)].sum() == pytest.approx(600 * 0.8 / 3, rel=0.15)


def test_stacking_is_convex_and_ignores_noise():
    rng = np.random.default_rng(0)
    labels = rng.random(2000) < 0.4
    stack = Stack.fit({"good": rng.normal(3 * labels), "noise": rng.normal(size=2000)}, labels)
    assert sum(stack.weights.values()) == pytest.approx(1)
    assert stack.weights["good"] > 0.85


def test_a_folder_with_the_plain_mass_network_still_loads(tmp_path):
    """Before it saw the mediastinal window, the network had three widths."""
    folder = shutil.copytree(SHIPPED, tmp_path / "models")
    old = card(SHIPPED, "masses")
    old["recipe"]["widths"] = old["recipe"]["widths"][:3]
    save_model(folder, "masses", [UNet(old["recipe"]["widths"])], old)
    (network,) = Models.load(folder).masses.members
    assert network(np.zeros((1, 8, 8, 8))).shape == (1, 8, 8, 8)


def test_the_paper_recipe_builds_its_networks():
    models = RECIPES["paper"].models
    networks = {name: KINDS[name].untrained(one) for name, one in models.items() if one.widths}
    assert sum(isinstance(layer, torch.nn.Conv3d) for layer in networks["densenet"].modules()) == 39
    assert [
        models[name].members for name in ("detector", "outliner", "densenet", "slices", "boosted")
    ] == [5, 10, 15, 15, 15]


def test_the_lidc_folder_keeps_its_splits_apart(shared):
    train, val = (
        {cube.patient for cube in Lidc(shared).cubes(split)} for split in ("train", "val")
    )
    assert not train & val
    assert all(int(patient[-4:]) % 5 for patient in train | val)
    assert [one.patient for one in Lidc(shared).scans("val")] == ["LIDC-IDRI-0003"]
    assert list(Lidc(shared).scans("train")) == []


def test_shipped_scores_separate_val_nodules_and_track_screening(shared, models):
    from LungCADLib.training import validation

    cubes = Lidc(shared).cubes("val")
    figures = validation.scoring_figures(cubes, validation.measure_all(models, cubes))
    assert figures["ensemble"]["auc"] >= 0.96 > figures["diameter"]["auc"]
    for (low, _, cancers, patients), band in zip(
        SCREENING_BANDS, figures["calibration_by_long_axis"].values(), strict=True
    ):
        assert (
            band["mean_score"] < 0.01
            if low < 8
            else 0.5 < band["mean_score"] / (cancers / patients) < 2
        )


def test_a_small_finding_is_no_negative_in_a_scan_that_was_labelled_from_pictures():
    small, large, marked = (-78, -8, 38), (72, 38, -32), (70, -35, 30)
    phantom = chest_phantom((Sphere(small, 4.5), Sphere(large, 12), Sphere(marked, 12)))
    scan = Background.of(LabelledScan("", phantom, np.array([[*marked, 12]])))
    detector = Models.load().detector.members[0]

    def mined(scan):
        found = false_in_scan(detector, scan.fine, scan, [()])
        return [
            any(np.linalg.norm(np.subtract(one.center_lps_mm, point)) < 2 for one in found)
            for point in (small, large, marked)
        ]

    assert mined(scan) == [True, True, False]
    assert mined(replace(scan, is_complete=False)) == [False, True, False]
