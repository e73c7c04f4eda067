"""The sortable table of nodules, and the sensitivity control that decides what is in it."""

import qt

from LungCADLib.findings.findings import Status
from LungCADLib.findings.labels import REVIEW_COLORS
from LungCADLib.findings.nodule import Review
from LungCADLib.guidelines.advice import LUNG_RADS, NELSON
from LungCADLib.reports import growth_wording, wording
from LungCADLib.reports.columns import Column, Title
from LungCADLib.reports.content import Report
from LungCADPanel.presenter.brief_table import brief_columns
from LungCADPanel.presenter.review import ReviewActions
from LungCADPanel.presenter.session import Session
from LungCADPanel.widgets import parts

LOWEST_PERCENT, HIGHEST_PERCENT = 5, 99
LEAST_LINES = 8
WIDEST_LETTERS = 18
CELL_PADDING, ROW_PADDING = 10, 5


class NoduleTable:
    """Attributes:
    order: The ids of the rows, from the top.
    """

    def __init__(self, session: Session, actions: ReviewActions, guard: parts.Guard) -> None:
        self._session = session
        self._shown: Report | None = None
        self._titles: list[str] = []
        self._texts: list[tuple[Review, list[str]]] = []
        self._sorted_by, self._descending = 0, False
        self.order: list[int] = []

        self._table = table = qt.QTableWidget()
        table.setObjectName("nodules")
        table.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
        table.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
        table.setSelectionMode(qt.QAbstractItemView.ExtendedSelection)
        table.setSizePolicy(qt.QSizePolicy.Ignored, qt.QSizePolicy.Ignored)
        table.setMinimumHeight(LEAST_LINES * parts.line_height())
        table.setShowGrid(False)
        table.setAlternatingRowColors(True)
        table.setWordWrap(False)
        table.setTabKeyNavigation(False)
        table.verticalHeader().hide()
        table.horizontalHeader().setStretchLastSection(True)
        table.horizontalHeader().setHighlightSections(False)
        table.horizontalHeader().setMinimumSectionSize(24)
        table.horizontalHeader().connect("sectionClicked(int)", self._sort_by)

        def on_selection() -> None:
            picked = self._picked()  # before the guard refreshes the rows
            guard(lambda: session.select(picked))()

        def on_slide(value: int) -> None:
            guard(lambda: actions.set_min_score((100 - value) / 100))()

        table.connect("itemSelectionChanged()", on_selection)
        table.connect("cellClicked(int,int)", guard(session.jump_to_selection))
        self._slider = qt.QSlider(qt.Qt.Horizontal)
        self._slider.setObjectName("sensitivity")
        self._slider.setRange(100 - HIGHEST_PERCENT, 100 - LOWEST_PERCENT)
        self._slider.setToolTip(
            "Right shows weaker candidates. Nodules that you have touched always stay."
        )
        self._slider.connect("valueChanged(int)", on_slide)
        self._hidden = parts.line("hidden")
        self._sensitivity = parts.row(
            qt.QLabel("Sensitivity"), self._slider, self._hidden, stretch=self._slider
        )
        self._all_columns = parts.check_box("all_columns", "All columns", self._show_other_columns)
        self.widget = parts.column(
            table, parts.row(self._sensitivity, self._all_columns, stretch=self._sensitivity)
        )
        self.widget.layout().setStretchFactor(table, 1)

    def refresh(self) -> None:
        reading = self._session.reading
        report = reading.report() if reading else None
        self._table.blockSignals(True)
        if report is not self._shown or report is None:
            self._shown = report
            self._fill()
            self._show_sensitivity()
        self._show_selection([nodule.id for nodule in reading.selected] if reading else [])
        self._table.blockSignals(False)
        self._sensitivity.setEnabled(bool(report and report.findings.status is Status.COMPLETE))

    def _picked(self) -> list[int]:
        rows = {index.row() for index in self._table.selectionModel().selectedRows()}
        return [
            self.order[row]
            for row in sorted(rows, key=lambda row: (row != self._table.currentRow(), row))
        ]

    def _sort_by(self, column: int) -> None:
        self._descending = column == self._sorted_by and not self._descending
        self._sorted_by, self._shown = column, None
        self.refresh()

    def _show_other_columns(self) -> None:
        self._sorted_by, self._descending, self._shown = 0, False, None
        self.refresh()

    def _fill(self) -> None:
        reading, table = self._session.reading, self._table
        columns: list[Column] = reading.columns if reading else []
        if reading and not self._all_columns.isChecked():
            leading = reading.advice.leading
            columns = brief_columns(columns, leading if leading in (LUNG_RADS, NELSON) else "")
        nodules = reading.findings.shown if reading else []
        titles = [column.title.replace(" (", "\n(") for column in columns]
        if titles != self._titles:
            self._titles, self._sorted_by, self._descending = titles, 0, False
            self._texts = []
            table.setRowCount(0)
            table.setColumnCount(len(titles))
            table.setHorizontalHeaderLabels(titles)
        rows = [(nodule, [column.cell(nodule) for column in columns]) for nodule in nodules]
        rows.sort(key=lambda row: row[1][self._sorted_by].sort_key, reverse=self._descending)
        self.order = [nodule.id for nodule, _ in rows]
        table.setRowCount(len(rows))
        texts = [(nodule.review, [str(cell.text) for cell in cells]) for nodule, cells in rows]
        for row, content in enumerate(texts):
            if self._texts[row : row + 1] != [content]:
                self._write(row, *content)
        self._texts = texts
        self._fit()
        if reading:
            notes = [
                *wording.score_notes(reading.findings),
                *growth_wording.updated_note(reading.timeline),
            ]
            table.horizontalHeader().setToolTip(parts.tip(" ".join(notes)))

    def _write(self, row: int, review: Review, texts: list[str]) -> None:
        font = qt.QFont()
        font.setStrikeOut(review is Review.REJECTED)
        for column, text in enumerate(texts):
            item = qt.QTableWidgetItem(text)
            item.setFont(font)
            item.setToolTip(text)
            if self._titles[column] != Title.TYPE:
                item.setData(qt.Qt.TextAlignmentRole, int(qt.Qt.AlignCenter))
            if column == 0 and review is not Review.UNREVIEWED:  # as its ring is coloured
                item.setForeground(qt.QBrush(qt.QColor.fromRgbF(*REVIEW_COLORS[review])))
            self._table.setItem(row, column, item)

    def _fit(self) -> None:
        """Each column is as wide as its text, and the last takes what is left."""
        table, metrics = self._table, qt.QFontMetrics(qt.QFont())
        is_brief, most_lines = not self._all_columns.isChecked(), 1
        for column, title in enumerate(self._titles):
            cells = {texts[column] for _, texts in self._texts}
            most_lines = max([most_lines, *(cell.count("\n") + 1 for cell in cells)])
            lines = {line for text in (title, *cells) for line in text.split("\n")}
            width = max(map(metrics.horizontalAdvance, lines)) + CELL_PADDING
            most = WIDEST_LETTERS * parts.letter_width() if is_brief else width
            is_rest = is_brief and title == Title.TYPE
            table.setColumnWidth(column, 1 if is_rest else min(width, most))
        table.verticalHeader().setDefaultSectionSize(most_lines * parts.line_height() + ROW_PADDING)
        direction = qt.Qt.DescendingOrder if self._descending else qt.Qt.AscendingOrder
        table.horizontalHeader().setSortIndicator(self._sorted_by, direction)
        # The arrow takes room from every title, so it shows only once the order is not by rank.
        table.horizontalHeader().setSortIndicatorShown(bool(self._sorted_by or self._descending))

    def _show_selection(self, nodule_ids: list[int]) -> None:
        if nodule_ids == self._picked():
            return
        self._table.clearSelection()
        rows = [self.order.index(key) for key in nodule_ids]
        if rows:
            self._table.setCurrentCell(rows[0], 0)
        for row in rows:
            self._table.setRangeSelected(
                qt.QTableWidgetSelectionRange(row, 0, row, self._table.columnCount - 1), True
            )

    def _show_sensitivity(self) -> None:
        findings = self._shown.findings if self._shown else None
        hidden = len(findings.hidden) if findings else 0
        self._hidden.setText(f"{hidden} weaker hidden" * bool(findings))
        if findings:
            self._slider.blockSignals(True)
            self._slider.setValue(100 - round(100 * findings.min_score))
            self._slider.blockSignals(False)
