"""The sortable table of nodules, and the sensitivity control that decides what is in it."""

import qt

from LungCADLib.findings.findings import Findings, Status
from LungCADLib.findings.nodule import Review
from LungCADPanel.presenter.review import ReviewActions
from LungCADPanel.presenter.session import Session
from LungCADPanel.widgets import parts

LOWEST_PERCENT, HIGHEST_PERCENT = 5, 99


class NoduleTable:
    """Attributes:
    order: The ids of the rows, from the top.
    """

    def __init__(self, session: Session, actions: ReviewActions, guard: parts.Guard) -> None:
        self._session = session
        self._shown: Findings | None = None
        self._sorted_by, self._descending = 0, False
        self.order: list[int] = []

        self._table = table = qt.QTableWidget()
        table.setObjectName("nodules")
        table.setEditTriggers(qt.QAbstractItemView.NoEditTriggers)
        table.setSelectionBehavior(qt.QAbstractItemView.SelectRows)
        table.setSelectionMode(qt.QAbstractItemView.ExtendedSelection)
        table.setMinimumHeight(170)
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(22)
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
        self._hidden = parts.label("hidden")
        self._hidden.setWordWrap(False)
        self._sensitivity = parts.row(
            qt.QLabel("Sensitivity"), self._slider, self._hidden, stretch=self._slider
        )
        self.widget = parts.column(table, self._sensitivity)

    def refresh(self) -> None:
        reading = self._session.reading
        findings = reading.findings if reading else None
        self._table.blockSignals(True)
        if findings is not self._shown:
            self._shown = findings
            self._fill()
            self._show_sensitivity()
        self._show_selection([nodule.id for nodule in reading.selected] if reading else [])
        self._table.blockSignals(False)
        self._sensitivity.setEnabled(bool(findings and findings.status is Status.COMPLETE))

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

    def _fill(self) -> None:
        reading, table = self._session.reading, self._table
        if reading is None:
            self.order = []
            table.setRowCount(0)
            return
        findings, columns = reading.findings, reading.columns
        self._sorted_by = self._sorted_by if self._sorted_by < len(columns) else 0
        rows = [(nodule, [column.cell(nodule) for column in columns]) for nodule in findings.shown]
        rows.sort(key=lambda row: row[1][self._sorted_by].sort_key, reverse=self._descending)
        self.order = [nodule.id for nodule, _ in rows]
        table.setRowCount(0)
        table.setColumnCount(len(columns))
        table.setHorizontalHeaderLabels([column.title.replace(" (", "\n(") for column in columns])
        table.setRowCount(len(rows))
        struck = qt.QFont()
        struck.setStrikeOut(True)
        for row, (nodule, cells) in enumerate(rows):
            for column, cell in enumerate(cells):
                item = qt.QTableWidgetItem(str(cell.text))
                if nodule.review is Review.REJECTED:
                    item.setFont(struck)
                table.setItem(row, column, item)
        # The arrow widens every column, so it shows only once the order is not by rank.
        table.horizontalHeader().setSortIndicatorShown(bool(self._sorted_by or self._descending))
        table.resizeColumnsToContents()
        direction = qt.Qt.DescendingOrder if self._descending else qt.Qt.AscendingOrder
        table.horizontalHeader().setSortIndicator(self._sorted_by, direction)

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
        findings = self._shown
        hidden = len(findings.hidden) if findings else 0
        self._hidden.setText(f"{hidden} weaker hidden")
        if findings:
            self._slider.blockSignals(True)
            self._slider.setValue(100 - round(100 * findings.min_score))
            self._slider.blockSignals(False)
