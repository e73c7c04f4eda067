"""What a site sets once, kept in Slicer's application settings."""

import hashlib
from dataclasses import asdict, dataclass, fields
from pathlib import Path

import qt


@dataclass(frozen=True)
class Settings:
    """Empty values mean LungCAD's own Python, the shipped models and the login name."""

    python: str = ""
    models: str = ""
    reader: str = ""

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
