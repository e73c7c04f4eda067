"""The lungs of a scan: their sides and lobes, and what of them could not be searched."""

from dataclasses import dataclass, replace
from enum import IntEnum, StrEnum
from functools import cached_property

import numpy as np

from LungCADLib.imaging.geometry import Array, Grid, Point, Volume, as_point, bounding_region

RIGHT, LEFT = 1, 2
# Unenhanced blood is 30 to 60 HU, and it stays above 100 for minutes after an injection.
CONTRAST_FROM_HU = 85


class Lobe(StrEnum):
    RIGHT_UPPER = "RUL"
    RIGHT_MIDDLE = "RML"
    RIGHT_LOWER = "RLL"
    LEFT_UPPER = "LUL"
    LEFT_LOWER = "LLL"

    @property
    def side(self) -> str:
        return self.name.lower().split("_")[0]

    @property
    def level(self) -> str:
        return self.name.lower().split("_")[1]

    @property
    def words(self) -> str:
        return f"{self.side} {self.level} lobe"


class Part(IntEnum):
    """The values of `Lungs.parts`."""

    RIGHT_UPPER = 1
    RIGHT_MIDDLE = 2
    RIGHT_LOWER = 3
    LEFT_UPPER = 4
    LINGULA = 5
    LEFT_LOWER = 6
    AIRWAYS = 7  # the trachea and the main bronchi


PARTS_OF = {lobe: [Part[lobe.name]] for lobe in Lobe} | {
    Lobe.LEFT_UPPER: [Part.LEFT_UPPER, Part.LINGULA]
}


@dataclass(frozen=True)
class Lungs:
    """Both lungs, with their vessels and whatever disease has made opaque.

    Attributes:
        labels: 0, `RIGHT` or `LEFT` on an upright grid.
        cut_off: The parts ("apices", "bases", "sides") that run out of the scan.
        parts: 0 or a `Part`, on the same grid. Results of release 0.1.0 have none.
        is_blanked: Lung runs into voxels that hold one value, as lost or padded slices do.
        airless: The lobes that hold little or no air.
        absent: "right" or "left", if the scan takes in that side of the chest but it has no lung.
        is_mirrored: The heart and the aorta lie as they would in a mirror.
        aorta_hu: The density in the descending aorta, if that was seen.
    """

    labels: Volume
    cut_off: tuple[str, ...] = ()
    parts: Volume | None = None
    is_blanked: bool = False
    airless: tuple[Lobe, ...] = ()
    absent: str = ""
    is_mirrored: bool = False
    aorta_hu: float | None = None

    @cached_property
    def mask(self) -> Volume:
        return Volume(self.labels.values > 0, self.labels.grid)

    @property
    def shows_contrast(self) -> bool:
        return self.aorta_hu is not None and self.aorta_hu >= CONTRAST_FROM_HU

    def gaps(self, *, after_pneumonectomy: bool = False) -> list[str]:
        """Where nodules cannot be excluded, a sentence for each reason."""
        reasons = {
            f"The lung {' and '.join(self.cut_off)} are cut off": bool(self.cut_off),
            "Part of the lungs is blank, as if slices were lost or padded": self.is_blanked,
        }
        for side in ("right", "left"):
            airless = [lobe.words for lobe in self.airless if lobe.side == side]
            if self.absent == side:
                reason = (
                    f"The {side} lung is airless, unless it was removed (state a pneumonectomy)"
                )
                reasons[reason] = not after_pneumonectomy
            elif airless:
                reasons[f"Most of the {' and the '.join(airless)} is airless"] = True
        return [
            f"{one}: nodules there cannot be excluded." for one, holds in reasons.items() if holds
        ]

    def bounds_lps_mm(self, label: int | None = None) -> tuple[Array, Array]:
        mask = self.mask.values if label is None else self.labels.values == label
        return self.labels.grid.cropped(bounding_region(mask)).bounds_lps_mm()

    def touches(self, low_lps_mm: Array, high_lps_mm: Array) -> bool:
        """Whether a box overlaps the lungs at all."""
        box = Grid.covering(low_lps_mm, high_lps_mm, self.labels.grid.spacing_mm[0])
        return bool(self.mask.resampled(box, outside=0).values.any())

    def adjoins(self, lesion: Volume) -> bool:
        """Whether any of a lesion's mask lies in the lungs, or within a coarse voxel of them."""
        return bool(self.mask.resampled(lesion.grid, outside=0).values[lesion.values].any())

    def part_at(self, point_lps_mm: Point) -> Part | None:
        """That of the nearest lung."""
        return Part(self.parts.values[self._nearest_index(point_lps_mm)]) if self.parts else None

    def lobe_at(self, point_lps_mm: Point) -> Lobe | None:
        part = self.part_at(point_lps_mm)
        return next((lobe for lobe, parts in PARTS_OF.items() if part in parts), None)

    def below_apex_mm(self, point_lps_mm: Point) -> float:
        """How far a point lies below the top of the nearest lung."""
        _, high = self.bounds_lps_mm(self.labels.values[self._nearest_index(point_lps_mm)])
        return float(high[2] - point_lps_mm[2])

    def including(self, lesion: Volume) -> "Lungs":
        """With what a lesion's mask adds, as part of the lobe nearest to its centre."""
        grid = self.labels.grid
        added = np.zeros(grid.shape, bool)
        region = grid.region_around(lesion.grid)
        added[region] = lesion.resampled(grid.cropped(region), outside=0).values >= 0.5
        added &= ~self.mask.values
        nearest = self._nearest_index(as_point(lesion.grid.center_lps_mm))

        def grown(labels: Volume) -> Volume:
            return Volume(np.where(added, labels.values[nearest], labels.values), grid)

        return replace(self, labels=grown(self.labels), parts=self.parts and grown(self.parts))

    def _nearest_index(self, point_lps_mm: Point) -> tuple[int, ...]:
        offsets = self._occupied - self.labels.grid.to_kji(point_lps_mm).astype(np.float32)
        return tuple(self._occupied[np.einsum("ij,ij->i", offsets, offsets).argmin()].astype(int))

    @cached_property
    def _occupied(self) -> Array:
        return np.argwhere(self.mask.values).astype(np.float32)
