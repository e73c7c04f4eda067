"""Sending files to an archive, with Slicer's own sender."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import qt


def offer_to_send(files: Sequence[Path], what: str) -> Any:
    """Open Slicer's dialog, which shows the destination and sends only on OK. Keep the result."""
    from DICOMLib import DICOMSendDialog

    dialog = DICOMSendDialog([str(file) for file in files])
    dialog.studyLabel.setTextFormat(qt.Qt.PlainText)
    dialog.studyLabel.setText(what)
    dialog.adjustSize()
    return dialog
