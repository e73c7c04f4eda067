"""How large each model is and how long it trains."""

from dataclasses import dataclass

from LungCADLib.training.loop import Recipe


@dataclass(frozen=True)
class Recipes:
    """The rater starts from the outliner's encoder, so the two have the same widths.

    Attributes:
        folds: The rater has one member for each; a member never sees its own fold's patients.
    """

    detector: Recipe
    outliner: Recipe
    rater: Recipe
    folds: int


RECIPES = {
    "compact": Recipes(
        detector=Recipe([32, 64, 96], steps=14000),
        outliner=Recipe([32, 48, 64], steps=7000),
        rater=Recipe([32, 48, 64], steps=1000, learning_rate=1e-3),
        folds=4,
    ),
}
