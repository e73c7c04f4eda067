"""The stages of `lungcad train`. Each carries on from its checkpoints, so a run can be repeated."""

import shutil
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from LungCADLib.inference.detection.lungs import segment_lungs
from LungCADLib.inference.malignancy.families import FAMILIES
from LungCADLib.inference.models import ENSEMBLE, Card, Models, load_model, read_card, save_card
from LungCADLib.inference.networks.runtime import Predictor, best_device
from LungCADLib.inference.pipeline import analyze_scan
from LungCADLib.training import figures, validation, whole_scan
from LungCADLib.training.anatomy import train_anatomy
from LungCADLib.training.data import Cube
from LungCADLib.training.detector import train_detector
from LungCADLib.training.ensembling import fit_ensemble
from LungCADLib.training.families import Cases, train_family
from LungCADLib.training.folds import own_fold, patient_folds
from LungCADLib.training.lesions import Background, mass_donors
from LungCADLib.training.masses import train_masses
from LungCADLib.training.outliner import train_outliner
from LungCADLib.training.setup import TrainingSetup, counts_of, required
from LungCADLib.training.tumours import Tumour
from LungCADLib.training.verifier import cancers_to_verify, train_verifier

STAGES = (
    "outliner",
    *FAMILIES,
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


def run_stages(setup: TrainingSetup, stages: Collection[str]) -> None:
    """A stage that the recipe lacks is passed over. What is not trained comes from the base."""
    _copy_base(setup)
    cases = Cases(setup)
    work: dict[str, Callable[[], None]] = {
        "outliner": partial(_outliner, setup),
        **{name: partial(train_family, cases, name) for name in FAMILIES},
        ENSEMBLE: partial(fit_ensemble, cases),
        "detector": partial(_detector, setup),
        "verifier": partial(_verifier, setup),
        "chest": partial(_chest, setup),
        "masses": partial(_masses, setup),
        "full-ct": partial(_full_ct, setup),
        "validation": partial(_validate, setup),
    }
    for name in STAGES:
        if name in stages and name in (*setup.recipes.models, ENSEMBLE, "validation"):
            setup.on_progress(f"Preparing: {name}", 0)
            work[name]()


def possible_stages(setup: TrainingSetup) -> list[str]:
    """When fine-tuning, those that the data can teach; the base's models stand in for the rest."""
    if setup.base is None:
        return list(STAGES)
    has_scans = setup.data.has_complete_scans
    has_outlines = has_scans and any(cube.is_outlined for cube in setup.cubes)
    has_labels = any(cube.is_malignant is not None for cube in setup.cubes)
    able = {
        "outliner": has_outlines,
        "detector": has_scans,
        "verifier": has_scans,
        **dict.fromkeys((*FAMILIES, ENSEMBLE), has_labels),
    }
    return [name for name in STAGES if able.get(name, True)]


def _copy_base(setup: TrainingSetup) -> None:
    if setup.base and not setup.holds(ENSEMBLE):
        setup.output.mkdir(parents=True, exist_ok=True)
        for file in sorted(setup.base.iterdir(), key=lambda file: file.stem == ENSEMBLE):
            if file.suffix in (".json", ".safetensors"):
                shutil.copyfile(file, setup.output / file.name)


def _outliner(setup: TrainingSetup) -> None:
    cubes = required([cube for cube in setup.cubes if cube.is_outlined], "outlines")
    _train_on_scans(setup, "outliner", train_outliner, cubes)


def _detector(setup: TrainingSetup) -> None:
    settings = (
        read_card(setup.base, "detector")["settings"]
        if setup.base
        else {"min_score": UNVALIDATED_MIN_SCORE}
    )
    _train_on_scans(setup, "detector", train_detector, setup.cubes, settings)


def _verifier(setup: TrainingSetup) -> None:
    detector = load_model(setup.output, "detector").members[0]
    cancers, others = cancers_to_verify(setup.cancers), setup.other_sites_backgrounds
    train = partial(train_verifier, detector, cancers)
    _train_on_scans(setup, "verifier", train, setup.cubes, model_labelled=others, cancers=cancers)


def _train_on_scans(
    setup: TrainingSetup,
    name: str,
    train: Callable[..., None],
    cubes: list[Cube],
    settings: Card | None = None,
    model_labelled: Sequence[Background] = (),
    cancers: Sequence[Tumour] = (),
) -> None:
    backgrounds = [*setup.backgrounds, *model_labelled]
    started = [setup.start(name, member) for member in range(setup.recipe(name).members)]
    for network, rest in started:
        train(network, cubes, backgrounds, *rest)
    counts = counts_of(cubes) | {"whole_scans": len(backgrounds)}
    further = {"model_labelled_scans": model_labelled, "proven_cancers": cancers}
    counts |= {what: len(some) for what, some in further.items() if some}
    setup.save(name, [network for network, _ in started], counts, settings)


def _chest(setup: TrainingSetup) -> None:
    if setup.cancers and setup.chests:
        started = [setup.start("chest", member) for member in range(setup.recipe("chest").members)]
        for network, rest in started:
            train_anatomy(network, setup.chests, setup.cancers, *rest)
        setup.save("chest", [network for network, _ in started], setup.chest_counts)


def _masses(setup: TrainingSetup) -> None:
    if setup.cancers and setup.chests:
        donors = [Tumour(cube.id, cube.hu, cube.consensus) for cube in mass_donors(setup.cubes)]
        started = [
            setup.start("masses", member) for member in range(setup.recipe("masses").members)
        ]
        for network, rest in started:
            train_masses(network, setup.chests, setup.cancers, donors, *rest)
        counts = setup.chest_counts | {"nodules": len(donors)}
        limits = read_card(setup.folder_of("masses"), "masses")["settings"]
        setup.save("masses", [network for network, _ in started], counts, limits)


def _full_ct(setup: TrainingSetup) -> None:
    outcomes = setup.data.scan_outcomes("train")
    if min(outcomes.count(True), outcomes.count(False)) < setup.recipes.min_scans_per_outcome:
        return
    recipe, models = setup.recipe("full-ct"), Models.load(setup.output)
    examples, patients, highest = [], [], []
    for one in (one for one in setup.data.scans("train") if one.has_cancer is not None):
        lungs = segment_lungs(one.scan.hu, models.chest)
        examples.append(
            whole_scan.Example.for_full_ct(
                one.scan.hu, lungs, one.cancers, bool(one.has_cancer), recipe
            )
        )
        patients.append(one.patient)
        highest.append(analyze_scan(one.scan, lungs, models).highest_nodule_score)
    folds = patient_folds(patients, setup.recipes.folds)
    networks, held_out = [], np.zeros(len(examples))
    for member in range(recipe.members):
        network, rest = setup.start("full-ct", member)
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
    setup.save(
        "full-ct",
        networks,
        {"whole_scans": len(examples)},
        whole_scan.fit_scan_stack(held_out, np.array(highest), labels),
    )
    card = read_card(setup.output, "full-ct")
    save_card(
        setup.output,
        "full-ct",
        card | {"out_of_fold": figures.area(labels, held_out, np.array(patients))},
    )


def _validate(setup: TrainingSetup) -> None:
    cubes = required(
        [cube for cube in setup.data.cubes("val") if not cube.flagged], "validation nodules"
    )
    models = Models.load(setup.output)
    cards = {name: read_card(setup.output, name) for name in ("detector", "outliner", ENSEMBLE)}

    def record(name: str, found: figures.Figures) -> None:
        save_card(
            setup.output,
            name,
            cards[name] | {"validation": {"data": setup.data.description, **found}},
        )

    nodules = validation.measure_all(models, cubes)
    record(ENSEMBLE, validation.scoring_figures(cubes, nodules))
    if any(cube.is_outlined for cube in cubes):
        record("outliner", validation.outline_figures(models, cubes, nodules))
    # The threshold also decides which outlines merge, so figures are taken again once it is set.
    for attempt in range(2):
        detections = validation.detect_all(
            models, cubes, (one for one in setup.data.scans("val") if one.is_complete)
        )
        if not detections.scans:
            return
        min_score = validation.threshold_for(detections, TARGET_FALSE_PER_SCAN)
        if attempt or min_score == models.min_score:
            break
        models.detector.card["settings"]["min_score"] = min_score
    cards["detector"]["settings"]["min_score"] = models.min_score
    record("detector", validation.detection_figures(detections, models.min_score))
