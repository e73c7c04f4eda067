"""Options that several commands share."""

import datetime
from pathlib import Path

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
date = click.option(
    "--date",
    type=click.DateTime(["%Y-%m-%d"]),
    callback=_as_date,
    metavar="YYYY-MM-DD",
    help="The date of a scan that records none.",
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
