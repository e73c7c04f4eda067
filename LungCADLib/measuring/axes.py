"""Long and short axis, as the ensemble paper defines them.

Both lie in the axial plane where the lesion's largest component has its greatest area, on that
plane's largest component. The long axis is its longest chord. The short axis is the longest chord
at right angles to that, lengthened if need be until the two meet.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from LungCADLib.measuring.outline import ALL_NEIGHBOURS, sampling_mm
from LungCADLib.scans.geometry import AXIAL_AXES, Array, Grid, Point, Volume, as_point


@dataclass(frozen=True)
class Axis:
    start_lps_mm: Point
    end_lps_mm: Point

    @property
    def length_mm(self) -> float:
        return math.dist(self.start_lps_mm, self.end_lps_mm)

    def with_length(self, length_mm: float) -> "Axis":
        ends = np.array([self.start_lps_mm, self.end_lps_mm])
        middle = ends.mean(axis=0)
        return Axis(*map(as_point, middle + (ends - middle) * length_mm / self.length_mm))


def measure_axes(field: Volume) -> tuple[Axis, Axis]:
    """The long and short axis of the region where `field` is positive, which must not be empty."""
    plane = _widest_plane(field)
    edge = _edge_points(plane)
    distances = cdist(edge, edge)
    start, end = edge[list(np.unravel_index(distances.argmax(), distances.shape))]
    return Axis(as_point(start), as_point(end)), _short_axis(plane, start, end)


def _widest_plane(field: Volume) -> Volume:
    """One finely sampled axial slice of the field, positive only in the component to measure."""
    floor = float(min(field.values.min(), -1))
    step_mm = min(sampling_mm(field.grid), field.grid.spacing_mm.min())
    sides = np.ptp(field.grid.corners_lps_mm(), axis=0)[::-1] // (2 * step_mm) * 2 + 5
    # Anchored on the field's peak, so that even a lesion of one voxel is sampled.
    peak = field.grid.to_lps(np.unravel_index(field.values.argmax(), field.grid.shape))
    center = peak + np.rint((field.grid.center_lps_mm - peak) / step_mm) * step_mm
    upright = field.resampled(Grid.centered(center, sides, AXIAL_AXES * step_mm), outside=floor)
    inside = _largest_component(upright.values > 0)
    areas = inside.sum(axis=(1, 2))
    widest = np.flatnonzero(areas == areas.max())
    k = int(widest[len(widest) // 2])
    plane = upright.cropped((slice(k, k + 1), *(slice(0, side) for side in inside.shape[1:])))
    elsewhere = (plane.values > 0) & ~_largest_component(inside[k : k + 1])
    return Volume(np.where(elsewhere, floor, plane.values), plane.grid)


def _largest_component(mask: Array) -> Array:
    labels, _ = ndimage.label(mask, ALL_NEIGHBOURS)
    return labels == np.bincount(labels[mask]).argmax()


def _edge_points(plane: Volume) -> Array:
    """Where each row and each column first enters, and last leaves, the lesion."""
    points = []
    for values, order in ((plane.values[0], [0, 1]), (plane.values[0].T, [1, 0])):
        rows, first, last = _chords(values)
        points += [np.column_stack([rows, ends])[:, order] for ends in (first, last)]
    in_plane = np.vstack(points)
    return plane.grid.to_lps(np.column_stack([np.zeros(len(in_plane)), in_plane]))


def _short_axis(plane: Volume, start: Array, end: Array) -> Axis:
    length_mm = float(np.linalg.norm(end - start))
    along = (end - start) / length_mm
    step_mm = min(plane.grid.spacing_mm[1] / 2, length_mm / 8)
    steps = np.column_stack([[0, 0, 1], along, np.cross([0, 0, 1], along)]) * step_mm
    reach = math.ceil(length_mm / step_mm) + 1
    grid = Grid.centered((start + end) / 2, (1, reach | 1, 2 * reach + 1), steps)
    rows, first, last = _chords(plane.resampled(grid, outside=-1).values[0])
    first, last = np.minimum(first, reach), np.maximum(last, reach)
    best = (last - first).argmax()
    return Axis(*(as_point(grid.to_lps([0, rows[best], ends[best]])) for ends in (first, last)))


def _chords(values: Array) -> tuple[Array, Array, Array]:
    """The rows that are positive somewhere, and the fractional columns of their outer zeros."""
    rows = np.flatnonzero((values > 0).any(axis=1))
    padded = np.pad(values[rows], [(0, 0), (1, 1)], constant_values=-1)

    def entry(lines: Array) -> Array:
        column, line = (lines > 0).argmax(axis=1), np.arange(len(lines))
        inner, outer = lines[line, column], lines[line, column - 1]
        return column - 1 - inner / (inner - outer)

    return rows, entry(padded), values.shape[1] - 1 - entry(padded[:, ::-1])
