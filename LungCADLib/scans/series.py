"""Put the stacks of one exam in the order in which they are worth analysing."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from LungCADLib.common.errors import ScanError
from LungCADLib.scans.attributes import named
from LungCADLib.scans.dicom_source import acquisition_of
from LungCADLib.scans.lung_air import lung_air_ml
from LungCADLib.scans.quality import MAX_SLICE_MM, THICK_SLICE_MM
from LungCADLib.scans.scan import Acquisition
from LungCADLib.scans.stacks import Stack

THIN_SLICE_MM = 1.5
MIN_CHEST_LENGTH_MM = 150.0
# Breathing out takes a third or more of the lungs' air; kernels and sampling change a few percent.
FULL_BREATH = 0.87
MIN_LUNG_AIR_ML = 300.0

PROJECTIONS = {"LOCALIZER", "MIP", "MINIP", "MIN_IP", "MAX_IP", "MAXIMUM", "MINIMUM"}
OTHER_UNITS = re.compile(r"MG.?(ML|CC|CM3)|.*UG.?(ML|CC|CM3)|Z_?EFF|EDW?|PCT|%|OD")
MATERIAL_MAPS = {"MAT_SPECIFIC", "MAT_FRACTIONAL", "EFF_ATOMIC_NUM", "ELECTRON_DENSITY"}
ALTERED_TYPES = {"MAT_REMOVED", "MAT_MODIFIED", "SUBTRACTION", "VNC"}
ALTERED_WORDS = re.compile(r"MIP|MINIP|IODINE|\bVNC\b|\bVUE\b|\bPBV\b|Z.?EFF|SUBTRACT")
EXPIRATION_WORDS = re.compile(
    r"(?<![A-Z])(EX(PI?|SP|PIR[A-Z]*|SPIR[A-Z]*|HAL[A-Z]*)|ESPIR[A-Z]*)(?![A-Z])"
)

# Best first. The ensemble paper's order, with each maker's newer kernels beside their forerunners.
KERNEL_RANKING = {
    "SIEMENS": "B50 BR49 BR51 BR54 I50 B45 BR44 I44 B46 B40 BR40 I40 B41 I41 B60 BL56 BL57 BL60 BR56 "
    "BR59 BR60 B70 BL64 BR64 I70 B80 B36 BR36 B35 B30 BR32 I30 B31 I31",
    "GE": "LUNG BONE BONEPLUS CHST STANDARD SOFT EXPERIMENTAL7",
    "PHILIPS": "D YD YC YB YA L C B A",
    "TOSHIBA": "FC51 FC50 FC52 FC53 FC55 FC56 FC30 FC11 FC10 FC82 FL04 FC02 FC01 FL01",
}


@dataclass(frozen=True, eq=False)
class Series:
    """A stack as a candidate for analysis."""

    stack: Stack

    @cached_property
    def acquisition(self) -> Acquisition:
        return acquisition_of(self.stack)

    def __str__(self) -> str:
        number, thickness_mm = self.acquisition.series_number, self.acquisition.slice_thickness_mm
        name = "a series without a number" if number is None else f"series {number}"
        thickness = f" of {thickness_mm:g} mm" if thickness_mm else ""
        kernel = f", kernel {self.acquisition.kernel}" if self.acquisition.kernel else ""
        return f"{name} ({len(self.stack.frames)} images{thickness}{kernel})"

    def is_named(self, wanted: str) -> bool:
        """By its number, or by the series or study UID of any of its files."""
        keywords = ("SeriesInstanceUID", "StudyInstanceUID")
        number = wanted.removesuffix(".0")  # as a table may have it
        return (number.isdecimal() and int(number) == self.acquisition.series_number) or any(
            one.attributes.text(keyword) == wanted
            for one in self.stack.images
            for keyword in keywords
        )

    @cached_property
    def refusal(self) -> str:
        """Why its values are not Hounsfield units of slices, by its own header."""
        unit = self.stack.text("RescaleType").upper()
        if OTHER_UNITS.fullmatch(unit):
            keyword, value = "RescaleType", unit
        elif kinds := self._image_type & (PROJECTIONS | MATERIAL_MAPS):
            keyword, value = "ImageType", min(kinds)
        else:
            return ""
        return (
            f"The {named(keyword)} of {self.stack.images[0].name} is {value}: these are not slices "
            "in Hounsfield units. Use the original CT series."
        )

    @cached_property
    def unsuitability(self) -> tuple[bool, ...]:
        """What says that it is no plain chest CT, the weightiest first."""
        description = self.acquisition.series_description.upper()
        is_chest = any(word in description for word in ("CHEST", "THORA", "LUNG"))
        return (
            bool(self.refusal) or not self.stack.is_volume,
            bool(self._image_type & ALTERED_TYPES or ALTERED_WORDS.search(description))
            or self.stack.text("RescaleType").upper() not in ("", "HU", "US"),
            self.stack.length_mm < MIN_CHEST_LENGTH_MM,
            "ABD" in description and not is_chest,
            self.slice_mm > MAX_SLICE_MM,
            abs(self.stack.normal[2]) < 0.8,
        )

    def can_stand_in_for(self, better: "Series") -> bool:
        """A map, a scout or a neck does not replace a chest that is damaged."""
        is_other = any(
            a > b for a, b in zip(self.unsuitability[:4], better.unsuitability, strict=False)
        )
        return not is_other and (
            _holds(self, MIN_LUNG_AIR_ML) or not _holds(better, MIN_LUNG_AIR_ML)
        )

    @property
    def is_named_expiratory(self) -> bool:
        description = self.acquisition.series_description.upper()
        return bool(EXPIRATION_WORDS.search(description)) and "INSP" not in description

    @cached_property
    def slice_mm(self) -> float:
        interval_mm = float(np.median(self.stack.intervals_mm)) if self.stack.is_volume else 0
        return round(max(self.acquisition.slice_thickness_mm or 0, interval_mm), 2)

    @cached_property
    def lung_air_ml(self) -> float | None:
        """None if its slices cannot be decoded."""
        try:
            return lung_air_ml(self.stack)
        except ScanError:
            return None

    def preference(self, prior_kernel: str) -> tuple[object, ...]:
        """Sorts the better first, among those that show the lungs equally well."""
        acquisition = self.acquisition
        return (
            self.is_named_expiratory,
            self.slice_mm > THICK_SLICE_MM,
            "DERIVED" in self._image_type,
            max(self.slice_mm, THIN_SLICE_MM),
            acquisition.kernel != prior_kernel if prior_kernel else False,
            _kernel_rank(acquisition.manufacturer, acquisition.kernel),
            self.slice_mm,
            -round(self.stack.length_mm),
            acquisition.series_number or 0,  # unlike a UID, it survives an anonymiser
            self.stack.frames[0].number or 0,
        )

    @cached_property
    def _image_type(self) -> set[str]:
        return self.stack.words("ImageType") | self.stack.words("FrameType")


def best_first(candidates: Sequence[Series], prior_kernel: str = "") -> Iterator[Series]:
    """The air in the lungs tells a neck, an abdomen or an expiration, whatever it is called."""
    left = sorted(candidates, key=lambda one: (one.unsuitability, one.preference(prior_kernel)))
    while len(left) > 1 and not left[1].unsuitability[0]:
        usable = (one for one in left if not one.unsuitability[0])
        first = next((one for one in usable if _holds(one, MIN_LUNG_AIR_ML)), left[0])
        level = [one for one in left if one.unsuitability == first.unsuitability]
        most_ml = max(one.lung_air_ml or 0 for one in level)
        full_ml = FULL_BREATH * most_ml if most_ml >= MIN_LUNG_AIR_ML else 0
        left.remove(best := next(one for one in level if _holds(one, full_ml)))
        yield best
    yield from left


def _holds(series: Series, air_ml: float) -> bool:
    """One that is damaged keeps its turn, so that the reader is told why it was passed over."""
    return series.lung_air_ml is None or series.lung_air_ml >= air_ml


def _kernel_rank(manufacturer: str, kernel: str) -> int:
    maker = manufacturer.upper().replace("CANON", "TOSHIBA")
    ranking = next(
        (names.split() for key, names in KERNEL_RANKING.items() if maker.startswith(key)), []
    )
    name = kernel.upper().removeprefix("BODY FILTER/")
    if maker.startswith("SIEMENS"):
        name = name.rstrip("FSDU")  # the scan mode
    return ranking.index(name) if name in ranking else len(ranking)
