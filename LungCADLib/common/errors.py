"""Failures that a user can act on. Only the command line and the panel turn them into messages."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

TRAINING_MODULES = ("huggingface_hub", "xgboost")


class LungCADError(Exception):
    """A failure whose message names the cause, in one line."""


class ScanError(LungCADError):
    """The scan cannot be read, or analysing it would give a wrong result."""


class ModelError(LungCADError):
    """A model folder is missing, damaged or made for another version."""


class ResultsError(LungCADError):
    """Stored results cannot be read, cannot be written, or belong to another scan."""


class ComparisonError(LungCADError):
    """Scans cannot be compared."""


class DifferentPatientError(ComparisonError):
    """The scans name different patients. The reader may confirm that it is one."""


class NotReadyError(LungCADError):
    """An exam cannot be finalised yet. `unreviewed` are the nodules that stand in the way."""

    def __init__(self, message: str, unreviewed: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.unreviewed = unreviewed


class TableError(LungCADError):
    """A table lacks a column or holds a value that cannot be understood."""


class OmissionWarning(UserWarning):
    """The reports were written, but for some DICOM objects or heat maps. The message says why."""


@contextmanager
def gathering_omissions() -> Iterator[list[str]]:
    """Once the block has ended, the list holds the message of each `OmissionWarning`."""
    messages: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", OmissionWarning)
        yield messages
    messages += (str(one.message) for one in caught if one.category is OmissionWarning)


def explain(error: Exception) -> str:
    """Any failure as a sentence for the user."""
    if isinstance(error, LungCADError):
        return str(error)
    if isinstance(error, MemoryError) or "allocate memory" in str(error):
        return "There is not enough memory for this. Close other programs, or crop the scan."
    if isinstance(error, ModuleNotFoundError) and error.name:
        module = error.name.partition(".")[0]
        wanted = '".[train]"' if module in TRAINING_MODULES else "."
        return (
            f"This needs the Python module {module}, which is not installed. In LungCAD's folder, "
            f"run: pip install {wanted}"
        )
    if isinstance(error, OSError):
        return f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}."
    return f"Unexpected failure ({type(error).__name__}: {error}). Please report it."
