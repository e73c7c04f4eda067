"""Dataclasses to JSON values and back, guided by their annotations.

Slicer bundles no library for this, and the panel may import nothing else.
"""

import base64
import dataclasses
import datetime
import math
import types
import typing
import zlib
from enum import Enum
from functools import cache
from typing import Any

import numpy as np

from LungCADLib.imaging.geometry import Array

MAX_MASK_VOXELS = 2**29
PLAIN_TYPES = {float, int, bool, str, types.NoneType}  # most values, so they are tried first
PACKED_TYPES = {"uint8": "u1", "int16": "<i2"}


class Keys:
    """The keys of one stored class, as names separated by spaces, and the field that each fills."""

    def __init__(self, required: str, optional: str = "", **renamed: str) -> None:
        self.optional = set(optional.split())
        self.fields = {key: key for key in f"{required} {optional}".split()} | renamed


# Without a schema the keys are the fields' names, and those with defaults are optional.
Schema = dict[type, Keys]


def encode(value: Any, schema: Schema | None = None) -> Any:
    if type(value) in PLAIN_TYPES:
        return value
    if dataclasses.is_dataclass(value):
        keys = _keys(type(value), schema)
        return {key: encode(getattr(value, name), schema) for key, name in keys.fields.items()}
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, np.ndarray) and value.dtype.name in PACKED_TYPES:
        packed = zlib.compress(value.astype(PACKED_TYPES[value.dtype.name]).tobytes(), 1)
        return {
            "shape": list(value.shape),
            "type": value.dtype.name,
            "zlib": base64.b64encode(packed).decode(),
        }
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, tuple | list):
        return [encode(item, schema) for item in value]
    if isinstance(value, dict):
        return {key: encode(item, schema) for key, item in value.items()}
    return value


def decode[T](kind: type[T], value: Any, schema: Schema | None = None) -> T:
    """Rebuild a `kind`.

    Raises:
        ValueError: The value does not have that form. The message gives the path to the fault.
    """
    try:
        return _decode(kind, value, schema)
    except (TypeError, KeyError, OverflowError, zlib.error) as error:
        raise ValueError(str(error)) from error


def _decode(kind: Any, value: Any, schema: Schema | None = None) -> Any:
    if kind is float:
        if not math.isfinite(_expect(int | float, value)):
            raise ValueError(f"{value} is not a finite number")
        return float(value)
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind == Array:
        return _decode_array(value)
    if origin in (types.UnionType, typing.Union):  # always "X | None"
        return None if value is None else _decode(arguments[0], value, schema)
    if origin is tuple:
        items = _expect(list, value)
        kinds = [arguments[0]] * len(items) if arguments[-1] is ... else arguments
        return tuple(_decode(*pair, schema) for pair in zip(kinds, items, strict=True))
    if origin is dict:
        return {
            key: _decode(arguments[1], item, schema) for key, item in _expect(dict, value).items()
        }
    if dataclasses.is_dataclass(kind):
        return _decode_dataclass(kind, _expect(dict, value), schema)
    if issubclass(kind, Enum):
        return kind(value)
    if kind in (datetime.date, datetime.datetime):
        return kind.fromisoformat(value)
    return _expect(kind, value)


def _decode_dataclass(kind: Any, value: dict[str, Any], schema: Schema | None) -> Any:
    keys, arguments = _keys(kind, schema), {}
    if unknown := value.keys() - keys.fields.keys():
        raise ValueError(f"the key '{min(unknown)}' is unknown")
    if missing := keys.fields.keys() - keys.optional - value.keys():
        raise ValueError(f"the key '{min(missing)}' is missing")
    for key, item in value.items():
        name = keys.fields[key]
        try:
            arguments[name] = decode(_types(kind)[name], item, schema)
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from error
    decoded = kind(**arguments)
    if hasattr(decoded, "check"):  # too slow for every construction, so only for what is read
        decoded.check()
    return decoded


def _decode_array(value: Any) -> Array:
    if isinstance(value, list):
        return np.asarray_chkfinite(value, float)
    shape = _decode(tuple[int, int, int], value["shape"])
    if min(shape) < 1 or math.prod(shape) > MAX_MASK_VOXELS:
        raise ValueError(f"a mask cannot have shape {shape}")
    dtype = np.dtype(PACKED_TYPES[value["type"]])
    most_bytes = math.prod(shape) * dtype.itemsize + 1
    content = zlib.decompressobj().decompress(base64.b64decode(value["zlib"]), most_bytes)
    return np.frombuffer(content, dtype).reshape(shape)


def _expect(kind: Any, value: Any) -> Any:
    if not isinstance(value, kind):
        raise ValueError(
            f"expected {getattr(kind, '__name__', 'a number')}, not {type(value).__name__}"
        )
    return value


def _keys(kind: Any, schema: Schema | None) -> Keys:
    return _own_keys(kind) if schema is None else schema[kind]


@cache
def _own_keys(kind: Any) -> Keys:
    return Keys("", " ".join(field.name for field in dataclasses.fields(kind)))


_types = cache(typing.get_type_hints)
