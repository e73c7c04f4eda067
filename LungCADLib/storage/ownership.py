"""Which files of a results folder LungCAD wrote. It replaces or removes no others."""

import hashlib
import json
from collections.abc import Collection
from pathlib import Path

from LungCADLib.common.errors import ResultsError

MANIFEST_FILE = ".lungcad-files.json"
SEGMENTATION_FILE = "nodules.seg.nrrd"
PDF_FILE, TEXT_FILE, CSV_FILE = "report.pdf", "report.txt", "nodules.csv"
SEG_FILE, SR_FILE, DICOM_PDF_FILE, MARKS_FILE = "seg.dcm", "sr.dcm", "pdf.dcm", "marks.dcm"
KEY_IMAGE_FILES = tuple(f"key-image-{number}.dcm" for number in range(1, 8))
DICOM_FILES = (SEG_FILE, SR_FILE, DICOM_PDF_FILE, MARKS_FILE, *KEY_IMAGE_FILES)
EXPORT_FILES = (PDF_FILE, TEXT_FILE, CSV_FILE, *DICOM_FILES)
# For a folder with no manifest: release 0.1.0 wrote none, and a copy can leave out a hidden file.
SIGNATURES = {
    SEGMENTATION_FILE: b"type: unsigned short\ndimension: 3\nspace: left-posterior-superior\n",
    PDF_FILE: b"/Creator (LungCAD ",
    TEXT_FILE: b"A radiologist must confirm every result.",
    CSV_FILE: b"tracking_uid",
    **dict.fromkeys(DICOM_FILES, b"LungCAD (research use only)"),
}


def own_files(folder: Path) -> dict[str, str]:
    """The SHA-256, by name, of each file that LungCAD wrote and that no one has changed since."""
    try:
        listed = dict(json.loads((folder / MANIFEST_FILE).read_bytes()))
    except (OSError, ValueError, TypeError):
        listed = None
    own = {}
    for name, signature in SIGNATURES.items():
        if (folder / name).is_file():
            content = (folder / name).read_bytes()
            digest = digest_of(content)
            if signature in content if listed is None else listed.get(name) == digest:
                own[name] = digest
    return own


def check_writable(folder: Path, names: Collection[str], own: Collection[str]) -> None:
    if others := [name for name in names if name not in own and (folder / name).exists()]:
        raise ResultsError(
            f"{folder} holds {', '.join(others)}, which LungCAD did not write or which someone has "
            "changed since. Nothing was written; move that away, or choose another folder."
        )


def write_manifest(scratch: Path, kept: dict[str, str]) -> None:
    """List the files that are about to move in, and those that stay."""
    new = {
        name: digest_of((scratch / name).read_bytes())
        for name in SIGNATURES
        if (scratch / name).exists()
    }
    (scratch / MANIFEST_FILE).write_text(json.dumps(kept | new, indent=1, sort_keys=True) + "\n")


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
