"""Options that several commands share."""

import dataclasses
import datetime
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path)


def _as_date(
    context: click.Context, option: click.Parameter, value: datetime.datetime | None
) -> object:
    return value.date() if value else None


output = click.option(
    "-o", "--output", type=PATH, required=True, metavar="DIR", help="Folder to write."
)
models = click.option("--models", type=PATH, metavar="DIR", help="A site's own model folder.")
series = click.option("--series", metavar="NUMBER|UID", help="The DICOM series to take.")
scans = click.option(
    "--scan",
    "scans",
    type=PATH,
    multiple=True,
    help="Where a scan that has moved is now; repeat for each.",
)
date = click.option(
    "--date",
    type=click.DateTime(["%Y-%m-%d"]),
    callback=_as_date,
    metavar="YYYY-MM-DD",
    help="The scan's date, in place of any that it records.",
)
min_score = click.option(
    "--min-score",
    type=click.FloatRange(0, 1),
    metavar="S",
    help="Detection threshold; 0 reports the weaker candidates too.",
)
thorough = click.option(
    "--thorough", is_flag=True, help="Search all eight mirror images: several times slower."
)


_CONTEXT_OPTIONS = [
    click.option(
        "--context",
        "setting",
        type=click.Choice(
            ["baseline", "follow-up", "incidental", "known-cancer"], case_sensitive=False
        ),
        help="Baseline or follow-up screening, an incidental finding, or known cancer. Without it "
        "there is no category or advice.",
    ),
    click.option(
        "--prior-category",
        type=click.Choice(["0", "1", "2", "3", "4A", "4B", "4X"], case_sensitive=False),
        help="The last exam's Lung-RADS category.",
    ),
    click.option(
        "--incomplete",
        type=click.Choice(["prior-awaited", "lungs-not-assessable", "infection"]),
        help="Grounds for Lung-RADS 0.",
    ),
    click.option("--significant-finding", is_flag=True, help="Add Lung-RADS's S."),
    click.option("--by-volume", is_flag=True, help="Take Lung-RADS sizes from volume."),
    click.option("--age", "age_years", type=click.IntRange(0, 120), help="In place of DICOM's."),
    click.option(
        "--sex", type=click.Choice(["F", "M"], case_sensitive=False), help="In place of DICOM's."
    ),
    click.option("--high-risk/--low-risk", default=None, help="For Fleischner."),
    click.option("--immunosuppressed/--not-immunosuppressed", default=None),
    click.option("--family-history/--no-family-history", default=None, help="Of lung cancer."),
    click.option("--emphysema/--no-emphysema", default=None),
    click.option("--ever-smoker/--never-smoker", default=None),
    click.option(
        "--past-cancer/--no-past-cancer", default=None, help="Extrathoracic, over 5 years ago."
    ),
    click.option(
        "--recent-cancer/--no-recent-cancer", default=None, help="Within 5 years, or of the lung."
    ),
    click.option(
        "--pneumonectomy/--no-pneumonectomy",
        default=None,
        help="A lung was removed. Otherwise an absent lung makes the exam incomplete.",
    ),
]


def context(command: Callable[..., None]) -> Callable[..., None]:
    """Add the clinical options, and pass them on as one `context`."""

    @functools.wraps(command)
    def with_context(**arguments: Any) -> None:
        from LungCADLib.findings.clinical import Context

        stated = {field.name: arguments.pop(field.name) for field in dataclasses.fields(Context)}
        command(**arguments, context=Context(**stated))

    return functools.reduce(
        lambda wrapped, option: option(wrapped), reversed(_CONTEXT_OPTIONS), with_context
    )
