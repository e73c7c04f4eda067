"""One self-contained HTML page: no script, and nothing fetched."""

import base64
from collections.abc import Iterable
from html import escape

from LungCADLib import __version__
from LungCADLib.evaluation.summary import Section

STYLE = """
body { font: 14px/1.4 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #ddd; text-align: right; }
th:first-child, td:first-child { text-align: left; }
p { color: #555; }
img { max-width: 100%; }
"""


def html_page(title: str, sections: Iterable[Section], plots: dict[str, bytes]) -> str:
    images = (
        f'<img alt="{escape(name)}" src="data:image/svg+xml;base64,{base64.b64encode(svg).decode()}">'
        for name, svg in plots.items()
    )
    return "\n".join(
        [
            f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{escape(title)}</title>',
            f"<style>{STYLE}</style><h1>{escape(title)}</h1>",
            *images,
            *map(_section, sections),
            f"<p>LungCAD {__version__}</p></html>\n",
        ]
    )


def _section(section: Section) -> str:
    def row(cells: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    rows = [row(section.header, "th"), *(row(cells, "td") for cells in section.rows)]
    return f"<h2>{escape(section.title)}</h2><table>{''.join(rows)}</table><p>{escape(section.note)}</p>"
