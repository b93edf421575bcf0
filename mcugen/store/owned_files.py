"""Replacing a set of generated files in a folder that may also hold the user's own.

A file counts as generated only while its content has a digest that was noted when it was written.
"""

import contextlib
import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath, PureWindowsPath

from mcugen import limits
from mcugen.errors import McugenError
from mcugen.files import write_whole

Digests = dict[str, set[str]]  # by path within the folder, with forward slashes


@dataclass(frozen=True)
class Changes:
    files: tuple[Path, ...]  # up to date now
    kept: tuple[Path, ...]  # edited by the user, so neither replaced nor removed
    removed: tuple[Path, ...]


def digest(content: bytes) -> str:
    """Line ends do not count, since git may change them in a checkout."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def read_small(path: Path, limit: int) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise McugenError(f"cannot read {path}: it is not a file")
        limits.check(str(path), path.stat().st_size, limit, "bytes")
        return path.read_bytes()
    except OSError as error:
        raise McugenError(f"cannot read {path}: {error.strerror}") from error


def stays_inside(relative: str) -> bool:
    """Whether a path from a file names something below the folder, on any system."""
    as_windows = PureWindowsPath(relative)
    return bool(as_windows.parts) and relative.isprintable() and not as_windows.anchor and ".." not in as_windows.parts


def replace_files(
    folder: Path, files: Mapping[str, bytes], owned: Digests, editable: Collection[str], record: str
) -> Changes:
    """Write `files` and remove the other owned ones. An edit to an `editable` file stays; any other is an error.

    `record` is the first of `files`, and holds the others' digests. The caller holds the folder's lock.
    """
    owned = {name: digests for name, digests in owned.items() if stays_inside(name)}
    found = {name: _content(folder, name) for name in [*files, *owned] if _exists(folder / name)}
    ours = {name: old for name, old in found.items() if old is not None and digest(old) in owned.get(name, ())}
    same = {
        name for name, old in found.items() if name in files and old is not None and digest(old) == digest(files[name])
    }
    foreign = [name for name in found if name not in ours and name not in same]
    for name in foreign:
        if name in files and not (name in editable and name in owned):
            why = "was changed after it was exported" if name in owned else "was not written by this export"
            raise McugenError(f"{folder / name} {why}: move or delete it, or choose another folder or --name")
    fresh = {name: new for name, new in files.items() if name not in same and name not in foreign}
    stale = [name for name in ours if name not in files and (folder / name).resolve().is_relative_to(folder.resolve())]
    _swap(folder, fresh, {name: old for name, old in ours.items() if name in fresh or name in stale}, record)
    for name in stale:
        _prune(folder, name)
    paths = ([name for name in files if name not in foreign], foreign, stale)
    return Changes(*(tuple(folder / name for name in names) for names in paths))


def _exists(path: Path) -> bool:
    return path.is_symlink() or path.exists()


def _content(folder: Path, name: str) -> bytes | None:
    """None for what export never makes: a folder, a huge file, or a link."""
    path = folder / name
    plain = path.is_file() and not path.is_symlink()
    return read_small(path, limits.SOURCE_BYTES) if plain and path.stat().st_size <= limits.SOURCE_BYTES else None


def _swap(folder: Path, fresh: dict[str, bytes], old: dict[str, bytes], record: str) -> None:
    """Delete the old files, rename the record, then rename the new files. On a failure, do the same the other way.

    So wherever a kill falls, files may be missing, but each one that is there has its digest in the record.
    """

    def exchange(files: Mapping[str, bytes], others: Collection[str]) -> None:
        deleted = [name for name in reversed(list(others)) if name != record or name not in files]
        write_whole({folder / name: content for name, content in files.items()}, [folder / name for name in deleted])

    try:
        exchange(fresh, old)
    except BaseException:
        with contextlib.suppress(McugenError, OSError):
            arrived = [name for name in fresh if _content(folder, name) == fresh[name]]
            exchange({name: content for name, content in old.items() if _content(folder, name) != content}, arrived)
        raise


def _prune(folder: Path, name: str) -> None:
    """Remove the folders that a deleted file leaves empty."""
    with contextlib.suppress(OSError):
        for parent in PurePosixPath(name).parents[:-1]:
            (folder / parent).rmdir()
