"""Read points from a table, or from Slicer's markups."""

import json
import re
from pathlib import Path

import numpy as np

from LungCADLib.common.errors import TableError
from LungCADLib.imaging.geometry import Array, Point, as_point
from LungCADLib.storage.table_files import read_text
from LungCADLib.storage.tables import Table, read_table

TO_LPS = {"LPS": (1, 1, 1), "RAS": (-1, -1, 1)}
NUMBERED_SYSTEMS = {"0": "RAS", "1": "LPS", "2": "IJK"}  # before Slicer 4.11
UNITS_MM = {"mm": 1.0, "um": 0.001}
XYZ = tuple((axis, f"{axis}_mm", f"center_lps_{axis}_mm", f"coord{axis}") for axis in "xyz")
# Slicer's "Export as table" names its columns l, p, s or r, a, s.
AXES = tuple((*names, *letters) for names, letters in zip(XYZ, ("lr", "pa", "s"), strict=True))


def read_points(path: str | Path) -> list[Point]:
    """LPS millimetres, in the file's order, from a table, an .fcsv or an .mrk.json file.

    Raises:
        TableError: A point has no place, or its coordinate system is unknown.
    """
    path = Path(path)
    points = _in_markups(path) if path.suffix.lower() == ".json" else _in_table(path)
    return [as_point(point) for point in points]


def _in_table(path: Path) -> Array:
    table = read_table(path, AXES)
    if table.has("defined") and not (defined := table.numbers("defined")).all():
        raise table.fault(int(defined.argmin()), "defined", "says that the point is not placed")
    named = next((one for one in TO_LPS if all(map(table.has, one))), None)
    is_xyz = all(map(table.has, XYZ)) or not named
    points = np.column_stack([table.numbers(axis) for axis in (XYZ if is_xyz else str(named))])
    return _in_lps(points, _stated_system(table) if is_xyz else str(named), path)


def _stated_system(table: Table) -> str:
    titles = "\n".join(table.titles)
    if stated := re.search(r"CoordinateSystem\s*=\s*(\w+)", titles, re.IGNORECASE):
        return NUMBERED_SYSTEMS.get(stated[1], stated[1].upper())
    # Slicer wrote RAS before it said so.
    return "RAS" if re.search(r"# (Markups fiducial|Fiducial List) file", titles) else "LPS"


def _in_markups(path: Path) -> list[Array]:
    points: list[Array] = []
    try:
        for markup in json.loads(read_text(path))["markups"]:
            if markup.get("type", "Fiducial") != "Fiducial":
                raise TableError(f"{path.name} holds a {markup['type']}, not a point list.")
            units = markup.get("coordinateUnits", "mm")
            scale = UNITS_MM[units if isinstance(units, str) else units[0]]
            for point in markup.get("controlPoints", []):
                if point.get("positionStatus", "defined") != "defined":
                    raise TableError(f"{path.name}: point {len(points) + 1} is not placed.")
                position = scale * np.asarray_chkfinite(point["position"], float).reshape(3)
                points.append(_in_lps(position, markup.get("coordinateSystem", "LPS"), path))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise TableError(f"{path.name} is not a point list of Slicer's ({error!r}).") from error
    return points


def _in_lps(points: Array, system: str, path: Path) -> Array:
    if system not in TO_LPS:
        raise TableError(f"The coordinate system of {path.name} is {system}, not LPS or RAS.")
    return points * TO_LPS[system]
