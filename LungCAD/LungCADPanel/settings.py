"""What a site sets once, kept in Slicer's application settings."""

import hashlib
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import qt

from LungCADLib.guidelines.advice import TITLES
from LungCADLib.reports.options import ReportOptions


@dataclass(frozen=True)
class Settings:
    """Empty values mean LungCAD's own Python and models, the login name, and the usual guideline."""

    python: str = ""
    models: str = ""
    reader: str = ""
    site_name: str = ""
    logo: str = ""
    guideline: str = ""

    @property
    def report_options(self) -> ReportOptions:
        guideline = self.guideline if self.guideline in TITLES else ""
        return ReportOptions(guideline=guideline, site_name=self.site_name, logo=self.logo)

    @classmethod
    def load(cls) -> "Settings":
        stored = qt.QSettings()
        return cls(*(str(stored.value(f"LungCAD/{field.name}") or "") for field in fields(cls)))

    def save(self) -> None:
        stored = qt.QSettings()
        for name, value in asdict(self).items():
            stored.setValue(f"LungCAD/{name}", value)


def remember_results_folder(series_uid: str, folder: Path) -> None:
    """So that the series, when it is next a prior, comes with its corrections."""
    if series_uid:
        qt.QSettings().setValue(_folder_key(series_uid), str(folder.resolve()))


def results_folder_of(series_uid: str) -> Path | None:
    stored = qt.QSettings().value(_folder_key(series_uid))
    return Path(stored) if stored else None


def _folder_key(series_uid: str) -> str:
    return f"LungCAD/results/{hashlib.sha256(series_uid.encode()).hexdigest()[:24]}"
