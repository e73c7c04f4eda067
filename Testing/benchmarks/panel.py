"""How long each panel action takes with 5 and with 100 nodules, on real MRML and the real worker.

    python -m benchmarks.panel SCAN        (from Testing/)

It runs on PySide6 without Slicer's views, so their drawing is not included.
"""

import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[2] / "LungCAD"))

import LungCADLib
from LungCADLib.inference.detection.lungs import segment_lungs
from LungCADLib.scans.reading import read_scan
from support.reader import Reader
from support.simulation import free_places

ROUNDS = 3


def actions(reader, place, folder):
    def nodule():
        return reader.session.reading.current

    def outlined():
        reader.wait(lambda: not reader.findings.pending_points)

    def add():
        reader.add_nodule_at(place)
        outlined()

    def move():
        reader.drag(reader.nodes.points.node, reader.point_index(nodule().id), place + 6)
        outlined()

    def merge():
        reader.session.select(
            [nodule().id, next(one.id for one in reader.findings.nodules if one != nodule())],
            jump=False,
        )
        reader.click("merge")

    return {
        "next": lambda: reader.press("N"),
        "accept": lambda: reader.press("A"),
        "reject": lambda: reader.press("X"),
        "undo": lambda: reader.click("undo"),
        "redo": lambda: reader.click("redo"),
        "click to outline": add,
        "paint": lambda: reader.paint(
            f"Nodule{nodule().id}", nodule().whole.long_axis.end_lps_mm, 3
        ),
        "drag an axis": lambda: reader.drag(
            reader.nodes.axes[0].lines[0].node, 1, np.add(nodule().whole.long_axis.end_lps_mm, 1)
        ),
        "move a point": move,
        "override type": lambda: reader.choose("type", "part-solid"),
        "note": lambda: reader.type_in("note", "stable"),
        "merge": merge,
        "split": lambda: reader.click("split"),
        "hide overlays": lambda: (reader.press("H"), reader.press("H")),
        "MIP": lambda: reader.press("M"),
        "heat map": lambda: reader.press("G"),
        "sort": lambda: reader.widget("nodules").horizontalHeader().sectionClicked.emit(5),
        "sensitivity": lambda: reader.widget("sensitivity").setValue(
            95 if reader.findings.unnumbered else 30
        ),
        "state context": lambda: reader.choose("exam_setting", "screening, baseline"),
        "copy text": lambda: reader.click("copy"),
        "save results": lambda: reader.click("save", tempfile.mkdtemp(dir=folder)),
    }


def main(path):
    scan, slowest = read_scan(path), defaultdict(dict)
    places = free_places(
        scan, segment_lungs(scan.hu), np.random.default_rng(0), 100 + ROUNDS, avoid=[], apart_mm=16
    )
    for count in (5, 100):
        reader = Reader()
        with tempfile.TemporaryDirectory() as folder:
            LungCADLib.measure(scan, places[:count], folder)
            LungCADLib.analyze(scan, folder, min_score=1)  # adds weaker candidates to reveal
            reader.load(scan.hu)

            def run(name, action, count=count, reader=reader):
                start = time.perf_counter()
                action()
                reader.settle()
                slowest[name][count] = max(time.perf_counter() - start, slowest[name].get(count, 0))
                reader.wait()

            run("open results", lambda: reader.click("open", folder))  # noqa: B023
            run("start the worker", lambda: reader.click("add"))  # noqa: B023
            for number, place in enumerate(places[-ROUNDS:]):
                if number == ROUNDS - 1:  # a reopened scene's segments share one large labelmap
                    reader.save_and_reopen_scene(Path(folder, "scene.mrb"))
                    reader.click("add")
                    reader.wait()
                for name, action in actions(reader, place, folder).items():
                    run(name, action)
        reader.quit()
        reader.scene.Clear()
    print(f"The slowest of {ROUNDS}, in seconds, with 5 and with 100 nodules")
    for name, seconds in slowest.items():
        print(f"{name:20} {seconds[5]:.2f}  {seconds[100]:.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
