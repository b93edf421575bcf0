"""IDX files, the format of MNIST: a type code, big-endian sizes, then the values."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path

import numpy as np

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.ir.numerics import Array

DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
CHUNK_BYTES = 1 << 20
_NAME = re.compile(r"(?:.*[-_])?(train|t10k|test)[-_](images|labels)[-._]idx\d[-._]ubyte(?:\.gz)?", re.IGNORECASE)


def read_idx(path: Path) -> Array:
    """One array, gzipped or not. Memory follows the bytes that are there, not those that the header claims."""
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            zeros, code, rank = struct.unpack(">HBB", stream.read(4))
            if zeros or code not in DTYPES or not 1 <= rank <= 4:
                raise McugenError(f"{path} is not an IDX file")
            shape = struct.unpack(f">{rank}I", stream.read(4 * rank))
            size = math.prod(shape) * np.dtype(DTYPES[code]).itemsize
            limits.check(str(path), size, limits.DATA_BYTES, "bytes by its header")
            values = bytearray()
            while len(values) <= size and (chunk := stream.read(CHUNK_BYTES)):
                values += chunk
        except (struct.error, EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise McugenError(f"{path} is cut short or damaged: fetch it again") from error
    if not size:
        raise McugenError(f"{path} holds no values")
    if len(values) != size:
        fault = "cut short" if len(values) < size else "longer than its header says"
        raise McugenError(f"{path} is {fault}: fetch it again")
    return np.frombuffer(values, DTYPES[code]).reshape(shape)


def find_idx(folder: Path) -> dict[str, dict[str, Path]]:
    """The files of a folder by part (`train`, `test`) and role (`images`, `labels`)."""
    found: dict[str, dict[str, Path]] = {}
    for path in sorted(folder.iterdir()):
        if (match := _NAME.fullmatch(path.name)) and path.is_file():
            part = "train" if match[1].lower() == "train" else "test"
            first = found.setdefault(part, {}).setdefault(match[2].lower(), path)
            if first.name[: match.start(1)] != path.name[: match.start(1)]:
                raise McugenError(f"{folder} holds both {first.name} and {path.name}: give each data set a folder")
    return found


def read_pair(files: dict[str, Path]) -> tuple[Array, Array]:
    """The images and labels of one part."""
    for role in {"images", "labels"} - files.keys():
        raise McugenError(f"{next(iter(files.values()))} has no {role} file beside it")
    images, labels = read_idx(files["images"]), read_idx(files["labels"])
    if images.ndim == 1 or labels.ndim != 1:
        raise McugenError(f"{files['images']} and {files['labels'].name} do not hold images and labels, in that order")
    if len(images) != len(labels):
        raise McugenError(
            f"{files['images']} has {len(images):,} images, but {files['labels'].name} has {len(labels):,} labels"
        )
    return images, labels
