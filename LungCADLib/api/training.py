"""Train a model folder."""

from collections.abc import Collection
from pathlib import Path

from LungCADLib.common.errors import LungCADError
from LungCADLib.common.progress import OnProgress, unreported
from LungCADLib.inference.models import ENSEMBLE, SHIPPED, Models
from LungCADLib.training.data import DataSet
from LungCADLib.training.lidc import CUBES_FOLDER, Lidc
from LungCADLib.training.recipes import RECIPES, Recipes
from LungCADLib.training.run import FORMER_STAGE_NAMES, STAGES, possible_stages, run_stages
from LungCADLib.training.setup import TrainingSetup
from LungCADLib.training.site import SiteData

MODES = ("anew", "fine-tune", "recalibrate")


def train(
    data: str | Path,
    output: str | Path,
    *,
    mode: str | None = None,
    recipe: str | Recipes = "compact",
    scans: str | Path | None = None,
    models: str | Path | None = None,
    stages: Collection[str] = (),
    on_progress: OnProgress = unreported,
) -> None:
    """Train and validate a model folder, and write its cards. Run it again to resume.

    Args:
        data: The LIDC data folder; a manifest or a LUNA16 or LUNA25 table; or a folder that holds
            corrected results folders.
        mode: "anew", "fine-tune" or "recalibrate". By default a site's data fine-tune.
        scans: For a LUNA table, the folder whose scans are named by series UID.
        models: The folder to start from, and to outline points with; by default the shipped one.
        stages: Only these.
    """
    data, output, base = Path(data), Path(output), Path(models or SHIPPED)
    stages = [FORMER_STAGE_NAMES.get(name, name) for name in stages]
    _check_among("stage", stages, STAGES)
    _check_among("mode", [mode] if mode else [], MODES)
    _check_among("recipe", [recipe] if isinstance(recipe, str) else [], RECIPES)
    if output.resolve() == base.resolve():
        raise LungCADError(f"{output} holds the models to start from. Train into another folder.")
    is_lidc = (data / CUBES_FOLDER).is_dir()
    mode = mode or ("anew" if is_lidc else "fine-tune")
    data_set: DataSet = (
        Lidc(data)
        if is_lidc
        else SiteData(data, Path(scans) if scans else None, Models.load(base), on_progress)
    )
    recipes = RECIPES[recipe] if isinstance(recipe, str) else recipe
    setup = TrainingSetup(data_set, output, recipes, None if mode == "anew" else base, on_progress)
    run_stages(setup, stages or ([ENSEMBLE] if mode == "recalibrate" else possible_stages(setup)))


def _check_among(kind: str, given: Collection[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise LungCADError(f"There is no {kind} '{name}', only {', '.join(known)}.")
