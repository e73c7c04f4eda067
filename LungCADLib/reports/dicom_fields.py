"""Named values as a container of an SR, and back: what an import needs besides measurements."""

import datetime
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any

import pydicom
from highdicom import sr

from LungCADLib.reports import dicom_codes as codes

SEPARATOR = "; "


def container(name: sr.CodedConcept, values: Mapping[str, object]) -> list[sr.ContentItem]:
    """Nothing, if no value is stated."""
    items = [
        text_item(codes.private_value(key.replace("_", " ")), text)
        for key, value in values.items()
        if (text := _text(value))
    ]
    if not items:
        return []
    holder = sr.ContainerContentItem(
        name, is_content_continuous=False, relationship_type="CONTAINS"
    )
    holder.ContentSequence = sr.ContentSequence(items)
    return [holder]


def values_in(items: Iterable[pydicom.Dataset], name: sr.CodedConcept, of: type) -> dict[str, Any]:
    """A container's values, with the types of the fields of `of` that they are named after."""
    hints = typing.get_type_hints(of)
    found = {
        item.name.meaning.replace(" ", "_"): item.value
        for holder in items
        if holder.name == name
        for item in holder.ContentSequence
    }
    return {key: _value(text, hints[key]) for key, text in found.items()}


def text_item(name: sr.CodedConcept, text: str) -> sr.TextContentItem:
    allowed = "".join(one if one >= " " or one in "\r\n" else " " for one in text)
    return sr.TextContentItem(name, allowed, "CONTAINS")


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, tuple):
        return SEPARATOR.join(map(_text, value))
    return "" if value is None else str(value)


def _value(text: str, hint: Any) -> Any:
    if typing.get_origin(hint) in (types.UnionType, typing.Union):
        hint = typing.get_args(hint)[0]  # of `X | None`
    if typing.get_origin(hint) is tuple:
        return tuple(_value(part, typing.get_args(hint)[0]) for part in text.split(SEPARATOR))
    if hint is bool:
        return {"yes": True, "no": False}[text]
    return datetime.date.fromisoformat(text) if hint is datetime.date else hint(text)
