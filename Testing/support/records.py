"""Make findings and results folders for a test, as a reader or another analysis would leave them."""

from dataclasses import replace

import LungCADLib
from LungCADLib.findings.from_findings import record_of
from LungCADLib.storage.results import load, read_results, write_results
from support.files import REPOSITORY

RELEASED = REPOSITORY / "Testing" / "released"


def with_nodules(findings, nodules):
    """The findings with these nodules in place of those of their numbers."""
    by_id = findings.by_id | {nodule.id: nodule for nodule in nodules}
    return replace(findings, all_nodules=tuple(by_id[key] for key in sorted(by_id)))


def rewritten(folder, target, change):
    """A results folder whose findings are `change` of another's."""
    write_results(record_of(change(load(folder))), target)
    return target


def edited(folder, change):
    """Store `change` of a folder's record in it."""
    stored = read_results(folder)
    write_results(change(stored.record), folder, replacing=stored.stamp)
    return folder


def finalised(folder):
    LungCADLib.review(folder, accept="all")
    LungCADLib.finalise(folder, "A. Reader")
    return folder
