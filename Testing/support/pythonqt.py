"""Slicer's `qt` module, imitated on PySide6 so that code which PythonQt would refuse fails here.

A Qt property hides its getter; enums are flat integers; signals connect by signature; surplus
slot arguments are dropped for plain functions only; no attribute can be added; and arguments
must be plain Python values.
"""

import enum
import functools
import inspect
import types

import shiboken6
from PySide6 import QtCore, QtGui, QtWidgets

PLAIN = (str, bytes, int, float, bool, type(None))
slot_errors = []  # PythonQt only prints these; a fixture fails the test instead


class Flag(int):
    def __new__(cls, member):
        flag = super().__new__(cls, member.value)
        flag.__dict__["_member"] = member
        return flag


def unwrap(value):
    if isinstance(value, Flag):
        return value._member
    if isinstance(value, Wrapper):
        return object.__getattribute__(value, "_target")
    if isinstance(value, list | tuple):
        return [unwrap(item) for item in value]
    if type(value) in PLAIN:
        return value
    if isinstance(value, types.FunctionType | types.MethodType | functools.partial):
        return _slot(value)
    raise TypeError(f"PythonQt cannot convert a {type(value).__name__}")


def wrap(value):
    if isinstance(value, enum.Enum):
        return Flag(value)
    if isinstance(value, list):
        return [wrap(item) for item in value]
    return value if isinstance(value, PLAIN) else Wrapper(value)


def _slot(function):
    most = None
    if not isinstance(function, functools.partial):
        parameters = inspect.signature(function).parameters.values()
        if all(parameter.kind is not parameter.VAR_POSITIONAL for parameter in parameters):
            most = len(parameters)

    def call(*arguments):
        try:
            function(*map(wrap, arguments[:most]))
        except Exception as error:
            slot_errors.append(error)
            raise

    return call


def _calling(method):
    return lambda *arguments: wrap(method(*map(unwrap, arguments)))


class Wrapper:
    def __init__(self, target):
        object.__setattr__(self, "_target", target)

    def _has_property(self, name):
        target = unwrap(self)
        return isinstance(target, QtCore.QObject) and target.metaObject().indexOfProperty(name) >= 0

    def __getattr__(self, name):
        target = unwrap(self)
        if self._has_property(name):
            return wrap(target.property(name))
        member = getattr(target, name)
        if isinstance(member, QtCore.SignalInstance):
            return types.SimpleNamespace(connect=lambda slot: member.connect(_slot(slot)))
        return _calling(member)

    def __setattr__(self, name, value):
        if not self._has_property(name):
            raise AttributeError(f"{name} is not a property, and attributes cannot be added")
        unwrap(self).setProperty(name, unwrap(value))

    def __bool__(self):
        return shiboken6.isValid(unwrap(self))

    def connect(self, signature, function):
        target = unwrap(self)
        assert target.metaObject().indexOfSignal(signature) >= 0, f"no signal {signature}"
        connection = getattr(target, signature.partition("(")[0]).connect(_slot(function))
        target.__dict__.setdefault("connections", {})[signature, function] = connection
        return True

    def disconnect(self, signature, function):
        return QtCore.QObject.disconnect(unwrap(self).connections.pop((signature, function)))


class Class:
    def __init__(self, kind):
        self._kind = kind

    def __call__(self, *arguments):
        return _calling(self._kind)(*arguments)

    def __getattr__(self, name):
        member = getattr(self._kind, name)
        assert not isinstance(member, type), f"enums are flat in PythonQt: drop '{name}'"
        return Flag(member) if isinstance(member, enum.Enum) else _calling(member)


def make_module():
    module = types.ModuleType("qt")

    def find(name):
        for home in (QtCore, QtGui, QtWidgets):
            if name.startswith("Q") and hasattr(home, name):
                setattr(module, name, Class(getattr(home, name)))
                return getattr(module, name)
        raise AttributeError(name)

    module.__getattr__ = find
    return module
