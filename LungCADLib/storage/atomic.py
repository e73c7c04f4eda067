"""Writes that either happen whole or leave what was there."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from LungCADLib.errors import ResultsError

PARTIAL_PREFIX = ".partial-"


@contextmanager
def staged(folder: Path, last: str = "") -> Iterator[Path]:
    """A scratch folder whose files move into `folder` once all of them have been written.

    The file named `last` moves last, so that its presence vouches for the others.
    """
    # Not `tempfile`'s: on Windows, files made in its folders stay closed to colleagues once moved.
    scratch = folder / f"{PARTIAL_PREFIX}{secrets.token_hex(6)}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch.mkdir()
        yield scratch
        files = sorted(scratch.iterdir(), key=lambda file: file.name == last)
        for file in files:
            with file.open("r+b") as stream:
                os.fsync(stream.fileno())
        for file in files:
            file.replace(folder / file.name)
    except OSError as error:
        raise ResultsError(f"Cannot write to {folder}: {error.strerror or error}.") from error
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_atomically(path: Path, content: bytes) -> None:
    with staged(path.parent) as scratch:
        (scratch / path.name).write_bytes(content)
