"""The table as it fits the panel: what a reader decides by, with related values in one cell."""

from collections.abc import Callable

from LungCADLib.findings.nodule import Nodule, Review
from LungCADLib.reports.columns import Cell, Column, Title
from LungCADLib.reports.prose import TIMES

REVIEW_SIGNS = {Review.UNREVIEWED: "○", Review.ACCEPTED: "✔", Review.REJECTED: "✖"}

Text = Callable[[Nodule], str]


def brief_columns(columns: list[Column], category: str) -> list[Column]:
    """From the full table's. With a prior, each cell takes two lines, to make room for growth.

    Args:
        category: The title of the guideline's column, if its categories are to be shown.
    """
    full = {column.title: column for column in columns}

    def text(title: str, form: str = "{}") -> Text:
        def of(nodule: Nodule) -> str:
            shown = full[title].cell(nodule).text if title in full else ""
            return form.format(shown) if shown else ""

        return of

    def column(title: str, sorted_as: str, *texts: Text, joint: str = "\n") -> Column:
        def cell(nodule: Nodule) -> Cell:
            shown = joint.join(filter(None, (one(nodule) for one in texts)))
            return Cell(shown, full[sorted_as].cell(nodule).number)

        return Column(title, cell)

    def number(nodule: Nodule) -> str:
        return f"{REVIEW_SIGNS[nodule.review]} {nodule.id}"

    def axes(nodule: Nodule) -> str:
        return f"{text(Title.LONG)(nodule)} {TIMES} {text(Title.SHORT)(nodule)}"

    def doubling(nodule: Nodule) -> str:
        """The trend above it says why there is none."""
        cell = full[Title.VDT].cell(nodule)
        return f"VDT {cell.text.replace(' (advisory)', '?')} d" if cell.number else ""

    def darcy_thompson(nodule: Nodule) -> str:
        return text(Title.DARCY_THOMPSON)(nodule).replace(" (", "\n").removesuffix(")")

    def extended(title: Title, *texts: Text, joint: str = "\n") -> Column:
        return column(title, title, text(title), *texts, joint=joint)

    categories = [column(category.replace("-", "-\n"), category, text(category))] * bool(category)
    if Title.CHANGE not in full:
        return [
            column(Title.NUMBER, Title.RANK, number),
            full[Title.MALIGNANCY],
            *categories,
            column(f"Long {TIMES} short\n(mm)", Title.LONG, axes),
            full[Title.MEAN],
            full[Title.VOLUME],
            full[Title.LOBE],
            extended(Title.TYPE, text(Title.LOOKS), joint=", "),
        ]
    return [
        column("No.\nLobe", Title.RANK, number, text(Title.LOBE)),
        extended(Title.MALIGNANCY, text(Title.WITH_FOLLOW_UP, "→ {}")),
        *categories,
        column("Diameter\n(mm)", Title.MEAN, text(Title.MEAN), axes),
        extended(Title.VOLUME, text(Title.GROWTH, "{}%")),
        column("Growth", Title.GROWTH, text(Title.CHANGE), doubling),
        column("D'Arcy\nThompson", Title.DARCY_THOMPSON, darcy_thompson),
        extended(Title.TYPE, text(Title.LOOKS)),
    ]
