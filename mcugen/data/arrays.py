"""NumPy files and arrays as samples."""

import contextlib
import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from mcugen import limits
from mcugen.data.labels import as_number, encode, listing
from mcugen.data.pool import Pool
from mcugen.data.request import Request
from mcugen.errors import McugenError
from mcugen.ir.model import Samples
from mcugen.ir.numerics import Array

IN_MEMORY = "the data"  # what messages call samples that have no file
SUFFIXES = {"all": "", "train": "_train", "validation": "_val", "test": "_test"}
_DAMAGE = (ValueError, EOFError, SyntaxError, RuntimeError, TypeError, OverflowError, tokenize.TokenError, zlib.error)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as stream:
        try:
            yield stream
        except (*_DAMAGE, OSError, zipfile.BadZipFile) as error:
            raise McugenError(f"{path} is damaged, or is not a NumPy file: save it again") from error


def _read_array(stream: IO[bytes], size: int, what: str) -> Array:
    """The header is checked first, since NumPy would set aside whatever memory it claims."""
    limits.check(what, size, limits.DATA_BYTES, "bytes")
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.kind not in "biufUS":
        raise McugenError(f"{what} holds {dtype.name} values: save plain numbers or text, with .astype(float) or (str)")
    if math.prod(shape) * max(dtype.itemsize, 1) > size:
        raise McugenError(f"{what} is cut short: save it again")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


class Archive(Mapping[str, Array]):
    """An .npz file. An array is read only when it is asked for."""

    def __init__(self, path: Path) -> None:
        with _opened(path) as stream, zipfile.ZipFile(stream) as archive:
            self._path, self._members = path, {each.filename.removesuffix(".npy"): each for each in archive.infolist()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def __getitem__(self, name: str) -> Array:
        member = self._members[name]
        with _opened(self._path) as stream, zipfile.ZipFile(stream) as archive, archive.open(member) as packed:
            return _read_array(packed, member.file_size, f"array {name} of {self._path}")


def npz_parts(path: Path) -> list[str]:
    names = list(Archive(path))
    if parts := [part for part, suffix in SUFFIXES.items() if "x" + suffix in map(str.lower, names)]:
        return parts
    raise McugenError(f"{path} has no array x or x_train, only {listing(names)}: save it by np.savez(file, x=…, y=…)")


def read_npz(path: Path, part: str, request: Request) -> Pool:
    archive = Archive(path)
    names = {name.lower(): name for name in archive}
    x, y = names["x" + SUFFIXES[part]], None if request.labels == "unread" else names.get("y" + SUFFIXES[part])
    pool = array_pool(path, archive[x], archive[y] if y else None, request)
    return with_classes(pool, texts(archive[names["classes"]])) if "classes" in names else pool


def read_npy(path: Path, request: Request) -> Pool:
    with _opened(path) as stream:
        x = _read_array(stream, path.stat().st_size, str(path))
    return array_pool(path, x, None, request)


def texts(values: Array) -> list[str]:
    return [each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in values.ravel().tolist()]


def with_classes(pool: Pool, classes: Sequence[str]) -> Pool:
    """Give names to labels that are indices."""
    indices = [as_number(name) for name in pool.names]
    if pool.y is None or not indices or None in indices:
        return pool
    if not all(isinstance(index, int) and 0 <= index < len(classes) for index in indices):
        raise McugenError(f"the labels {listing(pool.names)} are not indices of the {len(classes)} class names")
    return replace(pool, y=np.array(indices, np.int64)[pool.y], names=tuple(classes), numbered=True)


def samples_pool(samples: Samples, request: Request, classes: Sequence[str] = ()) -> Pool:
    """Unlike in a file, whole numbers here are class indices, even where the classes are named 1, 2 and 3."""
    y = None if samples.y is None else np.asarray(samples.y)
    pool = array_pool(IN_MEMORY, np.asarray(samples.x), y, request)
    if y is None or y.dtype.kind not in "biuf" or not pool.names:
        return pool
    count = min(int(pool.names[-1]) + 1, limits.CLASSES)
    return with_classes(pool, classes or [str(index) for index in range(count)])


def array_pool(path: Path | str, x: Array, y: Array | None, request: Request) -> Pool:
    if x.dtype.kind not in "biuf" or not x.ndim or not x.size:
        raise McugenError(f"{path} holds no samples: x must be an array of numbers, a sample to a row")
    saved_as = x.dtype.name
    if x.dtype not in (np.uint8, np.int8):
        x = _finite(path, "x", x)
    pool = Pool(x=x, kind="arrays", saved_as=saved_as, origin=lambda index: f"{path}, sample {index}")
    if y is None or request.labels == "unread":
        return pool
    if not y.ndim or len(y) != len(x) or not y.size:
        raise McugenError(f"{path} has {len(x):,} samples, but {len(y) if y.ndim else 0:,} labels")
    y = y.reshape(len(y), -1)
    if y.dtype.kind in "biuf":
        numbers = _finite(path, "y", y)
        one_hot = y.shape[1] > 1 and np.all(np.isin(y, (0, 1))) and np.all(y.sum(axis=1) == 1)
        measured = not one_hot and (y.shape[1] > 1 or np.any(numbers % 1))
        if request.task == "regression" or (measured and request.shape):
            return replace(pool, y=numbers)
        if measured:
            raise McugenError(f"the labels of {path} are not classes: predict them with --task regression")
        y = y.argmax(axis=1) if one_hot else y.astype(np.int64)
    elif request.task == "regression" or y.shape[1] > 1:
        raise McugenError(f"the labels of {path} are text: they must be one class for each sample")
    values, inverse = np.unique(y.ravel(), return_inverse=True)
    indices, names = encode(texts(values))
    return replace(pool, y=indices[inverse], names=names)


def _finite(path: Path | str, name: str, values: Array) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        values = values.astype(np.float32, copy=False)
    if not (finite := np.isfinite(values)).all():
        sample = finite.reshape(len(values), -1).all(axis=1).argmin()
        raise McugenError(f"{path}: {name}[{sample}] holds NaN or a number past float32's range: correct or delete it")
    return values
