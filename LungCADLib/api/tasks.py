"""The jobs that need a model. Each holds all of its inputs, so its answer cannot go stale.

A scan is named by a handle that whoever runs the task can open.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

from LungCADLib.findings.joint_outlines import JointResult
from LungCADLib.findings.model_output import ModelOutput
from LungCADLib.findings.nodule import Assessment, Nodule
from LungCADLib.findings.record import Record
from LungCADLib.imaging.alignment import Alignment
from LungCADLib.imaging.geometry import Point, Volume
from LungCADLib.imaging.outline import Outline


@dataclass(frozen=True)
class Task:
    """`result` is the type of its answer. In the worker, a long one gives way to the others."""

    result: ClassVar[Any]
    is_long: ClassVar[bool] = False


@dataclass(frozen=True)
class WarmUp(Task):
    """Load the models and start any GPU, so that the first real task does not wait for them."""

    result = bool


@dataclass(frozen=True)
class Describe(Task):
    """Check a scan, and give a record that holds nothing yet but its identity and the models'.

    It names `scorer` as its malignancy model if the models can still score as that one did.
    """

    result = Record
    scan: str
    scorer: str = ""


@dataclass(frozen=True)
class Analyze(Task):
    result = ModelOutput
    is_long = True
    scan: str
    thorough: bool = False


@dataclass(frozen=True)
class OutlineAt(Task):
    result = Nodule
    scan: str
    point_lps_mm: Point


@dataclass(frozen=True)
class Assess(Task):
    """Refused by any other malignancy model than `scorer`, whose scores it will stand among."""

    result = Assessment
    scan: str
    outline: Outline
    scorer: str


@dataclass(frozen=True)
class DrawHeatMap(Task):
    """Refused by any other malignancy model than `scorer`, whose score it explains."""

    result = Volume
    scan: str
    outline: Outline
    scorer: str


@dataclass(frozen=True)
class Register(Task):
    result = Alignment
    is_long = True
    scan: str
    prior_scan: str


@dataclass(frozen=True)
class FindCounterpart(Task):
    """Seek a lesion of `scan` at its place in `other_scan`."""

    result = Nodule | None
    is_long = True
    scan: str
    other_scan: str
    outline: Outline
    alignment: Alignment
    from_prior: bool


@dataclass(frozen=True)
class CheckCandidate(Task):
    """Whether a weak candidate of `scan` has plainly gained tissue since `prior_scan`."""

    result = bool
    is_long = True
    scan: str
    prior_scan: str
    outline: Outline
    alignment: Alignment


@dataclass(frozen=True)
class SubtractLungs(Task):
    """Find the nodules that have appeared in `scan` since `prior_scan`, besides those `known`."""

    result = tuple[Nodule, ...]
    is_long = True
    scan: str
    prior_scan: str
    alignment: Alignment
    known: tuple[Outline, ...]


@dataclass(frozen=True)
class OutlineJointly(Task):
    """Outline a nodule of `scan` together with its partner in `prior_scan`."""

    result = JointResult
    is_long = True
    scan: str
    prior_scan: str
    outline: Outline
    prior_outline: Outline
    alignment: Alignment
    is_subsolid: bool
