"""report.pdf: a first page that stands alone, then each nodule with its pictures."""

import io
from collections.abc import Mapping

from PIL import Image

from LungCADLib.findings.findings import Prior
from LungCADLib.findings.nodule import Nodule
from LungCADLib.findings.pairing import Pairing, is_reliable, place_of
from LungCADLib.findings.timeline import date_of
from LungCADLib.imaging.geometry import Volume
from LungCADLib.reports import growth_wording, wording
from LungCADLib.reports.columns import table_columns
from LungCADLib.reports.content import Report
from LungCADLib.reports.growth_plot import growth_plot
from LungCADLib.reports.key_images import (
    PLANES,
    field_of_view_mm,
    focus_lps_mm,
    heat_map_planes,
    key_image,
    three_planes,
)
from LungCADLib.reports.pdf_page import AMBER, GREY, LINE_MM, RED, Page
from LungCADLib.reports.text import report_text

PICTURE_MM, GAP_MM, CAPTION_MM = 43.5, 2.0, 5.0
PICTURE_PIXELS = 400

# A picture, its caption, and how many of the page's four columns it spans.
Figure = tuple[Image.Image, str, int]


def report_pdf(report: Report, hu: Volume, priors_hu: Mapping[str, Volume]) -> bytes:
    """`priors_hu` holds each prior's scan, by the prior's key."""
    heading = dict(report.heading())
    page = Page(
        f"{heading['Patient']}; {heading['Study']}",
        report.status,
        report.software,
        report_text(report),
    )
    page.add_page()
    _summary(page, report)
    if report.findings.nodules:
        page.add_page()
    for nodule in report.findings.nodules:
        facts, figures = report.facts(nodule), _figures(report, nodule, hu, priors_hu)
        facts += wording.explanation_facts(nodule)
        if (change := report.timeline.latest_change(nodule)) and change.scores:
            facts.append(
                ("D'Arcy Thompson", f"{growth_wording.darcy_text(change)}; a research index")
            )
        rows = -(-sum(span for _, _, span in figures) // 4)
        page.section(
            report.title(nodule),
            needs_mm=min(12 + rows * (PICTURE_MM + CAPTION_MM) + LINE_MM * len(facts), 200),
        )
        _place(page, figures)
        page.facts(facts)
    return bytes(page.output())


def _summary(page: Page, report: Report) -> None:
    page.paragraph("Lung nodule report", 17, bold=True)
    if report.unreviewed:
        page.paragraph(report.status_line, bold=True, color=RED)
    page.ln(2)
    page.facts(report.heading())
    page.section("Impression")
    for number, line in enumerate(report.impression(), 1):
        page.paragraph(f"{number}. {line}", 9.5, bold=line == report.category_line())
    if others := report.other_guidelines():
        page.ln(2)
        page.facts(others)
    if warnings := report.timeline.warnings:
        page.section("Warnings")
        for warning in warnings:
            page.paragraph(f"▲ {warning}", color=AMBER)
    if nodules := report.findings.nodules:
        page.section("Findings, by rank", needs_mm=30)
        columns = table_columns(report.timeline, report.advice, growth=False)
        page.grid(
            [column.title for column in columns],
            ([column.cell(nodule).text for column in columns] for nodule in nodules),
        )
        page.ln(2)
        page.paragraph(" ".join(wording.score_notes(report.findings)), 7, color=GREY)


def _figures(
    report: Report, nodule: Nodule, hu: Volume, priors_hu: Mapping[str, Volume]
) -> list[Figure]:
    planes = zip(three_planes(hu, nodule, PICTURE_PIXELS), PLANES, strict=True)
    figures = [(image, plane.name, 1) for image, plane in planes]
    if heat := heat_map_planes(hu, nodule, PICTURE_PIXELS // 2):
        mosaic = Image.new("RGB", (PICTURE_PIXELS,) * 2, "white")
        for index, image in enumerate(heat):
            mosaic.paste(image, (index % 2 * image.width, index // 2 * image.height))
        figures.append((mosaic, "Grad-CAM, in the same planes", 1))
    for prior, pairing in zip(report.timeline.priors, report.timeline.pairings, strict=True):
        if nodule.id in pairing.partners or is_reliable(prior):
            figures.append(_in_prior(nodule, prior, pairing, priors_hu[prior.key]))
    if changes := report.timeline.changes(nodule):
        figures.append((growth_plot(changes, 2 * PICTURE_PIXELS), "", 2))
    return figures


def _in_prior(nodule: Nodule, prior: Prior, pairing: Pairing, hu: Volume) -> Figure:
    partner = pairing.partners.get(nodule.id)
    center = focus_lps_mm(partner) if partner else place_of(prior, nodule, from_prior=False)
    image = key_image(hu, center, field_of_view_mm(nodule), PICTURE_PIXELS, partner)
    remark = f"{partner.whole.reported_mean_mm} mm" if partner else "the same place"
    return image, f"Prior {date_of(prior.findings)}: {remark}", 1


def _place(page: Page, figures: list[Figure]) -> None:
    column = 0
    page.style(7, color=GREY)
    for image, caption, span in figures:
        if column + span > 4:
            page.ln(PICTURE_MM + CAPTION_MM)
            column = 0
        page.keep_together(PICTURE_MM + CAPTION_MM)
        left = page.l_margin + column * (PICTURE_MM + GAP_MM)
        jpeg = io.BytesIO()
        image.save(jpeg, "JPEG", quality=92, subsampling=0)
        page.image(jpeg, left, page.get_y(), span * PICTURE_MM)
        if caption:
            page.text(left, page.get_y() + PICTURE_MM + 3, caption)
        column += span
    page.ln(PICTURE_MM + CAPTION_MM + 1)
