"""How well the sizes and outlines of hits agree with the truth."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from LungCADLib.evaluation.matching import Marks, ScanMatch
from LungCADLib.imaging.geometry import Array
from LungCADLib.imaging.outline import dice

Scored = tuple[Marks, Marks, ScanMatch]  # a scan's lesions, its findings, and their match


def paired_sizes(scans: Sequence[Scored]) -> dict[str, Array]:
    """For diameter and for volume, rows of (true, found)."""
    diameters, volumes = [], []
    for lesions, findings, match in scans:
        for lesion, hit in enumerate(match.best_hits):
            if hit >= 0 and np.isfinite(findings.volumes_mm3[hit]):
                volumes.append((lesions.volumes_mm3[lesion], findings.volumes_mm3[hit]))
                # A table's diameter is, as in LUNA16, that of a sphere of equal volume.
                if bool(lesions.outlines) == bool(findings.outlines):
                    diameters.append((lesions.diameters_mm[lesion], findings.diameters_mm[hit]))
                else:
                    diameters.append(tuple(np.cbrt(6 / np.pi * np.array(volumes[-1]))))
    return {
        "diameter_mm": np.reshape(diameters, (-1, 2)),
        "volume_mm3": np.reshape(volumes, (-1, 2)),
    }


def agreement(scans: Sequence[Scored]) -> dict[str, Any]:
    overlaps = [
        dice(lesions.outlines[lesion], findings.outlines[hit])
        for lesions, findings, match in scans
        for lesion, hit in enumerate(match.best_hits)
        if hit >= 0 and lesions.outlines and findings.outlines
    ]
    summary = (
        {"n": len(overlaps), "mean": float(np.mean(overlaps)), "median": float(np.median(overlaps))}
        if overlaps
        else None
    )
    return {"dice": summary} | {
        name: bland_altman(pairs) for name, pairs in paired_sizes(scans).items()
    }


def bland_altman(pairs: Array) -> dict[str, Any] | None:
    """The mean of found less true, and its 95% limits of agreement."""
    if len(pairs) < 2:
        return None
    differences = pairs[:, 1] - pairs[:, 0]
    bias, reach = float(differences.mean()), float(1.96 * differences.std(ddof=1))
    return {"n": len(pairs), "bias": bias, "limits": (bias - reach, bias + reach)}
