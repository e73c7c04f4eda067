"""Train a model folder."""

from collections.abc import Collection
from pathlib import Path

from LungCADLib.errors import LungCADError
from LungCADLib.progress import OnProgress, unreported
from LungCADLib.training.recipes import RECIPES, Recipes
from LungCADLib.training.run import STAGES, Training


def train(
    data: str | Path,
    output: str | Path,
    *,
    recipe: str | Recipes = "compact",
    stages: Collection[str] = STAGES,
    on_progress: OnProgress = unreported,
) -> None:
    """Train and validate every model, and write its card. Run it again to resume."""
    unknown = set(stages) - set(STAGES)
    if unknown:
        raise LungCADError(f"There is no stage '{unknown.pop()}', only {', '.join(STAGES)}.")
    if isinstance(recipe, str) and recipe not in RECIPES:
        raise LungCADError(f"There is no recipe '{recipe}', only {', '.join(RECIPES)}.")
    recipes = RECIPES[recipe] if isinstance(recipe, str) else recipe
    Training(Path(data), Path(output), recipes, on_progress).run(stages)
