"""Volume and malignancy over time. Drawn with Pillow, since Slicer bundles no plotting library."""

import datetime
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from LungCADLib.common.rounding import percent, rounded
from LungCADLib.findings.timeline import Change, date_of

VOLUME_COLOR, SCORE_COLOR = (0, 114, 178), (213, 94, 0)

Reading = tuple[datetime.date, float, str]


def growth_plot(changes: Sequence[Change], width: int) -> Image.Image:
    """Two panels from zero, with every point labelled. `changes` are one nodule's, the latest first."""
    points = [(change.date, change.prior, change.earlier) for change in reversed(changes)]
    points.append((date_of(changes[0].findings), changes[0].findings, changes[0].nodule))
    volumes = [
        (date, one.whole.volume_mm3, str(rounded(one.whole.volume_mm3))) for date, _, one in points
    ]
    scores = [
        (date, score, percent(score))
        for date, findings, one in points
        if (score := findings.malignancy(one)) is not None and not one.is_mass
    ]
    scale = 2  # drawn large and reduced, to smooth the lines
    image = Image.new("RGB", (scale * width, scale * width * 2 // 5), "white")
    span = (points[0][0], points[-1][0])
    _panel(image, 0, "Volume (cubic mm)", volumes, span, VOLUME_COLOR)
    _panel(image, 1, "Malignancy", scores, span, SCORE_COLOR)
    return image.reduce(scale)


def _panel(
    image: Image.Image,
    column: int,
    title: str,
    readings: list[Reading],
    span: tuple[datetime.date, datetime.date],
    color: tuple[int, int, int],
) -> None:
    draw, unit = ImageDraw.Draw(image), image.width // 36
    font = ImageFont.load_default(unit)
    left, right = (
        column * image.width // 2 + offset for offset in (3 * unit, image.width // 2 - 3 * unit)
    )
    top, bottom = 4 * unit, image.height - 2 * unit
    draw.text(((left + right) / 2, unit), title, "black", font, "mm")
    draw.line([left - unit, bottom, right + unit, bottom], "grey", max(1, unit // 12))
    for end, date in zip((left, right), span, strict=True):
        draw.text((end, bottom + unit), str(date), "black", font, "mm")
    days = (span[1] - span[0]).days
    highest = max((value for _, value, _ in readings), default=0) or 1
    places = [
        (
            left
            + (right - left)
            * ((date - span[0]).days / days if days else index / max(len(readings) - 1, 1)),
            bottom - (bottom - top) * value / highest,
        )
        for index, (date, value, _) in enumerate(readings)
    ]
    draw.line(places, color, max(1, unit // 6))
    for (x, y), (_, _, label) in zip(places, readings, strict=True):
        draw.ellipse([x - unit / 4, y - unit / 4, x + unit / 4, y + unit / 4], color)
        draw.text(
            (x, y - unit), label, "black", font, "mm", stroke_width=unit // 8, stroke_fill="white"
        )
