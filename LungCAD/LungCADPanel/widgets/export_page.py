"""Export: every report at once, or the text to the clipboard."""

from functools import partial
from pathlib import Path

import slicer

from LungCADLib.reports.content import Report
from LungCADLib.reports.text import report_text
from LungCADLib.worker import protocol
from LungCADPanel import dicom_database
from LungCADPanel.presenter.reading import Reading
from LungCADPanel.presenter.session import Session
from LungCADPanel.widgets import parts
from LungCADPanel.widgets.files_bar import ask_for_folder, save_results


class ExportPage:
    def __init__(self, session: Session, guard: parts.Guard) -> None:
        self._session, self._guard = session, guard
        self._anonymous = parts.check_box(
            "anonymous", "Leave identity out of the PDF, text and CSV", self.refresh
        )
        self._radiomics = parts.check_box(
            "radiomics", "Add radiomic features to the CSV", lambda: None
        )
        self._to_database = parts.check_box(
            "to_database", "Add SEG and SR to the DICOM database", lambda: None
        )
        self._impression = parts.label("impression")
        self.buttons = [
            parts.button(
                "export",
                "Export…",
                "Save the results with PDF, text, CSV, SEG and SR",
                guard(self._export),
            ),
            parts.button(
                "copy", "Copy text", "Copy the report to the clipboard", guard(self._copy)
            ),
        ]
        self.widget = parts.column(
            self._anonymous, self._radiomics, self._to_database, self._impression
        )

    def refresh(self) -> None:
        reading = self._session.reading
        for button in self.buttons:
            button.setEnabled(reading is not None)
        report = self._report(reading) if reading else None
        self._impression.setText(
            "\n\n".join([report.status_line, *report.impression()]) if report else ""
        )

    def _report(self, reading: Reading) -> Report:
        return reading.report(anonymous=bool(self._anonymous.isChecked()))

    def _copy(self) -> None:
        if reading := self._session.reading:
            report = self._report(reading)
            report.check_is_settled()
            slicer.app.clipboard().setText(report_text(report))
            self._session.say(f"The {report.status.lower()} report is on the clipboard.")

    def _export(self) -> None:
        session = self._session
        if not (folder := ask_for_folder(self.widget, "Export into")):
            return
        reading = session.working_reading()
        report = self._report(reading)
        report.check_is_settled()
        save_results(reading, folder)
        priors = {prior.key: session.reading_of(prior.findings) for prior in report.findings.priors}
        request = protocol.Export(
            reading.case.handle,
            {key: earlier.case.handle for key, earlier in priors.items() if earlier},
            reading.record,
            str(folder),
            reading.stamps[folder.resolve()],
            report.anonymous,
            bool(self._radiomics.isChecked()),
        )
        on_done = partial(self._exported, report, bool(self._to_database.isChecked()))
        session.worker.send(
            request,
            lambda paths: self._guard(partial(on_done, paths))(),
            lambda cause: session.say(f"Nothing was exported. {cause}"),
        )
        session.say("Exporting…")

    def _exported(self, report: Report, to_database: bool, paths: tuple[str, ...]) -> None:
        files = [Path(path) for path in paths]
        if to_database:
            dicom_database.add_files([file for file in files if file.suffix == ".dcm"])
        self._session.say(
            f"{report.status} report: {', '.join(file.name for file in files)} in {files[0].parent}."
        )
