"""A report's pictures, drawn once for the PDF and the DICOM key images alike."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from PIL import Image, ImageDraw, ImageFont

from LungCADLib.imaging.geometry import Volume
from LungCADLib.reports import fonts, plates, wording
from LungCADLib.reports.content import Report
from LungCADLib.reports.lung_map import lung_map

TEXT_PIXELS, LINE_PIXELS, MARGIN = 24, 34, 24
LINE_CHARACTERS = 108


@dataclass(frozen=True)
class Pictures:
    """`priors_hu` holds each prior's scan, by the prior's key."""

    report: Report
    hu: Volume
    priors_hu: Mapping[str, Volume]

    @cached_property
    def lungs(self) -> Image.Image | None:
        """None where sides are unknown, as well."""
        findings = self.report.findings
        lungs = findings.lungs if findings.source.has_axes else None
        return lung_map(lungs, self.report.triage.items) if lungs else None

    @cached_property
    def plates(self) -> list[Image.Image]:
        """Of the nodules that the report describes, in their order."""
        report = self.report
        return [
            plates.plate(report.timeline, item.nodule, self.hu, self.priors_hu)
            for item in report.triage.described
        ]

    def key_images(self) -> list[Image.Image]:
        """For an archive that shows nothing but images: the impression, then each nodule."""
        report = self.report
        footer = f"{report.status} LungCAD report. {wording.RESEARCH_USE}"
        numbered = [f"{n}. {line}" for n, line in enumerate(report.impression(), 1)]
        overview = _captioned(self.lungs, [*numbered, *report.limitations, "", footer])
        images = [overview, *(_captioned(plate, [footer]) for plate in self.plates)]
        # Some viewers, Slicer among them, load a series only if its images are of one size.
        height = max(image.height for image in images)
        return [image.crop((0, 0, image.width, height)) for image in images]


def _captioned(picture: Image.Image | None, paragraphs: list[str]) -> Image.Image:
    lines = [line for one in paragraphs for line in textwrap.wrap(one, LINE_CHARACTERS) or [""]]
    top = picture.height if picture else 0
    image = Image.new("RGB", (plates.WIDTH, top + LINE_PIXELS * len(lines) + 2 * MARGIN))
    if picture:
        image.paste(picture)
    draw, font = ImageDraw.Draw(image), ImageFont.truetype(fonts.REGULAR, TEXT_PIXELS)
    for index, line in enumerate(lines):
        draw.text((MARGIN, top + MARGIN + index * LINE_PIXELS), line, "white", font)
    return image
