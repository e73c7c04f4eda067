"""What a user or a site can choose about a report, and what comes of an export."""

from dataclasses import dataclass

from LungCADLib.common.errors import ResultsError
from LungCADLib.guidelines.advice import TITLES


@dataclass(frozen=True)
class ReportOptions:
    """Attributes:
    anonymous: Leave out the patient's name, ID, birth date and accession number.
    radiomics: Add every radiomic feature to the CSV.
    detailed: Append each nodule's other guidelines, risk models and model details.
    guideline: The site's choice, which leads wherever it covers the exam.
    site_name, logo: The PDF's letterhead. `logo` is the path of a picture.
    """

    anonymous: bool = False
    radiomics: bool = False
    detailed: bool = False
    guideline: str = ""
    site_name: str = ""
    logo: str = ""

    def __post_init__(self) -> None:
        known = {name.lower(): name for name in ("", *TITLES)}
        if (guideline := known.get(self.guideline.strip().lower())) is None:
            raise ResultsError(
                f"There is no guideline {self.guideline!r}. Choose from {', '.join(TITLES)}."
            )
        object.__setattr__(self, "guideline", guideline)
        object.__setattr__(self, "site_name", " ".join(self.site_name.split()))


@dataclass(frozen=True)
class Exported:
    """`omissions` say which DICOM objects could not be made, and why."""

    paths: tuple[str, ...]
    omissions: tuple[str, ...]
