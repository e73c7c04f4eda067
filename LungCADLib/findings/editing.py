"""A reader's corrections, as pure functions on nodules and records."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import ndimage

from LungCADLib.common.errors import LungCADError
from LungCADLib.findings.clinical import NoduleType, ReaderInput
from LungCADLib.findings.findings import PendingPoint
from LungCADLib.findings.model_output import Detection, uid_from
from LungCADLib.findings.nodule import UNNUMBERED, Nodule, Origin, Review, new_uid
from LungCADLib.findings.record import Record
from LungCADLib.imaging.axes import Axis
from LungCADLib.imaging.geometry import Array, Point, Volume
from LungCADLib.imaging.measurement import Measurement, measure
from LungCADLib.imaging.outline import ALL_NEIGHBOURS, Outline, dice

SAME_LESION_DICE = 0.7
CAUSES_FOR_CONCERN = (
    "spiculated",
    "suspicious_features",
    "growing",
    "cavitating",
    "prior_category",
    "airway",
    "cyst",
)


def with_outline(nodule: Nodule, whole: Measurement, hu: Volume) -> Nodule:
    """The nodule with a new outline. A core that the reader drew stays, within it.

    What the reader has said of a lesion does not pass to an outline that is mostly other tissue,
    but for their note, and any cause for concern if the lesion is still part of it.
    """
    core = None
    if nodule.core and nodule.core_edited:
        drawn = nodule.core.outline
        kept = Outline.trimmed(
            np.minimum(drawn.values, whole.outline.placed_on(drawn.grid)), drawn.grid
        )
        if kept is not None:
            core = nodule.core if kept == drawn else measure(kept, hu)
    edited = replace(
        nodule, whole=whole, core=core, core_edited=core is not None, outline_uncertain=False
    )
    if Detection.of(edited).lies_in(nodule.whole.outline):
        return edited
    parts = [nodule.reader, ReaderInput()] if edited.overlaps(nodule) else [ReaderInput()]
    return _told(edited, parts, nodule.reader.note)


def with_point(record: Record, point_lps_mm: Point, moves: int | None = None) -> Record:
    """Ask for the nodule at a point to be added, or for a nodule to be moved there."""
    if not record.findings.grid.contains(point_lps_mm):
        raise LungCADError("That point lies outside the scan.")
    pending = PendingPoint(point_lps_mm, moves)
    others = (one for one in record.decisions.pending_points if one != pending)
    kept = (one for one in others if moves is None or one.moves != moves)
    return _with_pending(record, (*kept, pending))


def with_point_outlined(
    record: Record, pending: PendingPoint, outlined: Nodule, hu: Volume
) -> Record:
    """Take the outline made at a reader's point.

    A point on a known nodule brings that one back, if need be, instead of counting it twice.
    """
    rest = tuple(one for one in record.decisions.pending_points if one != pending)
    findings, record = record.findings, _with_pending(record, rest)
    moved = findings.by_id.get(pending.moves or UNNUMBERED)
    others = [nodule for nodule in findings.all_nodules if nodule is not moved]
    for known in sorted(others, key=lambda nodule: nodule not in findings.nodules):
        outline = known.whole.outline
        if (
            outline.contains(pending.lps_mm)
            or dice(outline, outlined.whole.outline) > SAME_LESION_DICE
        ):
            changed = [replace(moved, review=Review.REJECTED)] if moved else []
            if known not in findings.nodules:
                changed.append(replace(known, review=Review.ACCEPTED))
            return record.with_nodules(changed)
    for neighbour in findings.nodules:
        is_in_the_way = neighbour is not moved and neighbour.overlaps(outlined)
        if is_in_the_way and (own := outlined.whole.outline.without(neighbour.whole.outline)):
            outlined = replace(outlined, whole=measure(own, hu))
    if moved:
        nodule = replace(
            with_outline(moved, outlined.whole, hu), outline_uncertain=outlined.outline_uncertain
        )
    else:
        review = Review.UNREVIEWED if outlined.outline_uncertain else Review.ACCEPTED
        # By the point, so that it keeps its number if undo has it outlined again.
        uid = uid_from(record.pixel_hash, pending.lps_mm)
        uid = new_uid() if uid in record.decisions.nodules else uid
        nodule = replace(outlined, tracking_uid=uid, review=review)
    return record.with_nodules([nodule])


def repaint(nodule: Nodule, mask: Volume, hu: Volume) -> Nodule:
    """Follow an edit of the nodule's segment. Erasing all of it rejects the nodule."""
    outline = nodule.whole.outline.repainted(mask)
    if outline is None:
        return replace(nodule, review=Review.REJECTED)
    return with_outline(nodule, measure(outline, hu), hu)


def repaint_core(nodule: Nodule, mask: Volume, hu: Volume) -> Nodule:
    """Follow an edit of the core's segment. The nodule grows to hold it; no core means non-solid."""
    assert nodule.core is not None
    core = nodule.core.outline.repainted(mask)
    if core is None:
        non_solid = replace(nodule.reader, type=NoduleType.NON_SOLID)
        return replace(nodule, core=None, core_edited=False, reader=non_solid)
    whole = nodule.whole.outline
    if core.shared_voxels(whole) < np.count_nonzero(core.mask.values):
        nodule = with_outline(nodule, measure(whole.union(core), hu), hu)
    return _with_drawn_core(nodule, measure(core, hu))


def move_axes(nodule: Nodule, first: Axis, second: Axis, *, of_core: bool = False) -> Nodule:
    """Take the reader's axes; the longer is the long axis. Outline and volume stay."""
    short_axis, long_axis = sorted((second, first), key=lambda axis: axis.length_mm)
    if of_core:
        assert nodule.core is not None
        return _with_drawn_core(
            nodule, replace(nodule.core, long_axis=long_axis, short_axis=short_axis)
        )
    return replace(nodule, whole=replace(nodule.whole, long_axis=long_axis, short_axis=short_axis))


def merge(nodules: Sequence[Nodule], hu: Volume) -> list[Nodule]:
    """The union under the lowest number, followed by the others, now rejected."""
    if len(nodules) < 2:
        raise LungCADError("Select two or more findings to merge.")
    first, *others = sorted(nodules, key=lambda nodule: nodule.id)
    union = reduce(Outline.union, (nodule.whole.outline for nodule in nodules))
    notes = "\n".join(nodule.reader.note for nodule in (first, *others) if nodule.reader.note)
    merged = replace(
        _told(with_outline(first, measure(union, hu), hu), [one.reader for one in nodules], notes),
        detection_score=max(nodule.detection_score for nodule in nodules),
        review=Review.UNREVIEWED if first.review is Review.REJECTED else first.review,
    )
    return [merged, *(replace(other, review=Review.REJECTED) for other in others)]


def split(nodule: Nodule, hu: Volume) -> list[Nodule]:
    """Part an outline at a gap, or failing one at its waist. The larger part keeps the number."""
    outline = nodule.whole.outline
    side = _side_of_gap(outline)
    if side is None:
        side = _side_of_waist(outline)
    parts = [Outline.trimmed(outline.values * half, outline.grid) for half in (side, ~side)]
    if parts[0] is None or parts[1] is None:
        raise LungCADError(f"Nodule {nodule.id} is too small to split.")
    smaller, larger = sorted((parts[0], parts[1]), key=lambda part: part.volume_mm3)
    return [
        with_outline(nodule, measure(larger, hu), hu),
        Nodule(measure(smaller, hu), nodule.detection_score, origin=Origin.EDITED),
    ]


def _with_pending(record: Record, points: tuple[PendingPoint, ...]) -> Record:
    """The signature stays for now, since a point on a known nodule will change nothing."""
    return record.with_decisions(replace(record.decisions, pending_points=points))


def _told(nodule: Nodule, parts: Sequence[ReaderInput], note: str) -> Nodule:
    """With what the reader has said of its parts: a cause for concern in any, the rest if of all."""
    said: dict[str, Any] = {}
    for name in (field.name for field in fields(ReaderInput)):
        values = {getattr(part, name) for part in parts}
        if name in CAUSES_FOR_CONCERN and any(values):
            said[name] = max(filter(None, values))
        elif len(values) == 1:
            said[name] = values.pop()
    said |= {"type": NoduleType.PART_SOLID} if nodule.core_edited else {}
    return replace(nodule, reader=replace(ReaderInput(**said), note=note))


def _with_drawn_core(nodule: Nodule, core: Measurement) -> Nodule:
    # Drawing a core says that it is part-solid, whatever the model makes of the next outline.
    part_solid = replace(nodule.reader, type=NoduleType.PART_SOLID)
    return replace(nodule, core=core, core_edited=True, reader=part_solid)


def _side_of_gap(outline: Outline) -> Array | None:
    mask = outline.mask.values
    labels, count = ndimage.label(mask, ALL_NEIGHBOURS)
    if count < 2:
        return None
    largest = labels == np.bincount(labels[mask]).argmax()
    nearest = ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)
    return largest[*nearest]


def _side_of_waist(outline: Outline) -> Array:
    """Cut across the principal axis, where the section dips most; in the middle if it does not."""
    points = (
        outline.grid.to_lps(np.moveaxis(np.indices(outline.grid.shape), 0, -1))
        - outline.center_lps_mm
    )
    weights = outline.values.astype(float)
    spread = np.einsum("kji,kjia,kjib->ab", weights, points, points)
    along_mm = points @ np.linalg.eigh(spread)[1][:, -1]
    step_mm = outline.grid.spacing_mm.min() / 2
    bins = ((along_mm - along_mm.min()) / step_mm).astype(int)
    section = np.bincount(bins.ravel(), weights.ravel())
    section = ndimage.gaussian_filter1d(section, 0.6 * outline.grid.spacing_mm.max() / step_mm)
    rims = np.minimum(np.maximum.accumulate(section), np.maximum.accumulate(section[::-1])[::-1])
    dip = rims - section
    return bins <= dip.argmax() if dip.max() > 0.02 * section.max() else along_mm <= 0
