"""The top of the panel: the volume, Analyze, progress, and the scan's result with its warnings."""

from collections import Counter

import qt

from LungCADLib.findings.findings import Findings, Status
from LungCADLib.reports import growth_wording, wording
from LungCADPanel.presenter.reading import Reading
from LungCADPanel.presenter.session import Session
from LungCADPanel.scene.volumes import scalar_volumes
from LungCADPanel.widgets import parts

# A sign as well as a colour: (sign, background).
BANNERS = {
    "not analysed": ("○", "#e4e4e4"),
    "running": ("…", "#e4e4e4"),
    "failed": ("✖", "#f6c3bd"),
    "incomplete": ("▲", "#ffe3a3"),
    "clear": ("✔", "#c5e8cf"),
    "found": ("●", "#c9def5"),
}


class AnalysisBar:
    def __init__(self, session: Session, guard: parts.Guard, analyze: parts.Action) -> None:
        self._session = session
        self._volumes = parts.Choice(
            "volume", [], guard(lambda: session.choose_volume(self._volumes.value))
        )
        self._analyze = parts.button(
            "analyze", "Analyze", "Search this CT in the background", guard(analyze)
        )
        self._progress = qt.QProgressBar()
        self._progress.setObjectName("progress")
        self._running = parts.row(
            self._progress,
            parts.button("cancel", "Cancel", "Stop the analysis", guard(self._cancel)),
            stretch=self._progress,
        )
        self._result, self._exam, self._warnings, self._message = map(
            parts.label, ("result", "exam", "warnings", "message")
        )
        self._warnings.setStyleSheet(parts.boxed(BANNERS["incomplete"][1]))
        self._message.setStyleSheet(parts.boxed("#fff8dc"))
        self.widget = parts.column(
            parts.row(self._volumes.widget, self._analyze, stretch=self._volumes.widget),
            self._running,
            self._result,
            self._exam,
            self._warnings,
            self._message,
        )

    def refresh(self) -> None:
        session = self._session
        self._volumes.set_options(
            [(node.GetName(), node) for node in scalar_volumes(session.scene)]
        )
        self._volumes.show(session.volume)
        warnings = session.reading.timeline.warnings if session.reading else []
        parts.show_text(
            self._exam, "\n".join(_exam_lines(session.reading)) if session.reading else ""
        )
        parts.show_text(self._warnings, "\n".join(f"▲ {warning}" for warning in warnings))
        parts.show_text(self._message, session.message)
        self.refresh_progress()

    def refresh_progress(self) -> None:
        reading = self._session.reading
        progress = reading.case.progress if reading else None
        is_held = self._session.worker.is_held
        self._running.setVisible(progress is not None and not is_held)
        self._analyze.setEnabled(self._session.volume is not None and progress is None)
        if progress and is_held:
            kind, text = "running", "The analysis starts once the packages are installed."
        elif progress:
            self._progress.setFormat(f"{progress.stage}: %p%")
            self._progress.setValue(round(100 * progress.fraction))
            kind, text = "running", "Analysing. You can keep reading."
        elif reading:
            kind, text = _kind(reading.findings), wording.scan_result(reading.findings)
        else:
            kind, text = (
                "not analysed",
                "Not analysed." if self._session.volume else "Load a chest CT.",
            )
        sign, color = BANNERS[kind]
        self._result.setText(f"{sign}  {text}")
        self._result.setStyleSheet(f"{parts.boxed(color)} font-weight: bold;")

    def _cancel(self) -> None:
        if self._session.reading:
            self._session.reading.case.cancel()
            self._session.refresh()


def _exam_lines(reading: Reading) -> list[str]:
    advice, timeline = reading.advice, reading.timeline
    lines = [f"{advice.leading} {advice.exam[advice.leading]}"] if advice.exam else []
    lines += [reading.report().status_line] if reading.report().signature else []
    if timeline.priors:
        states = [
            growth_wording.follow_up_text(timeline, nodule) for nodule in reading.findings.nodules
        ]
        states += [f"prior {follow_up}" for _, follow_up in timeline.unpaired_in_latest_prior()]
        counts = ", ".join(f"{count} {state}" for state, count in Counter(states).items())
        lines.append(f"{growth_wording.overview(timeline)[0]} {counts}".strip())
    return lines


def _kind(findings: Findings) -> str:
    if findings.status is not Status.COMPLETE:
        return findings.status
    if findings.nodules:
        return "found"
    return "clear" if findings.covers_the_lungs else "incomplete"
