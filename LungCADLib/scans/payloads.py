"""Check what an image file declares against what it holds, before memory is set aside for it."""

import math
import zlib
from collections.abc import Sequence
from pathlib import Path

from LungCADLib.common.errors import ScanError
from LungCADLib.scans.files import readable
from LungCADLib.scans.quality import NotCtError, check_size

CHUNK_BYTES = 2**20
MAX_SURPLUS_BYTES = 2**26
GZIP_OR_ZLIB = 47
GZIP_START = b"\x1f\x8b"


def check_shape(size_ijk: Sequence[int], path: Path, channels: int = 1) -> None:
    name = readable(path.name)
    if len(size_ijk) < 3:
        raise NotCtError(f"{name} holds one slice, which does not cover the lungs.")
    if min(size_ijk) < 1:
        raise ValueError("its size is not valid")
    if math.prod(size_ijk[3:]) * channels > 1:
        raise ScanError(f"{name} holds several volumes or colour channels, not one CT.")
    check_size(tuple(size_ijk[2::-1]), name)


def check_holds(declared_bytes: int, held_bytes: int) -> None:
    if held_bytes < declared_bytes:
        raise EOFError(f"it declares {declared_bytes:,} bytes of voxels and holds {held_bytes:,}")


def inflated_size(path: Path, start: int, declared_bytes: int) -> int:
    """Decompress to the very end, where the checksum is: readers stop once they have enough."""
    size, inflater = 0, zlib.decompressobj(GZIP_OR_ZLIB)
    with path.open("rb") as file:
        file.seek(start)
        while size <= declared_bytes + MAX_SURPLUS_BYTES:
            if inflater.eof:  # gzip files may be joined end to end
                chunk = inflater.unused_data + file.read(2)
                if not chunk.startswith(GZIP_START):
                    return size
                inflater = zlib.decompressobj(GZIP_OR_ZLIB)
            else:
                chunk = inflater.unconsumed_tail or file.read(CHUNK_BYTES)
            try:
                inflated = len(inflater.decompress(chunk, 8 * CHUNK_BYTES))
            except zlib.error as error:
                raise ValueError("its compressed voxels fail their checksum") from error
            if not (chunk or inflated or inflater.eof):
                raise EOFError("it ends within its compressed voxels")
            size += inflated
    raise ValueError("it holds far more than its header declares")
