"""Small builders that every section uses."""

import base64
import html
import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import qt
from PIL import Image

Widget = Any
Action = Callable[[], object]
# Wraps a reader's action: the scene is read first, and a failure becomes a message.
Guard = Callable[[Action], Callable[..., None]]


def label(name: str, *, rich: bool = False) -> Widget:
    """Plain unless asked, so that a note or a file name is never taken for markup."""
    widget = qt.QLabel()
    widget.setObjectName(name)
    widget.setTextFormat(qt.Qt.RichText if rich else qt.Qt.PlainText)
    widget.setWordWrap(True)
    return widget


def show_text(widget: Widget, text: str) -> None:
    widget.setText(text)
    widget.setVisible(bool(text))


def boxed(color: str) -> str:
    return f"background: {color}; color: black; padding: 5px; border-radius: 3px;"


def line_edit(name: str) -> Widget:
    widget = qt.QLineEdit()
    widget.setObjectName(name)
    release_keys_after_entry(widget)
    return widget


def release_keys_after_entry(field: Widget) -> None:
    """A field that kept the focus after Enter would take the review's keys for text."""
    field.connect("editingFinished()", lambda: field.clearFocus() if field.hasFocus() else None)


def button(name: str, text: str, tip: str, on_click: Callable[..., None]) -> Widget:
    widget = qt.QPushButton(text)
    widget.setObjectName(name)
    widget.setToolTip(tip)
    widget.clicked.connect(on_click)
    return widget


def check_box(name: str, text: str, on_click: Callable[..., None]) -> Widget:
    widget = qt.QCheckBox(text)
    widget.setObjectName(name)
    widget.clicked.connect(on_click)
    return widget


def row(*widgets: Widget, stretch: Widget | None = None) -> Widget:
    holder = qt.QWidget()
    layout = qt.QHBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget, int(widget is stretch))
    return holder


def column(*widgets: Widget) -> Widget:
    holder = qt.QWidget()
    layout = qt.QVBoxLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return holder


def form(rows: Iterable[tuple[str, Widget]]) -> Widget:
    holder = qt.QWidget()
    layout = qt.QFormLayout(holder)
    layout.setContentsMargins(0, 0, 0, 0)
    for title, widget in rows:
        layout.addRow(title, widget)
    return holder


def inline_images(images: Iterable[Image.Image]) -> str:
    tags = []
    for image in images:
        png = io.BytesIO()
        image.save(png, "PNG", compress_level=1)
        tags.append(
            f'<img src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
        )
    return " ".join(tags)


def facts_html(facts: Iterable[tuple[str, str]]) -> str:
    rows = (
        f"<tr><td><b>{html.escape(title)}</b></td><td>{html.escape(text)}</td></tr>"
        for title, text in facts
    )
    return f'<table cellspacing="3">{"".join(rows)}</table>'


class Choice:
    """A combo box of Python values. Only the reader's own picks are reported."""

    def __init__(
        self, name: str, options: Sequence[tuple[str, Any]], on_pick: Callable[..., None]
    ) -> None:
        self.widget = qt.QComboBox()
        self.widget.setObjectName(name)
        self.widget.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._options: list[tuple[str, Any]] = []
        self.set_options(options)
        self.widget.connect("activated(int)", on_pick)

    @property
    def value(self) -> Any:
        return self._options[self.widget.currentIndex][1] if self._options else None

    def set_options(self, options: Sequence[tuple[str, Any]]) -> None:
        if [text for text, _ in options] != [text for text, _ in self._options]:
            before = self.value
            self.widget.clear()
            self.widget.addItems([str(text) for text, _ in options])
            self._options = list(options)
            self.show(before)
        self._options = list(options)

    def show(self, value: Any) -> None:
        values = [option for _, option in self._options]
        self.widget.setCurrentIndex(values.index(value) if value in values else 0)
