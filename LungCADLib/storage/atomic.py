"""Writes that either happen whole or leave what was there."""

import json
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from LungCADLib.common.errors import ResultsError

PARTIAL_PREFIX = ".partial-"


@contextmanager
def staged(folder: Path, last: str, removing: Collection[str] = ()) -> Iterator[Path]:
    """An empty folder, whose contents move into `folder` once all of them have been written.

    The move of the file named `last` completes the change. Until then it can be rolled back: at
    once after an error, and by `recover` after a kill.
    """
    # Not `tempfile`'s: on Windows, files made in its folders stay closed to colleagues once moved.
    scratch = folder / f"{PARTIAL_PREFIX}{secrets.token_hex(6)}"
    new, old = scratch / "new", scratch / "old"
    try:
        for one in (new, old):
            one.mkdir(parents=True)
        yield new
        others = sorted(path.name for path in new.iterdir() if path.name != last)
        for path in (path for path in new.rglob("*") if path.is_file()):
            _flush(path)
            if (before := folder / path.relative_to(new)).is_file():
                shutil.copymode(before, path)
        (scratch / "plan").write_text(json.dumps([last, others]))
        _flush(scratch / "plan")
        for name in {*others, *removing}:
            with suppress(FileNotFoundError):
                (folder / name).replace(old / name)
        for name in (*others, last):
            (new / name).replace(folder / name)
    except OSError as error:
        raise ResultsError(f"Cannot write to {folder}: {error.strerror or error}.") from error
    finally:
        with suppress(OSError):  # what cannot be put back now is kept for `recover`
            _settle(scratch)


def recover(folder: Path) -> None:
    """Roll back and remove what a killed process has left."""
    for scratch in folder.glob(f"{PARTIAL_PREFIX}*"):
        _settle(scratch)


def write_atomically(path: Path, content: bytes) -> None:
    with staged(path.parent, last=path.name) as scratch:
        (scratch / path.name).write_bytes(content)


def _settle(scratch: Path) -> None:
    """Each step can be repeated, since this too can be killed."""
    folder, new, plan = scratch.parent, scratch / "new", scratch / "plan"
    try:
        last, others = json.loads(plan.read_text())
    except (FileNotFoundError, ValueError):  # nothing has moved
        pass
    else:
        if (new / last).exists():
            for name in others:
                if not (new / name).exists():
                    (folder / name).replace(new / name)
            for path in list((scratch / "old").iterdir()):
                path.replace(folder / path.name)
        plan.unlink()
    shutil.rmtree(scratch)


def _flush(path: Path) -> None:
    with path.open("r+b") as stream:
        os.fsync(stream.fileno())
