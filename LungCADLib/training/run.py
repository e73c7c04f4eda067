"""The stages of `lungcad train`. Each carries on from its checkpoints, so a run can be repeated."""

import shutil
from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from LungCADLib.detection.lungs import segment_lungs
from LungCADLib.malignancy.families import TITLES
from LungCADLib.models import ENSEMBLE, Card, Models, load_model, read_card, save_card
from LungCADLib.networks.runtime import Predictor, best_device
from LungCADLib.pipeline import analyze_scan
from LungCADLib.training import figures, validation, whole_scan
from LungCADLib.training.anatomy import train_anatomy
from LungCADLib.training.data import Cube
from LungCADLib.training.detector import train_detector
from LungCADLib.training.ensembling import fit_ensemble
from LungCADLib.training.families import Families
from LungCADLib.training.folds import own_fold, patient_folds
from LungCADLib.training.lesions import mass_donors
from LungCADLib.training.masses import train_masses
from LungCADLib.training.outliner import train_outliner
from LungCADLib.training.tumours import Tumour
from LungCADLib.training.verifier import train_verifier
from LungCADLib.training.workshop import Workshop, counts_of, required

STAGES = (
    "outliner",
    *TITLES,
    ENSEMBLE,
    "detector",
    "verifier",
    "chest",
    "masses",
    "full-ct",
    "validation",
)
FORMER_STAGE_NAMES = {"lungs": "chest"}
# Half of what a reader will bear, since a few scans give only a rough rate.
TARGET_FALSE_PER_SCAN = 1.0
UNVALIDATED_MIN_SCORE = 0.5


def run_stages(shop: Workshop, stages: Collection[str]) -> None:
    """A stage that the recipe lacks is passed over. What is not trained comes from the base."""
    _copy_base(shop)
    families = Families(shop)
    work: dict[str, Callable[[], None]] = {
        "outliner": partial(_outliner, shop),
        **{name: partial(families.train, name) for name in TITLES},
        ENSEMBLE: partial(fit_ensemble, shop, families),
        "detector": partial(_detector, shop),
        "verifier": partial(_verifier, shop),
        "chest": partial(_chest, shop),
        "masses": partial(_masses, shop),
        "full-ct": partial(_full_ct, shop),
        "validation": partial(_validate, shop),
    }
    for name in STAGES:
        if name in stages and name in (*shop.recipes.models, ENSEMBLE, "validation"):
            shop.on_progress(f"Preparing: {name}", 0)
            work[name]()


def possible_stages(shop: Workshop) -> list[str]:
    """When fine-tuning, those that the data can teach; the base's models stand in for the rest."""
    if shop.base is None:
        return list(STAGES)
    has_scans = shop.data.has_complete_scans
    has_outlines = has_scans and any(cube.is_outlined for cube in shop.cubes)
    has_labels = any(cube.is_malignant is not None for cube in shop.cubes)
    able = {
        "outliner": has_outlines,
        "detector": has_scans,
        "verifier": has_scans,
        **dict.fromkeys((*TITLES, ENSEMBLE), has_labels),
    }
    return [name for name in STAGES if able.get(name, True)]


def _copy_base(shop: Workshop) -> None:
    if shop.base and not shop.holds(ENSEMBLE):
        shop.output.mkdir(parents=True, exist_ok=True)
        for file in sorted(shop.base.iterdir(), key=lambda file: file.stem == ENSEMBLE):
            if file.suffix in (".json", ".safetensors"):
                shutil.copyfile(file, shop.output / file.name)


def _outliner(shop: Workshop) -> None:
    cubes = required([cube for cube in shop.cubes if cube.is_outlined], "outlines")
    _train_on_scans(shop, "outliner", train_outliner, cubes)


def _detector(shop: Workshop) -> None:
    settings = (
        read_card(shop.base, "detector")["settings"]
        if shop.base
        else {"min_score": UNVALIDATED_MIN_SCORE}
    )
    _train_on_scans(shop, "detector", train_detector, shop.cubes, settings)


def _verifier(shop: Workshop) -> None:
    detector = load_model(shop.output, "detector").members[0]
    _train_on_scans(shop, "verifier", partial(train_verifier, detector), shop.cubes)


def _train_on_scans(
    shop: Workshop,
    name: str,
    train: Callable[..., None],
    cubes: list[Cube],
    settings: Card | None = None,
) -> None:
    started = [shop.start(name, member) for member in range(shop.recipe(name).members)]
    for network, rest in started:
        train(network, cubes, shop.backgrounds, *rest)
    counts = counts_of(cubes) | {"whole_scans": len(shop.backgrounds)}
    shop.save(name, [network for network, _ in started], counts, settings)


def _chest(shop: Workshop) -> None:
    if shop.cancers and shop.chests:
        started = [shop.start("chest", member) for member in range(shop.recipe("chest").members)]
        for network, rest in started:
            train_anatomy(network, shop.chests, shop.cancers, *rest)
        shop.save("chest", [network for network, _ in started], shop.chest_counts)


def _masses(shop: Workshop) -> None:
    if shop.cancers and shop.chests:
        donors = [Tumour(cube.id, cube.hu, cube.consensus) for cube in mass_donors(shop.cubes)]
        started = [shop.start("masses", member) for member in range(shop.recipe("masses").members)]
        for network, rest in started:
            train_masses(network, shop.chests, shop.cancers, donors, *rest)
        counts = shop.chest_counts | {"nodules": len(donors)}
        shop.save("masses", [network for network, _ in started], counts)


def _full_ct(shop: Workshop) -> None:
    outcomes = shop.data.scan_outcomes("train")
    if min(outcomes.count(True), outcomes.count(False)) < shop.recipes.min_scans_per_outcome:
        return
    recipe, models = shop.recipe("full-ct"), Models.load(shop.output)
    examples, patients, highest = [], [], []
    for one in (one for one in shop.data.scans("train") if one.has_cancer is not None):
        lungs = segment_lungs(one.scan.hu, models.chest)
        examples.append(
            whole_scan.Example.for_full_ct(
                one.scan.hu, lungs, one.cancers, bool(one.has_cancer), recipe
            )
        )
        patients.append(one.patient)
        highest.append(analyze_scan(one.scan, lungs, models).highest_nodule_score)
    folds = patient_folds(patients, shop.recipes.folds)
    networks, held_out = [], np.zeros(len(examples))
    for member in range(recipe.members):
        network, rest = shop.start("full-ct", member)
        is_own = folds == own_fold(member, folds)
        whole_scan.train_full_ct(
            network, [one for one, own in zip(examples, is_own, strict=True) if not own], *rest
        )
        predictor = Predictor(network, best_device(), exact=True)
        held_out[is_own] = [
            predictor(examples[row].hu[None]).item() for row in np.flatnonzero(is_own)
        ]
        networks.append(network)
    labels = np.array([example.has_cancer for example in examples])
    shop.save(
        "full-ct",
        networks,
        {"whole_scans": len(examples)},
        whole_scan.fit_scan_stack(held_out, np.array(highest), labels),
    )
    card = read_card(shop.output, "full-ct")
    save_card(
        shop.output,
        "full-ct",
        card | {"out_of_fold": figures.area(labels, held_out, np.array(patients))},
    )


def _validate(shop: Workshop) -> None:
    cubes = required(
        [cube for cube in shop.data.cubes("val") if not cube.flagged], "validation nodules"
    )
    models = Models.load(shop.output)
    cards = {name: read_card(shop.output, name) for name in ("detector", "outliner", ENSEMBLE)}

    def record(name: str, found: figures.Figures) -> None:
        save_card(
            shop.output,
            name,
            cards[name] | {"validation": {"data": shop.data.description, **found}},
        )

    nodules = validation.measure_all(models, cubes)
    record(ENSEMBLE, validation.scoring_figures(cubes, nodules))
    if any(cube.is_outlined for cube in cubes):
        record("outliner", validation.outline_figures(models, cubes, nodules))
    # The threshold also decides which outlines merge, so figures are taken again once it is set.
    for attempt in range(2):
        detections = validation.detect_all(
            models, cubes, (one for one in shop.data.scans("val") if one.is_complete)
        )
        if not detections.scans:
            return
        min_score = validation.threshold_for(detections, TARGET_FALSE_PER_SCAN)
        if attempt or min_score == models.min_score:
            break
        models.detector.card["settings"]["min_score"] = min_score
    cards["detector"]["settings"]["min_score"] = models.min_score
    record("detector", validation.detection_figures(detections, models.min_score))
