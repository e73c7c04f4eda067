"""A reader's corrections, as pure functions from nodules to nodules."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from scipy import ndimage

from LungCADLib.common.errors import LungCADError
from LungCADLib.findings.clinical import NoduleType
from LungCADLib.findings.findings import Findings, PendingPoint
from LungCADLib.findings.nodule import UNNUMBERED, Nodule, Origin, Review
from LungCADLib.imaging.axes import Axis
from LungCADLib.imaging.geometry import Array, Volume
from LungCADLib.imaging.measurement import Measurement, measure
from LungCADLib.imaging.outline import ALL_NEIGHBOURS, Outline, dice

SAME_LESION_DICE = 0.7


def with_outline(nodule: Nodule, whole: Measurement, hu: Volume) -> Nodule:
    """The nodule with a new outline and no score. A core that the reader drew stays, within it."""
    core = None
    if nodule.core and nodule.core_edited:
        drawn = nodule.core.outline
        kept = Outline.trimmed(
            np.minimum(drawn.values, whole.outline.placed_on(drawn.grid)), drawn.grid
        )
        if kept is not None:
            core = nodule.core if kept == drawn else measure(kept, hu)
    return replace(
        _edited(nodule),
        whole=whole,
        core=core,
        core_edited=core is not None,
        assessment=None,
        outline_uncertain=False,
    )


def point_at(
    findings: Findings, pending: PendingPoint, outlined: Nodule, hu: Volume
) -> tuple[Findings, int]:
    """Take the outline made at a reader's point; also gives the id of the nodule now there.

    A point on a known nodule brings that one back, if need be, instead of counting it twice.
    """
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
            return findings.with_nodules(changed), known.id
    for neighbour in findings.nodules:
        is_in_the_way = neighbour is not moved and neighbour.overlaps(outlined)
        if is_in_the_way and (rest := outlined.whole.outline.without(neighbour.whole.outline)):
            outlined = replace(outlined, whole=measure(rest, hu))
    if moved:
        nodule = replace(
            with_outline(moved, outlined.whole, hu), outline_uncertain=outlined.outline_uncertain
        )
    else:
        review = Review.UNREVIEWED if outlined.outline_uncertain else Review.ACCEPTED
        nodule = replace(outlined, id=findings.next_id, review=review)
    weaker = tuple(other for other in findings.weaker if not other.overlaps(nodule))
    return replace(findings, weaker=weaker).with_nodules([nodule]), nodule.id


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
        return replace(_edited(nodule), core=None, core_edited=False, reader=non_solid)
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
    return replace(
        _edited(nodule), whole=replace(nodule.whole, long_axis=long_axis, short_axis=short_axis)
    )


def merge(nodules: Sequence[Nodule], hu: Volume) -> list[Nodule]:
    """The union under the lowest number, followed by the others, now rejected."""
    if len(nodules) < 2:
        raise LungCADError("Select two or more findings to merge.")
    first, *others = sorted(nodules, key=lambda nodule: nodule.id)
    union = reduce(Outline.union, (nodule.whole.outline for nodule in nodules))
    notes = "\n".join(nodule.reader.note for nodule in (first, *others) if nodule.reader.note)
    merged = replace(
        with_outline(first, measure(union, hu), hu),
        detection_score=max(nodule.detection_score for nodule in nodules),
        reader=replace(first.reader, note=notes),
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


def confirm_suggestions(findings: Findings, nodule: Nodule) -> Nodule:
    """Make what the models suggest of a finding the reader's own word."""
    return replace(nodule, reader=nodule.reader.confirming(findings.suggestions(nodule)))


def keeping_readers_work(earlier: Findings, fresh: Findings) -> Findings:
    """A new analysis of the same scan, with every touched nodule and every number carried over."""
    earlier = earlier.for_scorer(fresh.models["malignancy"], fresh.score_basis)
    touched = [nodule for nodule in earlier.all_nodules if nodule.is_pinned]
    unclaimed = [nodule for nodule in earlier.all_nodules if not nodule.is_pinned]
    found_again, new = [], []
    for nodule in (*fresh.all_nodules, *fresh.weaker):
        if any(nodule.overlaps(other) for other in touched):
            continue
        if before := next((other for other in unclaimed if nodule.overlaps(other)), None):
            unclaimed.remove(before)
            found_again.append(replace(nodule, id=before.id, tracking_uid=before.tracking_uid))
        else:
            new.append(replace(nodule, id=UNNUMBERED))
    acquisition = fresh.source.acquisition
    date = acquisition.date or earlier.source.acquisition.date
    merged = replace(
        earlier,
        source=replace(fresh.source, acquisition=replace(acquisition, date=date)),
        status=fresh.status,
        failure="",
        lungs=fresh.lungs,
        models=fresh.models,
        scan_evidence=fresh.scan_evidence,
        fallbacks=fresh.fallbacks,
        pixel_hash=fresh.pixel_hash,
        all_nodules=(),
        weaker=tuple(new),
    )
    return merged.with_nodules(touched + found_again).with_min_score(fresh.min_score)


def _edited(nodule: Nodule) -> Nodule:
    return nodule if nodule.origin is Origin.READER_ADDED else replace(nodule, origin=Origin.EDITED)


def _with_drawn_core(nodule: Nodule, core: Measurement) -> Nodule:
    # Drawing a core says that it is part-solid, whatever the model makes of the next outline.
    part_solid = replace(nodule.reader, type=NoduleType.PART_SOLID)
    return replace(_edited(nodule), core=core, core_edited=True, reader=part_solid)


def _side_of_gap(outline: Outline) -> Array | None:
    mask = outline.mask.values
    labels, count = ndimage.label(mask, ALL_NEIGHBOURS)
    if count < 2:
        return None
    largest = labels == np.bincount(labels[mask]).argmax()
    distances = [ndimage.distance_transform_edt(~part) for part in (largest, mask & ~largest)]
    return distances[0] <= distances[1]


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
