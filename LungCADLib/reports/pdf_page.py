"""The PDF's page furniture, fonts and text blocks. No text is ever read as markup."""

from collections.abc import Iterable, Sequence

from fpdf import FPDF, FontFace

from LungCADLib.reports import fonts
from LungCADLib.reports.content import Facts
from LungCADLib.reports.wording import RESEARCH_USE

FONT = "DejaVu"
LINE_MM = 4.3
TITLE_COLUMN_MM = 31
INK, GREY, BLUE, RED, AMBER = (
    (20, 20, 20),
    (110, 110, 110),
    (0, 80, 140),
    (180, 30, 20),
    (150, 90, 0),
)
Color = tuple[int, int, int]


class Page(FPDF):
    def __init__(self, running_title: str, status: str, software: str, all_text: str) -> None:
        super().__init__(format="A4")
        self._running_title, self._status, self._software = running_title, status, software
        self.set_margins(15, 12)
        self.set_auto_page_break(True, 18)
        self.set_title("Lung nodule report")
        self.set_creator(software)
        self.add_font(FONT, "", fonts.REGULAR)
        self.add_font(FONT, "B", fonts.BOLD)
        others = {f"other{n}": file for n, file in enumerate(fonts.fallback_fonts(all_text))}
        for name, file in others.items():
            self.add_font(name, "", file)
        self.set_fallback_fonts(list(others), exact_match=False)

    def header(self) -> None:
        self.style(7.5, color=GREY)
        self.cell(self.epw - 32, 5, self._running_title[:110] if self.page_no() > 1 else "")
        self.style(9, bold=True, color=GREY if self._status == "FINAL" else RED)
        self.cell(32, 5, self._status, align="R", new_x="LMARGIN", new_y="NEXT")
        self.ln(1)

    def footer(self) -> None:
        self.set_y(-15)
        self.style(6.5, color=GREY)
        self.cell(0, 3.5, self._software, new_x="LMARGIN", new_y="NEXT")
        self.cell(self.epw - 25, 3.5, RESEARCH_USE)
        self.cell(25, 3.5, f"Page {self.page_no()} of {{nb}}", align="R")

    def style(self, points: float = 8.5, *, bold: bool = False, color: Color = INK) -> None:
        self.set_font(FONT, "B" if bold else "", points)
        self.set_text_color(color)

    def keep_together(self, height_mm: float) -> None:
        if self.will_page_break(height_mm):
            self.add_page()

    def section(self, title: str, *, needs_mm: float = 20) -> None:
        self.keep_together(needs_mm)
        self.ln(3)
        self.style(11, bold=True, color=BLUE)
        self.set_draw_color(200)
        self.cell(0, 6, title, border="B", new_x="LMARGIN", new_y="NEXT")
        self.ln(1.5)

    def paragraph(
        self, text: str, points: float = 8.5, *, bold: bool = False, color: Color = INK
    ) -> None:
        self.style(points, bold=bold, color=color)
        self.multi_cell(
            0, points * LINE_MM / 8.5, _printable(text), align="L", new_x="LMARGIN", new_y="NEXT"
        )

    def facts(self, facts: Facts) -> None:
        for title, text in facts:
            self.keep_together(LINE_MM)
            self.style(bold=True)
            self.cell(TITLE_COLUMN_MM, LINE_MM, title)
            self.paragraph(text)

    def grid(self, header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
        cells = [[title.replace(" (", "\n(") for title in header], *rows]
        self.style(7, bold=True)
        widths = [
            2.5
            + max(self.get_string_width(word) for text in column for word in text.split() or [""])
            for column in zip(*cells, strict=True)
        ]
        self.style(7)
        self.set_draw_color(210)
        heading = FontFace(emphasis="B", fill_color=(232, 238, 244))
        with self.table(
            cells,
            col_widths=widths,
            line_height=3.4,
            padding=(0.6, 0),
            text_align="CENTER",
            borders_layout="HORIZONTAL_LINES",
            headings_style=heading,
        ):
            pass


def _printable(text: str) -> str:
    # The PDF library would replace the first with the page count.
    return "".join(
        one for one in text.replace("{nb}", "{\u200bnb}").expandtabs(4) if one >= " " or one == "\n"
    )
