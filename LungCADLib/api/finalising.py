"""A reader's signature on an exam, for the panel and the command line alike."""

import datetime
import getpass
from dataclasses import replace

from LungCADLib.api.planner import is_complete
from LungCADLib.common.errors import NotReadyError
from LungCADLib.common.rounding import counted
from LungCADLib.findings.findings import Signature, Status
from LungCADLib.findings.nodule import Review, by_number
from LungCADLib.findings.record import Record
from LungCADLib.findings.timeline import Timeline
from LungCADLib.guidelines.advice import advise
from LungCADLib.guidelines.signing import fingerprint, valid_signature


def finalised(record: Record, reader: str | None = None, guideline: str = "") -> Record:
    """The record signed by `reader`, by default under their login name, with a site's `guideline`.

    Raises:
        NotReadyError: Something is still to be reviewed or worked out.
    """
    findings = record.findings
    if findings.status is Status.FAILED:
        raise NotReadyError("The analysis failed, so there is nothing to finalise.")
    if findings.status is Status.NOT_ANALYSED and not findings.nodules:
        raise NotReadyError("The scan has not been analysed, so there is nothing to finalise.")
    if ids := [one.id for one in findings.nodules if one.review is Review.UNREVIEWED]:
        raise NotReadyError(f"Accept or reject {by_number(ids).lower()} first.", ids)
    if hidden := findings.hidden_by_threshold:
        raise NotReadyError(
            f"The raised threshold hides {counted(hidden, 'unreviewed finding')}. Lower it first."
        )
    if not is_complete(record):
        raise NotReadyError(
            "A nodule is still to be outlined, scored or sought in a prior, whose scan must be loaded."
        )
    timeline = Timeline(findings)
    advice, name = advise(timeline), " ".join((reader or "").split()) or getpass.getuser()
    if (held := valid_signature(timeline, advice)) and (held.reader, held.guideline) == (
        name,
        guideline,
    ):
        return record
    now = datetime.datetime.now().astimezone().replace(microsecond=0)
    signature = Signature(name, now, fingerprint(timeline, advice), guideline)
    return record.with_decisions(replace(record.decisions, signature=signature))
