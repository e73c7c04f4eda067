"""Whether an exam is final: a reader has signed it, and nothing that it says has changed since."""

import hashlib
import json

from LungCADLib.findings.clinical import stated_fields
from LungCADLib.findings.findings import Signature
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.timeline import Timeline
from LungCADLib.guidelines.advice import Advice


def valid_signature(timeline: Timeline, advice: Advice) -> Signature | None:
    signature = timeline.findings.signature
    return (
        signature if signature and signature.fingerprint == fingerprint(timeline, advice) else None
    )


def fingerprint(timeline: Timeline, advice: Advice) -> str:
    """Of what the reader saw and a new analysis, a prior or a new rule could change.

    It is stored, so a field with a default must leave it as it was.
    """
    findings = timeline.findings
    exam = advice.exam.get(advice.leading)
    content = [
        findings.pixel_hash,
        findings.source.acquisition.date,
        findings.covers_the_lungs,
        len(findings.pending_points),
        dict(sorted(stated_fields(findings.context).items())),
        exam and exam.label,
        sorted(
            json.dumps([_described(nodule), timeline.follow_up(nodule), timeline.trend(nodule)])
            for nodule in findings.nodules
        ),
        [
            [
                prior.findings.source.acquisition.date,
                sorted(json.dumps(_described(one)) for one in prior.findings.nodules),
                sorted((now, then.whole.outline.digest) for now, then in pairing.partners.items()),
            ]
            for prior, pairing in zip(timeline.priors, timeline.pairings, strict=True)
        ],
    ]
    return hashlib.sha256(json.dumps(content, default=str).encode()).hexdigest()[:32]


def _described(nodule: Nodule) -> list[object]:
    sizes = [
        [part.outline.digest, str(part.reported_mean_mm), round(part.long_axis_mm, 1)]
        for part in (nodule.whole, nodule.solid_core)
        if part
    ]
    score = nodule.assessment and round(nodule.assessment.malignancy, 4)
    said = dict(sorted(stated_fields(nodule.reader).items()))
    return [sizes, score, nodule.type, nodule.lobe, nodule.review, said]
