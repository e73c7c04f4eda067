"""What a binary mask and rounded numbers cannot hold, in a private element of each segment: the
outline finer than a voxel, the axes' ends, and the models' scores and heat map in full.

It names no one, and an import can do without it.
"""

import io
import json
from dataclasses import astuple, replace
from typing import Any

import numpy as np
import pydicom

from LungCADLib.findings.nodule import Nodule
from LungCADLib.imaging.axes import Axis
from LungCADLib.imaging.geometry import Array, Grid, Volume, as_point, region_at
from LungCADLib.imaging.measurement import Measurement, measure
from LungCADLib.imaging.outline import Outline

GROUP, CREATOR, OFFSET = 0x0063, "LungCAD", 0x01
SCORES = ("malignancy", "suspicion", "spiculation", "band", "family_scores", "leading_features")
Arrays = dict[str, Array]


def attach(segment: pydicom.Dataset, measured: Measurement, scored: Nodule | None) -> None:
    arrays: dict[str, Any] = {
        "occupancy": measured.outline.values,
        "corner_lps_mm": measured.outline.grid.origin_lps_mm,
        "axes_lps_mm": [astuple(measured.long_axis), astuple(measured.short_axis)],
    }
    if scored and (assessment := scored.assessment):
        scores = {name: getattr(assessment, name) for name in SCORES}
        arrays |= {"scores": json.dumps(scores), "spread": assessment.spread or ()}
        arrays |= {"detection_score": scored.detection_score}
        if heat := assessment.heat_map:
            placing_mm = np.vstack([heat.grid.steps_mm, heat.grid.origin_lps_mm])
            arrays |= {"heat": heat.values, "heat_grid_mm": placing_mm}
    packed = io.BytesIO()
    np.savez_compressed(packed, **arrays)
    content = packed.getvalue()
    block = segment.private_block(GROUP, CREATOR, create=True)
    block.add_new(OFFSET, "OB", content + b"\0" * (len(content) % 2))


def attached_to(segment: pydicom.Dataset) -> Arrays:
    """Empty if an archive or an anonymiser has removed it."""
    try:
        content = segment.get_private_item(GROUP, OFFSET, CREATOR).value
    except KeyError:
        return {}
    return dict(np.load(io.BytesIO(content), allow_pickle=False)) if content else {}


def exact_measurement(arrays: Arrays, hu: Volume) -> Measurement:
    occupancy = arrays["occupancy"]
    region = region_at(np.rint(hu.grid.to_kji(arrays["corner_lps_mm"])), occupancy.shape)
    long_axis, short_axis = (Axis(*map(as_point, ends)) for ends in arrays["axes_lps_mm"])
    measured = measure(Outline(occupancy, hu.grid.cropped(region)), hu)
    return replace(measured, long_axis=long_axis, short_axis=short_axis)


def with_exact_scores(nodule: Nodule, arrays: Arrays) -> Nodule:
    if not (nodule.assessment and "scores" in arrays):
        return nodule
    scores = json.loads(str(arrays["scores"])) | {
        "spread": tuple(arrays["spread"].tolist()) or None
    }
    if "heat" in arrays:
        heat, placing_mm = arrays["heat"], arrays["heat_grid_mm"]
        scores["heat_map"] = Volume(heat, Grid(heat.shape, placing_mm[:3], placing_mm[3]))
    assessment = replace(nodule.assessment, **scores)
    return replace(nodule, assessment=assessment, detection_score=float(arrays["detection_score"]))
