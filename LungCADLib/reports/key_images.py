"""Small pictures of a nodule, oriented and labelled as radiologists expect."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from LungCADLib.findings.nodule import Nodule
from LungCADLib.imaging.geometry import Grid, Point, Volume
from LungCADLib.imaging.measurement import Measurement
from LungCADLib.scans.scan import AIR_HU

LUNG_WINDOW_HU, LUNG_LEVEL_HU = 1500, -600
OUTLINE_COLOR, CORE_COLOR, AXIS_COLOR = (255, 176, 0), (240, 100, 200), (86, 200, 255)


@dataclass(frozen=True)
class Plane:
    """`down` and `right` are LPS directions on the page; `letters` go top, bottom, left, right."""

    name: str
    down: Point
    right: Point
    letters: str


AXIAL = Plane("Axial", (0, 1, 0), (1, 0, 0), "APRL")
PLANES = (
    AXIAL,
    Plane("Coronal", (0, 0, -1), (1, 0, 0), "SIRL"),
    Plane("Sagittal", (0, 0, -1), (0, 1, 0), "SIAP"),
)


def field_of_view_mm(nodule: Nodule) -> float:
    return max(50.0, 2.2 * float(np.ptp(nodule.whole.outline.bounds_lps_mm, axis=0).max()))


def focus_lps_mm(nodule: Nodule) -> Point:
    """The nodule's centre, moved to the axial plane in which it was measured."""
    x, y, _ = nodule.center_lps_mm
    return x, y, nodule.whole.long_axis.start_lps_mm[2]


def three_planes(hu: Volume, nodule: Nodule, pixels: int) -> list[Image.Image]:
    return [
        key_image(hu, focus_lps_mm(nodule), field_of_view_mm(nodule), pixels, nodule, plane)
        for plane in PLANES
    ]


def heat_map_planes(hu: Volume, nodule: Nodule, pixels: int) -> list[Image.Image]:
    """The three planes with the score's Grad-CAM; none while there is no score."""
    heat_map = nodule.assessment.heat_map if nodule.assessment and not nodule.is_mass else None
    if heat_map is None:
        return []
    return [
        key_image(hu, focus_lps_mm(nodule), field_of_view_mm(nodule), pixels, None, plane, heat_map)
        for plane in PLANES
    ]


def key_image(
    hu: Volume,
    center_lps_mm: Point,
    width_mm: float,
    pixels: int,
    nodule: Nodule | None = None,
    plane: Plane = AXIAL,
    heat_map: Volume | None = None,
) -> Image.Image:
    """One plane at the lung window, with the nodule's outline and, in the axial plane, its axes."""
    steps = np.column_stack([np.cross(plane.down, plane.right), plane.down, plane.right])
    grid = Grid.centered(center_lps_mm, (1, pixels, pixels), steps * width_mm / pixels)
    shade = (hu.resampled(grid, outside=AIR_HU).values[0] - LUNG_LEVEL_HU) / LUNG_WINDOW_HU + 0.5
    rgb = np.repeat((255 * shade.clip(0, 1)).astype(np.uint8)[..., None], 3, axis=2)
    if heat_map:
        heat = heat_map.fading_onto(grid)[0, ..., None] / 255
        glow = 255 * np.clip(3 * heat - [0, 1.5, 3], 0, 1)  # black, through red, to yellow
        rgb = (rgb + 0.65 * heat * (glow - rgb)).astype(np.uint8)
    line_pixels = max(1, pixels // 160)
    parts = [(nodule.whole, OUTLINE_COLOR), (nodule.solid_core, CORE_COLOR)] if nodule else []
    for part, color in parts:
        if part:
            inside = part.outline.field().resampled(grid, outside=-1).values[0] > 0
            rgb[ndimage.binary_dilation(inside, iterations=line_pixels) & ~inside] = color
    image = Image.fromarray(rgb)
    draw = ImageDraw.Draw(image)
    if nodule and plane is AXIAL:
        _draw_axes(draw, nodule.whole, grid, line_pixels)
    _draw_labels(draw, plane, pixels, width_mm, line_pixels)
    return image


def _draw_axes(
    draw: ImageDraw.ImageDraw, measured: Measurement, grid: Grid, line_pixels: int
) -> None:
    for axis in (measured.long_axis, measured.short_axis):
        ends = grid.to_kji([axis.start_lps_mm, axis.end_lps_mm])[:, :0:-1]
        draw.line(ends.round().ravel().tolist(), AXIS_COLOR, line_pixels)


def _draw_labels(
    draw: ImageDraw.ImageDraw, plane: Plane, pixels: int, width_mm: float, line_pixels: int
) -> None:
    font = ImageFont.load_default(max(9, pixels // 16))
    margin, middle, far = pixels // 50, pixels // 2, pixels - pixels // 50
    bar_mm = 10 if width_mm < 100 else 50
    bar = [margin, far, margin + bar_mm * pixels / width_mm, far]
    draw.line(bar, "black", 3 * line_pixels)
    draw.line(bar, "white", line_pixels)
    places = [
        (middle, margin, "mt"),
        (middle, far, "mb"),
        (margin, middle, "lm"),
        (far, middle, "rm"),
    ]
    labels = [
        *zip(plane.letters, places, strict=True),
        (f"{bar_mm} mm", (margin, far - margin - 1, "lb")),
    ]
    for text, (x, y, anchor) in labels:
        draw.text(
            (x, y), text, "white", font, anchor, stroke_width=line_pixels, stroke_fill="black"
        )
