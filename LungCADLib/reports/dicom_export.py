"""Every DICOM object of a report that the scan's headers allow, and why any other is missing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from PIL import Image

from LungCADLib.reports.content import Report
from LungCADLib.reports.dicom_display import build_key_images, build_marks, build_pdf
from LungCADLib.reports.dicom_headers import HeaderError, require, sound_headers
from LungCADLib.reports.dicom_seg import build_seg
from LungCADLib.reports.dicom_sources import Sources, encoded
from LungCADLib.reports.dicom_sr import build_sr
from LungCADLib.scans.dicom_files import Frame, tolerating_bad_values
from LungCADLib.storage import ownership

TO_JOIN_THE_STUDY = ["StudyInstanceUID"]
TO_REFER_TO_IMAGES = ["SeriesInstanceUID", "SOPInstanceUID"]
TO_SHARE_THEIR_SPACE = [*TO_REFER_TO_IMAGES, "FrameOfReferenceUID"]


def dicom_files(
    report: Report, frames: Sequence[Frame], pdf: bytes, key_images: Sequence[Image.Image]
) -> tuple[dict[str, bytes], list[str]]:
    """The files by name, and a sentence for each reason that kept any from being made."""
    files: dict[str, bytes] = {}
    omitted: dict[str, list[str]] = {}

    @contextmanager
    def attempting(*names: str) -> Iterator[None]:
        try:
            yield
        except (
            ValueError,
            TypeError,
            AttributeError,
            KeyError,
            IndexError,
            OverflowError,
        ) as error:
            general = f"it cannot be made from these images' headers ({type(error).__name__})"
            reason = str(error) if isinstance(error, HeaderError) else general
            omitted.setdefault(reason, []).extend(names)

    has_nodules = bool(report.findings.nodules)
    with tolerating_bad_values(), attempting("DICOM files"):
        require(frames, TO_JOIN_THE_STUDY)
        sources = Sources(report.findings.source.grid, frames, sound_headers(frames))
        with attempting(*["SEG"] * has_nodules, "SR"):
            require(frames, TO_SHARE_THEIR_SPACE if has_nodules else TO_REFER_TO_IMAGES)
            seg = build_seg(report, sources) if has_nodules else None
            both = {ownership.SEG_FILE: seg, ownership.SR_FILE: build_sr(report, sources, seg)}
            files |= {name: encoded(one) for name, one in both.items() if one}
        with attempting("Encapsulated PDF"):
            files[ownership.DICOM_PDF_FILE] = encoded(build_pdf(report, sources, pdf))
        if has_nodules:
            with attempting("presentation state"):
                require(frames, TO_REFER_TO_IMAGES)
                files[ownership.MARKS_FILE] = encoded(build_marks(report, sources))
        with attempting("key images"):
            captures = map(encoded, build_key_images(report, sources, key_images))
            files |= dict(zip(ownership.KEY_IMAGE_FILES, captures, strict=False))
    return files, [
        f"No {' or '.join(names)} could be written: {reason}." for reason, names in omitted.items()
    ]
