"""Long and short axis, as the ensemble paper defines them, from an outline alone.

Both lie in the axial plane where the lesion's largest component has its greatest area, on that
plane's largest component. The long axis is its longest chord. The short axis is the longest chord
at right angles to that, lengthened if need be until the two meet.

Read literally, that jumps by millimetres when one voxel changes the winning plane or direction. So
the edge is smoothed, and planes and directions that nearly tie are averaged.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from LungCADLib.imaging.geometry import (
    AXIAL_AXES,
    Array,
    Grid,
    Point,
    Volume,
    as_point,
    bounding_region,
)
from LungCADLib.imaging.masks import largest_part
from LungCADLib.imaging.outline import ALL_NEIGHBOURS, FULL, Outline

FINEST_STEP_MM = 0.15
SAMPLES_ACROSS = 80
MAX_PLANES = 9
_ANGLES = np.linspace(0, np.pi, 90, endpoint=False)
ALONG = np.array([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES])
ACROSS = np.array([-np.sin(_ANGLES), np.cos(_ANGLES), 0 * _ANGLES])
# A pixel counts in full where the lesion is this thick, however thick the slice.
VISIBLE_THICKNESS_MM = 1.55
MAX_FILLING_IN = 1.55  # with more, spheres on thin slices measure too wide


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


def measure_axes(outline: Outline) -> tuple[Axis, Axis]:
    """The long and the short axis."""
    filled = _upright_largest_part(outline)
    areas_mm2 = _silhouette_areas_mm2(filled)
    smoothing_mm = _smoothing_mm(outline)
    smooth = Volume(
        ndimage.gaussian_filter(filled.values, smoothing_mm / filled.grid.spacing_mm), filled.grid
    )
    weights = _near_ties(2 * np.sqrt(areas_mm2 / np.pi), margin_mm=0.5, share=0.02)
    weights[areas_mm2 == 0] = 0
    planes = np.flatnonzero(weights).tolist()
    planes = planes[:: math.ceil(len(planes) / MAX_PLANES)]  # so many are thin, and alike
    pairs = [_axes_in_plane(_edge_points(smooth, k, areas_mm2.max())) for k in planes]
    lengths_mm = [[axis.length_mm for axis in pair] for pair in pairs]
    long_mm, short_mm = np.average(lengths_mm, axis=0, weights=weights[planes])
    widest = np.flatnonzero(weights[planes] == weights[planes].max())
    long_axis, short_axis = pairs[widest[len(widest) // 2]]
    # Smoothing has made the lesion rounder, the more so the narrower it is. This gives that back.
    stretch_mm = max(long_mm - short_mm, 0) * min(0.15, 3 * (smoothing_mm / short_mm) ** 2)
    short_mm = min(short_mm, long_mm) - min(stretch_mm / 2, short_mm / 10)
    return long_axis.with_length(long_mm + stretch_mm), short_axis.with_length(short_mm)


def _upright_largest_part(outline: Outline) -> Volume:
    """Fractions from 0 to 1 in axial planes, which are the acquired ones if those are axial."""
    grid = outline.grid.padded(4)
    occupancy = outline.placed_on(grid)
    part = largest_part(occupancy > 0, ALL_NEIGHBOURS, weights=occupancy)
    region = bounding_region(part, margin=4)
    filled = Volume((occupancy * part)[region] / np.float32(FULL), grid.cropped(region))
    filled = filled.turned_towards(AXIAL_AXES)
    spacing_mm = filled.grid.spacing_mm
    if np.allclose(filled.grid.steps_mm[2, 1:], 0, atol=1e-3):
        return filled
    sides = np.ceil(np.ptp(grid.corners_lps_mm(), axis=0)[::-1] / spacing_mm)
    return filled.resampled(
        Grid.centered(outline.grid.center_lps_mm, sides, AXIAL_AXES * spacing_mm), outside=0
    )


def _silhouette_areas_mm2(filled: Volume) -> Array:
    """Each plane's area. Its neighbours fill in what it holds in part, so that a nodule is as wide
    when it straddles two slices as when one slice holds it."""
    thickness_mm, *pixel_mm = filled.grid.spacing_mm
    with_neighbours = ndimage.convolve1d(filled.values, [1, 1, 1], axis=0)
    seen = np.minimum(with_neighbours, MAX_FILLING_IN * filled.values)
    seen = np.minimum(seen * max(1, thickness_mm / VISIBLE_THICKNESS_MM), 1)
    return seen.sum(axis=(1, 2), dtype=float) * math.prod(pixel_mm)


def _smoothing_mm(outline: Outline) -> float:
    """Just enough that one voxel moves the edge by under 0.2 mm. A small lesion needs more."""
    pixel_mm2 = np.sort(outline.grid.spacing_mm)[:2].prod()
    # On thin slices, the slices above and below take their share of the voxel.
    width_mm = min(1.35 * pixel_mm2, 0.62 * math.sqrt(outline.grid.voxel_volume_mm3))
    diameter_mm = max(1.0, np.cbrt(6 * outline.volume_mm3 / np.pi))
    return float(width_mm * (1 + 2.5 / diameter_mm))


def _near_ties(lengths_mm: Array, *, margin_mm: float, share: float) -> Array:
    """Weights that fall from 1, for the longest, to 0 at a margin plus a share of it below."""
    longest_mm = lengths_mm.max()
    return np.maximum(1 - (longest_mm - lengths_mm) / (margin_mm + share * longest_mm), 0)


def _edge_points(smooth: Volume, k: int, area_mm2: float) -> Array:
    """The contour of a plane that encloses an area, so that smoothing shrinks nothing: where each
    finely sampled row and column first enters, and last leaves, its largest component."""
    grid = smooth.grid
    extent_mm = grid.spacing_mm[1:] * (np.array(grid.shape[1:]) - 1)
    # Tied to the area and not to the crop, which an edit can widen.
    step_mm = max(FINEST_STEP_MM, 1.5 * math.sqrt(area_mm2) / SAMPLES_ACROSS)
    stride = step_mm / grid.spacing_mm[1:]
    shape = tuple((extent_mm // step_mm).astype(int) + 1)
    plane = ndimage.affine_transform(smooth.values[k], stride, output_shape=shape)
    inside_count = np.clip(round(area_mm2 / step_mm**2), 4, plane.size - 1)
    plane -= np.partition(plane, -inside_count - 1, axis=None)[-inside_count - 1]
    plane[(plane > 0) & ~largest_part(plane[None] > 0, ALL_NEIGHBOURS)[0]] = -1
    points = []
    for values, order in ((plane, [0, 1]), (plane.T, [1, 0])):
        rows, first, last = _chords(values)
        points += [np.column_stack([rows, ends])[:, order] for ends in (first, last)]
    in_plane = np.vstack(points) * stride
    return grid.to_lps(np.column_stack([np.full(len(in_plane), k), in_plane]))


def _axes_in_plane(edge_lps_mm: Array) -> tuple[Axis, Axis]:
    along_mm = edge_lps_mm @ ALONG
    widths_mm = np.ptp(along_mm, axis=0)
    weights = _near_ties(widths_mm, margin_mm=0.4, share=0.05)
    turns = np.flatnonzero(weights)
    shorts = _chords_across(edge_lps_mm, turns)
    short_mm = np.average(
        np.linalg.norm(shorts[:, 1] - shorts[:, 0], axis=1), weights=weights[turns]
    )
    best = int(widths_mm.argmax())
    middle = edge_lps_mm[[along_mm[:, best].argmin(), along_mm[:, best].argmax()]].mean(axis=0)
    half = ALONG[:, best] * widths_mm[best] / 2
    short_axis = Axis(*map(as_point, shorts[turns.searchsorted(best)])).with_length(short_mm)
    return Axis(as_point(middle - half), as_point(middle + half)), short_axis


def _chords_across(edge_lps_mm: Array, turns: Array) -> Array:
    """The ends (turns, 2, 3) of the longest chord at right angles to each direction, lengthened to
    meet the long axis."""
    along, across, rows = ALONG.T[turns], ACROSS.T[turns], np.arange(len(turns))
    along_mm, across_mm = along @ edge_lps_mm.T, across @ edge_lps_mm.T
    strips = len(edge_lps_mm) // 5 + 1  # so that each holds points of both sides
    from_start_mm = along_mm - along_mm.min(axis=1, keepdims=True)
    strip = (from_start_mm / (from_start_mm.max(axis=1, keepdims=True) + 1e-9) * strips).astype(int)
    tips_mm = across_mm[rows, [along_mm.argmin(axis=1), along_mm.argmax(axis=1)]]
    low, high = np.tile(tips_mm.mean(axis=0).repeat(strips), (2, 1))
    places = (rows[:, None] * strips + strip).ravel()
    np.minimum.at(low, places, across_mm.ravel())
    np.maximum.at(high, places, across_mm.ravel())
    best = (high - low).reshape(-1, strips).argmax(axis=1)
    feet = along * along_mm.mean(axis=1, where=strip == best[:, None], keepdims=True)
    feet[:, 2] = edge_lps_mm[0, 2]
    ends_mm = np.column_stack([low, high])[rows * strips + best]
    return feet[:, None] + across[:, None] * ends_mm[..., None]


def _chords(values: Array) -> tuple[Array, Array, Array]:
    """The rows that are positive somewhere, and the fractional columns of their outer zeros."""
    rows = np.flatnonzero((values > 0).any(axis=1))
    padded = np.pad(values[rows], [(0, 0), (1, 1)], constant_values=-1)

    def entry(lines: Array) -> Array:
        column, line = (lines > 0).argmax(axis=1), np.arange(len(lines))
        inner, outer = lines[line, column], lines[line, column - 1]
        return column - 1 - inner / (inner - outer)

    return rows, entry(padded), values.shape[1] - 1 - entry(padded[:, ::-1])
