"""Make the user guide's screenshots, from generated chests.

python screenshots.py        (from Testing/)
"""

import datetime
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "LungCAD"))

import LungCADLib
from LungCADLib.scans.phantom import DEMO_NODULES, Sphere, chest_phantom
from LungCADLib.scans.reading import read_scan
from support.files import write_image
from support.reader import Reader

IMAGES = Path(__file__).parents[1] / "docs" / "images"
LARGEST, MIDDLE, _ = DEMO_NODULES
EXAMS = {2024: (Sphere(LARGEST.center_lps_mm, 12), MIDDLE), 2025: DEMO_NODULES}


def main(folder):
    for year, nodules in EXAMS.items():
        path = write_image(chest_phantom(nodules).hu, folder / f"{year}.nrrd")
        LungCADLib.analyze(path, folder / str(year), date=datetime.date(year, 3, 1))
    reader = Reader()

    def capture(name, page):
        reader.widget("pages").setCurrentIndex(page)
        reader.settle()
        reader.window.grab().save(str(IMAGES / f"{name}.png"))

    reader.load(read_scan(path).hu, "Generated chest")
    reader.click("open", folder / "2025")
    reader.select(2)
    reader.click("accept")
    reader.select(1)
    capture("panel", 0)
    reader.click("add_prior_folder", folder / "2024")
    reader.wait()
    reader.choose("exam_setting", "screening, follow-up")
    reader.choose("exam_prior_category", "4A")
    capture("priors", 1)
    reader.quit()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
