"""One picture for a nodule: its whole slice, close-ups in two windows, and the prior beside them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from LungCADLib.common.rounding import rounded
from LungCADLib.findings.labels import nodule_name
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.pairing import is_reliable, place_of
from LungCADLib.findings.timeline import Timeline, date_of
from LungCADLib.imaging.geometry import Point, Volume
from LungCADLib.reports import fonts, key_images
from LungCADLib.reports.key_images import LUNG_WINDOW, SOFT_TISSUE_WINDOW, Plane, key_image
from LungCADLib.reports.prose import TIMES

WIDTH, TILE, CAPTION, GAP = 1440, 310, 28, 6
HEIGHT = 2 * (TILE + CAPTION)
TEXT_PIXELS = 17
CHEST_WALL_MM, AROUND_MM = 30, 25

Tile = tuple[Image.Image, str]


@dataclass(frozen=True)
class _View:
    """A place in one scan, and the nodule there if there is one."""

    hu: Volume
    center_lps_mm: Point
    nodule: Nodule | None


def plate(
    timeline: Timeline, nodule: Nodule, hu: Volume, priors_hu: Mapping[str, Volume]
) -> Image.Image:
    """Without a prior, the coronal and sagittal planes take its place."""
    now = _View(hu, key_images.focus_lps_mm(nodule), nodule)
    before, caption = _in_prior(timeline, nodule, priors_hu)
    seen = [view.nodule for view in (now, before) if view and view.nodule]
    width_mm = max(map(_close_up_mm, seen))
    axial, *upright = key_images.planes_of(timeline.findings.source)
    lung, soft_tissue = _close_ups(now, width_mm, axial)
    if before:
        lung_before, soft_tissue_before = _close_ups(before, width_mm, axial)
        tiles = [
            (lung, f"Now, {_size(nodule)}"),
            (lung_before, caption),
            (soft_tissue, "Now, soft-tissue window"),
            (soft_tissue_before, "Prior, soft-tissue window"),
        ]
    else:
        tiles = [(lung, "Lung window, axial size"), (soft_tissue, "Soft-tissue window, outline")]
        tiles += [
            (key_image(hu, now.center_lps_mm, width_mm, TILE, nodule, plane), plane.name)
            for plane in upright
        ]
    image = Image.new("RGB", (WIDTH, HEIGHT))
    left = WIDTH - 2 * (TILE + GAP)
    _paste(image, _whole_slice(timeline, nodule, hu, left, HEIGHT - CAPTION), 0, 0)
    for index, tile in enumerate(tiles):
        _paste(image, tile, left + GAP + index % 2 * (TILE + GAP), index // 2 * (TILE + CAPTION))
    return image


def _close_up_mm(nodule: Nodule) -> float:
    extent_mm = float(np.ptp(nodule.whole.outline.bounds_lps_mm, axis=0).max())
    return min(key_images.field_of_view_mm(nodule), extent_mm + 2 * AROUND_MM)


def _close_ups(view: _View, width_mm: float, plane: Plane) -> tuple[Image.Image, Image.Image]:
    """The lung window has no outline, which would hide the margin that a reader judges."""
    place = (view.hu, view.center_lps_mm, width_mm, TILE, view.nodule, plane)
    return (
        key_image(*place, outlined=False),
        key_image(*place, window=SOFT_TISSUE_WINDOW, measured=False),
    )


def _in_prior(
    timeline: Timeline, nodule: Nodule, priors_hu: Mapping[str, Volume]
) -> tuple[_View | None, str]:
    """In the latest prior that can be shown, with the outline that the change rests on."""
    earlier = {change.prior.key: change.earlier for change in timeline.changes(nodule)}
    for prior in sorted(timeline.priors, key=lambda one: one is not timeline.latest_prior):
        hu, name = priors_hu[prior.key], f"Prior {date_of(prior.findings)}"
        if then := earlier.get(prior.key):
            return _View(hu, key_images.focus_lps_mm(then), then), f"{name}, {_size(then)}"
        if is_reliable(prior) and hu.grid.contains(at := place_of(prior, nodule, from_prior=False)):
            return _View(hu, at, None), f"{name}, same place"
    return None, ""


def _size(nodule: Nodule) -> str:
    """In the axial plane, which is the one shown."""
    axes_mm = (nodule.whole.long_axis_mm, nodule.whole.short_axis_mm)
    return f"{TIMES.join(str(rounded(one, int(not nodule.is_mass))) for one in axes_mm)} mm"


def _whole_slice(timeline: Timeline, nodule: Nodule, hu: Volume, width: int, height: int) -> Tile:
    findings = timeline.findings
    low, high = hu.grid.bounds_lps_mm()
    if findings.lungs:
        chest = [*findings.lungs.bounds_lps_mm(), *nodule.whole.outline.bounds_lps_mm]
        low = np.maximum(low, np.min(chest, axis=0) - CHEST_WALL_MM)
        high = np.minimum(high, np.max(chest, axis=0) + CHEST_WALL_MM)
    on_slice = hu.grid.to_lps(hu.grid.nearest_index(nodule.center_lps_mm))
    pixel_mm = float(((high - low)[:2] / (width, height)).max())
    axial = key_images.planes_of(findings.source)[0]
    grid = axial.grid([*((low + high) / 2)[:2], on_slice[2]], pixel_mm, width, height)
    image = Image.fromarray(key_images.shaded(hu, grid, LUNG_WINDOW))
    _, y, x = grid.to_kji(nodule.center_lps_mm)
    radius = ring_radius_mm(nodule) / pixel_mm
    ring = [x - radius, y - radius, x + radius, y + radius]
    ImageDraw.Draw(image).ellipse(ring, outline=key_images.OUTLINE_COLOR, width=2)
    key_images.draw_labels(image, axial, width * pixel_mm, TEXT_PIXELS + 3)
    number = findings.source.image_number_at(nodule.center_lps_mm)
    return image, f"{nodule_name(nodule)}, image {number}, lung window"


def ring_radius_mm(nodule: Nodule) -> float:
    """Of a ring that points to a nodule and leaves its margin clear."""
    return 0.55 * nodule.whole.long_axis_mm + 6


def _paste(image: Image.Image, tile: Tile, left: int, top: int) -> None:
    picture, caption = tile
    image.paste(picture, (left, top))
    at = (left + picture.width / 2, top + picture.height + CAPTION / 2)
    font = ImageFont.truetype(fonts.REGULAR, TEXT_PIXELS)
    ImageDraw.Draw(image).text(at, caption, "white", font, "mm")
