"""What a site sets once, kept in Slicer's application settings."""

from dataclasses import asdict, dataclass, fields

import qt


@dataclass(frozen=True)
class Settings:
    """Empty values mean Slicer's own Python and the shipped models."""

    python: str = ""
    models: str = ""

    @classmethod
    def load(cls) -> "Settings":
        stored = qt.QSettings()
        return cls(*(str(stored.value(f"LungCAD/{field.name}") or "") for field in fields(cls)))

    def save(self) -> None:
        stored = qt.QSettings()
        for name, value in asdict(self).items():
            stored.setValue(f"LungCAD/{name}", value)
