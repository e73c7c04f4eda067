"""Fonts for the PDF: Matplotlib's DejaVu, and the computer's own for the scripts that it lacks."""

import contextlib
import importlib.util
import re
from pathlib import Path

from fontTools.ttLib import TTFont, TTLibError

# Found without paying for Matplotlib's import.
_MATPLOTLIB = Path(importlib.util.find_spec("matplotlib").origin).parent  # type: ignore[union-attr, arg-type]
BUNDLED = _MATPLOTLIB / "mpl-data" / "fonts" / "ttf"
REGULAR, BOLD = BUNDLED / "DejaVuSans.ttf", BUNDLED / "DejaVuSans-Bold.ttf"
# Unicode's own: it draws a sign of the script, and the text can still be copied and searched.
LAST_RESORT = BUNDLED / "LastResortHE-Regular.ttf"
STYLED = re.compile("bold|italic|oblique|light|thin|black|serif", re.IGNORECASE)


def fallback_fonts(text: str) -> list[Path]:
    """Fonts that between them draw the characters of `text` that DejaVu cannot."""
    lacking = {ord(one) for one in text if one > "~" and one.isprintable()}
    lacking -= _characters_of(REGULAR) if lacking else set()
    if not lacking:
        return []
    from matplotlib.font_manager import findSystemFonts

    installed = sorted(
        map(Path, findSystemFonts()), key=lambda one: (bool(STYLED.search(one.name)), one)
    )
    drawn = {
        font: lacking & _characters_of(font) for font in installed if "LastResort" not in font.name
    }
    chosen = []
    while lacking and any(lacking & characters for characters in drawn.values()):
        chosen.append(max(drawn, key=lambda font: len(lacking & drawn[font])))
        lacking -= drawn[chosen[-1]]
    return chosen + ([LAST_RESORT] if lacking and LAST_RESORT.exists() else [])


def _characters_of(font: Path) -> set[int]:
    """None for a font that is damaged, or made of bitmaps."""
    with contextlib.suppress(OSError, TTLibError), TTFont(font, fontNumber=0, lazy=True) as tables:
        if "cmap" in tables and ("glyf" in tables or "CFF " in tables):
            return set(tables.getBestCmap() or ())
    return set()
