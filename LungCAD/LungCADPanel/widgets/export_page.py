"""Export: every report at once, and on to an archive; or the text to the clipboard."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import slicer

from LungCADLib.common.errors import LungCADError
from LungCADLib.common.rounding import counted
from LungCADLib.reports.content import Report
from LungCADLib.reports.options import Exported, ReportOptions
from LungCADLib.reports.text import report_text
from LungCADPanel import dicom_database, dicom_sending
from LungCADPanel.presenter.exporting import export
from LungCADPanel.presenter.session import Session
from LungCADPanel.settings import remember_results_folder
from LungCADPanel.widgets import parts
from LungCADPanel.widgets.files_bar import ask_for_folder

# The check box of each of `ReportOptions` that is chosen for one export.
CHOICES = {
    "anonymous": "Leave identity out of the PDF, text and CSV",
    "detailed": "Append the other guidelines, risk models and model details",
    "radiomics": "Add radiomic features to the CSV",
}


class ExportPage:
    def __init__(self, session: Session, guard: parts.Guard) -> None:
        self._session, self._guard = session, guard
        self._sender: parts.Widget = None
        self._choices = {
            name: parts.check_box(name, text, lambda: None) for name, text in CHOICES.items()
        }
        self._to_database = parts.check_box(
            "to_database", "Add the DICOM files to Slicer's database", lambda: None
        )
        self._impression = parts.label("impression")
        self._send = parts.button(
            "send",
            "Export and send to an archive…",
            "Export, then show where the DICOM files will go before sending them",
            guard(partial(self._export, sending=True)),
        )
        self.buttons = [
            parts.button(
                "export",
                "Export…",
                "Save the results with the PDF, text, CSV and DICOM files",
                guard(partial(self._export, sending=False)),
            ),
            parts.button(
                "copy", "Copy text", "Copy the report to the clipboard", guard(self._copy)
            ),
        ]
        self.widget = parts.column(
            self._impression, *self._choices.values(), self._to_database, self._send
        )

    def refresh(self) -> None:
        reading = self._session.reading
        for button in self.buttons:
            button.setEnabled(reading is not None)
        self._send.setEnabled(bool(reading and reading.findings.source.image_numbers))
        report = reading.report() if reading else None
        self._impression.setText(
            "\n\n".join([report.status_line, *report.impression()]) if report else ""
        )

    @property
    def _options(self) -> ReportOptions:
        chosen = {name: bool(box.isChecked()) for name, box in self._choices.items()}
        return replace(self._session.site_options, **chosen)  # type: ignore[arg-type]

    def _copy(self) -> None:
        if reading := self._session.reading:
            report = Report(reading.findings, self._options)
            report.check_is_settled()
            slicer.app.clipboard().setText(report_text(report))
            self._session.say(f"The {report.status.lower()} report is on the clipboard.")

    def _export(self, *, sending: bool) -> None:
        session = self._session
        if not (folder := ask_for_folder(self.widget, "Export into")):
            return
        report = session.working_reading().report()
        on_done = partial(self._exported, report, bool(self._to_database.isChecked()), sending)
        export(
            session,
            folder,
            self._options,
            lambda exported: self._guard(partial(on_done, exported))(),
            lambda cause: session.fail(f"Nothing was exported. {cause}"),
        )
        remember_results_folder(report.findings.source.acquisition.series_uid, folder)
        session.say("Exporting…")

    def _exported(self, report: Report, to_database: bool, sending: bool, done: Exported) -> None:
        files = [Path(path) for path in done.paths]
        dicom = [file for file in files if file.suffix == ".dcm"]
        if to_database and dicom:
            dicom_database.add_files(dicom)
        dicom_count = f" and {counted(len(dicom), 'DICOM file')}" * bool(dicom)
        written = f"{report.status} report: PDF, text, CSV{dicom_count} in {files[0].parent}."
        self._session.say(" ".join([written, *done.omissions]))
        if sending and not dicom:
            raise LungCADError(f"Nothing can be sent. {self._session.message}")
        if sending:
            heading = dict(report.heading())
            what = [
                f"Send the {report.status} report ({counted(len(dicom), 'DICOM file')}) of",
                *(heading[title] for title in ("Patient", "Exam") if title in heading),
                *done.omissions,
            ]
            self._sender = dicom_sending.offer_to_send(dicom, "\n".join(what))
