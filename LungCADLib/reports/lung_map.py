"""The patient's own lungs from the front and from each side, with the nodules in their lobes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from LungCADLib.imaging.anatomy import LEFT, PARTS_OF, RIGHT, Lobe, Lungs, Part
from LungCADLib.imaging.geometry import Array, Grid, Volume
from LungCADLib.reports import fonts
from LungCADLib.reports.key_images import PLANES, Plane
from LungCADLib.reports.triage import Concern, Item

WIDTH, HEIGHT, CAPTION = 1440, 470, 34
SMOOTHING = 2  # drawn this much larger, then reduced
MARGIN_MM = 14
PLAIN, EDGE, AIRWAY, INK = (229, 233, 238), (125, 135, 148), (176, 185, 196), (30, 30, 30)
LEVEL_COLORS = {"upper": (205, 226, 243), "middle": (250, 240, 200), "lower": (210, 235, 216)}
SUSPICIOUS, INFECTION, OTHER = (200, 50, 20), (225, 150, 0), (0, 90, 160)
FRONT = PLANES[1]
# Each lung is seen from outside, so that both face the front view between them.
SIDES = {
    RIGHT: ("right", replace(PLANES[2], right=(0, -1, 0))),
    LEFT: ("left", PLANES[2]),
}
Box = tuple[float, float, float, float]


def lung_map(lungs: Lungs, items: Sequence[Item]) -> Image.Image:
    low, high = lungs.bounds_lps_mm()
    across_mm, deep_mm, tall_mm = high - low + 2 * MARGIN_MM
    height = SMOOTHING * (HEIGHT - CAPTION)
    pixel_mm = max(tall_mm / height, (across_mm + 2 * deep_mm) / (SMOOTHING * WIDTH))

    def grid(plane: Plane, width_mm: float) -> Grid:
        return plane.grid((low + high) / 2, pixel_mm, int(width_mm / pixel_mm), height)

    views = [(_front(lungs, grid(FRONT, across_mm), items), "From the front")]
    for label, (side, plane) in SIDES.items():
        if (lungs.labels.values == label).any():
            own = [one for one in items if one.nodule.lobe and one.nodule.lobe.side == side]
            view = _side(lungs, label, grid(plane, deep_mm), own)
            views.insert(0 if label == RIGHT else 2, (view, f"From the {side}"))
    image = Image.new("RGB", (SMOOTHING * WIDTH, SMOOTHING * HEIGHT), "white")
    gap = (image.width - sum(view.width for view, _ in views)) // (len(views) + 1)
    left = gap
    for view, caption in views:
        image.paste(view, (left, 0))
        at = (left + view.width / 2, height + SMOOTHING * CAPTION / 2)
        ImageDraw.Draw(image).text(at, caption, EDGE, _font(20), "mm")
        left += view.width + gap
    return image.reduce(SMOOTHING)


def legend(items: Sequence[Item]) -> dict[str, tuple[int, int, int]]:
    """The markers' colours that are in use, by their meaning."""
    meanings = {"Suspicious": SUSPICIOUS, "Suggests infection": INFECTION, "Other": OTHER}
    return {name: color for name, color in meanings.items() if color in map(_color, items)}


def _front(lungs: Lungs, grid: Grid, items: Sequence[Item]) -> Image.Image:
    """The lobes lie behind one another here, so none is coloured."""
    rgb = np.full((*grid.shape[1:], 3), 255, np.uint8)
    if lungs.parts:
        rgb[_depth(lungs, lungs.parts.values == Part.AIRWAYS, grid) > 0.5] = AIRWAY
    for label in SIDES:
        _fill(rgb, _depth(lungs, lungs.labels.values == label, grid) > 0.5, PLAIN)
    image = Image.fromarray(rgb)
    for letter, share in (("R", 0.08), ("L", 0.92)):
        ImageDraw.Draw(image).text(
            (share * image.width, 0.1 * image.height), letter, EDGE, _font(24), "mm"
        )
    return _marked(image, grid, items, [])


def _side(lungs: Lungs, label: int, grid: Grid, items: Sequence[Item]) -> Image.Image:
    rgb = np.full((*grid.shape[1:], 3), 255, np.uint8)
    lung = _depth(lungs, lungs.labels.values == label, grid) > 0.5
    _fill(rgb, lung, PLAIN)
    regions = _lobe_regions(lungs, SIDES[label][0], grid, items)
    for lobe, region in regions.items():
        _fill(rgb, region & lung, LEVEL_COLORS[lobe.level])
    image, taken = Image.fromarray(rgb), []
    draw = ImageDraw.Draw(image)
    for lobe, region in regions.items():
        free = region & lung
        for item in items:
            x0, y0, x1, y1 = (max(0, int(edge)) for edge in _disc(grid, item))
            free[y0:y1, x0:x1] = False
        if free.any():
            room = ndimage.distance_transform_edt(free[::4, ::4])
            y, x = 4 * np.array(np.unravel_index(room.argmax(), room.shape))
            draw.text((x, y), lobe, EDGE, _font(20), "mm")
            taken.append(draw.textbbox((x, y), lobe, _font(20), "mm"))
    return _marked(image, grid, items, taken)


def _lobe_regions(lungs: Lungs, side: str, grid: Grid, items: Sequence[Item]) -> dict[Lobe, Array]:
    """Each line of sight takes the lobe that fills most of it, or that of the nodule on it."""
    if not lungs.parts:
        return {}
    depths = {
        lobe: _depth(lungs, np.isin(lungs.parts.values, PARTS_OF[lobe]), grid, blur_mm=7)
        for lobe in Lobe
        if lobe.side == side
    }
    total = sum(depths.values()) + 1e-6
    rows, columns = np.ogrid[: grid.shape[1], : grid.shape[2]]
    for item in items:
        assert item.nodule.lobe is not None
        _, y, x = grid.to_kji(item.nodule.center_lps_mm)
        distance_mm = np.hypot(rows - y, columns - x) * grid.spacing_mm[1]
        depths[item.nodule.lobe] += 1.2 * total * np.exp(-((distance_mm / 12) ** 2))
    winner = np.argmax(list(depths.values()), axis=0)
    return {lobe: winner == index for index, lobe in enumerate(depths)}


def _depth(lungs: Lungs, mask: Array, grid: Grid, blur_mm: float = 2.5) -> Array:
    """How many of a mask's voxels lie along each of the view's lines of sight."""
    source = lungs.labels.grid
    axis = int(np.abs(source.steps_mm.T @ grid.steps_mm[:, 0]).argmax())
    counts = np.pad(mask, 3).sum(axis=axis, keepdims=True, dtype=np.float32)
    counts = ndimage.gaussian_filter(counts, blur_mm / source.spacing_mm)
    flat = Grid.centered(source.center_lps_mm, counts.shape, source.steps_mm)
    return Volume(counts, flat).resampled(grid).values[0]


def _fill(rgb: Array, region: Array, color: tuple[int, int, int]) -> None:
    rgb[region] = color
    rgb[region & ~ndimage.minimum_filter(region, 5)] = EDGE


def _disc(grid: Grid, item: Item) -> Box:
    """True to size, unless that is too small to see."""
    _, y, x = grid.to_kji(item.nodule.center_lps_mm)
    radius = max(item.nodule.whole.mean_diameter_mm / 2 / grid.spacing_mm[1], 5 * SMOOTHING)
    return x - radius, y - radius, x + radius, y + radius


def _marked(image: Image.Image, grid: Grid, items: Sequence[Item], taken: list[Box]) -> Image.Image:
    draw = ImageDraw.Draw(image)
    by_size = sorted(items, key=lambda one: -one.nodule.whole.mean_diameter_mm)
    taken = [*taken, *(_disc(grid, item) for item in by_size)]
    for item in by_size:
        draw.ellipse(_disc(grid, item), _color(item), "white", SMOOTHING)
    for item in items:
        x0, y0, x1, y1 = _disc(grid, item)
        text, font = str(item.nodule.id), _font(21, bold=True)
        half = font.getlength(text) / 2 + SMOOTHING, 10 * SMOOTHING
        angles = np.radians([0, 180, -90, 90, -45, -135, 45, 135])
        reach = (x1 - x0) / 2 + np.array(half)
        places = ((x0 + x1) / 2, (y0 + y1) / 2) + reach * np.c_[np.cos(angles), np.sin(angles)]
        boxes = [(x - half[0], y - half[1], x + half[0], y + half[1]) for x, y in places]
        best = int(np.argmin([sum(_overlap(box, other) for other in taken) for box in boxes]))
        taken.append(boxes[best])
        draw.text(tuple(places[best]), text, INK, font, "mm", stroke_width=3, stroke_fill="white")
    return image


def _color(item: Item) -> tuple[int, int, int]:
    if item.is_patch:
        return INFECTION
    return SUSPICIOUS if item.concern >= Concern.SUSPICIOUS else OTHER


def _overlap(first: Box, second: Box) -> int:
    sides = np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2])
    return int(sides.clip(min=0).prod())


def _font(pixels: int, *, bold: bool = False) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(fonts.BOLD if bold else fonts.REGULAR, SMOOTHING * pixels)
