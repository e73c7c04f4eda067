"""The commands with which a reader reviews and finalises a results folder."""

from collections.abc import Sequence
from typing import Any

import click

import LungCADLib
from LungCADLib.cli import options

guideline = click.option(
    "--guideline",
    default="",
    envvar="LUNGCAD_GUIDELINE",
    metavar="NAME",
    help="The site's guideline: Lung-RADS, Fleischner, BTS or NELSON.",
)


def _as_ids(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> object:
    words = " ".join(texts).lower().replace(",", " ").split()
    return "all" if words == ["all"] else [click.INT(word, option, context) for word in words]


def _ids(name: str, help_text: str) -> Any:
    return click.option(name, multiple=True, callback=_as_ids, metavar="N,N|all", help=help_text)


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@_ids("--accept", "Accept these nodules; 'all' is every other unreviewed one.")
@_ids("--reject", "Reject these.")
@_ids("--unreview", "Take back the review of these.")
@_ids("--confirm", "Confirm what these are suggested to look like.")
@click.option(
    "--set",
    "statements",
    type=(int, str, str),
    multiple=True,
    metavar="N FIELD VALUE",
    help="Override, as in --set 2 type part-solid. An empty value takes it back.",
)
@click.option(
    "--add",
    type=(float, float, float),
    multiple=True,
    metavar="X Y Z",
    help="A missed nodule (LPS mm).",
)
@click.option(
    "--link", type=(int, int), multiple=True, metavar="N PRIOR_N", help="They are the same nodule."
)
@click.option("--unlink", type=(int, int), multiple=True, metavar="N PRIOR_N", help="They are not.")
@click.option(
    "--remove-prior",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="Stop comparing with the prior of this date.",
)
@options.date
@options.scans
@options.models
@options.context
def review(statements: Sequence[tuple[int, str, str]], remove_prior: Any, **arguments: Any) -> None:
    """Accept, reject, add or override the nodules of a results folder."""
    from LungCADLib.cli.terminal import print_findings

    override: dict[int, dict[str, str]] = {}
    for nodule_id, name, value in statements:
        override.setdefault(nodule_id, {})[name] = value
    print_findings(
        LungCADLib.review(
            **arguments, override=override, remove_prior=remove_prior and remove_prior.date()
        )
    )


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
@click.option("--reader", metavar="NAME", help="For the report; by default your login name.")
@guideline
@options.scans
@options.models
def finalise(**arguments: Any) -> None:
    """Sign a reviewed exam. Its reports are FINAL until anything changes."""
    signature = LungCADLib.finalise(**arguments).signature
    click.echo(f"Finalised by {signature.reader} on {signature.time:%Y-%m-%d at %H:%M}.")
